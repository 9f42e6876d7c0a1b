//! Deals a call's events out to the parts, by their keys.

use std::hash::{BuildHasher, Hash};

use arrow_array::Array;
use ettflow_values::{
    crew::Crew,
    interrupt::{self, Interrupted},
};
use foldhash::quality::FixedState;

use crate::{
    columns::Column,
    engine::{Slice, input::Order},
    plan::Division,
    value::Value,
};

/// Even on two cores, so many are quicker than two, since the runs of each stay in a nearer cache.
/// With more, joining their rows would take longer than is gained.
pub const PARTS: usize = 8;
const STRETCHES: usize = 32;

/// Where an event is in the order of all, and in the slice.
#[derive(Clone, Copy)]
pub struct Dealt {
    pub position: u32,
    pub table: u32,
    pub row: u32,
}

/// For each stretch of the order, each part's events.
pub fn deal(
    slice: &Slice,
    order: &Order,
    division: &Division,
    crew: &Crew,
) -> Result<Vec<[Vec<Dealt>; PARTS]>, Interrupted> {
    let keys = slice.tables.iter().map(|table| Some(&table.columns[division.columns[table.stream]?]));
    let keys = Vec::from_iter(keys);
    crew.map(order.cuts(STRETCHES).windows(2), |bounds| {
        let (first, end): (usize, usize) = (bounds[0].iter().sum(), bounds[1].iter().sum());
        let mut hands = std::array::from_fn(|_| Vec::with_capacity((end - first) / PARTS * 5 / 4));
        let mut key = Value::Null;
        for (position, (_, table, row)) in (first..).zip(order.between(bounds[0].clone(), bounds[1].clone()))
        {
            interrupt::check_at(position)?;
            let part = match keys[table] {
                None => position % PARTS,
                // As it lies in its column, since a value would be a copy.
                Some(Column::String(texts)) if texts.is_valid(row) => by_hash(texts.value(row)),
                Some(column) => {
                    column.read(row, &mut key);
                    part_of(&key)
                }
            };
            hands[part].push(Dealt { position: position as u32, table: table as u32, row: row as u32 });
        }
        Ok(hands)
    })
}

#[inline(always)]
pub fn part_of(key: &Value) -> usize {
    if let Value::Text(text) = key { by_hash(text.as_str()) } else { by_hash(key) }
}

#[inline(always)]
fn by_hash(key: impl Hash) -> usize {
    FixedState::default().hash_one(key) as usize % PARTS
}
