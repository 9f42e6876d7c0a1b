//! What monitoring follows across keys: changes, drifts, new values of `by`, and the doubts about open runs.

use super::transducer::Edge;

/// Its words, such as `["step", "clamp", "open"]`.
pub type Fact = Vec<String>;

stored! {
    /// With no group, there is only that of no value. Dossiers are sorted by key.
    Review { groups: Vec<Group>, dossiers: Vec<Dossier> }

    Group {
        value: String,
        /// Its edition: the symbols that trails number, and digests of how runs are cut and steps are timed.
        symbols: Vec<String>,
        cutting: u64,
        paces: u64,
        clocks: Clocks,
        changes: Vec<Change>,
        recurrences: Vec<Recurrence>,
        drifts: Vec<Drift>,
        newcomer: Option<Newcomer>,
    }

    Clocks { begun: u64, ended: u64, passed: u64, passed_by_symbol: Vec<u64> }

    /// The first fact is its headline.
    Change {
        id: u64,
        key: String,
        is_own: bool,
        facts: Vec<Fact>,
        statement: String,
        gap: Option<i64>,
        since: i64,
        runs: u64,
        one_in: u64,
        last: u64,
        shortfall: f32,
        is_over: bool,
    }

    Recurrence { key: Option<String>, fact: Fact, level: f32, runs: u32, first: u64, last: u64, began: u64, latest: u64 }

    Creep { evidence: f32, is_on: bool }

    Drift { pace: u16, key: Option<String>, creep: Creep, level: f32, disturbance: f32, times: u64, told: Option<(String, i64)>, told_level: f32 }

    /// Its habits are of the first `fitted` entries.
    Newcomer { keys: Vec<String>, symbols: Vec<String>, log: Vec<Entry>, fitted: u64 }

    /// With no event, the key's run has ended.
    Entry { key: u32, event: Option<(u32, f32, Option<Edge>)> }

    Dossier {
        key: String,
        pending: Vec<Doubt>,
        fault: Trace,
        excuse: Trace,
        has_fault: bool,
        steps: Vec<Fact>,
        steps_before: Vec<Fact>,
        is_ruled: bool,
        mistimed_at: Option<i64>,
        delayed: Vec<String>,
        blamed: Vec<Fact>,
        changes: Vec<u64>,
        counted: Vec<u64>,
        is_stall_muted: bool,
    }

    Doubt { fact: Fact, rarity: Rarity, witness: Option<String> }

    Rarity { measure: u8, alike: u32, of: u32, bits: f32 }

    Trace { symbols: Vec<String>, at: Option<u64> }
}
