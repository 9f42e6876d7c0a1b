//! How often a symbol comes in a run, beside the runs that had any other of its symbols.

use super::{
    Bar, Check, Measure, Oddity,
    pairs::{Row, Square},
};
use crate::{
    model::Shape,
    monitor::{
        habits::{Lessons, Moment},
        trail::Trail,
    },
};

/// Counts up to this are told apart. Greater ones are alike until they double.
const EXACT: u8 = 10;

fn bin(count: u8) -> u8 {
    if count <= EXACT { count } else { EXACT + 1 + ((count - 1) / EXACT).ilog2() as u8 }
}

/// Such as "once", "8 times" or "over 20 times".
pub fn describe_times(bin: u8) -> String {
    match bin {
        1 => "once".into(),
        ..=EXACT => format!("{bin} times"),
        _ => format!("over {} times", u64::from(EXACT) << (bin - EXACT - 1).min(32)),
    }
}

/// By symbol, and then by bin from 1. The last bin stands for all that are greater than any learned.
pub struct Counts(Vec<Vec<Tails>>);

struct Tails {
    often: Row,
    seldom: Row,
}

impl Check for Counts {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        // From bin 2 on: the runs that had the one symbol at least so often, and the other at all.
        let (mut reached, mut tops) = (Vec::<Square>::new(), vec![1; lessons.width()]);
        lessons.replay(|_, run, moment| {
            for &(b, count) in run.repeats.iter().filter(|_| run.is_whole && moment == Moment::End) {
                tops[usize::from(b)] = bin(count).max(tops[usize::from(b)]);
                let squares = usize::from(bin(count)) - 1;
                reached.resize_with(reached.len().max(squares), || Square::new(lessons.width()));
                reached[..squares].iter_mut().for_each(|square| square.add(b, run.seen.iter()));
            }
        });
        let together = &lessons.together;
        let at_least = |bin: u8, b, a| match bin {
            1 => together.both(a, b),
            _ => reached.get(usize::from(bin) - 2).map_or(0, |square| square.get(b, a)),
        };
        let tails = |b, bin| Tails {
            often: Row::of(lessons, |a| bar.weigh(Measure::Often, at_least(bin, b, a), together.both(a, b))),
            seldom: Row::of(lessons, |a| {
                bar.weigh(Measure::Balance, together.with(a) - at_least(bin + 1, b, a), together.with(a))
            }),
        };
        let of_symbol = |b| (1..=tops[usize::from(b)] + 1).map(|bin| tails(b, bin)).collect();
        Self(lessons.paired().map(of_symbol).collect())
    }

    fn at_end(&self, run: &Trail, odd: &mut Vec<Oddity>) {
        for b in run.seen.iter() {
            let (times, bins) = (bin(run.count(b)), &self.0[usize::from(b)]);
            let Tails { often, seldom } = &bins[usize::from(times).min(bins.len()) - 1];
            for (shape, row) in [(Shape::Often, often), (Shape::Seldom, seldom)] {
                // Another symbol is named only if it makes the count odder.
                let mut rarities = row.among(run.seen);
                let oddest = rarities.next().map(|oddest| {
                    rarities.find(|&(a, rarity)| a == b && rarity.bits >= oddest.1.bits).unwrap_or(oddest)
                });
                odd.extend(
                    oddest.map(|(a, rarity)| Oddity { times, ..Oddity::of_pair(shape, [b, a], rarity) }),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_described_by_its_bin() {
        let described = [1, 10, 11, 20, 21, 255].map(|count| describe_times(bin(count)));
        let over = |count| format!("over {count} times");
        assert_eq!(described, ["once".into(), "10 times".into(), over(10), over(10), over(20), over(160)]);
    }
}
