//! The findings that need no adding up, which are mostly of time.

use ettflow_values::wording::grouped;

use super::{
    case::{Case, changed},
    drift::{Drift, News},
};
use crate::{
    events::Time,
    model::{Fact, Shape},
    monitor::{
        finding::{Finding, Kind},
        habits::Timed,
        notice::{Subject, When},
        trail::STRANGER,
        wording,
    },
};

impl Case<'_> {
    pub fn found(&mut self, finding: Finding) {
        let Some(fact) = finding.facts.first().cloned() else { return self.findings.push(finding) };
        let event = self.subject.events;
        let is_muted = match fact.shape {
            Shape::Step => {
                let is_explained = self.dossier.explains(&fact, event);
                self.dossier.fault.add(&fact, event);
                self.dossier.has_fault = true;
                is_explained
            }
            Shape::Late => {
                let is_explained = self.dossier.fault.reaches(event, 1);
                self.is_bounded(&fact, finding.gap)
                    || self.is_drifting(&finding)
                    || self.recurs(
                        &fact,
                        || wording::step_of(&fact.symbols) + " takes far longer",
                        is_explained,
                    )
            }
            Shape::Stalled => {
                let is_delayed = self.may_mute(&fact)
                    && (self.group.changes.delays(fact.last(), &self.subject.key)
                        || self.is_drifting(&finding));
                self.dossier.is_stall_muted = is_delayed;
                // A device that has stopped must be told of, however many others have.
                let is_device = self.standard.keep_talking;
                is_delayed
                    || (!is_device && self.recurs(&fact, || format!("a stall in {}", fact.last()), false))
            }
            _ => false,
        };
        self.findings.extend((!is_muted).then_some(finding));
    }

    /// Follows a fact that is a finding by itself, and returns whether to keep that back.
    fn recurs(&mut self, fact: &Fact, statement: impl FnOnce() -> String, is_explained: bool) -> bool {
        self.mutes(fact)
            || self.blame(fact, 0).is_some_and(|is_own| self.announce(fact, statement(), is_own))
            || is_explained
    }

    /// Whether a step that this stall or slow step waited for has drifted, and now takes that long.
    fn is_drifting(&self, finding: &Finding) -> bool {
        let habits = &self.standard.habits;
        let after = finding.after.as_ref().map_or(STRANGER, |after| habits.number(after));
        self.group.drifts.on(&self.subject.key, habits).any(|(pace, drift)| {
            let is_awaited = pace.after == after
                || finding.expected.symbols.iter().any(|name| habits.number(name) == pace.symbol);
            let longest = habits.paces.gap_at(pace, drift.level + habits.paces.limit) as Time;
            drift.is_late()
                && is_awaited
                && finding.gap <= Some(longest)
                && self.may_mute(&drift.fact(habits, pace))
        })
    }

    pub fn mistimed(&mut self, finding: Finding, timed: Timed) {
        let (paces, event, back) =
            (&self.standard.habits.paces, self.subject.events, u64::from(timed.back) + 1);
        let drift = self.group.drifts.of(timed.pace, &self.subject.key);
        let is_muted = match drift.filter(|drift| drift.is_late() == (timed.lateness > 0.0)) {
            _ if paces.all[usize::from(timed.pace)].set[usize::from(finding.kind == Kind::Slow)]
                .is_some() =>
            {
                false
            }
            // A missing or added step explains its own timing.
            _ if self.dossier.fault.reaches(event, back) => true,
            Some(drift) => {
                timed.lateness.abs() <= drift.level.abs() + paces.limit
                    && finding.facts.iter().all(|fact| self.may_mute(fact))
            }
            None => self.dossier.excuse.reaches(event, back),
        };
        // One delay may put several later steps out, which are timed from before it.
        let is_effect = self.dossier.mistimed_at.is_some_and(|at| event.saturating_sub(at) < back);
        if !is_muted && !is_effect {
            self.dossier.mistimed_at = Some(event);
            self.report_unless_bounded(finding);
        }
    }

    pub fn drift(&mut self, id: u16, news: News, drift: &Drift) {
        let (habits, Subject { key, when, .. }) = (&self.standard.habits, self.subject);
        let pace = &habits.paces.all[usize::from(id)];
        let (fact, gap, statement) =
            (drift.fact(habits, pace), drift.gap(habits, pace), drift.statement(habits, pace));
        let (told, message) = match (news, &drift.told) {
            (News::GoesOn, Some((told, _))) => {
                (told, format!("still: {statement}, {} times so far", grouped(drift.times)))
            }
            (News::Ended, Some((told, _))) => {
                (told, format!("over: {} takes its usual time again", wording::step_of(&fact.symbols)))
            }
            (News::GoesOn | News::Ended, None) => return,
            (News::Began, _) => {
                let is_told = self.group.drifts.on(key, habits).any(|(other, its)| {
                    let is_same_step = other.after == pace.after || other.symbol == pace.symbol;
                    is_same_step && its.told.is_some() && its.is_late() == drift.is_late()
                });
                if is_told || drift.is_disturbed() || pace.is_set() || self.is_bounded(&fact, Some(gap)) {
                    return;
                }
                self.group.drifts.tell(id, key, when.time);
                (key, format!("changed: {statement}"))
            }
        };
        let when = When { row: when.row.filter(|_| told == key), ..*when };
        let (after, symbol) = (Some(fact.symbols[0].to_string()), fact.last().into());
        self.findings.push(Finding {
            gap: Some(gap),
            after,
            symbol,
            ..changed(told, when, self.standard, &message, vec![fact])
        });
    }
}
