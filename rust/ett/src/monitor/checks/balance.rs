//! Of two symbols that a run has, whether one comes more often than the other.

use super::{
    Bar, Check, Measure, Oddity,
    pairs::{Rows, Square},
};
use crate::{
    model::Shape,
    monitor::{
        habits::{Lessons, Moment},
        mask::Mask,
        trail::Trail,
    },
};

pub struct Balance {
    more: Rows,
    same: Rows,
}

/// Shows `visit` the symbols that came equally often, the rarest first, each time with those that came more.
fn by_count(run: &Trail, mut visit: impl FnMut(Mask, Mask)) {
    let (mut rest, mut count) = (run.seen, 1);
    while !rest.is_empty() {
        let commoner = run.repeats.iter().filter(|&&(_, times)| times > count);
        let more: Mask = commoner.clone().map(|&(symbol, _)| symbol).collect();
        visit(rest & !more, more);
        (rest, count) = (more, commoner.map(|&(_, times)| times).min().unwrap_or(count));
    }
}

impl Check for Balance {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        let mut exceeded = Square::new(lessons.width());
        lessons.replay(|_, run, moment| {
            if run.is_whole && moment == Moment::End {
                by_count(run, |alike, more| alike.iter().for_each(|a| exceeded.add(a, more.iter())));
            }
        });
        let rows = |outcome: usize| {
            Rows::of(lessons, |a, b| {
                let (both, more, fewer) =
                    (lessons.together.both(a, b), exceeded.get(a, b), exceeded.get(b, a));
                let outcomes = [more, both - more - fewer, fewer];
                let no_commoner = outcomes.iter().filter(|&&runs| runs <= outcomes[outcome]).sum();
                bar.weigh(Measure::Balance, no_commoner, both).filter(|_| a != b)
            })
        };
        Self { more: rows(0), same: rows(1) }
    }

    fn at_end(&self, run: &Trail, odd: &mut Vec<Oddity>) {
        by_count(run, |alike, more| {
            for (shape, rows, others) in [(Shape::More, &self.more, more), (Shape::Same, &self.same, alike)] {
                odd.extend(
                    rows.oddest(alike, others).map(|(pair, rarity)| Oddity::of_pair(shape, pair, rarity)),
                );
            }
        });
    }
}
