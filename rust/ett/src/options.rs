use std::sync::Arc;

use ettflow_values::time::Calendar;

use crate::{events::Time, token::Token};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// `None`: detection allows no noise, and learning and monitoring have no limit.
    pub decay: Option<Decay>,
    pub reuse_states: bool,
    pub ties: Ties,
    pub late: Late,
    /// False where times are row numbers, which say nothing of how long a step takes.
    pub timed: bool,
    /// Symbols that end a run, in learning and monitoring.
    pub final_symbols: Vec<String>,
    /// The share of normal runs that monitoring may flag.
    pub false_alarms: f64,
    /// The history holds no fault, so all that is in it is normal.
    pub vetted: bool,
    /// What the events' values are of, if each value has a norm of its own.
    pub by: Option<String>,
    /// `None`: it is learned.
    pub silent_after: Option<Time>,
    pub limits: Vec<Limit>,
    /// Outside them, no step is timed and no wait runs on.
    pub hours: Option<Arc<Calendar>>,
    pub max_states: usize,
    pub max_keys: usize,
    /// At either limit, leave out the events that would pass it, instead of refusing the call.
    pub sheds_load: bool,
    /// `None`: one for each core.
    pub threads: Option<usize>,
    /// Only tests turn them off, to show that they change nothing.
    pub takes_shortcuts: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            decay: None,
            reuse_states: true,
            ties: Ties::Sequential,
            late: Late::Raise,
            timed: true,
            final_symbols: Vec::new(),
            false_alarms: 0.01,
            vetted: false,
            by: None,
            silent_after: None,
            limits: Vec::new(),
            hours: None,
            max_states: usize::MAX,
            max_keys: usize::MAX,
            sheds_load: false,
            threads: None,
            takes_shortcuts: true,
        }
    }
}

impl Options {
    /// The number of live keys past which a call fails.
    pub(crate) fn fatal_keys(&self) -> usize {
        if self.sheds_load { usize::MAX } else { self.max_keys }
    }

    pub(crate) fn run_decay(&self) -> Decay {
        self.decay.unwrap_or(Decay::NEVER)
    }

    /// Whether a history gives the same habits under both.
    pub(crate) fn fit_alike(&self, other: &Self) -> bool {
        let Self { max_states, max_keys, sheds_load, threads, late, silent_after, .. } = *self;
        *self == Self { max_states, max_keys, sheds_load, threads, late, silent_after, ..other.clone() }
    }

    pub(crate) fn detection_decay(&self) -> Decay {
        self.decay.unwrap_or(Decay { key_events: 0, ..Decay::NEVER })
    }
}

/// How long after one symbol another may come, in place of what was learned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub after: String,
    pub symbol: String,
    pub least: Option<Time>,
    pub most: Option<Time>,
}

/// How long a token lives. The greatest value of a field sets no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decay {
    pub key_events: u32,
    pub stream_events: u64,
    pub time: Time,
}

impl Decay {
    pub const NEVER: Self = Self { key_events: u32::MAX, stream_events: u64::MAX, time: Time::MAX };

    /// Whether `token` is alive for an event that starts at `start` and is number `sequence` of its stream.
    #[inline]
    pub(crate) fn spares(&self, token: &Token, start: Time, sequence: u64) -> bool {
        token.noise <= self.key_events
            && sequence - token.sequence - 1 <= self.stream_events
            && start.saturating_sub(token.ended) <= self.time
    }

    pub(crate) fn spares_any(&self, tokens: &[Token], start: Time, sequence: u64) -> bool {
        tokens.iter().any(|token| self.spares(token, start, sequence))
    }

    pub(crate) fn frees_silent_keys(&self) -> bool {
        self.time != Time::MAX || self.stream_events != u64::MAX
    }
}

/// Whether an event that starts just as another ends follows it or runs beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    Sequential,
    Concurrent,
}

impl Ties {
    #[inline]
    pub(crate) fn is_ready(self, token: &Token, start: Time) -> bool {
        start > token.ended || (start == token.ended && self == Self::Sequential)
    }
}

/// What to do with an event that starts before the previous event of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Late {
    Raise,
    Skip,
    /// Handle it with the latest time that has been reached.
    Retime,
}
