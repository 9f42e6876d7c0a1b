//! Takes a slice's events to their keys' slots, on all cores.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use ettflow_values::interrupt::{self, Interrupted, ROWS_BETWEEN_CHECKS};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use super::{
    Lane, Slot, Tag,
    lane::{SHARDS, SWEPT_PER_EVENT, shard_of},
    shard::Shard,
};
use crate::{
    events::{Event, Slice, Time},
    ids::SymbolId,
    model::Model,
    options::Options,
    report::Report,
};

/// Below this many events, starting threads and sorting into shards costs more than it saves.
const SHORTEST_ROUND: usize = 4096;
/// Bounds the routing buffers, and how far dead keys can pile up between sweeps.
const LONGEST_ROUND: usize = 1 << 19;
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// What one worker does with an event, given its key's slot.
pub trait Walker: Send {
    type Run: Clone + Default + Send + Sync;

    /// Whether the event would leave a token to a key that has none.
    fn would_enter(&self, _: &Event) -> bool {
        true
    }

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
    pub slice: &'a Slice<'a>,
    /// Made for each call: a process-wide pool would hang in the child of a `fork`.
    pool: Option<ThreadPool>,
    /// One for each thread, in the order of the events that they hold.
    buffers: Vec<ByShard>,
    /// The limit on keys, if new ones may have to be turned away. Events then go one by one.
    pub door: Option<usize>,
}

impl<'a> Router<'a> {
    pub fn new(slice: &'a Slice<'a>, options: &Options, may_outgrow: bool) -> Self {
        let (threads, door) =
            (options.threads, (may_outgrow && options.sheds_load).then_some(options.max_keys));
        let build = || ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0).min(SHARDS)).build().ok();
        let pool = if slice.len() > SHORTEST_ROUND && door.is_none() { build() } else { None };
        let pieces = pool.as_ref().map_or(0, ThreadPool::current_num_threads);
        Self {
            slice,
            pool,
            door,
            buffers: (0..pieces).map(|_| std::array::from_fn(|_| Vec::new())).collect(),
        }
    }

    pub fn is_parallel(&self) -> bool {
        self.pool.is_some()
    }

    /// The slice in stretches. They start short, since learning can share out only what the model already knows.
    pub fn rounds(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.slice.len();
        // At the door, dead keys make room between rounds.
        let longest =
            self.door.map_or(LONGEST_ROUND, |limit| (limit / SWEPT_PER_EVENT).clamp(1, LONGEST_ROUND));
        let from = move |start: usize| {
            (start < len).then(|| start..len.min(start + start.max(SHORTEST_ROUND).min(longest)))
        };
        std::iter::successors(from(0), move |round| from(round.end))
    }

    /// As [`Lane::revise`], on all cores.
    pub fn revise<R: Clone + Send + Sync>(&self, lane: &mut Lane<R>, visit: impl Fn(&mut Slot<R>) + Sync) {
        match &self.pool {
            Some(pool) => pool
                .install(|| lane.shards.par_iter_mut().for_each(|shard| Arc::make_mut(shard).revise(&visit))),
            None => lane.revise(visit),
        }
    }

    /// Has walkers handle the events of `round`, each key's in order, and returns the walkers.
    pub fn run<W: Walker>(
        &mut self,
        lane: &mut Lane<W::Run>,
        model: &Model,
        round: Range<usize>,
        report: &mut Report,
        new_walker: impl Fn() -> W + Sync + Send,
    ) -> Result<Vec<W>, Interrupted> {
        let Self { slice, pool, buffers, door } = self;
        let Some(pool) = pool else {
            let mut walker = new_walker();
            for position in round {
                interrupt::check_at(position)?;
                let event =
                    slice.event(position, model.symbol(slice.symbol(position)), slice.start(position));
                let key = slice.key(position);
                match door.and_then(|limit| lane.refusal(key, limit)).filter(|_| walker.would_enter(&event)) {
                    Some(refusal) => report.turn_away(slice.row(position), refusal),
                    None => lane.visit(key, |slot| walker.walk(slot, &event)),
                }
            }
            return Ok(vec![walker]);
        };
        let piece = round.len().div_ceil(buffers.len());
        attend(pool, |is_stopped| {
            buffers.par_iter_mut().enumerate().for_each(|(index, by_shard)| {
                let start = round.start + index * piece;
                route(slice, model, start..round.end.min(start + piece), by_shard);
            });
            let shards = lane.shards.par_iter_mut().enumerate();
            shards
                .fold(&new_walker, |mut walker, (index, shard)| {
                    walk_shard(
                        slice,
                        Arc::make_mut(shard),
                        buffers.iter().map(|by_shard| &by_shard[index][..]),
                        &mut walker,
                        is_stopped,
                    );
                    walker
                })
                .collect()
        })
    }
}

/// Has the pool do some work, while this thread checks for an interruption, and then tells the work of it.
fn attend<T: Send + Default>(
    pool: &ThreadPool,
    work: impl FnOnce(&AtomicBool) -> T + Send,
) -> Result<T, Interrupted> {
    let (is_stopped, (sender, receiver)) = (&AtomicBool::new(false), mpsc::channel());
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| _ = sender.send(work(is_stopped)));
        loop {
            interrupt::check().inspect_err(|_| is_stopped.store(true, Relaxed))?;
            match receiver.recv_timeout(CHECK_EVERY) {
                Err(RecvTimeoutError::Timeout) => {}
                // Work that gave nothing has panicked, which the scope passes on.
                done => return Ok(done.unwrap_or_default()),
            }
        }
    })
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
    is_stopped: &AtomicBool,
) {
    let mut found = Vec::new();
    let mut emptied = Vec::new();
    for piece in pieces.flat_map(|piece| piece.chunks(ROWS_BETWEEN_CHECKS)) {
        if is_stopped.load(Relaxed) {
            return;
        }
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
