//! How long is too long.

use foldhash::{HashMap, HashSet};

use super::habits::Habits;
use crate::{
    events::Time,
    ids::{StateId, numbered},
    model::{Bucket, Durations, Edge, Fact, Model, Name, Ruling, Shape, State, Transition},
    options::Options,
    stops,
};

/// No step is late or early by less. Schedulers and networks alone add as much.
pub const LEAST_DELAY: Time = 100_000_000;
/// With fewer gaps than this, a step's timing is not judged.
pub const LEAST_GAPS: u64 = 10;
/// With fewer than this, a lone long gap may well be common.
const LEAST_GAPS_FOR_STRAYS: u64 = 200;
/// A limit is between these multiples of the longest gap learned.
const LEAST_MARGIN: f64 = 1.5;
const MOST_MARGIN: f64 = 10.0;
/// In a history that may hold faults, so many of the longest waits may be outages.
const OUTAGES: u64 = 2;
/// Gaps are regular if they are many, and 99 in 100 are under this many times their median.
const MOST_IRREGULAR: f64 = 3.0;

const NO_LIMIT: Time = Time::MAX;

/// How long a run may stay in a state.
#[derive(Clone, Copy)]
pub struct Patience {
    pub limit: Time,
    /// Nothing but repeats leaves the state, as with a heartbeat, so the limit is on silence.
    pub on_silence: bool,
    /// Runs end here, or stop here for any time.
    pub rests: bool,
    is_regular: bool,
}

/// The gaps that limits are set by.
pub enum Gaps {
    /// Those of each transition.
    All,
    /// Those of one group, by the symbols on either side. A change of group may follow the `switches`.
    Sampled { steps: HashMap<[Name; 2], Durations>, switches: HashSet<Name> },
}

impl Gaps {
    pub fn in_sample(habits: &Habits) -> Self {
        let (sample, mut steps) = (&habits.lessons.sample, HashMap::<_, Durations>::default());
        let mut switches = HashSet::default();
        for excerpt in &sample.excerpts {
            let (mut last, mut stay) = (None, 0.0);
            for (symbol, gap) in sample.events(excerpt) {
                let is_repeat = last == Some(symbol);
                if let Some(last) = last.filter(|_| stops::is_timed(gap)) {
                    let gap = if is_repeat { gap } else { stay + gap };
                    steps.entry([last, symbol]).or_default().add(Bucket::of(gap as Time), 1);
                }
                (last, stay) = (Some(symbol), if is_repeat { stay + gap } else { 0.0 });
            }
            switches.extend(last.filter(|_| excerpt.closing == Edge::Switch).map(|last| habits.name(last)));
        }
        let steps = steps.into_iter().map(|(step, gaps)| (step.map(|symbol| habits.name(symbol)), gaps));
        Self::Sampled { steps: steps.collect(), switches }
    }

    fn of<'a>(&'a self, model: &Model, transition: &'a Transition) -> &'a Durations {
        static NONE: Durations = Durations { lowest: 0, counts: Vec::new() };
        let (Self::Sampled { steps, switches }, true) = (self, transition.source.is_state()) else {
            return &transition.gaps;
        };
        let step = [transition.source, transition.target];
        let step = step.map(|state| model.symbols.name(model.states[state].symbol.0).clone());
        if switches.contains(&step[0]) { &transition.gaps } else { steps.get(&step).unwrap_or(&NONE) }
    }
}

/// What is known of the time that a transition takes.
#[derive(Clone, Copy)]
pub struct Span {
    pub limit: Time,
    /// The longest that a user has accepted.
    pub accepted: Time,
    pub count: u64,
    /// `None` if it mostly takes no time.
    pub median: Option<f64>,
    is_regular: bool,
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
    pub spans: Vec<Span>,
    /// By state.
    pub patience: Vec<Patience>,
    pub slow_trial: Trial,
    pub stall_trial: Trial,
}

impl Timing {
    pub fn of(model: &Model, gaps: &Gaps, value: &str, options: &Options, is_wary: bool) -> Self {
        let ruling = |shape, names: &[&str]| model.ruling(value, &Fact::new(shape, names.iter().copied()));
        let shortest =
            model.transitions.iter().filter_map(|transition| positive(&transition.gaps).next()).min();
        let judge = Judge { tick: shortest.map_or(f64::INFINITY, |(bucket, _)| bucket.ceiling()), is_wary };
        let mut slow_trial = Trial::default();
        let spans = model.transitions.iter().map(|transition| {
            let gaps = gaps.of(model, transition);
            let step = [transition.source, transition.target].map(|state| model.state_name(state));
            let accepted = match ruling(Shape::Late, &step.map(Option::unwrap_or_default)) {
                Some(Ruling::Bound(bound)) => bound,
                _ => 0,
            };
            let accepted = accepted.max(leeway(transition.accepted_gap));
            let set = options.limits.iter().find(|set| step == [Some(&*set.after), Some(&*set.symbol)]);
            let learned = || judge.try_out(gaps, &mut slow_trial).max(accepted);
            Span {
                limit: set.and_then(|set| set.most).unwrap_or_else(learned),
                accepted,
                count: gaps.total(),
                median: median(gaps),
                is_regular: is_regular(gaps),
            }
        });
        let mut timing =
            Self { spans: spans.collect(), patience: Vec::new(), slow_trial, stall_trial: Trial::default() };
        let ended_runs = model.states.iter().map(State::ends).sum();
        for (id, _) in numbered(&model.states) {
            let mut patience = timing.patience_in(model, id, gaps, &judge, ended_runs);
            let name = [model.state_name(id).unwrap_or_default()];
            let may_rest = [Shape::Stalled, Shape::Silent]
                .into_iter()
                .any(|shape| ruling(shape, &name).is_some_and(|ruling| ruling != Ruling::Rejected));
            patience.rests |= may_rest;
            if may_rest || (patience.on_silence && options.silent_after.is_some()) {
                patience.limit = NO_LIMIT;
            }
            timing.patience.push(patience);
        }
        timing
    }

    fn patience_in(
        &mut self,
        model: &Model,
        id: StateId,
        all: &Gaps,
        judge: &Judge,
        ended_runs: u64,
    ) -> Patience {
        let (state, exits) = (&model.states[id], model.all_exits(id));
        let on_silence = exits.iter().all(|exit| exit.symbol == state.symbol);
        let mut gaps = Durations::default();
        let mut longest_limit = 0;
        for exit in exits.iter().filter(|exit| on_silence || exit.symbol != state.symbol) {
            let Span { limit, accepted, .. } = self.spans[exit.transition];
            gaps.absorb(all.of(model, &model.transitions[exit.transition]));
            longest_limit = longest_limit.max(if limit == NO_LIMIT { accepted } else { limit });
        }
        let mut trial = Trial::default();
        // Until a stay is over, it cannot be told from a stray pause that was learned.
        let pause = if judge.is_wary { longest_but_strays(&gaps) } else { longest(&gaps) };
        let mut limit =
            judge.try_out(&gaps, &mut trial).max(longest_limit).max((LEAST_MARGIN * pause) as Time);
        let mut rests = exits.is_empty();
        if let Some(endings) = &state.endings {
            // A log's end cuts runs off in any state, and all may be in the same. That is no sign of resting
            // unless it is common here, or they had waited past the limit.
            let overstayed = if on_silence { &endings.silences } else { &endings.stays }.count_above(limit);
            let is_habit = overstayed > OUTAGES;
            let holds_most_ends = is_habit && endings.count * 10 >= ended_runs * 9;
            let ends_often = holds_most_ends || endings.count * 5 >= state.count.max(1);
            let waits_often = overstayed * 200 > state.count && (is_habit || !judge.is_wary);
            rests |= endings.may_rest || ends_often || waits_often;
            trial.flagged += overstayed;
        }
        if rests {
            limit = NO_LIMIT;
        } else if limit != NO_LIMIT {
            self.stall_trial.gaps += trial.gaps;
            self.stall_trial.flagged += trial.flagged;
        }
        Patience { limit: whole_microseconds(limit), on_silence, rests, is_regular: is_regular(&gaps) }
    }

    /// The longest limit of a state that holds a fiftieth of all time or more, going by the limits.
    pub fn longest_wait(&self, model: &Model) -> Time {
        let limited =
            self.patience.iter().zip(&model.states).filter(|(patience, _)| patience.limit < NO_LIMIT);
        let times =
            limited.map(|(patience, state)| (patience.limit, patience.limit as f64 * state.count as f64));
        let all: f64 = times.clone().map(|(_, time)| time).sum();
        times.filter(|&(_, time)| 50.0 * time >= all).map(|(limit, _)| limit).max().unwrap_or(0)
    }

    pub fn silence_slow(&mut self, spares_regular: bool) {
        let silenced = self.spans.iter_mut().filter(|span| !(spares_regular && span.is_regular));
        silenced.for_each(|span| span.limit = NO_LIMIT);
    }

    pub fn silence_stalled(&mut self, spares_regular: bool) {
        let silenced = self.patience.iter_mut().filter(|patience| !(spares_regular && patience.is_regular));
        silenced.for_each(|patience| patience.limit = NO_LIMIT);
    }
}

struct Judge {
    /// The shortest gap above zero anywhere in the model: the best guess at the clock's resolution.
    tick: f64,
    is_wary: bool,
}

impl Judge {
    /// The limit for these gaps. The longest thousandth are tried against the limit that the rest set.
    /// If they pass it they are stray pauses, which must not hide everything shorter.
    fn try_out(&self, gaps: &Durations, trial: &mut Trial) -> Time {
        let total = gaps.total();
        if total < LEAST_GAPS {
            return NO_LIMIT;
        }
        let has_outages = self.is_wary && total >= LEAST_GAPS_FOR_STRAYS;
        let tried = total.div_ceil(1000).max(if has_outages { OUTAGES } else { 0 });
        let limit_of_rest = self.limit(&gaps.without_longest(tried));
        let strays = gaps.count_above(limit_of_rest);
        trial.gaps += total;
        trial.flagged += strays;
        if strays > 0 && total >= LEAST_GAPS_FOR_STRAYS { limit_of_rest } else { self.limit(gaps) }
    }

    /// The margin over the longest gap widens with the gaps' spread, and the more so the fewer they are.
    fn limit(&self, gaps: &Durations) -> Time {
        let longest = longest(gaps);
        let spread = positive_median(gaps).map_or(1.0, |median| longest / median);
        let caution = (3.0 / (gaps.total() as f64).sqrt()).max(1.0 / 3.0);
        let limit = longest * spread.powf(caution).clamp(LEAST_MARGIN, MOST_MARGIN);
        limit.max(2.0 * self.tick).max(longest + LEAST_DELAY as f64) as Time
    }
}

/// How long a step may take, once it has been accepted to take this long.
pub fn leeway(gap: Time) -> Time {
    gap.saturating_add(gap / 2)
}

/// A stall is dated by its limit, and Python's datetime holds nothing finer.
pub fn whole_microseconds(limit: Time) -> Time {
    limit.saturating_add((1000 - limit % 1000) % 1000)
}

fn longest(gaps: &Durations) -> f64 {
    positive(gaps).next_back().map_or(0.0, |(bucket, _)| bucket.ceiling())
}

pub fn longest_but_strays(gaps: &Durations) -> f64 {
    longest_but_strays_among(gaps, gaps.total())
}

/// Only `count` of the gaps are evidence that a lone long one is uncommon.
pub fn longest_but_strays_among(gaps: &Durations, count: u64) -> f64 {
    longest(&gaps.without_longest(if count >= LEAST_GAPS_FOR_STRAYS { OUTAGES } else { 0 }))
}

fn is_regular(gaps: &Durations) -> bool {
    gaps.total() >= LEAST_GAPS_FOR_STRAYS
        && median(gaps)
            .zip(gaps.quantile(0.99))
            .is_some_and(|(median, high)| high.ceiling() < MOST_IRREGULAR * median)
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

/// In nanoseconds, to within a sixteenth. `None` if it is no time.
pub fn median(gaps: &Durations) -> Option<f64> {
    let middle = gaps.quantile(0.5).filter(|&bucket| bucket > Bucket::of(0))?;
    Some(middle.ceiling().midpoint(Bucket(middle.0 - 1).ceiling()))
}

fn positive_median(gaps: &Durations) -> Option<f64> {
    Durations::quantile_of(positive(gaps), 0.5).map(Bucket::ceiling)
}
