//! A monitored run to and from its stored form.

use ettflow_store::latest::{review, transducer as stored};

use super::{
    creep::Creep,
    inspector::{MonitoredRun, RunSlot},
    review::Review,
    trail::{EDGE, RECENT, STRANGER, Sym, Trail},
};
use crate::{
    events::Time,
    run::Progress,
    snapshot::{
        check::{Result, count, id, require},
        gap,
    },
};

impl From<Creep> for review::Creep {
    fn from(Creep { evidence, is_on }: Creep) -> Self {
        Self { evidence, is_on }
    }
}

impl From<&review::Creep> for Creep {
    fn from(&review::Creep { evidence, is_on }: &review::Creep) -> Self {
        Self { evidence, is_on }
    }
}

impl MonitoredRun {
    pub(crate) fn store(slot: &RunSlot, progress: stored::Progress) -> stored::MonitoredRun {
        let Self { events, findings, took_frequent, joined, stalls, stranger, since_odd, .. } = slot.run;
        let Self { is_hurried, group, runs, calm, creep, creeping, heard, is_silent, .. } = slot.run;
        stored::MonitoredRun {
            progress,
            events,
            findings,
            took_frequent,
            joined,
            stalls,
            stranger,
            since_odd,
            trail: Some(slot.run.trail.store()).filter(|trail| *trail != Trail::default().store()),
            is_hurried,
            group,
            runs,
            calm,
            creep: (creep.evidence != 0.0).then(|| (creeping, creep.into())),
            heard: heard.saturating_sub(slot.last_start),
            is_silent,
        }
    }

    pub(crate) fn restore(
        stored: &stored::MonitoredRun,
        progress: Progress,
        last_start: Time,
        review: &Review,
    ) -> Result<Self> {
        let stored::MonitoredRun { findings, took_frequent, joined, stalls, stranger, since_odd, .. } =
            *stored;
        let stored::MonitoredRun { is_hurried, group, runs, calm, is_silent, .. } = *stored;
        let symbols = review.groups[id::<usize>(group, review.groups.len())?].symbols();
        let (creeping, creep) =
            stored.creep.as_ref().map(|(pace, creep)| (*pace, creep.into())).unwrap_or_default();
        Ok(Self {
            progress,
            events: count(stored.events)?,
            findings,
            took_frequent,
            joined,
            stalls,
            alarm: Time::MAX,
            stranger,
            since_odd,
            trail: stored
                .trail
                .as_ref()
                .map(|trail| Trail::restore(trail, symbols))
                .transpose()?
                .unwrap_or_default(),
            is_hurried,
            group,
            runs,
            calm,
            creep,
            creeping,
            heard: last_start.saturating_add(stored.heard),
            is_silent,
        })
    }
}

impl Trail {
    fn store(&self) -> stored::Trail {
        let known = self.recent.iter().rposition(|&symbol| symbol != STRANGER).map_or(0, |last| last + 1);
        stored::Trail {
            counts: self.seen.iter().map(|symbol| (symbol, self.count(symbol))).collect(),
            last: self.last,
            recent: self.recent.into_iter().zip(self.ages).take(known).collect(),
            length: self.length,
            is_whole: self.is_whole,
        }
    }

    /// Its norm has so many `symbols`.
    fn restore(stored: &stored::Trail, symbols: usize) -> Result<Self> {
        let mut trail =
            Self { last: stored.last, length: stored.length, is_whole: stored.is_whole, ..Self::default() };
        let is_known = |symbol: &Sym| usize::from(*symbol) < symbols || *symbol >= EDGE;
        require(stored.last.iter().all(is_known), "a trail has an unknown symbol")?;
        for &(symbol, times) in &stored.counts {
            require(
                usize::from(symbol) < symbols && !trail.seen.has(symbol),
                "a trail has an unknown symbol",
            )?;
            trail.seen.insert(symbol);
            trail.repeats.extend((times > 1).then_some((symbol, times)));
        }
        for (at, &(symbol, age)) in stored.recent.iter().enumerate().take(RECENT) {
            (trail.recent[at], trail.ages[at]) = (symbol, gap(age.min(i64::MAX as f32))?);
        }
        Ok(trail)
    }
}
