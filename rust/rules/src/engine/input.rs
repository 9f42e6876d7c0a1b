//! The events of one call, and their order.

use std::borrow::Cow;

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

    /// Its rows, of which those with no time are skipped.
    pub(super) fn events_at_most(&self) -> usize {
        self.tables.iter().map(|table| table.times.len()).sum()
    }

    pub(super) fn untimed(&self) -> usize {
        self.tables.iter().map(|table| table.times.null_count()).sum()
    }

    pub(super) fn order(&self) -> Result<Order<'_>, Error> {
        self.tables.iter().map(Sorted::new).collect::<Result<_, _>>().map(Order)
    }
}

/// The order in which a slice's events are handled: by time, and then by table and row.
pub(super) struct Order<'a>(Vec<Sorted<'a>>);

/// The events of one table that have a time.
struct Sorted<'a> {
    times: Cow<'a, [i64]>,
    /// None where they are in order already.
    rows: Option<Vec<usize>>,
}

/// A place in an [`Order`]: for each table, how many of its events come before.
pub(super) type Cut = Vec<usize>;

impl<'a> Sorted<'a> {
    fn new(Table { times, .. }: &'a Table) -> Result<Self, Error> {
        if times.null_count() == 0 && times.values().is_sorted() {
            return Ok(Self { times: Cow::Borrowed(times.values()), rows: None });
        }
        let mut timed = Vec::from_iter(times.iter().enumerate().filter_map(|(row, time)| Some((time?, row))));
        interrupt::sort(&mut timed)?;
        let (times, rows): (Vec<_>, _) = timed.into_iter().unzip();
        Ok(Self { times: times.into(), rows: Some(rows) })
    }
}

impl Order<'_> {
    /// The time, table and row of each event.
    pub fn events(&self) -> impl Iterator<Item = (i64, usize, usize)> {
        self.between(self.0.iter().map(|_| 0), self.0.iter().map(|table| table.times.len()))
    }

    pub fn between(
        &self,
        from: impl IntoIterator<Item = usize>,
        to: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = (i64, usize, usize)> {
        let rests = self.0.iter().zip(from.into_iter().zip(to)).enumerate();
        let rests = rests.map(|(number, (table, (from, to)))| (number, &table.times[..to], from));
        let mut rests = Vec::from_iter(rests.filter(|&(_, times, next)| next < times.len()));
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (at, (number, times, next)) =
                    rests.iter_mut().enumerate().min_by_key(|(_, (_, times, next))| times[*next])?;
                let row = self.0[*number].rows.as_ref().map_or(*next, |rows| rows[*next]);
                let event = (times[*next], *number, row);
                *next += 1;
                if *next == times.len() {
                    rests.remove(at);
                }
                Some(event)
            },
        )
    }

    pub fn last_time(&self) -> Option<i64> {
        self.0.iter().filter_map(|table| table.times.last().copied()).max()
    }

    /// As a [`Cut`] before the events of this time.
    pub fn before(&self, time: i64) -> impl Iterator<Item = usize> {
        self.0.iter().map(move |table| table.times.partition_point(|&other| other < time))
    }

    /// The bounds of so many stretches, which are of about one length in its longest table.
    pub fn cuts(&self, stretches: usize) -> Vec<Cut> {
        let longest = self.0.iter().map(|table| &*table.times).max_by_key(|times| times.len()).unwrap_or(&[]);
        let inner = (1..stretches).filter_map(|stretch| longest.get(longest.len() / stretches * stretch));
        let starts = std::iter::once(&i64::MIN).chain(inner).map(|&time| self.before(time).collect());
        starts.chain([self.0.iter().map(|table| table.times.len()).collect()]).collect()
    }
}
