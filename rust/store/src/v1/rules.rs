//! The state of rules, and of the signal steps, which share their windows and regressions.

use serde::{Deserialize, Serialize};

/// In this version, the state of rules and of a signal step begins with a tag.
#[derive(Deserialize)]
pub enum Tagged<T> {
    First(T),
}

/// A list holds no list, so that stored bytes cannot nest until the stack overflows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(String),
    List(Vec<Item>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(String),
}

/// Which of an operand's events a cell is read from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Pick {
    FromFirst(u32),
    FromLast(u8),
    #[default]
    All,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Accumulator {
    Tally(Sliding<Tally>),
    Moments(Sliding<Moments>),
    Least(Sliding<Value>),
    Greatest(Sliding<Value>),
    Items(Vec<Value>),
}

stored! {
    Engine {
        time: Option<i64>,
        serial: u64,
        /// Each one's keys, in the order that numbers them, with when each was last seen.
        partitions: Vec<Vec<(Value, i64)>>,
        queries: Vec<Query>,
    }

    /// It has a scope for each key, or none at all.
    Query { matcher: Matcher, scopes: Vec<Scope> }

    /// The captures say what the cells of the runs hold, so that a later planner is free to order them otherwise.
    Matcher { captures: Vec<Capture>, runs: Vec<Run> }

    Capture { operand: u64, pick: Pick, field: u64 }

    Run {
        key: u32,
        step: u8,
        is_replaced: bool,
        /// Sets of operands, as bits.
        pending: u64,
        open: u64,
        owed: u64,
        begun: u64,
        arrived: u64,
        first_event: Option<(u8, i64)>,
        cells: Vec<Value>,
        /// For each operand up to and including those of `step`, the events taken if it is counted.
        counts: Vec<u64>,
        /// The deadline and serial number of each pending absence with `for`.
        timers: Vec<(i64, u64)>,
    }

    /// The window has each event's time and group.
    Scope { models: Vec<Model>, window: Vec<(i64, Option<Value>)>, groups: Vec<(Value, Group)> }

    Group { members: u64, last_seen: i64, accumulators: Vec<Accumulator> }

    Sliding<S> { items: Vec<S>, front: u64, back: S }

    Tally { count: i64, sum: i128 }

    Moments { count: f64, sum: f64, pivot: f64, deviations: f64, squares: f64 }

    /// Of a regression.
    Model { blocks: Sliding<Scatter>, filling: Scatter, since_fit: u64, fit: Option<Fit> }

    Scatter { count: u64, width: u64, cells: Vec<f64> }

    Fit { points: Scatter, slopes: Vec<f64>, stderr: f64, betas: Vec<f64> }

    /// A signal step's keys, each with the clock when it was last seen, and a state for each.
    Keyed<S> { keys: Vec<(String, Option<i64>)>, states: Vec<S> }

    /// Of a predicate window.
    Window { times: Vec<i64>, accumulators: Vec<Accumulator> }
}
