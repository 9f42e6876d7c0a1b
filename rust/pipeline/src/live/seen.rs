//! Recognises a sender's retries.

use std::collections::VecDeque;

use ettflow_store::latest::checkpoint as stored;
use hashbrown::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Error, Result};

/// Ids that arrive this close together expire together, which saves a time for each.
const GRAIN: i64 = 100_000_000;

/// The ids of recent events, as 64-bit digests. Checkpoints hold them, so the hash must never change.
#[derive(Default)]
pub struct Seen {
    /// Oldest first, with no repeats.
    order: VecDeque<u64>,
    /// When each stretch of `order` began to arrive, and its length.
    stretches: VecDeque<(i64, u64)>,
    digests: HashSet<u64>,
}

impl Seen {
    /// Whether an id is new. It is remembered from now on.
    pub fn admit<'a>(&mut self, id: impl IntoIterator<Item = &'a str>, now: i64) -> bool {
        let digest = id.into_iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed));
        if !self.digests.insert(digest) {
            return false;
        }
        self.order.push_back(digest);
        match self.stretches.back_mut() {
            Some((began, length)) if now.saturating_sub(*began) < GRAIN => *length += 1,
            _ => self.stretches.push_back((now, 1)),
        }
        true
    }

    /// Forgets the ids that arrived before a time, and the oldest beyond `limit`.
    pub fn trim(&mut self, before: i64, limit: usize) {
        while let Some((began, length)) = self.stretches.front_mut()
            && (began.saturating_add(GRAIN) < before || self.order.len() > limit)
        {
            *length = length.saturating_sub(1);
            if *length == 0 {
                self.stretches.pop_front();
            }
            if let Some(digest) = self.order.pop_front() {
                self.digests.remove(&digest);
            }
        }
    }

    pub fn store(&self) -> stored::Seen {
        stored::Seen { order: self.order.clone().into(), stretches: self.stretches.clone().into() }
    }

    pub fn restore(stored::Seen { order, stretches }: stored::Seen) -> Result<Self> {
        if stretches.iter().map(|&(_, length)| u128::from(length)).sum::<u128>() != order.len() as u128 {
            return Err(Error::corrupted("its ids and their times do not agree"));
        }
        Ok(Self {
            digests: order.iter().copied().collect(),
            order: order.into(),
            stretches: stretches.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_new_again_once_it_is_trimmed() {
        let mut seen = Seen::default();
        assert!(seen.admit(["a", "bc"], 0) && seen.admit(["ab", "c"], 10 * GRAIN));
        let mut seen = Seen::restore(seen.store()).unwrap();
        seen.trim(5 * GRAIN, 10);
        assert!(seen.admit(["a", "bc"], 11 * GRAIN) && !seen.admit(["ab", "c"], 11 * GRAIN));
        seen.trim(0, 1);
        assert!(!seen.admit(["a", "bc"], 12 * GRAIN) && seen.admit(["ab", "c"], 12 * GRAIN));
    }
}
