//! What can be found of a run without an event: stalls and endings.

use ettflow_values::wording::duration;
use smallvec::SmallVec;

use super::{
    checks::Oddity,
    finding::{self, EndedRun, Finding, Kind, Verdict},
    norm::Norm,
    notice::{Mark, Notice, Observed, Subject, When},
    silence::Heard,
    trail::Trail,
    wording,
};
use crate::{
    events::{Slice, Time},
    groups::Group,
    ids::{StateId, SymbolId},
    keys::{Clocks, Slot},
    model::{Fact, Shape},
    run::{Progress, RunRules},
    stops::{GRACE, KeyClock},
    token::{self, Token},
};

/// A stall is looked at again when it has lasted this many times its limit, in case a change had muted it.
const LONG_STALL: Time = 8;

/// For this many events after a final symbol, the key is remembered, so that its next run is judged from its
/// first step. Keys that are case ids never return, so it cannot be for good.
pub const FINAL_MEMORY: u64 = 1 << 18;

/// Its fields are as narrow as they can be, for a slot of 256 bytes.
#[derive(Clone)]
pub struct MonitoredRun {
    pub progress: Progress,
    pub events: u64,
    pub findings: u16,
    /// It has taken a transition that is not rare.
    pub took_frequent: bool,
    /// It was first seen in mid-cycle, so its set of symbols is not known.
    pub joined: bool,
    /// How many times its present stall has been noticed.
    pub stalls: u8,
    /// The time of its alarm that is not stale.
    pub alarm: Time,
    /// A hash of the latest symbol, if the model lacks that.
    pub stranger: u8,
    pub trail: Trail,
    /// The rest are of the key, and outlast its runs.
    pub group: Group,
    /// The runs or cycles that it has had.
    pub runs: u32,
    /// A packed [`super::creep::Creep`] of the step with the pace `creeping`.
    pub creep: i8,
    pub creeping: u16,
    /// When it last sent anything.
    pub heard: Time,
    pub voice: Voice,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Voice {
    Talking,
    /// Its silence has been reported.
    Silent,
    /// It has said that it is in a planned stop.
    Paused,
}

impl Default for MonitoredRun {
    fn default() -> Self {
        Self {
            progress: Progress::default(),
            events: 0,
            findings: 0,
            took_frequent: false,
            joined: false,
            stalls: 0,
            alarm: Time::MAX,
            stranger: 0,
            trail: Trail::default(),
            group: 0,
            runs: 0,
            creep: 0,
            creeping: 0,
            heard: Time::MIN,
            voice: Voice::Talking,
        }
    }
}

impl MonitoredRun {
    /// The key is only remembered, by a token at the entry.
    pub fn is_between_runs(&self) -> bool {
        self.events == 0
    }

    fn begin_next(&mut self) {
        let Self { group, runs, creep, creeping, heard, voice, .. } = *self;
        *self =
            Self { group, runs: runs.saturating_add(1), creep, creeping, heard, voice, ..Self::default() };
    }
}

impl Token {
    /// Whether it stands for a final symbol that is still remembered at the event of this number.
    pub(super) fn is_final_for(&self, sequence: u64) -> bool {
        self.origin == StateId::ENTRY && sequence - self.sequence <= FINAL_MEMORY
    }
}

pub type RunSlot = Slot<MonitoredRun>;

pub struct Inspector<'a> {
    pub norm: &'a Norm,
    pub rules: &'a RunRules,
    slice: Option<&'a Slice<'a>>,
    pub heard: Option<&'a Heard>,
    pub observed: Observed,
    pub marks: Vec<Mark>,
    /// Scratch for one moment.
    pub odd: Vec<Oddity>,
}

impl<'a> Inspector<'a> {
    pub fn new(
        norm: &'a Norm,
        rules: &'a RunRules,
        slice: Option<&'a Slice<'a>>,
        heard: Option<&'a Heard>,
    ) -> Self {
        let (observed, marks, odd) = Default::default();
        Self { norm, rules, slice, heard, observed, marks, odd }
    }

    pub fn finish(mut self) -> Observed {
        self.observed.marks.push(self.marks);
        self.observed
    }

    #[inline]
    pub fn clock(&self, slot: &RunSlot) -> KeyClock<'a> {
        let grace = if self.norm.standard(slot).keep_talking { GRACE } else { 0 };
        self.rules.clock.for_key(slot, slot.run.voice == Voice::Paused, grace)
    }

    /// Brings a silent key up to its clock.
    pub fn look_at(&mut self, slot: &mut RunSlot, clocks: &Clocks) {
        let clock = clocks.of(slot);
        if !slot.run.is_between_runs() && !clock.spares(slot, &self.rules.decay) {
            self.end_by_decay(slot, clock.now, clock.handled);
        }
        self.notice_waits(slot, clock.now);
        self.let_go(slot, clock.handled + 1);
        if !slot.tokens.is_empty() {
            self.set_alarm_later(slot, clocks.lag(slot));
        }
    }

    /// Frees a key between runs, unless it is expected to talk, or remembered at the event of this number.
    pub fn let_go(&self, slot: &mut RunSlot, sequence: u64) {
        if slot.run.is_between_runs() && self.silence_due(slot) == Time::MAX {
            slot.tokens.retain(|token| token.is_final_for(sequence));
        }
    }

    /// Notices the stall and the silence that are due by `now`, in their order.
    pub fn notice_waits(&mut self, slot: &mut RunSlot, now: Time) {
        self.notice_silence(slot, now.min(self.stall_due(slot)));
        self.notice_stall(slot, now);
        self.notice_silence(slot, now);
    }

    #[inline]
    pub fn set_alarm(&mut self, slot: &mut RunSlot) {
        self.set_alarm_later(slot, 0);
    }

    #[inline]
    fn set_alarm_later(&mut self, slot: &mut RunSlot, lag: Time) {
        let last_end = slot.tokens.iter().fold(Time::MIN, |latest, token| latest.max(token.ended));
        let decay =
            if slot.run.is_between_runs() { Time::MAX } else { after(last_end, self.rules.decay.time) };
        let alarm = self.stall_due(slot).min(decay);
        let is_silence_sooner = self.earliest_silence(slot) < alarm.min(slot.run.alarm);
        let alarm =
            if is_silence_sooner { alarm.min(self.silence_due(slot)) } else { alarm }.saturating_add(lag);
        if alarm < slot.run.alarm {
            slot.run.alarm = alarm;
            self.observed.alarms.push((alarm, slot.key.tag.hash()));
        }
    }

    /// The last moment at which the run is not stalled.
    #[inline]
    pub fn stall_due(&self, slot: &RunSlot) -> Time {
        let times = match slot.run.stalls {
            0 => 1,
            1 if self.norm.is_wary || !self.norm.model.key_rulings.is_empty() => LONG_STALL,
            _ => return Time::MAX,
        };
        let newest = token::newest(&slot.tokens);
        let due = |token| {
            let (from, limit) = self.allowance(slot, token, newest);
            self.clock(slot).due(from, limit.saturating_mul(times))
        };
        slot.tokens.iter().map(due).max().unwrap_or(Time::MAX)
    }

    /// From when a token's time in its state counts, and how long it may be.
    #[inline]
    fn allowance(&self, slot: &RunSlot, token: &Token, newest: u64) -> (Time, Time) {
        if !token.state.is_state() {
            return (token.ended, Time::MAX);
        }
        let patience = self.norm.standard(slot).timing.patience[self.norm.merged_state[token.state]];
        match patience.on_silence {
            true if slot.run.voice == Voice::Silent => (token.ended, Time::MAX),
            true => (token.ended.max(slot.run.heard), patience.limit),
            false => (slot.run.progress.arrival(token, newest), patience.limit),
        }
    }

    #[inline]
    pub fn notice_stall(&mut self, slot: &mut RunSlot, now: Time) {
        while let due = self.stall_due(slot)
            && due < now
        {
            self.report_stall(slot, due);
        }
    }

    #[cold]
    fn report_stall(&mut self, slot: &mut RunSlot, due: Time) {
        let from =
            token::latest(&slot.tokens).map(|token| self.allowance(slot, token, token.sequence).0).next();
        let (state, gap) = (self.state_of(slot), self.clock(slot).waited(from.unwrap_or(due), due));
        if self.norm.standard(slot).timing.patience.get(state.index()).is_some_and(|it| it.on_silence) {
            slot.run.stalls = u8::MAX;
            let kind = if self.norm.is_wary { Kind::Silent } else { Kind::Stalled };
            return self.report_silent(slot, kind, due, gap);
        }
        let (name, expected) =
            (self.norm.model.state_name(state).unwrap_or_default(), self.norm.expectation(state));
        let message =
            format!("stalled in {name} for over {}; expected {}", duration(gap as f64), expected.wording);
        let mut finding = self.finding(slot, Kind::Stalled, When::by_clock(due), state, &message);
        (finding.gap, finding.facts) = (Some(gap), vec![Fact::new(Shape::Stalled, [name])]);
        finding.longest_wait = self.norm.standard(slot).longest_wait;
        let notice =
            if slot.run.stalls == 0 { Notice::Found(finding) } else { Notice::StillStalled(finding) };
        (slot.run.stalls, slot.run.trail.calm) = (slot.run.stalls + 1, 0);
        self.notice(slot, When::by_clock(due), notice);
    }

    /// The merged state of its latest event.
    pub fn state_of(&self, slot: &RunSlot) -> StateId {
        let state = token::latest(&slot.tokens).next().map_or(StateId::ENTRY, |token| token.state);
        state.through(|state| self.norm.merged_state[state])
    }

    /// Ends a run whose tokens are all dead by `now` and `handled` events, at the moment when the last one died.
    #[cold]
    pub fn end_by_decay(&mut self, slot: &mut RunSlot, now: Time, handled: u64) {
        let decay = self.rules.decay;
        let death = |token: &Token| {
            let last_sequence = token.sequence.saturating_add(decay.stream_events).saturating_add(1);
            let by_count = self.slice.and_then(|slice| slice.start_of(last_sequence));
            let outside_slice = if last_sequence <= handled { Time::MIN } else { now };
            let by_count =
                When::before_event(by_count.unwrap_or(outside_slice), last_sequence.saturating_add(1));
            When::by_clock(after(token.ended, decay.time)).min(by_count)
        };
        let mut when = slot.tokens.iter().map(death).max().unwrap_or(When::by_clock(now));
        when.time = when.time.max(slot.last_start).min(now);
        self.notice_waits(slot, when.time);
        let last = token::latest(&slot.tokens).next().copied();
        self.end_run(slot, when);
        // A device is still expected to talk.
        let kept = last.filter(|_| self.silence_due(slot) < Time::MAX);
        slot.tokens.extend(kept.map(|last| Token::outside(last.started, last.ended, last.sequence)));
    }

    #[cold]
    pub fn end_run(&mut self, slot: &mut RunSlot, when: When) {
        if slot.run.is_between_runs() {
            return slot.tokens.clear();
        }
        if self.norm.counts {
            self.count_ending(slot, when, self.state_of(slot));
        } else {
            self.judge_ending(slot, when);
        }
        let ended = EndedRun {
            key: slot.key.text(),
            start: slot.tokens.iter().map(|token| token.started).fold(slot.last_start, Time::min),
            end: slot.tokens.iter().map(|token| token.ended).fold(slot.last_start, Time::max),
            events: slot.run.events,
            // The review makes it regular if it had no finding.
            verdict: if slot.run.took_frequent { Verdict::Irregular } else { Verdict::Anomalous },
            findings: slot.run.findings.into(),
        };
        self.notice(slot, when, Notice::End(ended));
        slot.run.begin_next();
        slot.tokens.clear();
    }

    fn judge_ending(&mut self, slot: &mut RunSlot, when: When) {
        let Norm { model, evidence, merged_state, .. } = self.norm;
        let placed = token::latest(&slot.tokens).filter(|token| token.state.is_state());
        let states: SmallVec<[_; 2]> = placed.map(|token| merged_state[token.state]).collect();
        let Some(&state) = states.first() else { return };
        let name = model.state_name(state).unwrap_or_default();
        let may_end = |state: StateId| {
            model.states[state].endings.as_ref().is_some_and(|endings| endings.count > 0 || endings.may_end)
        };
        let seen = &slot.run.progress.seen;
        let message = if evidence.ending.is_active() && !states.into_iter().any(may_end) {
            format!("ended after {name}; expected {}", self.norm.expectation(state).wording)
        } else if evidence.symbol_set.is_active()
            && !slot.run.joined
            && !model.symbol_sets.runs.contains_key(seen)
        {
            format!("ended after {name}, {}", self.difference_from_nearest_set(slot))
        } else {
            return;
        };
        let seen = self.names(seen.iter().filter(|_| !slot.run.joined));
        let mut finding = self.finding(slot, Kind::Incomplete, when, state, &message);
        finding.facts =
            vec![Fact::new(Shape::Step, [name, ""]), Fact::new(Shape::Set, seen.iter().map(String::as_str))];
        (finding.seen, finding.score) = (seen, finding::surprise_at_new(evidence.ended_runs));
        self.notice(slot, when, Notice::Found(finding));
    }

    fn difference_from_nearest_set(&self, slot: &RunSlot) -> String {
        let seen = &slot.run.progress.seen;
        let sets = self.norm.model.symbol_sets.runs.iter();
        let nearest = sets.min_by_key(|&(set, &runs)| (set.distance(seen), std::cmp::Reverse(runs), set));
        let difference = nearest.map(|(nearest, _)| {
            let [lacked, added] = [(nearest, seen), (seen, nearest)]
                .map(|(has, lacks)| self.names(has.iter().filter(|&symbol| !lacks.contains(symbol))));
            wording::difference(lacked, added)
        });
        format!("{}: no learned run had this set of symbols", difference.unwrap_or_default())
    }

    fn names(&self, symbols: impl Iterator<Item = SymbolId>) -> Vec<String> {
        let mut names: Vec<String> =
            symbols.map(|symbol| self.norm.model.symbol_name(symbol).into()).collect();
        names.sort_unstable();
        names
    }

    /// A finding at a merged state.
    pub fn finding(
        &self,
        slot: &RunSlot,
        kind: Kind,
        when: When,
        state: StateId,
        message: &str,
    ) -> Box<Finding> {
        let (after, expected) =
            (self.norm.model.state_name(state).map(String::from), self.norm.expectation(state));
        Box::new(Finding {
            symbol: after.clone().unwrap_or_default(),
            state: self.norm.real_state(state),
            after,
            expected: expected.clone(),
            score: finding::surprise_at_new(expected.total),
            is_of_device: self.norm.standard(slot).keep_talking,
            ..Finding::new(slot.key.text(), when, kind, &self.norm.standard(slot).value, message)
        })
    }

    pub fn notice(&mut self, slot: &RunSlot, when: When, notice: Notice) {
        let MonitoredRun { group, events, runs, .. } = slot.run;
        let started = slot.tokens.iter().map(|token| token.started).fold(slot.last_start, Time::min);
        let sequence = when.sequence().unwrap_or(token::newest(&slot.tokens));
        self.observed
            .notices
            .push((Subject { when, key: slot.key.clone(), group, started, sequence, events, runs }, notice));
    }
}

/// `limit` after `time`, where the greatest limit means never, also before the epoch.
#[inline]
pub fn after(time: Time, limit: Time) -> Time {
    if limit == Time::MAX { limit } else { time.saturating_add(limit) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slot_stays_small() {
        assert!(size_of::<super::RunSlot>() <= 256);
    }
}
