//! One stream's waiting rows.

use std::{collections::BTreeMap, sync::Arc};

use ettflow_values::shift::Shift;

use crate::{
    Result,
    table::{Table, stack},
};

/// Rows with their times.
#[derive(Clone, Default)]
pub struct Timed {
    pub table: Table,
    pub times: Vec<i64>,
}

impl Timed {
    pub(crate) fn sorted(self) -> Result<Self> {
        self.table.in_time_order(self.times).map(|(table, times)| Self { table, times })
    }

    fn stacked(pieces: impl Iterator<Item = Self>) -> Result<Self> {
        let (tables, times): (Vec<_>, Vec<_>) = pieces.map(|piece| (piece.table, piece.times)).unzip();
        Self { table: stack(tables)?, times: times.concat() }.sorted()
    }
}

/// What is left of one push, sorted.
#[derive(Clone)]
pub struct Piece {
    pub table: Table,
    all_times: Arc<[i64]>,
}

impl Piece {
    pub fn times(&self) -> &[i64] {
        &self.all_times[self.all_times.len() - self.table.len()..]
    }

    fn front(&self, rows: usize) -> Timed {
        Timed { table: self.table.slice(0, rows), times: self.times()[..rows].to_vec() }
    }

    /// The rest after so many rows. A few rows from the future must not keep a large batch in memory.
    fn after(mut self, rows: usize) -> Result<Self> {
        let left = self.table.len() - rows;
        self.table = self.table.slice(rows, left);
        if self.all_times.len() > 4 * left + 64 {
            self =
                Self { table: self.table.take((0..left as u32).collect())?, all_times: self.times().into() };
        }
        Ok(self)
    }
}

/// Pieces by their first time and their number in order of arrival, so that a release touches only those due.
#[derive(Clone, Default)]
pub struct Buffer {
    pieces: BTreeMap<(i64, u64), Piece>,
    arrivals: u64,
    rows: usize,
}

impl Buffer {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.values()
    }

    /// The rows are sorted.
    pub fn add(&mut self, Timed { mut table, times }: Timed) {
        if let Some(&first) = times.first() {
            table.origins = Default::default();
            (self.rows, self.arrivals) = (self.rows + times.len(), self.arrivals + 1);
            self.pieces.insert((first, self.arrivals), Piece { table, all_times: times.into() });
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        for ((mut first, arrival), mut piece) in std::mem::take(&mut self.pieces) {
            Arc::make_mut(&mut piece.all_times)
                .iter_mut()
                .chain([&mut first])
                .for_each(|time| shift.span(time));
            self.pieces.insert((first, arrival), piece);
        }
    }

    pub fn is_due(&self, watermark: i64) -> bool {
        self.pieces.first_key_value().is_some_and(|(&(first, _), _)| first <= watermark)
    }

    pub fn pop(&mut self, watermark: i64) -> Result<Timed> {
        let mut taken = BTreeMap::new();
        while let Some(entry) = self.pieces.first_entry().filter(|entry| entry.key().0 <= watermark) {
            let ((_, arrival), piece) = entry.remove_entry();
            let due = piece.times().partition_point(|&time| time <= watermark);
            taken.insert(arrival, piece.front(due));
            self.rows -= due;
            if let Some(&next) = piece.times().get(due) {
                self.pieces.insert((next, arrival), piece.after(due)?);
            }
        }
        Timed::stacked(taken.into_values())
    }

    /// The rows of each run of pushes that have the same columns.
    pub fn into_runs(self) -> Result<Vec<Timed>> {
        let by_arrival: BTreeMap<_, _> =
            self.pieces.into_iter().map(|((_, arrival), piece)| (arrival, piece)).collect();
        let pieces: Vec<_> = by_arrival.into_values().collect();
        let alike = |one: &Piece, other: &Piece| {
            let shape = |piece: &Piece| {
                piece
                    .table
                    .columns
                    .iter()
                    .map(|c| (c.name.clone(), c.values.data_type().clone()))
                    .collect::<Vec<_>>()
            };
            shape(one) == shape(other)
        };
        pieces
            .chunk_by(alike)
            .map(|run| Timed::stacked(run.iter().map(|piece| piece.front(piece.table.len()))))
            .collect()
    }
}
