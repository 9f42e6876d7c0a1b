//! Findings and verdicts, and how they are put to an operator.

use std::{cmp::Reverse, sync::Arc};

use super::notice::When;
use crate::{
    events::Time,
    ids::StateId,
    model::{Fact, Model, Name, Shape},
};

/// How many expected symbols a finding lists, and how many its message names.
const MOST_LISTED: usize = 32;
const MOST_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unexpected,
    Rare,
    Slow,
    Stalled,
    Incomplete,
    Order,
    Count,
    Fast,
    Silent,
    Changed,
}

impl Kind {
    pub const ALL: [Self; 10] = {
        use Kind::*;
        [Unexpected, Rare, Slow, Stalled, Incomplete, Order, Count, Fast, Silent, Changed]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Unexpected => "unexpected",
            Self::Rare => "rare",
            Self::Slow => "slow",
            Self::Stalled => "stalled",
            Self::Incomplete => "incomplete",
            Self::Order => "order",
            Self::Count => "count",
            Self::Fast => "fast",
            Self::Silent => "silent",
            Self::Changed => "changed",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub key: String,
    pub time: Time,
    pub kind: Kind,
    /// The event's; or where there is none, that of the state.
    pub symbol: String,
    /// The state that the run was in, and its symbol. `None` at the start of a run.
    pub state: Option<u32>,
    pub after: Option<String>,
    pub expected: Arc<Expectation>,
    /// In bits of surprise.
    pub score: f64,
    pub message: String,
    /// For those of timing.
    pub gap: Option<Time>,
    /// For incomplete: the symbols of the run, if it was seen from its start.
    pub seen: Vec<String>,
    /// The event's row, if an event caused it.
    pub row: Option<u32>,
    /// What `accept` and `reject` rule on. The message is about the first.
    pub facts: Vec<Fact>,
    /// Its value of `by`, or the empty one.
    pub value: Name,
    /// Its key is a device, as against a case.
    pub is_of_device: bool,
    /// For a stall, the longest that it takes to notice one in any state where keys spend much of their time.
    pub longest_wait: Time,
    /// It says that a change has ended.
    pub is_over: bool,
}

/// What a finding tells of that goes on until something ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause<'a> {
    /// The key is stuck at this symbol.
    Stall(&'a str),
    Silence,
    /// One that began with this fact.
    Change(&'a Fact),
}

impl Finding {
    pub fn cause(&self) -> Option<Cause<'_>> {
        let fact = self.facts.first()?;
        match (self.kind, fact.shape) {
            (Kind::Changed, Shape::Value) => None,
            (Kind::Changed, _) => Some(Cause::Change(fact)),
            (_, Shape::Stalled) => Some(Cause::Stall(fact.last())),
            (_, Shape::Silent) => Some(Cause::Silence),
            _ => None,
        }
    }

    /// With none of the details that only some kinds have.
    pub(crate) fn new(key: String, when: When, kind: Kind, value: &Name, message: &str) -> Self {
        Self {
            message: if key.is_empty() { message.into() } else { format!("{key}: {message}") },
            key,
            time: when.time,
            kind,
            symbol: String::new(),
            state: None,
            after: None,
            expected: Arc::default(),
            score: 0.0,
            gap: None,
            seen: Vec::new(),
            row: when.row,
            facts: Vec::new(),
            value: value.clone(),
            is_of_device: false,
            longest_wait: 0,
            is_over: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Regular,
    Irregular,
    Anomalous,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Regular => "regular",
            Self::Irregular => "irregular",
            Self::Anomalous => "anomalous",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndedRun {
    pub key: String,
    pub start: Time,
    pub end: Time,
    pub events: u64,
    pub verdict: Verdict,
    pub findings: u32,
}

/// What followed a state in learning.
#[derive(Debug, Default, PartialEq)]
pub struct Expectation {
    /// Commonest first.
    pub symbols: Vec<String>,
    /// How many times anything did.
    pub(crate) total: u64,
    /// Such as "press (98%) or abort (2%)".
    pub(crate) wording: String,
}

impl Expectation {
    pub(crate) fn at(model: &Model, source: StateId) -> Self {
        let counted = model
            .ways_out(source)
            .chunk_by(|a, b| a.symbol == b.symbol)
            .map(|ways| {
                (
                    model.symbol_name(ways[0].symbol),
                    ways.iter().map(|way| model.transitions[way.transition].count).sum(),
                )
            })
            .collect();
        Self::of(counted)
    }

    pub(crate) fn of(mut counted: Vec<(&str, u64)>) -> Self {
        counted.sort_unstable_by_key(|&(name, count)| (Reverse(count), name));
        let total = counted.iter().map(|(_, count)| count).sum();
        let shares = counted.iter().map(|&(name, count)| format!("{name} ({})", percentage(count, total)));
        Self {
            symbols: counted.iter().take(MOST_LISTED).map(|&(name, _)| name.into()).collect(),
            total,
            wording: if counted.is_empty() { "nothing more".into() } else { enumerate(shares, "or") },
        }
    }
}

/// Such as "a, b or c", or "a, b, c or 4 more".
pub fn enumerate(items: impl ExactSizeIterator<Item = String>, conjunction: &str) -> String {
    let more = items.len().saturating_sub(MOST_NAMED);
    let mut named: Vec<_> = items.take(MOST_NAMED).collect();
    if more > 0 {
        named.push(format!("{more} more"));
    }
    let last = named.pop().unwrap_or_default();
    if named.is_empty() { last } else { format!("{} {conjunction} {last}", named.join(", ")) }
}

pub fn percentage(count: u64, total: u64) -> String {
    match 100.0 * count as f64 / total.max(1) as f64 {
        ..1.0 => "<1%".into(),
        99.5..100.0 => ">99%".into(),
        share => format!("{share:.0}%"),
    }
}

/// The surprise, in bits, of what did not happen once in `trials`.
pub fn surprise_at_new(trials: u64) -> f64 {
    (trials as f64 + 2.0).log2()
}
