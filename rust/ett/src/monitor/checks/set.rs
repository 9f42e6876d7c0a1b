//! The run's set of symbols.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Bar, Check, Measure, Oddity, Rarity};
use crate::{
    model::Shape,
    monitor::{
        habits::{Lessons, Moment},
        mask::Mask,
        trail::{STRANGER, Sym, Trail},
    },
};

pub struct Set {
    /// The learned sets, with their runs, and their rarity if that passes the bar.
    known: HashMap<Mask, (u32, Option<Rarity>)>,
    other: Option<Rarity>,
}

impl Set {
    /// The set most like `seen` among those that more runs had.
    pub fn nearest(&self, seen: Mask) -> Option<Mask> {
        let own = self.known.get(&seen).map_or(0, |&(runs, _)| runs);
        let commoner = self.known.iter().filter(|&(_, &(runs, _))| runs > own);
        commoner
            .min_by_key(|&(&set, &(runs, _))| (set.distance(seen), Reverse(runs), set))
            .map(|(&set, _)| set)
    }
}

impl Check for Set {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        let mut sets = HashMap::<Mask, u32>::default();
        lessons.replay(|_, run, moment| {
            if run.is_whole && moment == Moment::End {
                *sets.entry(run.seen).or_default() += 1;
            }
        });
        let total = sets.values().sum();
        let weigh = |runs| bar.weigh(Measure::Set, runs, total);
        Self {
            known: sets.into_iter().map(|(set, runs)| (set, (runs, weigh(runs)))).collect(),
            other: weigh(0),
        }
    }

    /// No learned set has a stranger, which need not wait for the end to be known.
    #[inline]
    fn at_step(&self, _: &Trail, symbol: Sym, odd: &mut Vec<Oddity>) {
        if symbol == STRANGER {
            odd.extend(self.other.map(Oddity::of_stranger));
        }
    }

    fn at_end(&self, run: &Trail, odd: &mut Vec<Oddity>) {
        let rarity = self.known.get(&run.seen).map_or(self.other, |&(_, rarity)| rarity);
        odd.extend(rarity.map(|rarity| Oddity::of_pair(Shape::Set, [0, 0], rarity)));
    }
}
