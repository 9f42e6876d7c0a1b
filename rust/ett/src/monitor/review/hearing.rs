//! Takes each mark and notice to what it bears on.

use std::collections::BTreeMap;

use super::{
    Review,
    case::{Case, of_change, runs},
    dossier::Dossier,
    drift::News,
};
use crate::{
    events::Slice,
    groups::Group,
    keys::Key,
    monitor::{
        finding::{EndedRun, Finding, Kind, Verdict},
        norm::Norm,
        notice::{Beat, Mark, Notice, Subject, When},
    },
    options::Options,
    report::Report,
};

pub struct Hearing<'a> {
    pub review: &'a mut Review,
    pub norm: &'a Norm,
    pub options: &'a Options,
    pub report: &'a mut Report,
    /// The findings of runs that go on, which their slots are yet to count.
    pub counted: BTreeMap<Key, u32>,
}

impl Hearing<'_> {
    #[inline]
    pub fn mark(&mut self, mark: &Mark, slice: &Slice) {
        let (position, id) = (mark.position as usize, slice.group_of(mark.position as usize));
        let (group, habits) =
            (&mut self.review.groups[usize::from(id)], &self.norm.standards[usize::from(id)].habits);
        mark.first.into_iter().for_each(|symbol| group.clocks.pass(symbol));
        group.clocks.begun += u64::from(mark.begins);
        group.clocks.ended += u64::from(mark.ends_cycle);
        let key = || Key::of(slice.key(position));
        let pace = |beat: Beat| &habits.paces.all[usize::from(beat.pace)];
        let news = mark.beat.and_then(|beat| group.drifts.add(beat, pace(beat), key));
        let when =
            || When::of_event(slice.start(position), slice.sequence(position), slice.row(position) as u32);
        if mark.begins && !group.changes.all.is_empty() {
            self.end_changes(id, when(), None);
        }
        if let Some(((news, drift), Beat { pace, .. })) = news.zip(mark.beat) {
            let subject =
                Subject { when: when(), key: key(), group: id, started: 0, sequence: 0, events: 0, runs: 0 };
            self.with_case(&subject, |case| case.drift(pace, news, &drift));
        }
    }

    pub fn notice(&mut self, subject: &Subject, notice: Notice) {
        match notice {
            Notice::Found(finding) if !self.norm.counts => {
                self.with_case(subject, |case| case.found_in_graph(*finding))
            }
            Notice::Found(finding) => self.with_case(subject, |case| case.found(*finding)),
            Notice::Mistimed(finding, beat) => self.with_case(subject, |case| case.mistimed(*finding, beat)),
            Notice::StillStalled(finding) => self.with_case(subject, |case| {
                if std::mem::take(&mut case.dossier.is_stall_muted) {
                    case.findings.push(*finding);
                }
            }),
            Notice::Odd(doubts, place) => self.with_case(subject, |case| case.odd(doubts, &place)),
            Notice::Moved(creep, beat) => self.with_case(subject, |case| {
                if let Some(drift) = case.group.drifts.add_own(&subject.key, creep, beat) {
                    case.drift(beat.pace, News::Began, &drift);
                }
            }),
            Notice::Lesson { symbol, gap, opening } => {
                if self.review.groups[usize::from(subject.group)].newcomer.is_none() {
                    let by = self.options.by.as_deref().unwrap_or_default();
                    self.with_case(subject, |case| case.announce_value(by, &symbol));
                }
                let newcomer =
                    self.review.groups[usize::from(subject.group)].newcomer.get_or_insert_default();
                subject.key.with_text(|key| newcomer.add(key, &symbol, gap, opening));
            }
            Notice::Break => {
                self.with_case(subject, |case| case.dossier.turn(subject.events));
                self.end_changes(subject.group, subject.when, Some(subject));
            }
            Notice::End(run) => self.end(subject, run),
        }
    }

    fn end(&mut self, subject: &Subject, mut run: EndedRun) {
        self.review.dossiers.remove(&subject.key);
        run.findings = run.findings.saturating_add(self.counted.remove(&subject.key).unwrap_or(0));
        if run.findings == 0 {
            run.verdict = Verdict::Regular;
        }
        let group = &mut self.review.groups[usize::from(subject.group)];
        group.clocks.ended += u64::from(self.norm.is_wary);
        group.newcomer.iter_mut().for_each(|newcomer| newcomer.end(&run.key));
        if subject.runs == 0 && !self.norm.standards[usize::from(subject.group)].keep_talking {
            group.drifts.forget(&subject.key);
        }
        self.report.runs.push(run);
        self.end_changes(subject.group, subject.when, Some(subject));
    }

    fn end_changes(&mut self, id: Group, when: When, subject: Option<&Subject>) {
        let (group, standard) =
            (&mut self.review.groups[usize::from(id)], &self.norm.standards[usize::from(id)]);
        for change in group.changes.end(&group.clocks, subject) {
            let message = format!("over: {}, after {}", change.statement, runs(change.runs, standard));
            let finding = of_change(&change, When { row: None, ..when }, standard, &message);
            self.report.findings.push(Finding { is_over: true, ..finding });
        }
    }

    fn with_case(&mut self, subject: &Subject, hear: impl FnOnce(&mut Case)) {
        let (key, standard) = (&subject.key, &self.norm.standards[usize::from(subject.group)]);
        let (Review { dossiers, groups, .. }, findings) = (&mut *self.review, &mut self.report.findings);
        let (dossier, before) = (dossiers.entry(key.clone()).or_default(), findings.len());
        hear(&mut Case {
            subject,
            dossier,
            group: &mut groups[usize::from(subject.group)],
            standard,
            rulings: self.norm.model.rulings.get(&standard.value),
            own_rulings: key.with_text(|key| self.norm.model.key_rulings.get(key)),
            follows_changes: self.norm.is_wary,
            findings,
        });
        if *dossier == Dossier::default() {
            dossiers.remove(key);
        }
        // A change is no fault of the run that it is told with.
        let found = findings[before..].iter().filter(|finding| finding.kind != Kind::Changed).count();
        if found > 0 && subject.events > 0 {
            *self.counted.entry(key.clone()).or_default() += found as u32;
        }
    }
}
