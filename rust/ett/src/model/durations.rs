//! A histogram of durations, of bounded size, that adds up the same in any order.

use crate::events::Time;

const NANOS_PER_UNIT: Time = 1000;
/// Buckets double in width every 2^3, so each is within an eighth of its durations.
const PRECISION: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket(pub u16);

impl Bucket {
    #[inline]
    pub fn of(duration: Time) -> Self {
        let units = (duration.max(0) / NANOS_PER_UNIT) as u64;
        let dropped = (units | (1 << PRECISION)).ilog2() - PRECISION;
        Self(((u64::from(dropped) << PRECISION) + (units >> dropped)) as u16)
    }

    /// No duration in the bucket reaches this.
    pub fn ceiling(self) -> f64 {
        let dropped = (self.0 >> PRECISION).saturating_sub(1);
        f64::from(self.0 - (dropped << PRECISION) + 1) * 2f64.powi(dropped.into()) * NANOS_PER_UNIT as f64
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Durations {
    /// The bucket of `counts[0]`.
    pub lowest: u16,
    pub counts: Vec<u64>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, bucket: Bucket, count: u64) {
        match self.counts.get_mut(usize::from(bucket.0.wrapping_sub(self.lowest))) {
            Some(total) => *total += count,
            None => self.widen_to(bucket, count),
        }
    }

    #[cold]
    fn widen_to(&mut self, Bucket(bucket): Bucket, count: u64) {
        if self.counts.is_empty() {
            (self.lowest, self.counts) = (bucket, vec![count]);
        } else if bucket < self.lowest {
            let gap = std::iter::repeat_n(0, usize::from(self.lowest - bucket) - 1);
            self.counts.splice(..0, std::iter::once(count).chain(gap));
            self.lowest = bucket;
        } else {
            self.counts.resize(usize::from(bucket - self.lowest), 0);
            self.counts.push(count);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        other.buckets().for_each(|(bucket, count)| self.add(bucket, count));
    }

    /// The buckets in use, shortest first.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = (Bucket, u64)> + Clone {
        let counts = self.counts.iter().enumerate().filter(|&(_, &count)| count > 0);
        counts.map(|(offset, &count)| (Bucket(self.lowest + offset as u16), count))
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn count_above(&self, limit: Time) -> u64 {
        self.buckets().filter(|&(bucket, _)| bucket > Bucket::of(limit)).map(|(_, count)| count).sum()
    }

    pub fn without_longest(&self, mut how_many: u64) -> Self {
        let mut rest = self.clone();
        for count in rest.counts.iter_mut().rev() {
            let taken = how_many.min(*count);
            (*count, how_many) = (*count - taken, how_many - taken);
        }
        rest
    }

    /// The bucket that this share of them reach at most.
    pub fn quantile(&self, share: f64) -> Option<Bucket> {
        Self::quantile_of(self.buckets(), share)
    }

    /// The same among some of its buckets.
    pub fn quantile_of(
        mut buckets: impl Iterator<Item = (Bucket, u64)> + Clone,
        share: f64,
    ) -> Option<Bucket> {
        let total: u64 = buckets.clone().map(|(_, count)| count).sum();
        let mut left = (total as f64 * share).ceil() as u64;
        let reached = buckets.find(|&(_, count)| {
            left = left.saturating_sub(count);
            left == 0
        });
        reached.map(|(bucket, _)| bucket)
    }

    pub fn is_valid(&self) -> bool {
        usize::from(self.lowest) + self.counts.len() <= usize::from(Bucket::of(Time::MAX).0) + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ceiling_is_just_above_its_durations() {
        for duration in (0..62).map(|power| (1 << power) + 12_345 * power) {
            let ceiling = Bucket::of(duration).ceiling();
            assert!(ceiling > duration as f64 && ceiling <= duration as f64 * 1.125 + 1000.0, "{duration}");
        }
    }

    #[test]
    fn the_order_of_adding_does_not_matter() {
        let histogram = |buckets: [u16; 4]| {
            let mut durations = Durations::default();
            buckets.into_iter().for_each(|bucket| durations.add(Bucket(bucket), 1));
            durations
        };
        assert_eq!(histogram([9, 3, 20, 9]), histogram([3, 9, 9, 20]));
    }
}
