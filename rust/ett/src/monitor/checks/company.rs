//! Which symbols come in one run: a run with one of them lacks another that goes with it, or has one that does not.

use super::{Bar, Check, Measure, Oddity, Rarity, pairs::Rows};
use crate::{
    model::Shape,
    monitor::{
        habits::Lessons,
        trail::{STRANGER, Sym, Trail},
    },
};

pub struct Company {
    without: Rows,
    with: Rows,
    stranger: Option<Rarity>,
}

impl Check for Company {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        let together = &lessons.together;
        Self {
            without: Rows::of(lessons, |b, a| {
                bar.weigh(Measure::Without, together.with(a) - together.both(a, b), together.with(a))
            }),
            with: Rows::of(lessons, |b, a| bar.weigh(Measure::With, together.both(a, b), together.with(a))),
            stranger: bar.weigh(Measure::With, 0, lessons.runs as u32),
        }
    }

    #[inline]
    fn at_step(&self, _: &Trail, symbol: Sym, odd: &mut Vec<Oddity>) {
        if symbol == STRANGER {
            odd.extend(self.stranger.map(Oddity::of_stranger));
        }
    }

    fn at_end(&self, run: &Trail, odd: &mut Vec<Oddity>) {
        for (shape, rows, own) in
            [(Shape::Without, &self.without, !run.seen), (Shape::With, &self.with, run.seen)]
        {
            odd.extend(rows.oddest(own, run.seen).map(|(pair, rarity)| Oddity::of_pair(shape, pair, rarity)));
        }
    }
}
