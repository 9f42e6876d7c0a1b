//! The round times that a pattern may name.

use ettflow_values::time::SECOND;

use crate::{History, Pattern};

const MILLI: i64 = SECOND / 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;
const ROUND: [(i64, &[i64]); 6] = [
    (MILLI, &[1, 10, 100, 500]),
    (SECOND, &[1, 2, 5, 10, 30]),
    (MINUTE, &[1, 2, 5, 10, 20, 30]),
    (HOUR, &[1, 2, 4, 8, 12]),
    (DAY, &[1, 2, 4, 7, 14, 30, 60, 90, 180]),
    (YEAR, &[1, 2, 5, 10, 30, 100]),
];

pub const MOST_WINDOWS: usize = 17;
/// In a stream, a pattern may take so many times as long as its warning may.
pub const WINDOWS_PER_WARNING: i64 = 4;

pub struct Ladder {
    /// What the steps may take, the narrowest first. For runs, the last holds any run.
    pub windows: Vec<i64>,
    /// What a closing absence may last, the shortest first.
    pub waits: Vec<i64>,
    pub before: Option<i64>,
}

fn round_times() -> impl Iterator<Item = i64> {
    ROUND.iter().flat_map(|&(unit, counts)| counts.iter().map(move |count| count * unit))
}

/// The longest few, up to a limit.
fn up_to(limit: i64) -> Vec<i64> {
    let mut times: Vec<_> = round_times().take_while(|&time| time <= limit.max(MILLI)).collect();
    times.split_off(times.len().saturating_sub(MOST_WINDOWS - 1))
}

impl Ladder {
    pub fn new(history: &History, before: Option<i64>) -> Self {
        if let Some(before) = before {
            let windows = up_to(before.saturating_mul(WINDOWS_PER_WARNING));
            return Self { waits: windows.clone(), windows, before: Some(before) };
        }
        let length = |(first, last): (i64, i64)| last.saturating_sub(first);
        let mut lengths: Vec<_> =
            (0..history.key_count() as u32).map(|key| length(history.span_of(key))).collect();
        lengths.sort_unstable();
        let (usual, longest) = (lengths[lengths.len() * 9 / 10], lengths[lengths.len() - 1]);
        // Rules never learn that a run has ended, so even "at any time" needs a bound.
        let whole_run = round_times().find(|&time| time > longest.max(SECOND)).unwrap_or(100 * YEAR);
        let waits = up_to(usual.max(SECOND));
        let narrower = waits.iter().copied().filter(|&window| window < whole_run);
        Self { windows: narrower.chain([whole_run]).collect(), waits, before }
    }

    pub fn widest(&self) -> i64 {
        self.windows[self.windows.len() - 1]
    }

    /// For how long an alert stands in for later matches. For runs, that is the rest of the run. In a stream
    /// it is while they could overlap its own, but not once its warning has lapsed.
    pub fn hold_off<'a>(&self, patterns: impl Iterator<Item = &'a Pattern>) -> i64 {
        let longest = patterns.map(Pattern::longest).max().unwrap_or(0);
        match self.before {
            // A lone symbol takes no time, but may well come in bursts.
            Some(before) => longest.clamp(before / 4, before),
            None => longest.max(self.widest()),
        }
    }
}
