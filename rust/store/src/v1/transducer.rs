//! A transducer: its model and its tokens.

use smallvec::SmallVec;

stored! {
    Transducer {
        symbols: Vec<String>,
        outputs: Vec<String>,
        /// By machine.
        taught: Vec<bool>,
        merged: bool,
        /// The rows that are in no child. They take, in order, the ids that the children leave free.
        states: Vec<State>,
        transitions: Vec<Transition>,
        children: Vec<Child>,
        /// The ids of the transitions of projected children, and how many of the last ones they gained.
        regular: Vec<u32>,
        gained: u32,
        /// By state and by transition, shared or not.
        state_counts: Vec<u64>,
        usage: Vec<Usage>,
        endings: Vec<Endings>,
        accepted: Vec<Accepted>,
        /// With their numbers of runs. `None` once given up.
        symbol_sets: Option<Vec<(Vec<u32>, u64)>>,
        is_learning: bool,
        learning: Lane<Progress>,
        detection: Lane<()>,
        monitoring: Lane<MonitoredRun>,
    }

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

    Lane<R> {
        handled: u64,
        last_event: i64,
        now: i64,
        reached: i64,
        swept: (i64, u64),
        /// Sorted by key.
        slots: Vec<Slot<R>>,
        /// Likewise.
        lags: Vec<Lag>,
    }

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
