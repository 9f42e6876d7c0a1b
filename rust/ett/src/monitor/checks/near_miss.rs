//! A usual way through, but for one symbol more or less. Where runs vary so much that new steps are common,
//! this still tells a slip from a new way.

use foldhash::HashMap;

use super::{Bar, Check, Measure, Oddity, Rarity, pairs::Square, steps::Runs};
use crate::{
    model::Shape,
    monitor::{
        habits::{Lessons, Moment},
        trail::{Sym, Trail},
    },
};

#[derive(Default)]
pub struct NearMiss {
    /// The runs that took each step, and that had each symbol.
    steps: Square,
    runs: Vec<u32>,
    /// The steps that would be odd, for how many runs had some one symbol in between.
    skips: HashMap<[u8; 2], Rarity>,
    bar: Option<Bar>,
}

fn common(run: &Trail, symbol: Sym) -> [Option<u8>; 3] {
    [run.last[0], run.last[1], symbol].map(|symbol| symbol.try_into().ok())
}

impl Check for NearMiss {
    fn learn(lessons: &Lessons, bar: &Bar) -> Self {
        if bar.is_off(Measure::Added) {
            return Self::default();
        }
        let (mut pairs, mut triples) = (HashMap::<_, Runs>::default(), HashMap::<_, Runs>::default());
        lessons.replay(|number, run, moment| {
            if let Moment::Step(symbol, _) = moment
                && let [first, Some(second), Some(third)] = common(run, symbol)
            {
                pairs.entry([second, third]).or_default().add(number);
                first
                    .into_iter()
                    .for_each(|first| triples.entry([first, second, third]).or_default().add(number));
            }
        });
        let (mut steps, mut bridged) = (Square::new(lessons.width()), HashMap::<_, u32>::default());
        pairs.iter().for_each(|(&[a, b], runs)| steps.set(a, b, runs.count));
        for ([a, _, b], runs) in triples {
            bridged.entry([a, b]).and_modify(|most| *most = runs.count.max(*most)).or_insert(runs.count);
        }
        let skips = bridged.into_iter().filter_map(|([a, b], runs)| {
            Some(([a, b], bar.weigh(Measure::Skipped, steps.get(a, b), runs + steps.get(a, b))?))
        });
        let (skips, runs) =
            (skips.collect(), lessons.paired().map(|symbol| lessons.together.with(symbol)).collect());
        Self { steps, runs, skips, bar: Some(*bar) }
    }

    #[inline]
    fn at_step(&self, run: &Trail, symbol: Sym, odd: &mut Vec<Oddity>) {
        let (Some(bar), [first, Some(between), Some(last)]) = (&self.bar, common(run, symbol)) else {
            return;
        };
        odd.extend(
            self.skips
                .get(&[between, last])
                .map(|&rarity| Oddity::of_pair(Shape::Step, [between, last], rarity)),
        );
        let Some(first) = first else { return };
        // The run's own two steps are one case.
        let own = u32::from(bar.leaves_out);
        let alike = (self.steps.get(first, between) + self.steps.get(between, last)).saturating_sub(own);
        let chances = self.steps.get(first, last).min(self.runs[usize::from(between)]);
        if chances > alike {
            let symbols = [first, between, last].map(Sym::from);
            let rarity = bar.weigh(Measure::Added, alike, chances + alike);
            odd.extend(rarity.map(|rarity| Oddity { shape: Shape::Step, symbols, times: 0, rarity }));
        }
    }
}
