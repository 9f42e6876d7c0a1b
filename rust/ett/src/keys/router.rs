//! Takes a slice's events to their keys' slots, on all cores.

use std::ops::Range;

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use super::{
    Lane, Slot, Tag,
    lane::{SHARDS, shard_of},
    shard::Shard,
};
use crate::{
    events::{Event, Slice, Time},
    ids::SymbolId,
    model::Model,
};

/// Below this many events, starting threads and sorting into shards costs more than it saves.
const SHORTEST_ROUND: usize = 4096;
/// Bounds the routing buffers, and how far dead keys can pile up between sweeps.
const LONGEST_ROUND: usize = 1 << 19;

/// What one worker does with an event, given its key's slot.
pub trait Walker: Send {
    type Run: Default + Send;

    fn walk(&mut self, slot: &mut Slot<Self::Run>, event: &Event);
}

/// An event on the way to its shard, with all that most events need, so that the columns are read in order.
struct Routed {
    key: Tag,
    start: Time,
    position: u32,
    symbol: SymbolId,
}

type ByShard = [Vec<Routed>; SHARDS];

pub struct Router<'a> {
    slice: &'a Slice<'a>,
    /// Made for each call: a process-wide pool would hang in the child of a `fork`.
    pool: Option<ThreadPool>,
    /// One for each thread, in the order of the events that they hold.
    buffers: Vec<ByShard>,
}

impl<'a> Router<'a> {
    pub fn new(slice: &'a Slice<'a>, threads: Option<usize>) -> Self {
        let build = || ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0).min(SHARDS)).build().ok();
        let pool = if slice.len() > SHORTEST_ROUND { build() } else { None };
        let pieces = pool.as_ref().map_or(0, ThreadPool::current_num_threads);
        Self { slice, pool, buffers: (0..pieces).map(|_| std::array::from_fn(|_| Vec::new())).collect() }
    }

    pub fn is_parallel(&self) -> bool {
        self.pool.is_some()
    }

    /// The slice in stretches. They start short, since learning can share out only what the model already knows.
    pub fn rounds(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.slice.len();
        let from = move |start: usize| {
            (start < len).then(|| start..len.min(start + start.clamp(SHORTEST_ROUND, LONGEST_ROUND)))
        };
        std::iter::successors(from(0), move |round| from(round.end))
    }

    /// As [`Lane::revise`], on all cores.
    pub fn revise<R: Send>(&self, lane: &mut Lane<R>, visit: impl Fn(&mut Slot<R>) + Sync) {
        match &self.pool {
            Some(pool) => pool.install(|| lane.shards.par_iter_mut().for_each(|shard| shard.revise(&visit))),
            None => lane.revise(visit),
        }
    }

    /// Has walkers handle the events of `round`, each key's in order, and returns the walkers.
    pub fn run<W: Walker>(
        &mut self,
        lane: &mut Lane<W::Run>,
        model: &Model,
        round: Range<usize>,
        new_walker: impl Fn() -> W + Sync + Send,
    ) -> Vec<W> {
        let Self { slice, pool, buffers } = self;
        let Some(pool) = pool else {
            let mut walker = new_walker();
            for position in round {
                let event =
                    slice.event(position, model.symbol(slice.symbol(position)), slice.start(position));
                lane.visit(slice.key(position), |slot| walker.walk(slot, &event));
            }
            return vec![walker];
        };
        let piece = round.len().div_ceil(buffers.len());
        pool.install(|| {
            buffers.par_iter_mut().enumerate().for_each(|(index, by_shard)| {
                let start = round.start + index * piece;
                route(slice, model, start..round.end.min(start + piece), by_shard);
            });
            let shards = lane.shards.par_iter_mut().enumerate();
            shards
                .fold(&new_walker, |mut walker, (index, shard)| {
                    walk_shard(
                        slice,
                        shard,
                        buffers.iter().map(|by_shard| &by_shard[index][..]),
                        &mut walker,
                    );
                    walker
                })
                .collect()
        })
    }
}

fn route(slice: &Slice, model: &Model, positions: Range<usize>, by_shard: &mut ByShard) {
    by_shard.iter_mut().for_each(Vec::clear);
    for position in positions {
        let key = Tag::of(slice.key(position));
        let symbol = model.symbol(slice.symbol(position));
        by_shard[shard_of(key)].push(Routed {
            key,
            start: slice.start(position),
            position: position as u32,
            symbol,
        });
    }
}

fn walk_shard<'a, W: Walker>(
    slice: &Slice,
    shard: &mut Shard<W::Run>,
    pieces: impl Iterator<Item = &'a [Routed]>,
    walker: &mut W,
) {
    let mut found = Vec::new();
    let mut emptied = Vec::new();
    for piece in pieces {
        // Looking keys up ahead, in a loop of its own, lets the processor overlap the cache misses.
        found.clear();
        found.extend(
            piece.iter().map(|routed| shard.find_or_add(routed.key, || slice.key(routed.position as usize))),
        );
        for (routed, &at) in piece.iter().zip(&found) {
            let slot = &mut shard.slots[at];
            walker.walk(slot, &slice.event(routed.position as usize, routed.symbol, routed.start));
            if slot.tokens.is_empty() {
                emptied.push(at);
            }
        }
    }
    // From the back, since freeing a slot moves the last one.
    emptied.sort_unstable();
    emptied.dedup();
    emptied.into_iter().rev().for_each(|at| shard.release(at));
}
