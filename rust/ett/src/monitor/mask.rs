//! A set among a norm's 256 commonest symbols.

use std::ops::{BitAnd, Not};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mask([u64; 4]);

impl Mask {
    pub const WIDTH: usize = 256;

    #[inline]
    pub fn has(&self, symbol: u8) -> bool {
        (self.0[usize::from(symbol / 64)] >> (symbol % 64)) & 1 == 1
    }

    #[inline]
    pub fn insert(&mut self, symbol: u8) {
        self.0[usize::from(symbol / 64)] |= 1 << (symbol % 64);
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    /// How many symbols only one of the two has.
    pub fn distance(self, other: Self) -> u32 {
        self.0.iter().zip(other.0).map(|(own, other)| (own ^ other).count_ones()).sum()
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = u8> {
        let mut word = 0;
        std::iter::from_fn(move || {
            while *self.0.get(word)? == 0 {
                word += 1;
            }
            let bit = self.0[word].trailing_zeros();
            self.0[word] &= self.0[word] - 1;
            Some(64 * word as u8 + bit as u8)
        })
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

impl FromIterator<u8> for Mask {
    fn from_iter<I: IntoIterator<Item = u8>>(symbols: I) -> Self {
        let mut mask = Self::default();
        symbols.into_iter().for_each(|symbol| mask.insert(symbol));
        mask
    }
}
