//! A transducer: its model and its tokens.

use smallvec::SmallVec;

/// The parameters are its lists of slots, which a writer may give as [`crate::Streamed`].
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transducer<L = Vec<Slot<Progress>>, D = Vec<Slot<()>>, M = Vec<Slot<MonitoredRun>>> {
    pub symbols: Vec<String>,
    pub outputs: Vec<String>,
    /// By machine.
    pub taught: Vec<bool>,
    pub merged: bool,
    /// The rows that are in no child. They take, in order, the ids that the children leave free.
    pub states: Vec<State>,
    pub transitions: Vec<Transition>,
    pub children: Vec<Child>,
    /// The ids of the transitions of projected children, and how many of the last ones they gained.
    pub regular: Vec<u32>,
    pub gained: u32,
    /// By state and by transition, shared or not.
    pub state_counts: Vec<u64>,
    pub usage: Vec<Usage>,
    pub endings: Vec<Endings>,
    pub accepted: Vec<Accepted>,
    /// With their numbers of runs. `None` once given up.
    pub symbol_sets: Option<Vec<(Vec<u32>, u64)>>,
    pub is_learning: bool,
    pub learning: Lane<L>,
    pub detection: Lane<D>,
    pub monitoring: Lane<M>,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lane<Slots> {
    pub handled: u64,
    pub last_event: i64,
    pub now: i64,
    pub reached: i64,
    pub swept: (i64, u64),
    /// Sorted by key, except in a checkpoint.
    pub slots: Slots,
    /// Sorted by key.
    pub lags: Vec<Lag>,
}

stored! {
    State { machine: u32, symbol: u32, outputs: Vec<u32> }

    Transition { source: Option<u32>, target: u32, outputs: Vec<u32> }

    /// Its rows are those of its first call. For a later call, a transition's ends lie as many calls further on.
    Child { states: Vec<State>, transitions: Vec<Transition>, calls: Vec<Call> }

    Call {
        machine: u32,
        through: Option<u32>,
        /// Each id less the one at its position in the previous call, which mostly takes one byte.
        states: Vec<i64>,
        transitions: Vec<i64>,
    }

    Durations { lowest: u16, counts: Vec<u64> }

    Usage { count: u64, hits: u64, gaps: Durations }

    Endings { state: u32, count: u64, stays: Durations, silences: Durations, may_end: bool, may_rest: bool }

    Accepted { transition: u32, never_rare: bool, gap: i64 }

    /// The key's event at `start` came `by` behind the lane's clock.
    Lag { key: String, start: i64, by: i64 }

    Slot<R> { key: String, last_start: i64, tokens: SmallVec<[Token; 1]>, run: R }

    /// The two greatest ids stand for the entry and for a dropped state.
    Token { state: u32, origin: u32, started: i64, ended: i64, sequence: u64, noise: u32, in_child: bool }

    Progress { since: i64, seen: Vec<u32> }

    MonitoredRun {
        progress: Progress,
        events: u64,
        findings: u32,
        took_frequent: bool,
        took_other: bool,
        joined: bool,
        stalled: bool,
    }
}
