//! Takes a monitored run on by one event, and judges the step.

use ettflow_values::wording;

use super::{
    Monitoring,
    finding::{self, Finding, Kind},
    inspector::{FINAL_MEMORY, Inspector, MonitoredRun, Observed, RunSlot},
    norm::Norm,
    timing,
};
use crate::{
    events::{Event, Slice, Time},
    ids::{StateId, TransitionId},
    keys::Walker,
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
}

impl Walker for Inspecting<'_> {
    type Run = MonitoredRun;

    #[inline]
    fn walk(&mut self, slot: &mut RunSlot, event: &Event) {
        if !self.step_normally(slot, event) {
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
        }
    }

    pub fn finish(self) -> (Notes, Tally, Observed) {
        (self.notes, self.tally, self.inspector.observed)
    }

    /// What [`Self::step`] does with nearly every event, at a fraction of the cost: one ready token takes
    /// one frequent transition to another symbol, in good time. Otherwise it changes nothing.
    #[inline]
    fn step_normally(&mut self, slot: &mut RunSlot, event: &Event) -> bool {
        let (Norm { model, timing, merged_state, oldest_state, .. }, rules) =
            (self.norm, self.inspector.rules);
        let [token] = &mut slot.tokens[..] else { return false };
        let Some(&state) = merged_state.get(token.state.index()) else { return false };
        let [exit] = model.exits(state, event.symbol) else { return false };
        let run = &mut slot.run;
        let stay = event.start.saturating_sub(run.progress.since);
        let is_normal = rules.decay.spares(token, event.start, event.sequence)
            && rules.ties.is_ready(token, event.start)
            && stay <= timing.limits[exit.transition].min(timing.patience[state].limit)
            && model.transitions[exit.transition].count >= self.how.rare_below
            && model.states[state].symbol != event.symbol
            && model.states[exit.target].count > 0
            && !rules.is_final(event.symbol);
        if is_normal {
            self.tally.hit(exit.transition);
            *token = Token::placed(event, oldest_state[exit.target], oldest_state[state], token.started);
            run.progress.arrive(event, false);
            run.progress.seen.insert(event.symbol);
            (slot.last_start, run.events, run.took_frequent, run.stalled) =
                (event.start, run.events + 1, true, false);
            self.inspector.set_alarm(slot);
        }
        is_normal
    }

    #[inline(never)]
    fn step(&mut self, slot: &mut RunSlot, event: &Event) {
        let rules = self.inspector.rules;
        let mut from_start = self.how.from_start;
        if slot.run.is_between_runs() {
            from_start |= slot.tokens.drain(..).any(|token| event.sequence - token.sequence <= FINAL_MEMORY);
        } else {
            self.catch_up(slot, event);
        }
        let locate = |state| self.norm.merged_state[state];
        let mut plan =
            Departure::plan(&self.norm.model, &slot.tokens, &slot.run.progress, event, rules.ties, locate);
        if plan.outcome == Outcome::Entered {
            plan.started = slot.tokens.iter().map(|token| token.started).fold(plan.started, Time::min);
        }
        slot.last_start = event.start;
        slot.run.events += 1;
        let outcome = if self.follow(slot, event, &plan, from_start) {
            plan.outcome
        } else {
            self.jump(slot, event, &plan, from_start)
        };
        self.notes.outcome(event, outcome);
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
            self.inspector.end_run(slot, event.start, Some(self.row(event)));
        } else {
            self.inspector.set_alarm(slot);
        }
        if is_final {
            slot.tokens.push(Token::placed(event, StateId::ENTRY, StateId::ENTRY, event.start));
        }
    }

    /// Notices what the clock would have, had the slice ended just before `event`.
    #[inline]
    fn catch_up(&mut self, slot: &mut RunSlot, event: &Event) {
        let decay = &self.inspector.rules.decay;
        if !decay.spares_any(&slot.tokens, event.start, event.sequence) {
            return self.inspector.end_by_decay(slot, event.start, event.sequence - 1);
        }
        if slot.run.alarm < event.start
            && let Some(previous) = self.slice.start_of(event.sequence - 1)
        {
            self.inspector.notice_stall(slot, previous);
        }
        if slot.tokens.len() > 1 {
            slot.tokens.retain(|token| decay.spares(token, event.start, event.sequence));
        }
    }

    /// Takes the transitions that there are, and returns whether there were any.
    #[inline]
    fn follow(&mut self, slot: &mut RunSlot, event: &Event, plan: &Departure, from_start: bool) -> bool {
        let Norm { model, timing, oldest_state, .. } = self.norm;
        let Some(machine) = plan.machine else { return false };
        let (mut is_frequent, mut rare, mut slow) = (false, None, None);
        for source in &plan.sources {
            for exit in model.ways(machine, source.state, event.symbol) {
                let transition = &model.transitions[exit.transition];
                if transition.count >= self.how.rare_below || transition.accepted {
                    is_frequent = true;
                } else {
                    rare = Some(exit.transition);
                }
                if let Some(gap) = source.gap.filter(|&gap| {
                    gap > timing.limits[exit.transition] && !timing::resembles_any(gap, &transition.gaps)
                }) {
                    slow = Some((exit.transition, gap));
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
        if let Some((transition, gap)) = slow {
            self.report_slow(slot, event, transition, gap);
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
        // A jammed machine may repeat its state without end. The first repeat was the finding.
        if plan.is_repeat && slot.tokens.iter().any(|token| token.origin == token.state) {
            return Outcome::Unmatched;
        }
        slot.run.took_other = true;
        let expected = self.norm.expectation(source);
        let score = finding::surprise_at_new(expected.total) + if target.is_none() { 1.0 } else { 0.0 };
        self.report(
            slot,
            Kind::Unexpected,
            event,
            source,
            score,
            &format!("; expected {}", expected.wording),
        );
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
        slot.run.stalled &= plan.is_repeat && !self.norm.timing.patience[state].on_silence;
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
        slot.run.took_other = true;
        let expected = self.norm.expectation(transition.source);
        let score = (expected.total.max(1) as f64 / transition.count.max(1) as f64).log2();
        let detail = format!(
            " is rare ({} of {} learned); expected {}",
            transition.count, expected.total, expected.wording
        );
        self.report(slot, Kind::Rare, event, transition.source, score, &detail);
    }

    #[cold]
    fn report_slow(&mut self, slot: &mut RunSlot, event: &Event, id: TransitionId, gap: Time) {
        let transition = &self.norm.model.transitions[id];
        let excess = gap as f64 / self.norm.timing.limits[id].max(1) as f64;
        let score = finding::surprise_at_new(transition.gaps.total()) + excess.log2();
        let usual = timing::median(&transition.gaps)
            .map_or("no time".into(), |median| format!("about {}", wording::duration(median)));
        let detail = format!(" took {}; it usually takes {usual}", wording::duration(gap as f64));
        self.report(slot, Kind::Slow, event, transition.source, score, &detail).gap = Some(gap);
    }

    /// Adds a finding whose message is the step, such as "open after clamp", and then `detail`.
    fn report(
        &mut self,
        slot: &mut RunSlot,
        kind: Kind,
        event: &Event,
        source: StateId,
        score: f64,
        detail: &str,
    ) -> &mut Finding {
        let (symbol, row) = (self.slice.symbol(event.position as usize), self.row(event));
        let message = match self.norm.model.state_name(source) {
            Some(after) => format!("{symbol} after {after}{detail}"),
            None => format!("{symbol} at the start{detail}"),
        };
        let finding = self.inspector.report(slot, kind, event.start, source, score, &message);
        (finding.symbol, finding.row) = (symbol.into(), Some(row));
        finding
    }

    fn row(&self, event: &Event) -> u32 {
        self.slice.row(event.position as usize) as u32
    }
}
