//! Which row of a call's input each row of a table came from.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use super::{Column, Streams, Table};

#[derive(Clone, Debug)]
pub enum Origins {
    /// This one, and those that follow it.
    From(u32),
    Listed(Arc<[u32]>),
    /// A hook made the rows.
    Lost,
}

impl Default for Origins {
    fn default() -> Self {
        Self::From(0)
    }
}

impl Origins {
    pub fn get(&self, row: usize) -> Option<u32> {
        match self {
            Self::From(first) => Some(first + row as u32),
            Self::Listed(origins) => origins.get(row).copied(),
            Self::Lost => None,
        }
    }

    fn of(origins: impl Iterator<Item = Option<u32>>) -> Self {
        origins.collect::<Option<_>>().map_or(Self::Lost, Self::Listed)
    }

    pub(super) fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::From(first) => Self::Listed(rows.iter().map(|row| first + row).collect()),
            _ => Self::of(rows.iter().map(|&row| self.get(row as usize))),
        }
    }

    pub(super) fn filter(&self, keeps: &BooleanBuffer) -> Self {
        let mut rows = Vec::with_capacity(keeps.count_set_bits());
        rows.extend(keeps.set_indices_u32());
        self.take(&rows)
    }

    pub(super) fn slice(&self, start: usize, rows: usize) -> Self {
        match self {
            Self::From(first) => Self::From(first + start as u32),
            _ => Self::of((start..start + rows).map(|row| self.get(row))),
        }
    }

    fn each<'a>(tables: impl Iterator<Item = &'a Table>) -> impl Iterator<Item = Option<u32>> {
        tables.flat_map(|table| (0..table.len()).map(|row| table.origins.get(row)))
    }

    pub(super) fn of_stacked(tables: &[Table]) -> Self {
        Self::of(Self::each(tables.iter()))
    }

    /// The one row of the input that all these rows came from, if there is such a one.
    pub(crate) fn only(streams: &Streams) -> Option<u32> {
        let mut origins = Self::each(streams.iter().map(|(_, table)| table));
        let first = origins.next()?;
        first.filter(|_| origins.all(|origin| origin == first))
    }

    /// Those of a table that a hook made. They are known if it was given one row, or left a column untouched.
    pub(crate) fn of_made(made: &Table, given: &Streams) -> Self {
        let is_untouched = |before: &Table, column: &Column| {
            let is_it = |other: &Column| {
                other.name == column.name && other.values.to_data().ptr_eq(&column.values.to_data())
            };
            !column.is_all_null() && before.columns.iter().any(is_it)
        };
        match (Self::only(given), &given[..]) {
            (Some(only), _) => Self::Listed(vec![only; made.len()].into()),
            (_, [(_, before)]) if made.columns.iter().any(|column| is_untouched(before, column)) => {
                before.origins.clone()
            }
            _ => Self::Lost,
        }
    }
}
