//! The state of rules, and of the signal steps.

pub use crate::v1::rules::{
    Accumulator, Capture, Fit, Group, Item, Keyed, Matcher, Model, Moments, Pick, Run, Scatter, Scope,
    Sliding, Tally, Value, Window,
};

stored! {
    Engine {
        time: Option<i64>,
        serial: u64,
        /// Each one's keys, in the order that numbers them, with when each was last seen.
        partitions: Vec<Vec<(Value, i64)>>,
        queries: Vec<Query>,
    }

    /// It has a scope for each key, or none at all. Its holds are in the order in which they end.
    Query { matcher: Matcher, scopes: Vec<Scope>, holds: Vec<Hold> }

    /// Of `output first every`.
    Hold { end: i64, key: u32, group: Value }
}
