//! Takes a slice's events to their keys' slots, on all cores.

use std::{ops::Range, sync::Arc};

use ettflow_values::{
    crew::{self, Crew},
    interrupt::{self, Interrupted, ROWS_BETWEEN_CHECKS},
};

use super::{
    Lane, Slot,
    lane::{SHARDS, SWEPT_PER_EVENT},
    piece::{PIECE, Piece, Routed, Sorter},
    shard::Shard,
};
use crate::{
    events::{Event, Slice},
    model::Model,
    options::Options,
    report::Report,
};

/// Below this many events, starting threads and sorting into shards costs more than it saves.
const SHORTEST_ROUND: usize = 4096;
/// Bounds the routing buffers, and how far dead keys can pile up between sweeps.
const LONGEST_ROUND: usize = 1 << 19;

/// What one worker does with an event, given its key's slot.
pub trait Walker: Send {
    type Run: Clone + Default + Send + Sync;

    /// Whether the event would leave a token to a key that has none.
    fn would_enter(&self, _: &Event) -> bool {
        true
    }

    /// Reads a word of each part of a run's memory that most events need, to bring it into the cache.
    fn touch(run: &Self::Run) -> i64;

    /// What [`Self::walk`] does with nearly every event, at a fraction of the cost. It leaves the key a token.
    /// With any other event it changes nothing, and returns false.
    fn shortcut(&mut self, slot: &mut Slot<Self::Run>, event: &Event) -> bool;

    fn walk(&mut self, slot: &mut Slot<Self::Run>, event: &Event);
}

pub struct Router<'a> {
    pub slice: &'a Slice<'a>,
    crew: Option<Crew>,
    /// Kept from round to round, for their memory.
    pieces: Vec<Piece>,
    /// The limit on keys, if new ones may have to be turned away. Events then go one by one.
    pub door: Option<usize>,
    takes_shortcuts: bool,
}

impl<'a> Router<'a> {
    pub fn new(slice: &'a Slice<'a>, options: &Options, may_outgrow: bool) -> Self {
        let door = (may_outgrow && options.sheds_load).then_some(options.max_keys);
        let is_shared = slice.len() > SHORTEST_ROUND && door.is_none();
        let crew = is_shared.then(|| Crew::new(crew::threads(options.threads).min(SHARDS)));
        Self { slice, crew, door, pieces: Vec::new(), takes_shortcuts: options.takes_shortcuts }
    }

    pub fn is_parallel(&self) -> bool {
        self.crew.is_some()
    }

    /// The slice in stretches. A lane's first are short, since learning can share out only what the model already knows.
    pub fn rounds(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, before) =
            (self.slice.len(), (self.slice.sequence(0) - 1).min(LONGEST_ROUND as u64) as usize);
        // At the door, dead keys make room between rounds.
        let longest =
            self.door.map_or(LONGEST_ROUND, |limit| (limit / SWEPT_PER_EVENT).clamp(1, LONGEST_ROUND));
        let from = move |start: usize| {
            (start < len).then(|| start..len.min(start + (before + start).max(SHORTEST_ROUND).min(longest)))
        };
        std::iter::successors(from(0), move |round| from(round.end))
    }

    /// As [`Lane::revise`], on all cores.
    pub fn revise<R: Clone + Send + Sync>(
        &self,
        lane: &mut Lane<R>,
        visit: impl Fn(&mut Slot<R>) + Sync,
    ) -> Result<(), Interrupted> {
        let Some(crew) = &self.crew else {
            lane.revise(visit);
            return Ok(());
        };
        crew.map(lane.shards.iter_mut(), |shard| {
            Arc::make_mut(shard).revise(&visit);
            Ok(())
        })
        .map(drop)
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
        let Self { slice, ref crew, ref mut pieces, door, takes_shortcuts, .. } = *self;
        let Some(crew) = crew else {
            let mut walker = new_walker();
            for position in round {
                interrupt::check_at(position)?;
                let event =
                    slice.event(position, model.symbol(slice.symbol(position)), slice.start(position));
                let key = slice.key(position);
                match door.and_then(|limit| lane.refusal(key, limit)).filter(|_| walker.would_enter(&event)) {
                    Some(refusal) => report.turn_away(slice.row(position), refusal),
                    None => lane.visit(key, |slot| {
                        if !(takes_shortcuts && walker.shortcut(slot, &event)) {
                            walker.walk(slot, &event);
                        }
                    }),
                }
            }
            return Ok(vec![walker]);
        };
        pieces.resize_with(round.len().div_ceil(PIECE), Piece::default);
        crew.share(round.clone().step_by(PIECE).zip(pieces.iter_mut()), |unsorted| {
            let mut sorter = Sorter::default();
            unsorted.for_each(|(start, piece)| {
                sorter.sort(slice, model, start..round.end.min(start + PIECE), piece)
            });
            Ok(())
        })?;
        crew.share(lane.shards.iter_mut().enumerate(), |shards| {
            let (mut walker, mut events) = (new_walker(), Vec::new());
            for (index, shard) in shards {
                events.clear();
                pieces.iter().for_each(|piece| events.extend_from_slice(piece.of_shard(index)));
                walk_shard(slice, Arc::make_mut(shard), &events, &mut walker, takes_shortcuts)?;
            }
            Ok(walker)
        })
    }
}

fn walk_shard<W: Walker>(
    slice: &Slice,
    shard: &mut Shard<W::Run>,
    events: &[Routed],
    walker: &mut W,
    takes_shortcuts: bool,
) -> Result<(), Interrupted> {
    let found = &mut [0; ROWS_BETWEEN_CHECKS];
    if events.len() >= shard.slots.len() {
        shard.warm(W::touch);
    }
    let mut emptied = Vec::new();
    for piece in events.chunks(ROWS_BETWEEN_CHECKS) {
        interrupt::check()?;
        // Looking keys up ahead, in a loop of its own, lets the processor overlap the cache misses.
        for (routed, at) in piece.iter().zip(&mut *found) {
            *at = shard.find_or_add(routed.key, || slice.key(routed.position as usize));
        }
        for (routed, &at) in piece.iter().zip(&*found) {
            let slot = &mut shard.slots[at];
            // Made anew for each, so that the shortcut can keep it in registers.
            let event = || slice.event(routed.position as usize, routed.symbol, routed.start);
            if !(takes_shortcuts && walker.shortcut(slot, &event())) {
                walker.walk(slot, &event());
                emptied.extend(slot.tokens.is_empty().then_some(at));
            }
        }
    }
    // From the back, since freeing a slot moves the last one.
    emptied.sort_unstable();
    emptied.dedup();
    emptied.into_iter().rev().for_each(|at| shard.release(at));
    Ok(())
}
