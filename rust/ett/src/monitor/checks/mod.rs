//! The checks that count. Each asks: of the learned runs in this position, how many did as this one does?
//!
//! To add one, write its file, and list it in `checks!` with a [`Measure`] for each thing that it weighs.

mod balance;
mod company;
mod counts;
mod near_miss;
mod order;
mod pairs;
mod set;
mod steps;

pub use self::{counts::describe_times, pairs::Together};
use super::{
    habits::Lessons,
    trail::{Sym, Trail},
};
use crate::model::Shape;

pub trait Check {
    /// Counts the lessons, and keeps what passes the bar.
    fn learn(lessons: &Lessons, bar: &Bar) -> Self;

    /// What is odd if the run goes on with `symbol`.
    #[inline]
    fn at_step(&self, _run: &Trail, _symbol: Sym, _odd: &mut Vec<Oddity>) {}

    /// What is odd if the run, which was seen from its start, ends here.
    fn at_end(&self, _run: &Trail, _odd: &mut Vec<Oddity>) {}
}

macro_rules! checks {
    ($($name:ident: $type:ty,)*) => {
        pub struct Checks { $(pub $name: $type,)* }

        impl Check for Checks {
            fn learn(lessons: &Lessons, bar: &Bar) -> Self {
                Self { $($name: Check::learn(lessons, bar),)* }
            }

            #[inline]
            fn at_step(&self, run: &Trail, symbol: Sym, odd: &mut Vec<Oddity>) {
                $(self.$name.at_step(run, symbol, odd);)*
            }

            fn at_end(&self, run: &Trail, odd: &mut Vec<Oddity>) {
                $(self.$name.at_end(run, odd);)*
            }
        }
    };
}

checks! {
    after_one: steps::Steps<1>,
    after_two: steps::Steps<2>,
    order: order::Order,
    company: company::Company,
    counts: counts::Counts,
    balance: balance::Balance,
    set: set::Set,
    near_miss: near_miss::NearMiss,
}

/// A kind of oddity. Each has its own usual level, so that one that is noise on this log drowns no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    AfterOne,
    AfterTwo,
    Order,
    Without,
    With,
    Often,
    /// With too few of a symbol, which mostly upsets a balance too.
    Balance,
    Set,
    Added,
    Skipped,
}

impl Measure {
    pub const ALL: [Self; 10] = {
        use Measure::*;
        [AfterOne, AfterTwo, Order, Without, With, Often, Balance, Set, Added, Skipped]
    };

    /// A near miss stands in for the several checks that have faded where it is on.
    fn weight(self) -> f32 {
        if matches!(self, Self::Added | Self::Skipped) { 1.5 } else { 1.0 }
    }
}

/// Bits of surprise, by measure.
pub type Levels = [f32; Measure::ALL.len()];

/// Of so many learned runs, so many did alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rarity {
    pub measure: Measure,
    pub alike: u32,
    pub of: u32,
    pub bits: f32,
}

/// A fact in a check's own terms.
#[derive(Clone, Copy)]
pub struct Oddity {
    pub shape: Shape,
    /// As many as its shape and measure take. Where the fact is about one, the second is in the runs that it is
    /// held against.
    pub symbols: [Sym; 3],
    pub times: u8,
    pub rarity: Rarity,
}

impl Oddity {
    fn of_pair(shape: Shape, [first, second]: [u8; 2], rarity: Rarity) -> Self {
        Self { shape, symbols: [first.into(), second.into(), 0], times: 0, rarity }
    }

    fn of_stranger(rarity: Rarity) -> Self {
        Self::of_pair(Shape::New, [0, 0], rarity)
    }
}

/// What half of all runs do is never odd.
const LEAST_BITS: f32 = 1.0;

/// How rare a thing must be for a check to speak of it.
#[derive(Clone, Copy, Default)]
pub struct Bar {
    pub usual: Levels,
    /// The runs to be judged are the lessons, so each is taken out of the counts.
    pub leaves_out: bool,
    /// What any learned run did is normal.
    pub is_vetted: bool,
}

impl Bar {
    pub fn is_off(&self, measure: Measure) -> bool {
        self.usual[measure as usize].is_infinite()
    }

    pub fn weigh(&self, measure: Measure, alike: u32, of: u32) -> Option<Rarity> {
        let own = u32::from(self.leaves_out);
        let (alike, of) = (alike.checked_sub(own)?, of.checked_sub(own).filter(|&of| of > 0)?);
        let bits = ((of as f32 + 1.0) / (alike as f32 + 0.5)).log2();
        let is_odd = bits > self.usual[measure as usize].max(LEAST_BITS) && !(self.is_vetted && alike > 0);
        is_odd.then_some(Rarity { measure, alike, of, bits })
    }

    /// How far a run's greatest surprises lie above the usual ones, added up.
    pub fn score(&self, greatest: &Levels) -> f32 {
        let excess = |measure: Measure| (greatest[measure as usize] - self.usual[measure as usize]).max(0.0);
        Measure::ALL.into_iter().map(|measure| measure.weight() * excess(measure)).sum()
    }
}

pub fn greatest(rarities: impl IntoIterator<Item = Rarity>) -> Levels {
    rarities.into_iter().fold(Levels::default(), |mut levels, Rarity { measure, bits, .. }| {
        levels[measure as usize] = levels[measure as usize].max(bits);
        levels
    })
}
