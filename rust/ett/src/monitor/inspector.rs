//! What can be found of a run without an event: stalls and endings.

use ettflow_values::wording;

use smallvec::SmallVec;

use super::{
    finding::{self, EndedRun, Finding, Kind, Verdict},
    norm::Norm,
};
use crate::{
    events::{Slice, Time},
    ids::{StateId, SymbolId},
    keys::{Clocks, Key, Slot},
    report::Report,
    run::{Progress, RunRules},
    token::{self, Token},
};

/// For this many events after a final symbol, the key is remembered, so that its next run is judged from its
/// first step. Keys that are case ids never return, so it cannot be for good.
pub const FINAL_MEMORY: u64 = 1 << 18;

#[derive(Clone)]
pub struct MonitoredRun {
    pub progress: Progress,
    pub events: u64,
    pub findings: u32,
    /// It has taken a frequent transition; a rare or unknown one.
    pub took_frequent: bool,
    pub took_other: bool,
    /// It was first seen in mid-cycle, so its set of symbols is not known.
    pub joined: bool,
    /// Its present stall has been reported.
    pub stalled: bool,
    /// The time of its alarm that is not stale.
    pub alarm: Time,
}

impl Default for MonitoredRun {
    fn default() -> Self {
        Self {
            progress: Progress::default(),
            events: 0,
            findings: 0,
            took_frequent: false,
            took_other: false,
            joined: false,
            stalled: false,
            alarm: Time::MAX,
        }
    }
}

impl MonitoredRun {
    /// The key is only remembered, by a token at the entry.
    pub fn is_between_runs(&self) -> bool {
        self.events == 0
    }
}

pub type RunSlot = Slot<MonitoredRun>;

/// One worker's findings, ended runs and new alarms.
#[derive(Default)]
pub struct Observed {
    pub findings: Vec<Finding>,
    /// Each with the time of its ending.
    runs: Vec<(Time, EndedRun)>,
    pub alarms: Vec<(Time, Key)>,
}

impl Observed {
    pub fn absorb(&mut self, mut other: Self) {
        self.findings.append(&mut other.findings);
        self.runs.append(&mut other.runs);
        self.alarms.append(&mut other.alarms);
    }

    /// In an order that does not depend on the workers. The sorts are stable, for the order within a key.
    pub fn add_to(mut self, report: &mut Report) {
        let when = |finding: &Finding| (finding.time, finding.row.unwrap_or(u32::MAX));
        self.findings.sort_by(|a, b| (when(a), &a.key).cmp(&(when(b), &b.key)));
        self.runs.sort_by(|a, b| (a.0, &a.1.key).cmp(&(b.0, &b.1.key)));
        report.findings.append(&mut self.findings);
        report.runs.extend(self.runs.into_iter().map(|(_, run)| run));
    }
}

pub struct Inspector<'a> {
    pub norm: &'a Norm,
    pub rules: &'a RunRules,
    slice: Option<&'a Slice<'a>>,
    pub observed: Observed,
}

impl<'a> Inspector<'a> {
    pub fn new(norm: &'a Norm, rules: &'a RunRules, slice: Option<&'a Slice<'a>>) -> Self {
        Self { norm, rules, slice, observed: Observed::default() }
    }

    /// Brings a silent key up to its clock.
    pub fn look_at(&mut self, slot: &mut RunSlot, clocks: &Clocks) {
        let clock = clocks.of(slot);
        if slot.run.is_between_runs() {
            slot.tokens.retain(|token| clock.handled - token.sequence < FINAL_MEMORY);
        } else if clock.spares(slot, &self.rules.decay) {
            self.notice_stall(slot, clock.now);
            self.set_alarm_later(slot, clocks.lag(slot));
        } else {
            self.end_by_decay(slot, clock.now, clock.handled);
        }
    }

    #[inline]
    pub fn set_alarm(&mut self, slot: &mut RunSlot) {
        self.set_alarm_later(slot, 0);
    }

    #[inline]
    fn set_alarm_later(&mut self, slot: &mut RunSlot, lag: Time) {
        let last_end = slot.tokens.iter().fold(Time::MIN, |latest, token| latest.max(token.ended));
        let alarm = self.stall_due(slot).min(after(last_end, self.rules.decay.time)).saturating_add(lag);
        if alarm < slot.run.alarm {
            slot.run.alarm = alarm;
            self.observed.alarms.push((alarm, slot.key.clone()));
        }
    }

    /// The last moment at which the run is not stalled.
    #[inline]
    pub fn stall_due(&self, slot: &RunSlot) -> Time {
        if slot.run.stalled {
            return Time::MAX;
        }
        let newest = token::newest(&slot.tokens);
        slot.tokens.iter().fold(Time::MIN, |due, token| {
            let (from, limit) = self.allowance(slot, token, newest);
            due.max(after(from, limit))
        })
    }

    /// From when a token's time in its state counts, and how long it may be.
    #[inline]
    fn allowance(&self, slot: &RunSlot, token: &Token, newest: u64) -> (Time, Time) {
        if !token.state.is_state() {
            return (token.ended, Time::MAX);
        }
        let patience = self.norm.timing.patience[self.norm.merged_state[token.state]];
        (
            if patience.on_silence { token.ended } else { slot.run.progress.arrival(token, newest) },
            patience.limit,
        )
    }

    #[inline]
    pub fn notice_stall(&mut self, slot: &mut RunSlot, now: Time) {
        let due = self.stall_due(slot);
        if due < now {
            self.report_stall(slot, due);
        }
    }

    #[cold]
    fn report_stall(&mut self, slot: &mut RunSlot, due: Time) {
        let Some(&token) = token::latest(&slot.tokens).next() else { return };
        let state = self.norm.merged_state[token.state];
        let gap = due.saturating_sub(self.allowance(slot, &token, token.sequence).0);
        let (name, expected) =
            (self.norm.model.state_name(state).unwrap_or_default(), self.norm.expectation(state));
        let message = format!(
            "stalled in {name} for over {}; expected {}",
            wording::duration(gap as f64),
            expected.wording
        );
        let score = finding::surprise_at_new(expected.total);
        slot.run.stalled = true;
        self.report(slot, Kind::Stalled, due, state, score, &message).gap = Some(gap);
    }

    /// Ends a run whose tokens are all dead by `now` and `handled` events, at the moment when the last one died.
    #[cold]
    pub fn end_by_decay(&mut self, slot: &mut RunSlot, now: Time, handled: u64) {
        let decay = self.rules.decay;
        let death = |token: &Token| {
            let last_sequence = token.sequence.saturating_add(decay.stream_events).saturating_add(1);
            let by_count = self.slice.and_then(|slice| slice.start_of(last_sequence));
            let outside_slice = if last_sequence <= handled { Time::MIN } else { now };
            after(token.ended, decay.time).min(by_count.unwrap_or(outside_slice))
        };
        let time = slot.tokens.iter().map(death).fold(slot.last_start, Time::max).min(now);
        self.notice_stall(slot, time);
        self.end_run(slot, time, None);
    }

    /// `row` is the event that ends it, if one does.
    #[cold]
    pub fn end_run(&mut self, slot: &mut RunSlot, time: Time, row: Option<u32>) {
        if slot.run.is_between_runs() {
            return slot.tokens.clear();
        }
        self.judge_ending(slot, time, row);
        let run = std::mem::take(&mut slot.run);
        let ended = EndedRun {
            key: slot.key.text(),
            start: slot.tokens.iter().map(|token| token.started).fold(slot.last_start, Time::min),
            end: slot.tokens.iter().map(|token| token.ended).fold(slot.last_start, Time::max),
            events: run.events,
            verdict: match (run.took_frequent, run.took_other) {
                (_, false) => Verdict::Regular,
                (true, true) => Verdict::Irregular,
                (false, true) => Verdict::Anomalous,
            },
            findings: run.findings,
        };
        self.observed.runs.push((time, ended));
        slot.tokens.clear();
    }

    fn judge_ending(&mut self, slot: &mut RunSlot, time: Time, row: Option<u32>) {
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
        let finding = self.report(
            slot,
            Kind::Incomplete,
            time,
            state,
            finding::surprise_at_new(evidence.ended_runs),
            &message,
        );
        (finding.seen, finding.row) = (seen, row);
    }

    /// Such as "without pack but with reject: no learned run had this set of symbols".
    fn difference_from_nearest_set(&self, slot: &RunSlot) -> String {
        let seen = &slot.run.progress.seen;
        let sets = self.norm.model.symbol_sets.runs.iter();
        let nearest = sets.min_by_key(|&(set, &runs)| (set.distance(seen), std::cmp::Reverse(runs), set));
        let mut parts = Vec::new();
        if let Some((nearest, _)) = nearest {
            for (word, has, lacks) in [("without", nearest, seen), ("with", seen, nearest)] {
                let names = self.names(has.iter().filter(|&symbol| !lacks.contains(symbol)));
                if !names.is_empty() {
                    parts.push(format!("{word} {}", finding::enumerate(names.into_iter(), "and")));
                }
            }
        }
        format!("{}: no learned run had this set of symbols", parts.join(" but "))
    }

    fn names(&self, symbols: impl Iterator<Item = SymbolId>) -> Vec<String> {
        let mut names: Vec<String> =
            symbols.map(|symbol| self.norm.model.symbol_name(symbol).into()).collect();
        names.sort_unstable();
        names
    }

    /// Adds a finding at `state`, and returns it for the details that only some kinds have.
    pub fn report(
        &mut self,
        slot: &mut RunSlot,
        kind: Kind,
        time: Time,
        state: StateId,
        score: f64,
        message: &str,
    ) -> &mut Finding {
        let key = slot.key.text();
        let after = self.norm.model.state_name(state).map(String::from);
        slot.run.findings = slot.run.findings.saturating_add(1);
        self.observed.findings.push_mut(Finding {
            message: if key.is_empty() { message.into() } else { format!("{key}: {message}") },
            key,
            time,
            kind,
            symbol: after.clone().unwrap_or_default(),
            state: state.is_state().then(|| self.norm.oldest_state[state].0),
            after,
            expected: self.norm.expectation(state).clone(),
            score,
            gap: None,
            seen: Vec::new(),
            row: None,
        })
    }
}

/// `limit` after `time`, where the greatest limit means never, also before the epoch.
#[inline]
fn after(time: Time, limit: Time) -> Time {
    if limit == Time::MAX { limit } else { time.saturating_add(limit) }
}
