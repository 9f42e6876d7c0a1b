//! What must come before what: when a symbol first comes, which others have.

use super::{
    Bar, Check, Measure, Oddity,
    pairs::{Rows, Square},
};
use crate::{
    model::Shape,
    monitor::{
        habits::{Lessons, Moment},
        trail::{Sym, Trail},
    },
};

pub struct Order {
    lacks: Rows,
    follows: Rows,
}

impl Check for Order {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        let mut earlier = Square::new(lessons.width());
        lessons.replay(|_, run, moment| {
            if let Moment::Step(symbol, _) = moment
                && let Some(first) = run.first_of(symbol)
            {
                earlier.add(first, run.seen.iter().chain([first]));
            }
        });
        let rows = |has_come: bool| {
            Rows::of(lessons, |a, b| {
                let (runs, after) = (earlier.get(a, a), earlier.get(a, b));
                bar.weigh(Measure::Order, if has_come { after } else { runs - after }, runs)
                    .filter(|_| a != b)
            })
        };
        Self { lacks: rows(false), follows: rows(true) }
    }

    #[inline]
    fn at_step(&self, run: &Trail, symbol: Sym, odd: &mut Vec<Oddity>) {
        let Some(a) = run.first_of(symbol) else { return };
        for (b, rarity) in self.lacks.row(a).among(!run.seen) {
            odd.push(Oddity::of_pair(Shape::Lacks, [a, b], rarity));
        }
        for (b, rarity) in self.follows.row(a).among(run.seen) {
            odd.push(Oddity::of_pair(Shape::Follows, [a, b], rarity));
        }
    }
}
