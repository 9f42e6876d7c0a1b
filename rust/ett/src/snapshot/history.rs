//! The sample of the history, and the rulings, to and from their stored forms.

use std::sync::Arc;

use ettflow_store::latest::{review::Fact as Words, transducer as stored};

use super::{
    check::{Result, id, require},
    read, write,
};
use crate::{
    error::Error,
    events::Time,
    groups::MOST_STORED_GROUPS,
    learn::LearningRun,
    model::{Edge, Excerpt, Fact, History, LONGEST_EXCERPT, Model, Ruling, Rulings, Talk},
    run::Progress,
    tape::Tape,
};

impl From<Edge> for stored::Edge {
    fn from(edge: Edge) -> Self {
        [Self::Run, Self::Switch, Self::Cut, Self::Open][edge as usize]
    }
}

impl From<stored::Edge> for Edge {
    fn from(edge: stored::Edge) -> Self {
        [Self::Run, Self::Switch, Self::Cut, Self::Open][edge as usize]
    }
}

impl Fact {
    pub(crate) fn restore(words: &Words) -> Result<Self> {
        Self::from_words(words).ok_or(Error::Corrupted("a fact cannot be read"))
    }
}

/// In nanoseconds.
pub fn gap(stored: f32) -> Result<f32> {
    require((0.0..=i64::MAX as f32).contains(&stored), "a gap is out of range").map(|()| stored)
}

impl Excerpt {
    pub(crate) fn store(&self) -> stored::Excerpt {
        let Self { rank, start, idle, opening, closing, .. } = *self;
        let events = self.events.iter().map(|&(symbol, gap)| (symbol.0, gap)).collect();
        stored::Excerpt {
            rank,
            key: self.key.clone(),
            start,
            opening: opening.into(),
            closing: closing.into(),
            idle,
            events,
        }
    }

    fn restore(stored: &stored::Excerpt, model: &Model) -> Result<Self> {
        let stored::Excerpt { rank, start, idle, opening, closing, .. } = *stored;
        require(
            (1..=LONGEST_EXCERPT.into()).contains(&stored.events.len()),
            "an excerpt has no events, or too many",
        )?;
        let event =
            |&(symbol, its_gap): &(u32, f32)| Ok((id(symbol, model.symbols.all().len())?, gap(its_gap)?));
        let events = stored.events.iter().map(event).collect::<Result<_>>()?;
        Ok(Self {
            rank,
            key: stored.key.clone(),
            start,
            opening: opening.into(),
            closing: closing.into(),
            idle,
            events,
        })
    }
}

impl History {
    pub(crate) fn store(&self) -> Option<Vec<stored::Sample>> {
        let samples = self.values.all().iter().zip(&self.samples).map(|(value, sample)| stored::Sample {
            value: value.to_string(),
            cutoff: sample.cutoff,
            excerpts: sample.in_order().iter().map(|excerpt| excerpt.store()).collect(),
            gaps: write::durations(&sample.talk.gaps),
            has_dropped_rows: sample.talk.has_dropped_rows,
        });
        (!self.is_lost).then(|| samples.collect())
    }

    pub(crate) fn restore(stored: Option<&[stored::Sample]>, model: &Model) -> Result<Self> {
        let Some(samples) = stored else { return Ok(Self::lost()) };
        require(samples.len() <= MOST_STORED_GROUPS, "it has too many samples")?;
        let mut history = Self::default();
        for (at, stored) in samples.iter().enumerate() {
            require(usize::from(history.group(&stored.value)) == at, "a value is listed twice")?;
            let excerpts =
                stored.excerpts.iter().map(|excerpt| Excerpt::restore(excerpt, model).map(Arc::new));
            history.samples[at].excerpts = excerpts.collect::<Result<_>>()?;
            history.samples[at].cutoff = stored.cutoff;
            history.samples[at].talk =
                Talk { gaps: read::durations(&stored.gaps)?, has_dropped_rows: stored.has_dropped_rows };
        }
        Ok(history)
    }
}

impl LearningRun {
    pub(crate) fn restore(
        stored: &stored::LearningRun,
        progress: Progress,
        last_start: Time,
        model: &Model,
    ) -> Result<Self> {
        let stored::LearningRun { piece, length, is_paused, .. } = *stored;
        let group = if model.history.is_lost { 0 } else { stored.group };
        id::<usize>(group, model.history.samples.len())?;
        let excerpt = stored.excerpt.as_ref().map(|excerpt| Excerpt::restore(excerpt, model)).transpose()?;
        let fits = excerpt.as_ref().is_none_or(|excerpt| excerpt.events.len() == usize::from(length));
        require(fits && length <= LONGEST_EXCERPT, "an excerpt does not fit its run")?;
        Ok(Self {
            progress,
            tape: Tape { length, piece, group },
            excerpt: excerpt.map(Box::new),
            heard: last_start.saturating_add(stored.heard),
            is_paused,
            deferred: false,
        })
    }
}

pub fn store_rulings(rulings: &Rulings) -> Vec<stored::Ruling> {
    let all = rulings.iter().flat_map(|(value, rulings)| rulings.iter().map(move |ruling| (value, ruling)));
    let rows = all.map(|(value, (fact, &ruling))| {
        let verdict = match ruling {
            Ruling::Pardoned => stored::Verdict::Pardoned,
            Ruling::Normal => stored::Verdict::Normal,
            Ruling::Bound(time) => stored::Verdict::Bound(time),
            Ruling::Rejected => stored::Verdict::Rejected,
        };
        stored::Ruling { value: value.to_string(), fact: fact.words(), verdict }
    });
    rows.collect()
}

pub fn restore_rulings(stored: &[stored::Ruling]) -> Result<Rulings> {
    let mut rulings = Rulings::new();
    for stored::Ruling { value, fact, verdict } in stored {
        let ruling = match *verdict {
            stored::Verdict::Pardoned => Ruling::Pardoned,
            stored::Verdict::Normal => Ruling::Normal,
            stored::Verdict::Bound(time) => Ruling::Bound(time),
            stored::Verdict::Rejected => Ruling::Rejected,
        };
        rulings.entry(value.as_str().into()).or_default().insert(Fact::restore(fact)?, ruling);
    }
    Ok(rulings)
}
