//! Sorts a stretch of events by shard.

use std::ops::Range;

use super::{
    Tag,
    lane::{SHARDS, shard_of},
};
use crate::{
    events::{Slice, Time},
    ids::SymbolId,
    model::Model,
};

/// So many are sorted within a core's own cache. To scatter them straight over memory takes twice as long.
pub const PIECE: usize = 1 << 13;

/// An event on the way to its shard, with all that most events need, so that the columns are read in order.
#[derive(Clone, Copy)]
pub struct Routed {
    pub key: Tag,
    pub start: Time,
    pub position: u32,
    pub symbol: SymbolId,
}

/// Up to [`PIECE`] events, by shard and then by position.
#[derive(Default)]
pub struct Piece {
    events: Vec<Routed>,
    /// Where each shard's begin, and then their number.
    bounds: Vec<u16>,
}

/// One thread's room to sort in.
#[derive(Default)]
pub struct Sorter {
    keys: Vec<Tag>,
    names: Vec<Tag>,
    starts: Vec<Time>,
    shards: Vec<u8>,
    order: Vec<u16>,
}

impl Piece {
    pub fn of_shard(&self, shard: usize) -> &[Routed] {
        &self.events[self.bounds[shard].into()..self.bounds[shard + 1].into()]
    }
}

impl Sorter {
    pub fn sort(&mut self, slice: &Slice, model: &Model, positions: Range<usize>, piece: &mut Piece) {
        let Self { keys, names, starts, shards, order } = self;
        slice.tags(positions.clone(), keys, names);
        starts.clear();
        starts.extend(positions.clone().map(|position| slice.start(position)));
        shards.clear();
        shards.extend(keys.iter().map(|&key| shard_of(key) as u8));
        let mut next = [0; SHARDS];
        shards.iter().for_each(|&shard| next[usize::from(shard) % SHARDS] += 1);
        let total = next.iter_mut().fold(0, |before, next| before + std::mem::replace(next, before));
        piece.bounds.clear();
        piece.bounds.extend(next.into_iter().chain([total]));
        order.resize(shards.len(), 0);
        for (at, &shard) in (0..).zip(shards.iter()) {
            let next = &mut next[usize::from(shard) % SHARDS];
            order[usize::from(*next)] = at;
            *next += 1;
        }
        piece.events.clear();
        piece.events.extend(order.iter().map(|&at| {
            let (at, position) = (usize::from(at), positions.start + usize::from(at));
            let symbol = model.symbols.find_tagged(names[at], || slice.symbol(position));
            let symbol = symbol.map_or(SymbolId::UNKNOWN, SymbolId);
            Routed { key: keys[at], start: starts[at], position: position as u32, symbol }
        }));
    }
}
