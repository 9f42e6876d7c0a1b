//! A bounded sample of the learned runs, event by event. Monitoring counts and calibrates on it.
//!
//! Each excerpt has a rank that is drawn from its key and its time, and a sample is the lowest ranks that fit.
//! So it comes out the same in any order of learning, and samples can be joined.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::quality::FixedState;

use super::{Durations, Names};
use crate::{
    events::Time,
    groups::{self, Group},
    ids::SymbolId,
    stops,
};

/// A longer run is sampled in pieces.
pub const LONGEST_EXCERPT: u16 = 1024;
/// The events in the sample of one group, and in all samples together.
const MOST_EVENTS: usize = 1 << 17;
const MOST_EVENTS_IN_ALL: usize = 1 << 21;
/// An excerpt takes the room of this many events besides its own.
const OVERHEAD: usize = 4;

/// Why an excerpt begins or ends where it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edge {
    /// Its run does.
    #[default]
    Run,
    /// Its key's value of `by` changes.
    Switch,
    /// The run is too long for one excerpt.
    Cut,
    /// The run had not ended when its events did.
    Open,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Excerpt {
    pub rank: u64,
    pub key: String,
    pub start: Time,
    pub opening: Edge,
    pub closing: Edge,
    /// How long its key was seen to be silent afterwards.
    pub idle: Time,
    /// Each with the nanoseconds since the start of the key's previous event.
    pub events: Vec<(SymbolId, f32)>,
}

impl Excerpt {
    pub fn rank_of(key: &str, start: Time, piece: u16) -> u64 {
        FixedState::default().hash_one((key, start, piece)) >> 1
    }

    pub fn size(&self) -> usize {
        self.events.len() + OVERHEAD
    }

    pub fn gaps(&self) -> impl Iterator<Item = f32> {
        self.events
            .iter()
            .skip(usize::from(self.opening == Edge::Run))
            .map(|&(_, gap)| gap)
            .filter(|&gap| stops::is_timed(gap))
    }

    pub fn duration(&self) -> Time {
        self.events.iter().skip(1).map(|&(_, gap)| f64::from(gap)).sum::<f64>() as Time
    }
}

/// How often the keys of all runs were heard, sampled or not.
#[derive(Clone, Default)]
pub struct Talk {
    /// From one row of a run to its next.
    pub gaps: Durations,
    /// Some of the rows never became events, so the excerpts show longer silences than there were.
    pub has_dropped_rows: bool,
}

impl Talk {
    pub fn absorb(&mut self, other: &Self) {
        self.gaps.absorb(&other.gaps);
        self.has_dropped_rows |= other.has_dropped_rows;
    }
}

#[derive(Clone)]
pub struct Sample {
    /// This rank and all above it are left out.
    pub cutoff: u64,
    pub excerpts: Vec<Arc<Excerpt>>,
    pub talk: Talk,
}

impl Default for Sample {
    fn default() -> Self {
        Self { cutoff: u64::MAX, excerpts: Vec::new(), talk: Talk::default() }
    }
}

impl Sample {
    /// In an order that does not depend on that of learning.
    pub fn in_order(&self) -> Vec<Arc<Excerpt>> {
        let mut excerpts = self.excerpts.clone();
        excerpts.sort_by(|a, b| (a.start, &a.key, a.rank).cmp(&(b.start, &b.key, b.rank)));
        excerpts
    }
}

#[derive(Clone)]
pub struct History {
    /// The values of `by`, and a sample for each.
    pub values: Names,
    pub samples: Vec<Sample>,
    /// Some of the model was learned by a version that kept no sample. There is then none, for good.
    pub is_lost: bool,
    /// Events, since it was last trimmed.
    pub recorded: usize,
}

impl Default for History {
    fn default() -> Self {
        Self { values: groups::first_values(), samples: vec![Sample::default()], is_lost: false, recorded: 0 }
    }
}

impl History {
    pub fn lost() -> Self {
        Self { samples: vec![Sample { cutoff: 0, ..Sample::default() }], is_lost: true, ..Self::default() }
    }

    pub fn group(&mut self, value: &str) -> Group {
        let group = self.values.intern(value);
        let cutoff = if self.is_lost { 0 } else { u64::MAX };
        self.samples.resize(self.values.all().len(), Sample { cutoff, ..Sample::default() });
        group as Group
    }

    #[inline]
    pub fn wants(&self, group: Group, rank: u64) -> bool {
        self.samples.get(usize::from(group)).is_some_and(|sample| rank < sample.cutoff)
    }

    pub fn add(&mut self, group: Group, excerpt: Excerpt) {
        if self.wants(group, excerpt.rank) && !excerpt.events.is_empty() {
            self.samples[usize::from(group)].excerpts.push(Arc::new(excerpt));
        }
    }

    /// Whether trimming is worth its cost, with so many keys live.
    pub fn is_due(&self, keys: usize) -> bool {
        self.recorded > MOST_EVENTS / 2 + keys / 4
    }

    /// Lowers each cutoff until the sample fits, with the `open` excerpts that are still growing.
    pub fn trim<'a>(&mut self, open: impl Iterator<Item = (Group, &'a Excerpt)>) {
        self.recorded = 0;
        let room = MOST_EVENTS.min(MOST_EVENTS_IN_ALL / self.samples.len());
        let sizes = |sample: &Sample| sample.excerpts.iter().map(|each| (each.rank, each.size())).collect();
        let mut sizes: Vec<Vec<_>> = self.samples.iter().map(sizes).collect();
        open.for_each(|(group, excerpt)| sizes[usize::from(group)].push((excerpt.rank, excerpt.size())));
        for (sample, mut sizes) in self.samples.iter_mut().zip(sizes) {
            sizes.sort_unstable();
            let mut total = 0;
            let first_too_many = sizes.into_iter().find(|&(_, size)| {
                total += size;
                total > room
            });
            sample.cutoff = first_too_many.map_or(sample.cutoff, |(rank, _)| rank.min(sample.cutoff));
            sample.excerpts.retain(|excerpt| excerpt.rank < sample.cutoff);
        }
    }

    /// Takes on the samples of `other`, and gives the new id of each of its groups.
    pub fn absorb(&mut self, other: &Self, symbols: &[SymbolId]) -> Vec<Group> {
        self.is_lost |= other.is_lost;
        let groups: Vec<_> = other.values.all().iter().map(|value| self.group(value)).collect();
        for (&group, theirs) in groups.iter().zip(&other.samples) {
            let ours = &mut self.samples[usize::from(group)];
            ours.cutoff = ours.cutoff.min(theirs.cutoff);
            ours.talk.absorb(&theirs.talk);
            for mut excerpt in theirs.excerpts.iter().map(|excerpt| Excerpt::clone(excerpt)) {
                excerpt.events.iter_mut().for_each(|(symbol, _)| *symbol = symbols[symbol.index()]);
                self.add(group, excerpt);
            }
        }
        if self.is_lost {
            self.samples.iter_mut().for_each(|sample| sample.cutoff = 0);
        }
        groups
    }
}
