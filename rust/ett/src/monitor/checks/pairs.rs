//! What the checks on pairs of symbols share.

use super::Rarity;
use crate::monitor::{
    habits::{Lessons, Moment},
    mask::Mask,
};

/// A number for each pair of symbols.
#[derive(Default)]
pub struct Square {
    width: usize,
    cells: Vec<u32>,
}

impl Square {
    pub fn new(width: usize) -> Self {
        Self { width, cells: vec![0; width * width] }
    }

    pub fn get(&self, a: u8, b: u8) -> u32 {
        self.cells[usize::from(a) * self.width + usize::from(b)]
    }

    pub fn set(&mut self, a: u8, b: u8, number: u32) {
        self.cells[usize::from(a) * self.width + usize::from(b)] = number;
    }

    pub fn add(&mut self, a: u8, others: impl Iterator<Item = u8>) {
        let row = &mut self.cells[usize::from(a) * self.width..];
        others.for_each(|b| row[usize::from(b)] += 1);
    }
}

/// How many whole runs had both of two symbols.
#[derive(Default)]
pub struct Together(Square);

impl Together {
    pub fn of(lessons: &Lessons) -> Self {
        let mut both = Square::new(lessons.width());
        lessons.replay(|_, run, moment| {
            if run.is_whole && moment == if lessons.has_ends { Moment::End } else { Moment::Break } {
                run.seen.iter().for_each(|a| both.add(a, run.seen.iter()));
            }
        });
        Self(both)
    }

    pub fn both(&self, a: u8, b: u8) -> u32 {
        self.0.get(a, b)
    }

    pub fn with(&self, a: u8) -> u32 {
        self.0.get(a, a)
    }
}

/// For one symbol, the others in whose company something would be odd: the oddest first.
#[derive(Default)]
pub struct Row {
    others: Mask,
    rarities: Vec<(u8, Rarity)>,
}

impl Row {
    pub fn of(lessons: &Lessons, rarity: impl Fn(u8) -> Option<Rarity>) -> Self {
        let mut rarities: Vec<_> =
            lessons.paired().filter_map(|other| Some((other, rarity(other)?))).collect();
        rarities.sort_by(|a, b| b.1.bits.total_cmp(&a.1.bits));
        Self { others: rarities.iter().map(|&(other, _)| other).collect(), rarities }
    }

    #[inline]
    pub fn among(&self, these: Mask) -> impl Iterator<Item = (u8, Rarity)> {
        let odd = self.others & these;
        let rarities = if odd.is_empty() { &[] } else { &self.rarities[..] };
        rarities.iter().copied().filter(move |&(other, _)| odd.has(other))
    }
}

/// A row for each symbol.
pub struct Rows {
    rows: Vec<Row>,
    /// The symbols whose rows have anything.
    used: Mask,
}

impl Rows {
    pub fn of(lessons: &Lessons, rarity: impl Fn(u8, u8) -> Option<Rarity>) -> Self {
        let rows: Vec<_> = lessons.paired().map(|own| Row::of(lessons, |other| rarity(own, other))).collect();
        let used = lessons.paired().filter(|&own| !rows[usize::from(own)].others.is_empty()).collect();
        Self { rows, used }
    }

    #[inline]
    pub fn row(&self, own: u8) -> &Row {
        &self.rows[usize::from(own)]
    }

    /// For each of `own`, the oddest of `others`.
    pub fn oddest(&self, own: Mask, others: Mask) -> impl Iterator<Item = ([u8; 2], Rarity)> {
        (own & self.used).iter().filter_map(move |own| {
            self.row(own).among(others).next().map(|(other, rarity)| ([own, other], rarity))
        })
    }
}
