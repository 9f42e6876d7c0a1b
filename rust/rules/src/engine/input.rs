//! The events of one call, and their order.

use arrow_array::{Array, Int64Array};
use ettflow_values::interrupt;

use crate::{
    columns::{Column, check_shape},
    error::Error,
    plan::Plan,
};

#[derive(Debug)]
pub struct Slice {
    /// Events of one time are handled in the order of these.
    pub tables: Vec<Table>,
    /// The time to advance to after the events, if that is later.
    pub until: Option<i64>,
    /// A late event is handled with the time reached, instead of being refused.
    pub retimes: bool,
}

/// Events of one stream, in any order.
#[derive(Debug)]
pub struct Table {
    /// Its place in [`Plan::streams`].
    pub stream: usize,
    /// Nanoseconds. A row with none is skipped.
    pub times: Int64Array,
    /// One for each field.
    pub columns: Vec<Column>,
}

impl Table {
    pub(super) fn detached(&self) -> Self {
        let columns = self.columns.iter().map(Column::detached).collect();
        Self { stream: self.stream, times: self.times.iter().collect(), columns }
    }
}

impl Slice {
    pub(super) fn check(&self, plan: &Plan, reached: i64) -> Result<(), Error> {
        for (table, Table { stream, times, columns }) in self.tables.iter().enumerate() {
            let stream = plan.streams.get(*stream).filter(|stream| !stream.is_inner);
            let stream = stream.ok_or_else(|| Error::Data(format!("table {table} is of no known stream")))?;
            check_shape(columns, stream.fields.iter().map(|field| &field.ty), times.len())?;
            let is_late = |row: &usize| times.value(*row) < reached && times.is_valid(*row);
            if let Some(row) = (0..times.len()).find(is_late).filter(|_| !self.retimes) {
                return Err(Error::Late { table, row, time: times.value(row), reached });
            }
        }
        Ok(())
    }

    /// The time, table and row of each event that has a time, in the order in which they are handled.
    pub(super) fn events(&self) -> Result<impl Iterator<Item = (i64, &Table, usize)>, Error> {
        let readers = self.tables.iter().filter_map(|table| Reader::new(table).transpose());
        let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
        Ok(std::iter::from_fn(
            #[inline(always)]
            move || {
                let (at, reader) = readers.iter_mut().enumerate().min_by_key(|(_, reader)| reader.time)?;
                let event = (reader.time, reader.table, reader.row);
                if reader.step().is_none() {
                    readers.remove(at);
                }
                Some(event)
            },
        ))
    }
}

/// Stands at the next row of a table, in time order.
struct Reader<'a> {
    table: &'a Table,
    /// None where the rows are in order already.
    order: Option<Vec<(i64, usize)>>,
    taken: usize,
    row: usize,
    time: i64,
}

impl<'a> Reader<'a> {
    fn new(table: &'a Table) -> Result<Option<Self>, Error> {
        let (times, mut order) = (&table.times, None);
        if times.null_count() > 0 || !times.values().is_sorted() {
            let timed = times.iter().enumerate().filter_map(|(row, time)| Some((time?, row)));
            interrupt::sort::<(i64, usize)>(order.insert(timed.collect::<Vec<_>>()))?;
        }
        let mut reader = Self { table, order, taken: 0, row: 0, time: 0 };
        Ok(reader.step().map(|()| reader))
    }

    #[inline]
    fn step(&mut self) -> Option<()> {
        self.row = match &self.order {
            Some(rows) => rows.get(self.taken)?.1,
            None => self.taken,
        };
        self.time = *self.table.times.values().get(self.row)?;
        self.taken += 1;
        Some(())
    }
}
