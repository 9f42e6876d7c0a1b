//! Takes a monitored run on by one event, and judges the step.

use std::hash::BuildHasher;

use ettflow_values::wording::duration;
use foldhash::fast::FixedState;

use super::{
    Monitoring,
    counting::Step,
    finding::{self, Finding, Kind},
    inspector::{Inspector, MonitoredRun, RunSlot, Voice, after},
    norm::Norm,
    notice::{Notice, Observed},
    timing,
    trail::{STRANGER, Trail},
    wording,
};
use crate::{
    events::{Event, Slice, Time},
    ids::{StateId, TransitionId},
    keys::Walker,
    model::{Fact, Shape},
    report::{Notes, Outcome},
    run::Departure,
    tally::Tally,
    token::Token,
};

pub struct Inspecting<'a> {
    inspector: Inspector<'a>,
    norm: &'a Norm,
    slice: &'a Slice<'a>,
    how: Monitoring,
    notes: Notes,
    tally: Tally,
    /// Scratch for one event.
    arrivals: Vec<Token>,
    slow: Option<(TransitionId, Time)>,
}

impl Walker for Inspecting<'_> {
    type Run = MonitoredRun;

    fn touch(run: &MonitoredRun) -> i64 {
        let Trail { seen, repeats, ages, held, .. } = &run.trail;
        let lengths = repeats.len() + held.as_ref().map_or(0, |held| held.len());
        run.progress.since
            ^ run.heard
            ^ i64::from(seen.has(0))
            ^ lengths as i64
            ^ i64::from(ages[0].to_bits() ^ run.runs)
    }

    #[inline(always)]
    fn shortcut(&mut self, slot: &mut RunSlot, event: &Event) -> bool {
        !self.inspector.rules.clock.interrupts(slot, slot.run.voice == Voice::Paused, event)
            && self.step_normally(slot, event)
    }

    #[inline(never)]
    fn walk(&mut self, slot: &mut RunSlot, event: &Event) {
        if self.inspector.rules.clock.interrupts(slot, slot.run.voice == Voice::Paused, event) {
            self.catch_up(slot, event);
            if self.inspector.pass_stop(slot, event, self.slice.when(event)) {
                self.step(slot, event);
            } else {
                self.notes.outcome(event, Outcome::Paused);
            }
            if self.norm.standard(slot).keep_talking {
                // No later step of a machine is timed from before the stop.
                slot.run.trail.recent.fill(STRANGER);
            }
        } else {
            self.catch_up(slot, event);
            self.step(slot, event);
        }
    }
}

impl<'a> Inspecting<'a> {
    pub fn new(inspector: Inspector<'a>, slice: &'a Slice<'a>, how: Monitoring) -> Self {
        let norm = inspector.norm;
        Self {
            inspector,
            norm,
            slice,
            how,
            notes: Notes::default(),
            tally: Tally::new(&norm.model),
            arrivals: Vec::new(),
            slow: None,
        }
    }

    pub fn finish(self) -> (Notes, Tally, Observed) {
        (self.notes, self.tally, self.inspector.finish())
    }

    /// What [`Self::step`] does with nearly every event, at a fraction of the cost: one ready token takes
    /// one frequent transition to another symbol, in good time. Otherwise it changes nothing.
    #[inline(always)]
    fn step_normally(&mut self, slot: &mut RunSlot, event: &Event) -> bool {
        let (Norm { model, merged_state, oldest_state, .. }, rules) = (self.norm, self.inspector.rules);
        let standard = self.norm.standard(slot);
        let (timing, silence) = (&standard.timing, self.inspector.earliest_silence(slot));
        let [token] = &mut slot.tokens[..] else { return false };
        let Some(&state) = merged_state.get(token.state.index()) else { return false };
        let [exit] = model.exits(state, event.symbol) else { return false };
        let run = &mut slot.run;
        let stay = event.start.saturating_sub(run.progress.since);
        let is_normal = rules.decay.spares(token, event.start, event.sequence)
            && rules.ties.is_ready(token, event.start)
            && stay <= timing.spans[exit.transition].limit.min(timing.patience[state].limit)
            && event.start <= silence
            && event.group == run.group
            && model.transitions[exit.transition].count >= self.how.rare_below
            && model.states[state].symbol != event.symbol
            && model.states[exit.target].count > 0
            && !rules.is_final(event.symbol);
        if is_normal {
            self.tally.hit(exit.transition);
            *token = Token::placed(event, oldest_state[exit.target], oldest_state[state], token.started);
            run.progress.arrive(event, false);
            run.progress.seen.insert(event.symbol);
            (run.took_frequent, run.stalls, run.stranger) = (true, 0, 0);
            let step = self.take_on(slot, event, state, false);
            self.inspector.count(slot, &step);
            // Mostly an earlier event's alarm is still ahead, and comes before any that this one could set.
            let soonest = timing.patience[exit.target].limit.min(standard.silence).min(rules.decay.time);
            if slot.run.alarm > after(event.start, soonest) {
                self.inspector.set_alarm(slot);
            }
        }
        is_normal
    }

    #[inline]
    fn take_on<'b>(&self, slot: &mut RunSlot, event: &'b Event, source: StateId, from_start: bool) -> Step<'b>
    where
        'a: 'b,
    {
        let (previous, run) = (std::mem::replace(&mut slot.last_start, event.start), &mut slot.run);
        let ends_silence =
            std::mem::replace(&mut run.voice, Voice::Talking) == Voice::Silent && self.norm.is_wary;
        (run.events, run.heard) = (run.events + 1, event.start);
        Step { event, slice: self.slice, previous, source, from_start, ends_silence }
    }

    #[inline(never)]
    fn step(&mut self, slot: &mut RunSlot, event: &Event) {
        let rules = self.inspector.rules;
        let mut from_start = self.how.from_start;
        if slot.tokens.is_empty() {
            // A key that is over starts afresh, whether or not its slot was freed in between.
            slot.run = MonitoredRun::default();
        }
        if slot.run.is_between_runs() {
            from_start |= slot.tokens.drain(..).any(|token| token.is_final_for(event.sequence));
            slot.run.group = event.group;
        }
        from_start &= !slot.run.joined;
        let locate = |state| self.norm.merged_state[state];
        let mut plan =
            Departure::plan(&self.norm.model, &slot.tokens, &slot.run.progress, event, rules.ties, locate);
        if plan.outcome == Outcome::Entered {
            plan.started = slot.tokens.iter().map(|token| token.started).fold(plan.started, Time::min);
        }
        let step = self.take_on(slot, event, plan.sources[0].state, from_start);
        let outcome = if self.follow(slot, event, &plan, from_start) {
            plan.outcome
        } else {
            self.jump(slot, event, &plan, from_start)
        };
        self.notes.outcome(event, outcome);
        let (slow, has_switched) = (self.slow.take(), slot.run.group != event.group);
        let is_mistimed = self.inspector.count(slot, &step);
        if let Some((transition, gap)) = slow.filter(|_| !is_mistimed && !has_switched && !step.ends_silence)
        {
            self.report_slow(slot, event, transition, gap);
        }
        let is_final = rules.is_final(event.symbol);
        let mut is_over = is_final;
        if self.arrivals.is_empty() {
            is_over |= !self.stay(slot, event);
        } else {
            self.arrive(slot, event, &plan);
        }
        // Time in a state runs on across repeats, so the event itself may show a stall.
        self.inspector.notice_stall(slot, event.start);
        if is_over {
            self.inspector.end_run(slot, self.slice.when(event));
        }
        if is_final {
            slot.tokens.push(Token::placed(event, StateId::ENTRY, StateId::ENTRY, event.start));
        }
        if !slot.tokens.is_empty() {
            self.inspector.set_alarm(slot);
        }
    }

    /// Notices what the clock would have, had the slice ended just before `event`.
    #[inline(never)]
    fn catch_up(&mut self, slot: &mut RunSlot, event: &Event) {
        let decay = &self.inspector.rules.decay;
        let is_alarm_due = slot.run.alarm < event.start;
        if !slot.run.is_between_runs() && !decay.spares_any(&slot.tokens, event.start, event.sequence) {
            self.inspector.end_by_decay(slot, event.start, event.sequence - 1);
        }
        if is_alarm_due && !slot.tokens.is_empty() {
            let shown =
                if self.how.is_clocked { Some(event.start) } else { self.slice.start_of(event.sequence - 1) };
            if let Some(time) = shown {
                self.inspector.notice_waits(slot, time);
            }
            self.inspector.notice_silence(slot, event.start);
        }
        self.inspector.let_go(slot, event.sequence);
        if slot.tokens.len() > 1 {
            slot.tokens.retain(|token| decay.spares(token, event.start, event.sequence));
        }
    }

    /// Takes the transitions that there are, and returns whether there were any.
    #[inline]
    fn follow(&mut self, slot: &mut RunSlot, event: &Event, plan: &Departure, from_start: bool) -> bool {
        let (Norm { model, oldest_state, .. }, timing) = (self.norm, &self.norm.standard(slot).timing);
        let Some(machine) = plan.machine else { return false };
        let (mut is_frequent, mut rare) = (false, None);
        for source in &plan.sources {
            for exit in model.ways(machine, source.state, event.symbol) {
                let transition = &model.transitions[exit.transition];
                if transition.count >= self.how.rare_below || transition.accepted {
                    is_frequent = true;
                } else {
                    rare = Some(exit.transition);
                }
                if let Some(gap) = source.gap.filter(|&gap| {
                    gap > timing.spans[exit.transition].limit && !timing::resembles_any(gap, &transition.gaps)
                }) {
                    self.slow = Some((exit.transition, gap));
                }
                self.tally.hit(exit.transition);
                let origin = source.state.through(|state| oldest_state[state]);
                self.arrivals.push(Token::placed(event, oldest_state[exit.target], origin, plan.started));
            }
        }
        slot.run.took_frequent |= is_frequent;
        if !is_frequent && let Some(transition) = rare {
            self.report_rare(slot, event, transition, from_start);
        }
        !self.arrivals.is_empty()
    }

    /// With no transition, goes to the symbol's state if there is one, so that the next step is judged afresh.
    #[cold]
    fn jump(&mut self, slot: &mut RunSlot, event: &Event, plan: &Departure, from_start: bool) -> Outcome {
        let Norm { model, oldest_state, .. } = self.norm;
        let source = plan.sources[0].state;
        let target = self.norm.state_with(event.symbol, plan.machine);
        if let Some(target) = target {
            let is_nearby = plan.machine.is_none_or(|machine| machine == model.states[target].machine);
            let origin =
                if is_nearby { source.through(|state| oldest_state[state]) } else { StateId::DROPPED };
            self.arrivals.push(Token::placed(event, oldest_state[target], origin, plan.started));
            if plan.outcome == Outcome::Entered && !from_start {
                slot.run.joined = true;
                return Outcome::Entered;
            }
        }
        // A jammed machine may repeat its state, or an unknown symbol, without end. The first was the finding.
        let name = self.slice.symbol(event.position as usize);
        let stranger = if target.is_none() { FixedState::default().hash_one(name) as u8 | 1 } else { 0 };
        let is_repeat = (std::mem::replace(&mut slot.run.stranger, stranger) == stranger && target.is_none())
            || (plan.is_repeat && slot.tokens.iter().any(|token| token.origin == token.state));
        if !is_repeat && target.is_none() && self.norm.is_wary {
            // The run stays in its state, but it has moved on.
            (slot.run.progress.since, slot.run.stalls) = (event.end, 0);
        }
        if !is_repeat && (!self.norm.counts || model.pruned) {
            let detail = format!("; expected {}", self.norm.expectation(source).wording);
            let mut finding = self.finding(slot, Kind::Unexpected, event, source, &detail);
            finding.score += if target.is_none() { 1.0 } else { 0.0 };
            self.report(slot, event, finding);
        }
        Outcome::Unmatched
    }

    #[inline]
    fn arrive(&mut self, slot: &mut RunSlot, event: &Event, plan: &Departure) {
        let state = self.norm.merged_state[self.arrivals[0].state];
        // A state that was only accepted is in no learned run's set.
        if self.norm.model.states[state].count > 0 {
            slot.run.progress.seen.insert(event.symbol);
        }
        slot.run.progress.arrive(event, plan.is_repeat);
        slot.run.stranger = 0;
        if !plan.is_repeat || self.norm.standard(slot).timing.patience[state].on_silence {
            slot.run.stalls = 0;
        }
        plan.complete(&mut slot.tokens, &mut self.arrivals, event, self.inspector.rules);
    }

    /// Lets an event of an unknown symbol go by, and returns whether the run survives it.
    #[cold]
    fn stay(&mut self, slot: &mut RunSlot, event: &Event) -> bool {
        if slot.tokens.iter().all(|token| !token.state.is_state()) {
            let started = slot.tokens.pop().map_or(event.start, |token| token.started);
            slot.tokens.push(Token::placed(event, StateId::ENTRY, StateId::ENTRY, started));
            return true;
        }
        let decay = &self.inspector.rules.decay;
        slot.tokens.iter_mut().fold(false, |any, token| token.outlasts_event(decay) | any)
    }

    #[cold]
    fn report_rare(&mut self, slot: &mut RunSlot, event: &Event, transition: TransitionId, from_start: bool) {
        let transition = &self.norm.model.transitions[transition];
        let is_mid_cycle = self.norm.model.states[transition.target].ways_in > 1;
        if transition.source == StateId::ENTRY && is_mid_cycle && !from_start {
            slot.run.joined = true;
            return;
        }
        let expected = self.norm.expectation(transition.source);
        let score = (expected.total.max(1) as f64 / transition.count.max(1) as f64).log2();
        let detail = format!(
            " is rare ({} of {} learned); expected {}",
            transition.count, expected.total, expected.wording
        );
        let finding = self.finding(slot, Kind::Rare, event, transition.source, &detail);
        self.report(slot, event, Box::new(Finding { score, ..*finding }));
    }

    #[cold]
    fn report_slow(&mut self, slot: &mut RunSlot, event: &Event, id: TransitionId, gap: Time) {
        let span = self.norm.standard(slot).timing.spans[id];
        let usual = span.median.map_or("no time".into(), |median| format!("about {}", duration(median)));
        let detail = format!(" took {}; it usually takes {usual}", duration(gap as f64));
        let mut finding =
            self.finding(slot, Kind::Slow, event, self.norm.model.transitions[id].source, &detail);
        finding.score = finding::surprise_at_new(span.count) + (gap as f64 / span.limit.max(1) as f64).log2();
        finding.gap = Some(gap);
        self.report(slot, event, finding);
    }

    /// A finding whose message is the step, such as "open after clamp", and then `detail`.
    fn finding(
        &self,
        slot: &RunSlot,
        kind: Kind,
        event: &Event,
        source: StateId,
        detail: &str,
    ) -> Box<Finding> {
        let symbol = self.slice.symbol(event.position as usize);
        let shape = if kind == Kind::Slow { Shape::Late } else { Shape::Step };
        let fact = Fact::new(shape, [self.norm.model.state_name(source).unwrap_or_default(), symbol]);
        let message = wording::step_of(&fact.symbols) + detail;
        let mut finding = self.inspector.finding(slot, kind, self.slice.when(event), source, &message);
        (finding.symbol, finding.facts) = (symbol.into(), vec![fact]);
        finding
    }

    fn report(&mut self, slot: &mut RunSlot, event: &Event, finding: Box<Finding>) {
        slot.run.trail.calm = 0;
        self.inspector.notice(slot, self.slice.when(event), Notice::Found(finding));
    }
}
