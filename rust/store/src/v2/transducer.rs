//! A transducer: its model, its tokens, and what monitoring follows.

use super::review::{Fact, Rarity, Review};
pub use crate::v1::transducer::{
    Accepted, Call, Child, Durations, Endings, Lag, Lane, Progress, Slot, State, Token, Transition, Usage,
};

/// The parameters are its lists of slots, which a writer may give as [`crate::Streamed`].
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transducer<L = Vec<Slot<LearningRun>>, D = Vec<Slot<()>>, M = Vec<Slot<MonitoredRun>>> {
    /// From here to `symbol_sets`, as in version 1.
    pub symbols: Vec<String>,
    pub outputs: Vec<String>,
    pub taught: Vec<bool>,
    pub merged: bool,
    pub states: Vec<State>,
    pub transitions: Vec<Transition>,
    pub children: Vec<Child>,
    pub regular: Vec<u32>,
    pub gained: u32,
    pub state_counts: Vec<u64>,
    pub usage: Vec<Usage>,
    pub endings: Vec<Endings>,
    pub accepted: Vec<Accepted>,
    pub symbol_sets: Option<Vec<(Vec<u32>, u64)>>,
    pub pruned: bool,
    /// One for each value of `by`, and first for none. `None` if some of the model was learned by version 1.
    pub samples: Option<Vec<Sample>>,
    pub rulings: Vec<Ruling>,
    /// Those for one key, which stands in place of the value.
    pub key_rulings: Vec<Ruling>,
    pub is_learning: bool,
    pub learning: Lane<L>,
    pub detection: Lane<D>,
    pub monitoring: Lane<M>,
    pub review: Review,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Edge {
    #[default]
    Run,
    Switch,
    Cut,
    Open,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Verdict {
    #[default]
    Pardoned,
    Normal,
    Bound(i64),
    Rejected,
}

stored! {
    /// It has every excerpt whose rank is under the cutoff, in order of time.
    Sample {
        value: String,
        cutoff: u64,
        excerpts: Vec<Excerpt>,
        /// From one row of a run to its next, in all runs, and whether some of those rows never became events.
        gaps: Durations,
        has_dropped_rows: bool,
    }

    Excerpt {
        rank: u64,
        key: String,
        start: i64,
        opening: Edge,
        closing: Edge,
        idle: i64,
        /// Each symbol, with the nanoseconds since the one before, which are -0.0 within a planned stop.
        events: Vec<(u32, f32)>,
    }

    Ruling { value: String, fact: Fact, verdict: Verdict }

    /// `group` is its sample, and `excerpt` is there if this piece of the run was drawn for that.
    LearningRun {
        progress: Progress,
        group: u16,
        piece: u16,
        length: u16,
        excerpt: Option<Box<Excerpt>>,
        /// How long after the start of its latest event it was last heard.
        heard: i64,
        is_paused: bool,
    }

    MonitoredRun {
        progress: Progress,
        events: u64,
        findings: u16,
        took_frequent: bool,
        joined: bool,
        stalls: u8,
        stranger: u8,
        trail: Option<Trail>,
        /// In the review.
        group: u16,
        runs: u32,
        /// A pace, and the evidence that it has moved, in tenths.
        creep: Option<(u16, i8)>,
        /// How long after the start of its latest event it was last heard.
        heard: i64,
        is_silent: bool,
        is_paused: bool,
    }

    /// Its symbols are numbered as in its group's edition. The two greatest are a run's edge and an unknown one.
    Trail {
        counts: Vec<(u8, u8)>,
        last: [u16; 2],
        /// The latest first, each with its age in nanoseconds.
        recent: Vec<(u16, f32)>,
        held: Vec<Oddity>,
        length: u16,
        is_whole: bool,
        since_odd: u8,
        calm: u8,
        is_hurried: bool,
    }

    Oddity { shape: u8, symbols: [u16; 3], rarity: Rarity }
}
