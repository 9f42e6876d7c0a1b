//! How long is too long.

use crate::{
    events::Time,
    ids::{StateId, numbered},
    model::{Bucket, Durations, Model, State},
};

/// With fewer gaps than this, a step's timing is not judged.
pub const LEAST_GAPS: u64 = 10;
/// With fewer than this, a lone long gap may well be common.
const LEAST_GAPS_FOR_STRAYS: u64 = 200;
/// A limit is between these multiples of the longest gap learned.
const LEAST_MARGIN: f64 = 1.5;
const MOST_MARGIN: f64 = 10.0;

const NO_LIMIT: Time = Time::MAX;

/// How long a run may stay in a state.
#[derive(Clone, Copy)]
pub struct Patience {
    pub limit: Time,
    /// Nothing but repeats leaves the state, as with a heartbeat, so the limit is on silence.
    pub on_silence: bool,
}

/// Of the gaps that have a limit, how many would have passed it had they been left out of learning.
#[derive(Clone, Copy, Default)]
pub struct Trial {
    pub gaps: u64,
    pub flagged: u64,
}

#[derive(Clone)]
pub struct Timing {
    /// By transition.
    pub limits: Vec<Time>,
    /// By state.
    pub patience: Vec<Patience>,
    pub slow_trial: Trial,
    pub stall_trial: Trial,
}

impl Timing {
    pub fn of(model: &Model) -> Self {
        let shortest =
            model.transitions.iter().filter_map(|transition| positive(&transition.gaps).next()).min();
        let judge = Judge { tick: shortest.map_or(f64::INFINITY, |(bucket, _)| bucket.ceiling()) };
        let mut slow_trial = Trial::default();
        let limits = model.transitions.iter().map(|transition| {
            let limit = judge.try_out(&transition.gaps, &mut slow_trial);
            limit.max(transition.accepted_gap.saturating_add(transition.accepted_gap / 2))
        });
        let mut timing = Self {
            limits: limits.collect(),
            patience: Vec::new(),
            slow_trial,
            stall_trial: Trial::default(),
        };
        let ended_runs = model.states.iter().map(State::ends).sum();
        for (id, _) in numbered(&model.states) {
            let patience = timing.patience_in(model, id, &judge, ended_runs);
            timing.patience.push(patience);
        }
        timing
    }

    fn patience_in(&mut self, model: &Model, id: StateId, judge: &Judge, ended_runs: u64) -> Patience {
        let (state, exits) = (&model.states[id], model.all_exits(id));
        let on_silence = exits.iter().all(|exit| exit.symbol == state.symbol);
        let mut gaps = Durations::default();
        let mut longest_limit = 0;
        for exit in exits.iter().filter(|exit| on_silence || exit.symbol != state.symbol) {
            let (transition, limit) = (&model.transitions[exit.transition], self.limits[exit.transition]);
            gaps.absorb(&transition.gaps);
            longest_limit =
                longest_limit.max(if limit == NO_LIMIT { transition.accepted_gap } else { limit });
        }
        let mut trial = Trial::default();
        // Until a stay is over, it cannot be told from a stray pause that was learned.
        let mut limit =
            judge.try_out(&gaps, &mut trial).max(longest_limit).max((LEAST_MARGIN * longest(&gaps)) as Time);
        if let Some(endings) = &state.endings {
            // A log's end cuts runs off in any state. That is no sign of resting unless they had waited
            // past the limit, or it is common here, or several runs end here and few elsewhere.
            let overstayed = if on_silence { &endings.silences } else { &endings.stays }.count_above(limit);
            let holds_most_ends = endings.count >= 3 && endings.count * 10 >= ended_runs * 9;
            let ends_often = holds_most_ends || endings.count * 5 >= state.count.max(1);
            if endings.may_rest || ends_often || overstayed * 200 > state.count {
                limit = NO_LIMIT;
            }
            trial.flagged += overstayed;
        }
        if limit != NO_LIMIT {
            self.stall_trial.gaps += trial.gaps;
            self.stall_trial.flagged += trial.flagged;
        }
        Patience { limit: whole_microseconds(limit), on_silence }
    }

    pub fn silence_slow(&mut self) {
        self.limits.fill(NO_LIMIT);
    }

    pub fn silence_stalled(&mut self) {
        self.patience.iter_mut().for_each(|patience| patience.limit = NO_LIMIT);
    }
}

struct Judge {
    /// The shortest gap above zero anywhere in the model: the best guess at the clock's resolution.
    tick: f64,
}

impl Judge {
    /// The limit for these gaps. The longest thousandth are tried against the limit that the rest set.
    /// If they pass it they are stray pauses, which must not hide everything shorter.
    fn try_out(&self, gaps: &Durations, trial: &mut Trial) -> Time {
        let total = gaps.total();
        if total < LEAST_GAPS {
            return NO_LIMIT;
        }
        let limit_of_rest = self.limit(&gaps.without_longest(total.div_ceil(1000)));
        let strays = gaps.count_above(limit_of_rest);
        trial.gaps += total;
        trial.flagged += strays;
        if strays > 0 && total >= LEAST_GAPS_FOR_STRAYS { limit_of_rest } else { self.limit(gaps) }
    }

    /// The margin over the longest gap widens with the gaps' spread, and the more so the fewer they are.
    fn limit(&self, gaps: &Durations) -> Time {
        let longest = longest(gaps);
        let spread = median(gaps).map_or(1.0, |median| longest / median);
        let caution = (3.0 / (gaps.total() as f64).sqrt()).max(1.0 / 3.0);
        (longest * spread.powf(caution).clamp(LEAST_MARGIN, MOST_MARGIN)).max(2.0 * self.tick) as Time
    }
}

/// A stall is dated by its limit, and Python's datetime holds nothing finer.
fn whole_microseconds(limit: Time) -> Time {
    limit.saturating_add((1000 - limit % 1000) % 1000)
}

fn longest(gaps: &Durations) -> f64 {
    positive(gaps).next_back().map_or(0.0, |(bucket, _)| bucket.ceiling())
}

/// Whether a gap past its limit is about as long as a stray pause that was learned.
#[cold]
pub fn resembles_any(gap: Time, gaps: &Durations) -> bool {
    positive(gaps)
        .any(|(bucket, _)| (1.0 / LEAST_MARGIN..LEAST_MARGIN).contains(&(gap as f64 / bucket.ceiling())))
}

/// Tied times say nothing of scale.
fn positive(gaps: &Durations) -> impl DoubleEndedIterator<Item = (Bucket, u64)> + Clone {
    gaps.buckets().filter(|&(bucket, _)| bucket > Bucket::of(0))
}

/// Of the gaps above zero, in nanoseconds, to within an eighth.
pub fn median(gaps: &Durations) -> Option<f64> {
    let mut left = positive(gaps).map(|(_, count)| count).sum::<u64>().div_ceil(2);
    let middle = positive(gaps).find(|&(_, count)| {
        left = left.saturating_sub(count);
        left == 0
    });
    middle.map(|(bucket, _)| bucket.ceiling())
}
