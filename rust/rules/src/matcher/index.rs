//! Finds the runs of a pattern that an event could advance.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::{
    pattern::{Equality, Operand},
    runs::{Listing, RunId, Runs},
};
use crate::{
    expr::{Context, Expr, Place},
    value::Row,
};

/// In no particular order.
type Bucket = SmallVec<[RunId; 6]>;

/// The runs that wait for one operand.
#[derive(Debug, Clone)]
pub enum Index {
    ByKey(Vec<Bucket>),
    /// By the hash of the key and of the operand's equalities. Runs whose hashes collide share a
    /// bucket, which does no harm, since each is still checked in full. An empty bucket is likely
    /// to be used again, so it stays until the table is full.
    ByHash(HashTable<(u32, Bucket)>, RandomState),
}

impl Index {
    pub fn new(operand: &Operand) -> Self {
        if operand.equalities.is_empty() {
            Self::ByKey(Vec::new())
        } else {
            Self::ByHash(HashTable::new(), RandomState::default())
        }
    }

    #[inline]
    pub fn candidates(&self, operand: &Operand, key: u32, event: &Row) -> &[RunId] {
        let bucket = match self {
            Self::ByKey(buckets) => buckets.get(key as usize),
            Self::ByHash(buckets, seed) => {
                let (hash, has_null) =
                    hash(seed, key, operand, |equality| &equality.candidate, &Context::of(event));
                // Null equals nothing, however many runs hold one.
                buckets.find(spread(hash), |entry| entry.0 == hash && !has_null).map(|(_, bucket)| bucket)
            }
        };
        bucket.map_or(&[], |bucket| bucket)
    }

    #[inline]
    pub fn insert(&mut self, runs: &mut Runs, id: RunId, number: usize, operand: &Operand) {
        let key = runs[id].key;
        let (name, bucket) = match self {
            Self::ByKey(buckets) => {
                if buckets.len() <= key as usize {
                    buckets.resize_with(key as usize + 1, Bucket::new);
                }
                (key, &mut buckets[key as usize])
            }
            Self::ByHash(buckets, seed) => {
                let context = Context::default().with(Place::Run, runs.cells(id));
                let (hash, _) = hash(seed, key, operand, |equality| &equality.run, &context);
                if buckets.len() == buckets.capacity() {
                    make_room(buckets);
                }
                let entry = buckets.entry(spread(hash), |entry| entry.0 == hash, |entry| spread(entry.0));
                (hash, &mut entry.or_insert_with(|| (hash, Bucket::new())).into_mut().1)
            }
        };
        *runs.listing(id, number) = Listing { bucket: name, position: bucket.len() as u32 };
        bucket.push(id);
    }

    #[inline]
    pub fn remove(&mut self, runs: &mut Runs, id: RunId, number: usize) {
        let listing = *runs.listing(id, number);
        let bucket = match self {
            Self::ByKey(buckets) => buckets.get_mut(listing.bucket as usize),
            Self::ByHash(buckets, _) => buckets
                .find_mut(spread(listing.bucket), |entry| entry.0 == listing.bucket)
                .map(|(_, bucket)| bucket),
        };
        // The last run takes its place. That may be itself, which is cheaper to allow than to test for.
        if let Some(bucket) = bucket
            && let Some(&last) = bucket.last()
        {
            bucket.swap_remove(listing.position as usize);
            runs.listing(last, number).position = listing.position;
        }
    }
}

/// Drops the empty buckets, and leaves room for as many new ones as remain.
#[cold]
fn make_room(buckets: &mut HashTable<(u32, Bucket)>) {
    const SMALLEST_ROOM: usize = 64;
    buckets.retain(|(_, bucket)| !bucket.is_empty());
    let room = buckets.len().max(SMALLEST_ROOM);
    buckets.shrink_to(buckets.len() + room, |entry| spread(entry.0));
    buckets.reserve(room, |entry| spread(entry.0));
}

/// The hash of a key and one side of the equalities, and whether any of those is null.
#[inline(always)]
fn hash(
    seed: &RandomState,
    key: u32,
    operand: &Operand,
    side: impl Fn(&Equality) -> &Expr,
    context: &Context,
) -> (u32, bool) {
    let mut hasher = seed.build_hasher();
    let mut has_null = false;
    key.hash(&mut hasher);
    for equality in &operand.equalities {
        side(equality).with(
            context,
            #[inline(always)]
            |value| {
                has_null |= value.is_null();
                value.hash(&mut hasher);
            },
        );
    }
    (hasher.finish() as u32, has_null)
}

/// The table reads both the highest and the lowest bits of a hash.
#[inline(always)]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
