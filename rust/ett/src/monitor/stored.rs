//! A monitored run to and from its stored form.

use ettflow_store::latest::{review, transducer as stored};

use smallvec::SmallVec;

use super::{
    checks::{Measure, Oddity, Rarity},
    creep::Creep,
    inspector::{MonitoredRun, RunSlot, Voice},
    review::Review,
    trail::{EDGE, RECENT, STRANGER, Sym, Trail},
};
use crate::{
    error::Error,
    events::Time,
    model::Shape,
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
        let Self { events, findings, took_frequent, joined, stalls, stranger, .. } = slot.run;
        let Self { group, runs, creep, creeping, heard, voice, .. } = slot.run;
        stored::MonitoredRun {
            progress,
            events,
            findings,
            took_frequent,
            joined,
            stalls,
            stranger,
            trail: Some(slot.run.trail.store()).filter(|trail| *trail != Trail::default().store()),
            group,
            runs,
            creep: (creep != 0).then_some((creeping, creep)),
            heard: heard.saturating_sub(slot.last_start),
            is_silent: voice == Voice::Silent,
            is_paused: voice == Voice::Paused,
        }
    }

    pub(crate) fn restore(
        stored: &stored::MonitoredRun,
        progress: Progress,
        last_start: Time,
        review: &Review,
    ) -> Result<Self> {
        let stored::MonitoredRun { findings, took_frequent, joined, stalls, stranger, .. } = *stored;
        let stored::MonitoredRun { group, runs, is_silent, is_paused, .. } = *stored;
        let symbols = review.groups[id::<usize>(group, review.groups.len())?].symbols();
        let (creeping, creep) = stored.creep.unwrap_or_default();
        Ok(Self {
            progress,
            events: count(stored.events)?,
            findings,
            took_frequent,
            joined,
            stalls,
            alarm: Time::MAX,
            stranger,
            trail: stored
                .trail
                .as_ref()
                .map(|trail| Trail::restore(trail, symbols))
                .transpose()?
                .unwrap_or_default(),
            group,
            runs,
            creep,
            creeping,
            heard: last_start.saturating_add(stored.heard),
            voice: match (is_silent, is_paused) {
                (_, true) => Voice::Paused,
                (true, _) => Voice::Silent,
                _ => Voice::Talking,
            },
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
            held: self.held.iter().flat_map(|held| held.iter()).map(Oddity::store).collect(),
            length: self.length,
            is_whole: self.is_whole,
            since_odd: self.since_odd,
            calm: self.calm,
            is_hurried: self.is_hurried,
        }
    }

    /// Its norm has so many `symbols`.
    fn restore(stored: &stored::Trail, symbols: usize) -> Result<Self> {
        let stored::Trail { last, length, is_whole, since_odd, calm, is_hurried, .. } = *stored;
        let mut trail = Self { last, length, is_whole, since_odd, calm, is_hurried, ..Self::default() };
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
        let held = stored.held.iter().map(Oddity::restore).collect::<Result<SmallVec<_>>>()?;
        Ok(Self { held: (!held.is_empty()).then(|| held.into()), ..trail })
    }
}

impl Oddity {
    fn store(&self) -> stored::Oddity {
        stored::Oddity { shape: self.shape as u8, symbols: self.symbols, rarity: self.rarity.store() }
    }

    /// Only an oddity of a step is ever held.
    fn restore(stored: &stored::Oddity) -> Result<Self> {
        let shape = [Shape::Step, Shape::Lacks, Shape::Follows]
            .into_iter()
            .find(|&shape| shape as u8 == stored.shape);
        let shape = shape.ok_or(Error::Corrupted("an oddity is of no step"))?;
        Ok(Self { shape, symbols: stored.symbols, times: 0, rarity: Rarity::restore(&stored.rarity)? })
    }
}

impl Rarity {
    pub(super) fn store(self) -> review::Rarity {
        let Self { measure, alike, of, bits } = self;
        review::Rarity { measure: measure as u8, alike, of, bits }
    }

    pub(super) fn restore(&review::Rarity { measure, alike, of, bits }: &review::Rarity) -> Result<Self> {
        Ok(Self { measure: Measure::ALL[id::<usize>(measure, Measure::ALL.len())?], alike, of, bits })
    }
}
