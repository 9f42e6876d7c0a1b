//! Facts about runs, and what users have said of them.

use std::{collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;

use crate::events::Time;

pub type Name = Arc<str>;

/// What a fact says of its symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// The symbol was not learned.
    New,
    /// The last came right after the others. The empty name is the run's start or end.
    Step,
    /// When the first came, the second had not; or it had.
    Lacks,
    Follows,
    /// The run had just these.
    Set,
    /// The run lacked it; had it; had it so many times, which is many; which is few.
    Without,
    With,
    Often,
    Seldom,
    /// The run had more of the second than of the first; or as many.
    More,
    Same,
    /// The second came too long after the first; or too soon.
    Late,
    Early,
    Stalled,
    Silent,
    /// The value of `by` was not learned.
    Value,
}

impl Shape {
    /// Each with its word, and the least and most symbols that it takes.
    const ALL: [(Self, &str, usize, usize); 16] = [
        (Self::New, "new", 1, 1),
        (Self::Step, "step", 2, 3),
        (Self::Lacks, "lacks", 2, 2),
        (Self::Follows, "follows", 2, 2),
        (Self::Set, "set", 0, usize::MAX),
        (Self::Without, "without", 1, 1),
        (Self::With, "with", 1, 1),
        (Self::Often, "often", 1, 1),
        (Self::Seldom, "seldom", 1, 1),
        (Self::More, "more", 2, 2),
        (Self::Same, "same", 2, 2),
        (Self::Late, "late", 2, 2),
        (Self::Early, "early", 2, 2),
        (Self::Stalled, "stalled", 1, 1),
        (Self::Silent, "silent", 1, 1),
        (Self::Value, "value", 1, 1),
    ];

    pub fn is_of_step(self) -> bool {
        matches!(self, Self::New | Self::Step)
    }

    fn has_times(self) -> bool {
        matches!(self, Self::Often | Self::Seldom)
    }
}

/// One thing that a run did. It holds names, so that it outlives any change to the model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    pub shape: Shape,
    pub symbols: SmallVec<[Name; 3]>,
    /// How often, for the shapes that say so.
    pub times: u8,
}

impl Fact {
    pub fn new(shape: Shape, symbols: impl IntoIterator<Item: Into<Name>>) -> Self {
        Self { shape, symbols: symbols.into_iter().map(Into::into).collect(), times: 0 }
    }

    /// Such as `["often", "pick", "8"]`.
    pub fn words(&self) -> Vec<String> {
        let word = Shape::ALL[self.shape as usize].1;
        let symbols = self.symbols.iter().map(ToString::to_string);
        let times = self.shape.has_times().then(|| self.times.to_string());
        std::iter::once(word.to_owned()).chain(symbols).chain(times).collect()
    }

    pub fn from_words(words: &[String]) -> Option<Self> {
        let (word, mut symbols) = words.split_first()?;
        let (shape, _, least, most) = Shape::ALL.into_iter().find(|(_, known, ..)| known == word)?;
        let times = if shape.has_times() { symbols.split_off_last()?.parse().ok()? } else { 0 };
        let fact = Self { times, ..Self::new(shape, symbols.iter().map(String::as_str)) };
        (least..=most).contains(&symbols.len()).then_some(fact)
    }

    pub fn last(&self) -> &str {
        self.symbols.last().map_or("", |name| name)
    }

    pub fn is_delay(&self) -> bool {
        self.shape == Shape::Late
    }

    pub fn is_step_to(&self, symbol: &str) -> bool {
        self.shape == Shape::Step && self.last() == symbol
    }

    /// Whether it can only be known once the run has ended.
    pub fn is_of_ending(&self) -> bool {
        (Shape::Set..=Shape::Same).contains(&self.shape)
            || (self.shape == Shape::Step && self.last().is_empty())
    }

    /// The symbols that are out of place, as against those that only say where.
    pub fn subjects(&self) -> &[Name] {
        match self.shape {
            Shape::Step | Shape::Lacks => &self.symbols[self.symbols.len() - 1..],
            Shape::Set => &[],
            _ => &self.symbols,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// A finding of it was accepted. Such a finding is kept back, with all that it would have explained.
    Pardoned,
    /// It is no oddity at all.
    Normal,
    /// A late step may take up to this long, and an early one as little.
    Bound(Time),
    /// It is reported every time, and never muted as a change.
    Rejected,
}

impl Ruling {
    /// Whether a late or early step may take this long.
    pub fn allows(self, fact: &Fact, gap: Time) -> bool {
        matches!(self, Self::Bound(bound) if gap == bound || (gap < bound) == (fact.shape == Shape::Late))
    }
}

/// By whom they are for.
pub type Rulings = BTreeMap<Name, BTreeMap<Fact, Ruling>>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_is_read_back_from_its_words() {
        for (shape, _, least, _) in Shape::ALL {
            let times = if shape.has_times() { 8 } else { 0 };
            let fact = Fact { times, ..Fact::new(shape, vec!["7"; least]) };
            assert_eq!(Fact::from_words(&fact.words()), Some(fact));
        }
        assert_eq!(Fact::from_words(&["step".into(), "a".into()]), None);
    }
}
