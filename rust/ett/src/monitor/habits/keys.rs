//! Whether the keys of a history are cases, which come and go, or devices, which go on.

use ettflow_values::time::Calendar;
use foldhash::HashMap;

use super::lessons::Numbered;
use crate::{
    events::Time,
    model::{Bucket, Durations, Edge, Excerpt, Talk},
    monitor::{timing, trail::Sym},
};

/// With fewer keys than this, it says little that they ended at different times.
const MANY: usize = 20;

pub struct Keys {
    /// They have no runs to speak of.
    pub are_endless: bool,
    /// They are endless, or their runs are so long and repetitive that a cycle is the better unit, if there is one.
    pub may_cycle: bool,
    /// They are endless, or come back for run after run. So their silence is news.
    pub keep_talking: bool,
    /// From one row of a key to its next. Between runs, only the rows that became events are known.
    pub gaps: Durations,
    /// How many there are from one event to the next.
    pub event_gaps: u64,
    pub has_dropped_rows: bool,
}

impl Keys {
    /// `are_endless` may be known from other groups.
    pub fn of(
        sample: &Numbered,
        talk: &Talk,
        finals: &[Sym],
        are_endless: Option<bool>,
        hours: Option<&Calendar>,
    ) -> Self {
        let excerpts = || sample.excerpts.iter().map(|excerpt| &**excerpt);
        let size = |chosen: &dyn Fn(&Excerpt) -> bool| -> usize {
            excerpts().filter(|excerpt| chosen(excerpt)).map(|excerpt| excerpt.events.len()).sum()
        };
        let mostly = |chosen: &dyn Fn(&Excerpt) -> bool| 2 * size(chosen) > size(&|_| true);
        let is_piece = |excerpt: &Excerpt| excerpt.opening != Edge::Run || !is_last(excerpt);
        let is_final =
            |excerpt: &Excerpt| sample.events(excerpt).last().is_some_and(|(last, _)| finals.contains(&last));
        let recurs = |times: f32| mostly(&|excerpt| recurrence(sample, excerpt) >= times);
        let lasts: Vec<_> = excerpts().filter(|excerpt| is_last(excerpt)).collect();
        let beat = timing::median(&talk.gaps).filter(|_| talk.has_dropped_rows).unwrap_or(0.0) as f32;
        let were_cut_off =
            2 * lasts.iter().filter(|excerpt| was_cut_off(excerpt, beat)).count() > lasts.len();
        let have_decayed = 2 * lasts.iter().filter(|excerpt| excerpt.idle == Time::MAX).count() > lasts.len();
        let go_on = were_cut_off || (lasts.len() < MANY && !have_decayed);

        let are_framed = mostly(&is_final) || (is_framed(sample) && !recurs(20.0));
        let least_recurrence =
            if were_cut_off && mostly(&|excerpt| excerpt.closing == Edge::Open) { 1.3 } else { 3.0 };
        let is_endless = mostly(&is_piece) || (!are_framed && go_on && recurs(least_recurrence));
        let (mut gaps, come_back) = gaps_between_runs(sample, hours);
        let mut in_runs = Durations::default();
        excerpts().flat_map(Excerpt::gaps).for_each(|gap| in_runs.add(Bucket::of(gap as Time), 1));
        let event_gaps = gaps.total() + in_runs.total();
        gaps.absorb(if talk.has_dropped_rows { &talk.gaps } else { &in_runs });
        Self {
            are_endless: are_endless.unwrap_or(is_endless),
            may_cycle: are_endless.unwrap_or(is_endless || (!are_framed && recurs(8.0))),
            keep_talking: are_endless.unwrap_or(is_endless && go_on) || come_back,
            gaps,
            event_gaps,
            has_dropped_rows: talk.has_dropped_rows,
        }
    }
}

fn is_last(excerpt: &Excerpt) -> bool {
    matches!(excerpt.closing, Edge::Run | Edge::Open)
}

/// Whether its key was still active when the log stopped. `beat` is the usual gap of rows that it does not show.
fn was_cut_off(excerpt: &Excerpt, beat: f32) -> bool {
    let longest = excerpt.gaps().fold(beat, f32::max) as Time;
    excerpt.idle < Time::MAX && excerpt.idle <= (excerpt.duration() / 10).saturating_add(longest)
}

fn symbols_of(sample: &Numbered, excerpt: &Excerpt) -> Vec<Sym> {
    sample.events(excerpt).map(|(symbol, _)| symbol).collect()
}

/// How often a symbol comes in it, on average.
fn recurrence(sample: &Numbered, excerpt: &Excerpt) -> f32 {
    let mut symbols = symbols_of(sample, excerpt);
    symbols.sort_unstable();
    symbols.dedup();
    excerpt.events.len() as f32 / symbols.len() as f32
}

/// Whether nearly all runs begin with a symbol that they never have again, or end with one that is new to them.
fn is_framed(sample: &Numbered) -> bool {
    let (mut begin_so, mut end_so) = (0, 0);
    for excerpt in &sample.excerpts {
        let symbols = symbols_of(sample, excerpt);
        let is_lone = |split: Option<(&Sym, &[Sym])>| split.is_some_and(|(one, rest)| !rest.contains(one));
        begin_so += usize::from(is_lone(symbols.split_first()));
        end_so += usize::from(is_lone(symbols.split_last()));
    }
    5 * begin_so.max(end_so) >= 4 * sample.excerpts.len()
}

/// With whether keys have three runs or more, on average.
fn gaps_between_runs(sample: &Numbered, hours: Option<&Calendar>) -> (Durations, bool) {
    let (mut gaps, mut ends, mut returns) = (Durations::default(), HashMap::default(), 0);
    for excerpt in &sample.excerpts {
        let previous = ends.insert(&excerpt.key, (excerpt.start, excerpt.duration()));
        // Where the sample lacks the runs in between, this is too long, which errs on the quiet side.
        if let Some((start, duration)) = previous.filter(|_| excerpt.opening == Edge::Run) {
            let plain = excerpt.start.saturating_sub(start);
            let apart = hours.map_or(plain, |hours| hours.waited(start, 0, excerpt.start, 0));
            gaps.add(Bucket::of(apart.saturating_sub(duration)), 1);
            returns += 1;
        }
    }
    (gaps, returns >= 2 * ends.len().max(1))
}
