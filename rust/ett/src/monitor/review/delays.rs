//! The findings that need no adding up, which are mostly of time.

use ettflow_values::wording::grouped;

use super::{
    case::{Case, changed},
    drift::{Drift, News},
};
use crate::{
    events::Time,
    model::{Fact, Ruling, Shape},
    monitor::{
        finding::{Finding, Kind},
        notice::{Beat, Subject, When},
        trail::STRANGER,
        wording,
    },
};

impl Case<'_> {
    /// Where the graph alone judges, only what was accepted for one key is left to take out.
    pub fn found_in_graph(&mut self, finding: Finding) {
        if !self.is_accepted_for_key(&finding) {
            self.findings.push(finding);
        }
    }

    /// What is accepted for all keys is in the graph and its limits, and is never found at all.
    fn is_accepted_for_key(&mut self, finding: &Finding) -> bool {
        let Some((own, fact)) = self.own_rulings.zip(finding.facts.first()) else { return false };
        let is_normal = |fact: &Fact| matches!(own.get(fact), Some(Ruling::Normal | Ruling::Pardoned));
        match fact.shape {
            Shape::Late => self.is_bounded(fact, finding.gap),
            Shape::Stalled => {
                let is_awaited = |step: &&Fact| step.is_delay() && step.symbols[0] == fact.symbols[0];
                // It is looked at again if it lasts.
                self.dossier.is_stall_muted =
                    own.keys().filter(is_awaited).any(|step| self.is_bounded(step, finding.gap));
                self.dossier.is_stall_muted
                    || is_normal(fact)
                    || is_normal(&Fact { shape: Shape::Silent, ..fact.clone() })
            }
            _ => finding.facts.iter().all(is_normal),
        }
    }

    pub fn found(&mut self, finding: Finding) {
        if self.is_accepted_for_key(&finding) {
            return;
        }
        let Some(fact) = finding.facts.first().cloned() else { return self.findings.push(finding) };
        let event = self.subject.events;
        let is_muted = match fact.shape {
            Shape::Step => {
                self.dossier.meet(&fact);
                let is_explained = self.dossier.explains(&fact, event);
                self.dossier.add_fault(&fact, event);
                self.dossier.has_fault = true;
                is_explained
            }
            Shape::Late => {
                let is_explained = self.dossier.fault.reaches(event);
                self.is_bounded(&fact, finding.gap)
                    || self.is_drifting(&finding)
                    || self.recurs(&fact, wording::step_of(&fact.symbols) + " takes far longer", finding.gap)
                    || is_explained
            }
            Shape::Stalled => {
                let is_delayed = self.may_mute(&fact)
                    && (self.group.changes.delays(fact.last(), &self.subject.key)
                        || self.is_drifting(&finding));
                self.dossier.is_stall_muted = is_delayed;
                // A device that has stopped must be told of, however many others have.
                let is_device = self.standard.keep_talking;
                is_delayed || (!is_device && self.recurs(&fact, format!("a stall in {}", fact.last()), None))
            }
            _ => false,
        };
        if !is_muted {
            self.dossier.note_delay(&finding);
            self.findings.push(finding);
        }
    }

    /// Follows a fact that is a finding by itself, and returns whether to keep that back.
    fn recurs(&mut self, fact: &Fact, statement: String, gap: Option<Time>) -> bool {
        self.mutes(fact, gap)
            || self.blame(fact, 0).is_some_and(|is_own| self.announce(fact, statement, gap, is_own))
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

    pub fn mistimed(&mut self, finding: Finding, beat: Beat) {
        let (paces, dossier) = (&self.standard.habits.paces, &*self.dossier);
        let is_set = paces.all[usize::from(beat.pace)].set[usize::from(finding.kind == Kind::Slow)].is_some();
        let is_muted = match self.group.drifts.of(beat.pace, &self.subject.key) {
            // A missing or added step explains its own timing.
            _ if beat.is_disturbed && dossier.fault.at.is_some() => true,
            Some(drift) if drift.is_late() == (beat.lateness > 0.0) => {
                beat.lateness.abs() <= drift.level.abs() + paces.limit && self.may_mute(&finding.facts[0])
            }
            _ => beat.is_disturbed && dossier.excuse.at.is_some(),
        };
        // One delay may put several later steps out, which are timed from before it.
        let just_after_anchor = finding.time.saturating_sub(finding.gap.unwrap_or(0) / 1000 * 999);
        let is_effect = dossier.mistimed_at > Some(just_after_anchor);
        // One that was accepted does so too.
        let is_accepted = !is_set && self.is_bounded(&finding.facts[0], finding.gap);
        if is_set || is_accepted || !(is_muted || is_effect) {
            self.dossier.mistimed_at = Some(finding.time);
            self.dossier.note_delay(&finding);
            self.findings.extend((!is_accepted).then_some(finding));
        }
    }

    pub fn drift(&mut self, id: u16, news: News, drift: &Drift) {
        let (habits, Subject { key, when, .. }) = (&self.standard.habits, self.subject);
        let pace = &habits.paces.all[usize::from(id)];
        let (fact, gap, statement) =
            (drift.fact(habits, pace), drift.gap(habits, pace), drift.statement(habits, pace));
        let (told, message) = match (news, &drift.told) {
            // Each time is then a finding of its own.
            (News::GoesOn, _) if !self.may_mute(&fact) && drift.level.abs() > habits.paces.limit => return,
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
            is_over: matches!(news, News::Ended),
            ..changed(told, when, self.standard, &message, vec![fact])
        });
    }
}
