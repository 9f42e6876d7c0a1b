//! Sets the limits by the history itself, so that they flag about the share of runs that the user allows.

use super::{
    cutting::Unit,
    lessons::{Lessons, Moment},
    paces::{Paces, Timed},
};
use crate::monitor::checks::{Bar, Check, Checks, Levels, Measure, Oddity, greatest};

/// A measure's usual level is the one that this share of runs stay within.
const USUAL: f64 = 0.9;
/// A history may hold this many times `false_alarms` of faults.
const DIRT: f64 = 4.0;
/// A run is suspect past this many times the bits of `false_alarms` itself, or past those bits more than the
/// clean runs score, if that is less.
const SUSPECT: f32 = 1.5;
/// With fewer windows, what is in one and in what order says only where they happened to be cut.
const LEAST_WINDOWS: usize = 20;
const LEAST_LATENESS: f32 = 3.0;
/// The bounds of a step that was timed this often are twice as wide as with very many times.
const FEW: usize = 20;
/// Scores that differ by less are one, however they were added up.
const ROUNDING: f32 = 1e-3;
/// A step has wandered as far as the median of this many successive times.
const STRETCH: usize = 12;

pub struct Calibration {
    pub bar: Bar,
    /// A run is flagged once its score passes this.
    pub limit: f32,
    /// By run: whether it would have been, had it been left out of the history.
    pub is_suspect: Vec<bool>,
}

impl Calibration {
    pub fn of(lessons: &Lessons, false_alarms: f64, is_vetted: bool) -> Self {
        let (levels, with_new_step) = left_out(lessons, is_vetted);
        let full =
            || levels.iter().zip(&lessons.places).filter(|(_, place)| place.1).map(|(levels, _)| levels);
        let mut usual = Measure::ALL.map(|measure| {
            let mut values: Vec<_> = full().map(|levels| levels[measure as usize]).collect();
            match measure {
                _ if !is_vetted => quantile(&mut values, USUAL),
                Measure::AfterOne => 0.0,
                Measure::Set if quantile(&mut values, 1.0 - false_alarms) == 0.0 => 0.0,
                _ => f32::INFINITY,
            }
        });
        // Elsewhere they would only say again what the steps do.
        if (with_new_step as f64) < (1.0 - USUAL) * levels.len() as f64 {
            usual[Measure::Added as usize..=Measure::Skipped as usize].fill(f32::INFINITY);
        }
        if lessons.cutting.unit == Unit::Window && levels.len() < LEAST_WINDOWS {
            // `With` stays, since it finds a new symbol even where no step is known to lead to it.
            use Measure::{Balance, Often, Order, Set, Without};
            [Order, Without, Often, Balance, Set]
                .into_iter()
                .for_each(|off| usual[off as usize] = f32::INFINITY);
        }
        let bar = Bar { usual, leaves_out: false, is_vetted };
        let mut scores: Vec<_> = full().map(|levels| bar.score(levels)).collect();
        let (bits, usual_score) =
            (-false_alarms.log2() as f32, quantile(&mut scores, 1.0 - (DIRT * false_alarms).min(0.5)));
        let suspect = (SUSPECT * bits).min(usual_score + bits);
        let limit = if is_vetted { 0.0 } else { limit_among(&mut scores, false_alarms, suspect) } + ROUNDING;
        Self { bar, limit, is_suspect: levels.iter().map(|levels| bar.score(levels) > limit).collect() }
    }
}

/// Each run's greatest surprises, by what the others did; and how many runs took a step that no other did.
fn left_out(lessons: &Lessons, is_vetted: bool) -> (Vec<Levels>, usize) {
    let checks = Checks::learn(lessons, &Bar { leaves_out: true, is_vetted, ..Bar::default() });
    let (mut levels, mut odd, mut with_new_step) = (Vec::new(), Vec::<Oddity>::new(), 0);
    lessons.replay(|_, run, moment| match moment {
        Moment::Step(symbol, _) => checks.at_step(run, symbol, &mut odd),
        Moment::End | Moment::Break => {
            if run.is_whole && moment == Moment::End {
                checks.at_end(run, &mut odd);
            }
            let is_new_step =
                |oddity: &Oddity| oddity.rarity.measure == Measure::AfterOne && oddity.rarity.alike == 0;
            with_new_step += usize::from(odd.iter().any(is_new_step));
            levels.push(greatest(odd.drain(..).map(|oddity| oddity.rarity)));
        }
    });
    (levels, with_new_step)
}

/// The value that `false_alarms` of them pass. That would lie among the faults of a dirty history and miss
/// their like, so it comes down to `suspect`, as far as the history could be dirty.
fn limit_among(values: &mut [f32], false_alarms: f64, suspect: f32) -> f32 {
    // A new value passes the k-th greatest of n with the chance k / (n + 1).
    let strict = passed_by(values, ((false_alarms * (values.len() + 1) as f64) as usize).saturating_sub(1));
    let dirty = ((DIRT * false_alarms).min(0.5) * values.len() as f64).ceil();
    strict.min(passed_by(values, dirty as usize).max(suspect))
}

fn passed_by(values: &mut [f32], count: usize) -> f32 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by(last.saturating_sub(count), f32::total_cmp).1
}

pub fn quantile(values: &mut [f32], share: f64) -> f32 {
    passed_by(values, ((1.0 - share) * values.len().saturating_sub(1) as f64).round() as usize)
}

/// Bounds the tight steps, and notes how far each has wandered.
pub fn bound(paces: &mut Paces, lessons: &Lessons, false_alarms: f64) {
    // By pace, each time's run and lateness.
    let mut times = vec![Vec::new(); paces.all.len()];
    lessons.replay(|number, run, moment| {
        if let Moment::Step(symbol, gap) = moment
            && let Some(timed) = paces.time(run, symbol, gap)
        {
            times[usize::from(timed.pace)].push((number, timed));
        }
    });
    let mut worst = vec![0.0_f32; lessons.places.len()];
    for (pace, mut times) in paces.all.iter_mut().zip(times) {
        pace.find_pauses(times.iter().map(|(_, timed)| timed.gap));
        times.retain(|(_, timed)| !pace.is_pause(timed.gap));
        let mut latenesses: Vec<_> = times.iter().map(|(_, timed)| timed.lateness).collect();
        for stretch in latenesses.chunks_exact_mut(STRETCH) {
            let middle = quantile(stretch, 0.5);
            pace.wander = [pace.wander[0].max(-middle), pace.wander[1].max(middle)];
        }
        pace.uses = times.len();
        // The spread of a few times is known only roughly.
        let doubt = 1.0 + FEW as f32 / pace.count.max(1) as f32;
        let sided = |side: f32| latenesses.iter().map(|each| side * each).collect();
        pace.tails =
            [-1.0, 1.0].map(|side| doubt * tail(sided(side), pace.after == pace.symbol, false_alarms));
        for (number, Timed { lateness, .. }) in times.into_iter().filter(|_| !pace.is_set()) {
            worst[number] = worst[number].max(lateness.abs() / pace.tails[usize::from(lateness > 0.0)]);
        }
    }
    paces.bound(limit_among(&mut worst, false_alarms, LEAST_LATENESS).max(LEAST_LATENESS));
}

/// How many times wider than usual one side of a step's bounds must be. Faults lie apart from the usual times,
/// while a long tail, as of waits for people, has many on the way out. A repeat that often comes out of
/// time is a message that gets lost or doubled.
fn tail(mut latenesses: Vec<f32>, is_repeat: bool, false_alarms: f64) -> f32 {
    let beyond = |limit: f32| latenesses.iter().filter(|&&lateness| lateness > limit).count() as f64;
    let (out, on_the_way) = (beyond(LEAST_LATENESS), beyond(LEAST_LATENESS / 2.0) - beyond(LEAST_LATENESS));
    let allowed = false_alarms * latenesses.len() as f64;
    let is_long = (out >= 2.0 && out > allowed && 2.0 * on_the_way >= out)
        || (is_repeat && out > (2.0 * allowed).max(5.0));
    if is_long {
        (quantile(&mut latenesses, 1.0 - false_alarms * 0.25) / LEAST_LATENESS).max(1.0)
    } else {
        1.0
    }
}
