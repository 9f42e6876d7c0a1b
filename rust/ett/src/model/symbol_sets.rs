//! Which symbols a run has had, and which such sets the learned runs had.

use foldhash::HashMap;

use crate::ids::SymbolId;

/// Past these, runs are too varied for their sets to say anything, and the sets are given up.
const MAX_SETS: usize = 4096;
const MAX_HIGH_SYMBOLS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolSet {
    /// A bit for each of the first 64 symbols, which is all that most models have.
    low: u64,
    /// The others, sorted. Boxed to take one word in every slot.
    #[expect(clippy::box_collection)]
    high: Option<Box<Vec<SymbolId>>>,
}

impl SymbolSet {
    #[inline]
    pub fn insert(&mut self, symbol: SymbolId) {
        if let Some(bit) = 1u64.checked_shl(symbol.0) {
            self.low |= bit;
        } else if !self.is_overfull() {
            let high = self.high.get_or_insert_default();
            if let Err(at) = high.binary_search(&symbol) {
                high.insert(at, symbol);
            }
        }
    }

    pub fn contains(&self, symbol: SymbolId) -> bool {
        match 1u64.checked_shl(symbol.0) {
            Some(bit) => self.low & bit != 0,
            None => self.high().binary_search(&symbol).is_ok(),
        }
    }

    /// How many symbols only one of the two has.
    pub fn distance(&self, other: &Self) -> usize {
        let only_in = |a: &Self, b: &Self| a.high().iter().filter(|&&symbol| !b.contains(symbol)).count();
        (self.low ^ other.low).count_ones() as usize + only_in(self, other) + only_in(other, self)
    }

    fn high(&self) -> &[SymbolId] {
        self.high.as_deref().map_or(&[], Vec::as_slice)
    }

    fn is_overfull(&self) -> bool {
        self.high().len() > MAX_HIGH_SYMBOLS
    }

    pub fn iter(&self) -> impl Iterator<Item = SymbolId> {
        let low = (0..u64::BITS).filter(|bit| (self.low >> bit) & 1 == 1).map(SymbolId);
        low.chain(self.high().iter().copied())
    }
}

impl FromIterator<SymbolId> for SymbolSet {
    fn from_iter<I: IntoIterator<Item = SymbolId>>(symbols: I) -> Self {
        let mut set = Self::default();
        symbols.into_iter().for_each(|symbol| set.insert(symbol));
        set
    }
}

#[derive(Clone, Default)]
pub struct SymbolSets {
    /// How many learned runs had each set; 0 for one that was only accepted.
    pub runs: HashMap<SymbolSet, u64>,
    /// `runs` is then empty for good, so that what it holds never depends on the order of learning.
    pub given_up: bool,
}

impl SymbolSets {
    pub fn add(&mut self, set: &SymbolSet, runs: u64) {
        if let Some(total) = self.runs.get_mut(set) {
            *total += runs;
        } else if self.given_up || self.runs.len() == MAX_SETS || set.is_overfull() {
            self.give_up();
        } else {
            self.runs.insert(set.clone(), runs);
        }
    }

    pub fn give_up(&mut self) {
        *self = Self { runs: HashMap::default(), given_up: true };
    }
}
