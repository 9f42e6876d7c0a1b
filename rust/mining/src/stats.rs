//! How much a pattern says about a label, and whether chance could explain it.

use crate::units::Counts;

/// Less likely outcomes are left out of a distribution.
const NEGLIGIBLE: f64 = 1e-18;

/// The hits with the label and without, among so many units with it and without.
#[derive(Clone, Copy)]
pub struct Table {
    pub right: f64,
    pub wrong: f64,
    pub labelled: f64,
    pub others: f64,
}

impl Table {
    pub fn of(hits: Counts, totals: Counts) -> Self {
        let [right, wrong, labelled, others] =
            [hits.labelled, hits.others, totals.labelled, totals.others].map(f64::from);
        Self { right, wrong, labelled, others }
    }

    /// The log likelihood ratio, in nats. It is negative if hits are labelled less often than the rest.
    pub fn surprise(&self) -> f64 {
        let fit =
            |a: f64, b: f64| [a, b].iter().filter(|&&n| n > 0.0).map(|n| n * (n / (a + b)).ln()).sum::<f64>();
        // A timer may fire in a stretch with no event, which is not among the totals.
        let Self { right, wrong, .. } = *self;
        let (labelled, others) = (self.labelled.max(right), self.others.max(wrong));
        let gain = fit(right, wrong) + fit(labelled - right, others - wrong) - fit(labelled, others);
        if right * others > wrong * labelled { gain } else { -gain }
    }
}

/// The chance of at least so many hits with the label, were the labels dealt at random within each stratum.
/// Each is its hits and its totals. With one stratum, this is Fisher's exact test, one-sided.
pub fn chance_of(strata: &[(Counts, Counts)]) -> f64 {
    let (mut least, mut chances) = (0, vec![1.0]);
    for &(hits, totals) in strata {
        let (own_least, own) = hypergeometric(hits.labelled + hits.others, totals);
        let mut sum = vec![0.0; chances.len() + own.len() - 1];
        for (a, first) in chances.iter().enumerate() {
            sum[a..].iter_mut().zip(&own).for_each(|(both, second)| *both += first * second);
        }
        let unlikely = sum.iter().take_while(|&&chance| chance < NEGLIGIBLE).count();
        least += own_least + unlikely;
        chances = sum.into_iter().skip(unlikely).take_while(|&chance| chance >= NEGLIGIBLE).collect();
    }
    let seen: usize = strata.iter().map(|(hits, _)| hits.labelled as usize).sum();
    chances.iter().skip(seen.saturating_sub(least)).sum()
}

/// The fewest labelled units that are at all likely among those drawn, and the chance of each number from there.
fn hypergeometric(drawn: u32, totals: Counts) -> (usize, Vec<f64>) {
    let [drawn, labelled, others] = [drawn, totals.labelled, totals.others].map(f64::from);
    let rise =
        |from: f64| (labelled - from) * (drawn - from) / ((from + 1.0) * (others - drawn + from + 1.0));
    let likeliest = ((drawn + 1.0) * (labelled + 1.0) / (labelled + others + 2.0)).floor();
    let side = |factor: &dyn Fn(f64) -> f64| {
        let weights = (0..).scan(1.0, |weight, step| {
            *weight *= factor(f64::from(step));
            Some(*weight)
        });
        weights.take_while(|&weight| weight >= NEGLIGIBLE).collect::<Vec<f64>>()
    };
    let (below, above) =
        (side(&|step| 1.0 / rise(likeliest - step - 1.0)), side(&|step| rise(likeliest + step)));
    let weights = below.iter().rev().chain(&[1.0]).chain(&above);
    let total: f64 = weights.clone().sum();
    (likeliest as usize - below.len(), weights.map(|weight| weight / total).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table([right, wrong, labelled, others]: [u32; 4]) -> (Counts, Counts) {
        (Counts { labelled: right, others: wrong }, Counts { labelled, others })
    }

    #[test]
    fn exact_chances() {
        let rows: [(&[[u32; 4]], f64); 7] = [
            (&[[4, 0, 4, 4]], 1.0 / 70.0),
            (&[[3, 1, 4, 4]], 17.0 / 70.0),
            (&[[0, 0, 4, 4]], 1.0),
            (&[[4, 4, 4, 4]], 1.0),
            (&[[1, 0, 1, 9], [1, 0, 1, 4]], 0.02),
            (&[[1, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 0]], 0.75),
            // One machine has both the symbol and the failures, and another has neither.
            (&[[9, 9, 9, 9], [0, 0, 0, 900]], 1.0),
        ];
        for (strata, expected) in rows {
            let chance = chance_of(&Vec::from_iter(strata.iter().copied().map(table)));
            assert!((chance - expected).abs() < 1e-12, "{strata:?}: {chance}");
        }
        assert!((chance_of(&[table([50_000, 50_000, 100_000, 100_000])]) - 0.5).abs() < 0.01);
    }

    #[test]
    fn surprise_has_a_sign() {
        let [right, wrong, idle] =
            [[4, 0, 4, 4], [0, 4, 4, 4], [2, 2, 4, 4]].map(table).map(|(a, b)| Table::of(a, b).surprise());
        assert!((right - 8.0 * 2f64.ln()).abs() < 1e-12 && wrong == -right && idle.abs() < 1e-12);
    }
}
