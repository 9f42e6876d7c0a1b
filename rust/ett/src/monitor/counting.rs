//! Takes a key's trail on by one event, and notices what the checks that count make of it.

use super::{
    checks::{Check, Measure, greatest},
    creep::{Creep, FOR_ONE_KEY},
    finding::{self, Kind},
    habits::{Calibration, Close, Timed},
    inspector::{Inspector, RunSlot},
    mask::Mask,
    notice::{Beat, Mark, Notice, Place, When},
    review::LEAST_QUIET,
    standard::Standard,
    trail::{EDGE, STRANGER, Sym, Trail},
};
use crate::{
    events::{Event, Slice, Time},
    ids::StateId,
    model::{Edge, Name, Shape},
};

/// Of one moment, the greatest are kept.
const MOST_DOUBTS: usize = 24;
/// In tenths of evidence.
const WEAR: i8 = 3;

/// One event, with where its run was.
pub struct Step<'a> {
    pub event: &'a Event,
    pub slice: &'a Slice<'a>,
    /// The start of the key's previous event.
    pub previous: Time,
    /// A merged state.
    pub source: StateId,
    /// If it is the run's first, whether the run is known to begin with it.
    pub from_start: bool,
    /// It ends a silence that was reported, so its time is no news.
    pub ends_silence: bool,
}

impl Step<'_> {
    fn name(&self) -> &str {
        self.slice.symbol(self.event.position as usize)
    }

    fn when(&self) -> When {
        self.slice.when(self.event)
    }
}

impl Inspector<'_> {
    /// Comes once the run has counted the event. Returns whether its time has been judged, and found wrong.
    #[inline]
    pub fn count(&mut self, slot: &mut RunSlot, step: &Step) -> bool {
        let (event, norm) = (step.event, self.norm);
        let standard = &norm.standards[usize::from(event.group)];
        let symbol = standard.number(event.symbol, || step.name());
        let gap = if slot.run.events == 1 { 0.0 } else { event.start.saturating_sub(step.previous) as f32 };
        let opens = slot.run.events == 1 || slot.run.group != event.group;
        let opening = opens.then(|| self.open(slot, step, symbol));
        if standard.is_recorded {
            self.notice(slot, step.when(), Notice::Lesson { symbol: step.name().into(), gap, opening });
        }
        if !standard.has_trails {
            return false;
        }
        let (habits, trail) = (&*standard.habits, &slot.run.trail);
        let timed = habits.paces.time(trail, symbol, gap).filter(|_| !step.ends_silence);
        if standard.counts {
            habits.checks.at_step(trail, symbol, &mut self.odd);
        }
        let is_odd_step = self.odd.iter().any(|oddity| oddity.shape.is_of_step());
        let since_odd = trail.since_odd.saturating_add(u8::from(!trail.is_repeat(symbol)));
        slot.run.trail.since_odd = if is_odd_step { 0 } else { since_odd };
        if !self.odd.is_empty() {
            self.notice_odd(slot, step.when(), step.source, Some(step));
        }
        slot.run.trail.is_hurried |= step.slice.is_retimed(event.position as usize);
        let beat = timed.and_then(|timed| self.weigh_time(slot, step, standard, &timed));
        let has_reopened = habits.lessons.cutting.reopens(&slot.run.trail, symbol);
        if has_reopened {
            self.close_cycle(slot, step, standard, Close::Whole);
        }
        let trail = &mut slot.run.trail;
        let (first, begins) =
            (u8::try_from(symbol).ok().filter(|&symbol| !trail.seen.has(symbol)), trail.length == 0);
        let close = habits.lessons.cutting.push(trail, symbol, gap);
        close.into_iter().for_each(|close| self.close_cycle(slot, step, standard, close));
        if norm.is_wary {
            let ends_cycle = has_reopened || close.is_some();
            self.marks.push(Mark { position: event.position, beat, first, begins, ends_cycle });
        }
        beat.and(timed).is_some_and(|timed| timed.is_out)
    }

    #[inline(never)]
    fn open(&mut self, slot: &mut RunSlot, step: &Step, first: Sym) -> Edge {
        let Standard { habits, has_trails, .. } = &self.norm.standards[usize::from(step.event.group)];
        let is_endless = habits.lessons.cutting.is_endless();
        let edge = if slot.run.events == 1 { Edge::Run } else { Edge::Switch };
        if edge == Edge::Switch {
            self.notice(slot, step.when(), Notice::Break);
            slot.run.runs = slot.run.runs.saturating_add(u32::from(is_endless && slot.run.trail.length > 0));
        }
        let is_start = if edge == Edge::Switch { is_endless } else { step.from_start && !is_endless };
        let trail = if *has_trails { habits.lessons.cutting.open(first, is_start) } else { Trail::default() };
        slot.run.trail = Trail { calm: slot.run.trail.calm, ..trail };
        if slot.run.group != step.event.group {
            (slot.run.group, slot.run.creep) = (step.event.group, 0);
        }
        edge
    }

    /// Gives none if the time cannot be believed.
    #[inline]
    fn weigh_time(
        &mut self,
        slot: &mut RunSlot,
        step: &Step,
        standard: &Standard,
        timed: &Timed,
    ) -> Option<Beat> {
        let (run, pace) = (&mut slot.run, &standard.habits.paces.all[usize::from(timed.pace)]);
        if run.trail.is_hurried {
            run.trail.is_hurried =
                timed.lateness < -1.0 || step.slice.is_retimed(step.event.position as usize);
            if run.trail.is_hurried {
                return None;
            }
        }
        let beat = Beat {
            pace: timed.pace,
            lateness: timed.lateness,
            is_disturbed: run.trail.since_odd <= timed.back + 1,
        };
        // A key follows one step at a time: the first that strays, until it stops or others wear it down.
        if run.creeping != timed.pace && timed.lateness.abs() > 1.5 {
            run.creep -= run.creep.clamp(-WEAR, WEAR);
        }
        if self.norm.is_wary && (run.creep == 0 || run.creeping == timed.pace) {
            let mut creep = Creep::unpacked(run.creep);
            creep.add(pace, timed.lateness, FOR_ONE_KEY);
            (run.creep, run.creeping) = (if creep.is_on { 0 } else { creep.packed() }, timed.pace);
            if creep.is_on {
                self.notice(slot, step.when(), Notice::Moved(creep, beat));
            }
        }
        if timed.is_out {
            self.notice_mistimed(slot, step, standard, timed, beat);
        }
        Some(beat)
    }

    #[cold]
    fn notice_mistimed(
        &mut self,
        slot: &mut RunSlot,
        step: &Step,
        standard: &Standard,
        timed: &Timed,
        beat: Beat,
    ) {
        let (habits, pace) = (&standard.habits, &standard.habits.paces.all[usize::from(timed.pace)]);
        let is_late = timed.gap > pace.bounds[1];
        let (kind, fact) = (if is_late { Kind::Slow } else { Kind::Fast }, habits.timing_fact(pace, is_late));
        let message = super::wording::mistimed(&fact, pace, timed.gap);
        let mut finding = self.finding(slot, kind, step.when(), step.source, &message);
        let excess = f64::from(timed.lateness.abs() / habits.paces.limit).max(1.0);
        finding.score = finding::surprise_at_new(pace.count as u64) + excess.log2();
        (finding.symbol, finding.gap, finding.facts) =
            (step.name().into(), Some(timed.gap as Time), vec![fact]);
        slot.run.trail.calm = 0;
        self.notice(slot, step.when(), Notice::Mistimed(finding, beat));
    }

    #[inline(never)]
    fn close_cycle(&mut self, slot: &mut RunSlot, step: &Step, standard: &Standard, close: Close) {
        let has_ended = close == Close::Whole;
        if standard.counts && slot.run.trail.is_whole {
            standard.habits.checks.at_end(&slot.run.trail, &mut self.odd);
            // Even if it has not ended, its counts can only rise.
            self.odd.retain(|oddity| has_ended || oddity.shape == Shape::Often);
            self.notice_odd(slot, step.when(), step.source, None);
        }
        // The review has nothing on a calm key, but now and then it must hear that the key still is.
        let calm = slot.run.trail.calm;
        if calm < 2 || u64::from(calm).is_multiple_of(LEAST_QUIET) {
            self.notice(slot, step.when(), Notice::Break);
        }
        slot.run.trail.calm = calm.saturating_add(1);
        slot.run.runs = slot.run.runs.saturating_add(standard.habits.lessons.cutting.is_endless().into());
        slot.run.trail.restart(has_ended);
    }

    pub fn count_ending(&mut self, slot: &mut RunSlot, when: When, state: StateId) {
        let Standard { habits, counts, .. } = self.norm.standard(slot);
        if *counts && habits.lessons.has_ends && !habits.lessons.cutting.is_endless() {
            if slot.run.trail.is_whole {
                habits.checks.at_end(&slot.run.trail, &mut self.odd);
            } else {
                habits.checks.after_one.at_end(&slot.run.trail, &mut self.odd);
            }
            self.notice_odd(slot, when, state, None);
        }
    }

    /// Passes on what the checks have found at an `event`, or else at the end.
    #[inline(never)]
    fn notice_odd(&mut self, slot: &mut RunSlot, when: When, state: StateId, event: Option<&Step>) {
        if self.odd.is_empty() {
            return;
        }
        let (habits, trail) = (&self.norm.standard(slot).habits, &mut slot.run.trail);
        self.odd.extend(trail.held.take().into_iter().flat_map(|held| *held));
        self.odd.sort_by(|a, b| b.rarity.bits.total_cmp(&a.rarity.bits));
        let Calibration { bar, limit, .. } = &habits.calibration;
        let is_slight = bar.score(&greatest(self.odd.iter().map(|oddity| oddity.rarity))) <= *limit
            && self.odd.iter().all(|oddity| oddity.shape != Shape::New);
        // Most runs are a little odd. The review need not hear of that, unless it has more on the key.
        if is_slight && trail.calm >= 2 {
            let mut measures = [false; Measure::ALL.len()];
            self.odd.retain(|oddity| {
                event.is_some() && !std::mem::replace(&mut measures[oddity.rarity.measure as usize], true)
            });
            trail.held = (!self.odd.is_empty()).then(|| Box::new(self.odd.drain(..).collect()));
            return;
        }
        let event = event.map(Step::name);
        let greatest = self.odd.drain(..).take(MOST_DOUBTS);
        let doubts = greatest.map(|oddity| habits.doubt(&oddity, trail, event.unwrap_or_default())).collect();
        let after = match trail.last[1] {
            EDGE => None,
            STRANGER => self.norm.model.state_name(state).map(Name::from),
            last => Some(habits.name(last)),
        };
        let place = Place {
            symbol: event.map(Name::from).or(after.clone()).unwrap_or_default(),
            state: self.norm.real_state(state),
            seen: if event.is_none() && trail.is_whole { trail.seen } else { Mask::default() },
            after,
        };
        slot.run.trail.calm = 0;
        self.notice(slot, when, Notice::Odd(doubts, Box::new(place)));
    }
}
