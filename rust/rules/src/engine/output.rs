//! What one call produced.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    ArrayRef, Int64Array, LargeStringArray, TimestampNanosecondArray, cast::AsArray,
    types::TimestampNanosecondType,
};
use arrow_select::interleave::interleave;
use ettflow_values::crew::Crew;

use crate::{
    columns::Builder,
    error::Error,
    plan::{Plan, Stream},
    value::{FIRST_FIELD, Row, Value},
};

#[derive(Debug, Default)]
pub struct Output {
    /// For each of the plan's streams; None if it got no row, or is not reported.
    pub streams: Vec<Option<Rows>>,
    /// Events with no time, or with no key in a partition that lists their stream.
    pub skipped: usize,
    pub retimed: usize,
    /// For each query, the partial matches dropped at their limit.
    pub dropped: Vec<usize>,
    /// Events left out because there was no room for their partition key or their group.
    pub turned_away: usize,
}

impl Output {
    pub(super) fn of(plan: &Plan) -> Self {
        let streams = plan.streams.iter().map(|_| None).collect();
        Self { streams, dropped: vec![0; plan.queries.len()], ..Self::default() }
    }
}

#[derive(Debug)]
pub struct Rows {
    /// The stream's fields, then the time.
    pub columns: Vec<ArrayRef>,
    /// The number of each row among those of all streams, in stretches that count up by one.
    order: Vec<Range<i64>>,
    /// It may end with the last row that has one. Kept as values, since few callers want them.
    keys: Vec<Value>,
}

impl Rows {
    pub fn none(stream: &Stream) -> Self {
        RowsBuilder::new(stream).finish()
    }

    pub fn count(&self) -> usize {
        self.columns.last().map_or(0, |times| times.len())
    }

    pub fn times(&self) -> &[i64] {
        let times = self.columns.last().and_then(|times| times.as_primitive_opt::<TimestampNanosecondType>());
        times.map_or(&[], |times| times.values())
    }

    /// Each row's number among those of all streams.
    pub fn order(&self) -> Int64Array {
        Int64Array::from_iter_values(self.order.iter().cloned().flatten())
    }

    /// The partition key of the query that made each row.
    pub fn keys(&self) -> LargeStringArray {
        let text = |row: usize| match self.keys.get(row)?.key_text() {
            Value::Text(text) => Some(text),
            _ => None,
        };
        (0..self.count()).map(text).collect()
    }
}

pub(super) struct RowsBuilder {
    fields: Vec<Builder>,
    times: Vec<i64>,
    order: Vec<Range<i64>>,
    keys: Vec<Value>,
}

impl RowsBuilder {
    pub fn new(stream: &Stream) -> Self {
        let fields = stream.fields.iter().map(|field| Builder::new(&field.ty)).collect();
        Self { fields, times: Vec::new(), order: Vec::new(), keys: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, row: &Row, time: i64, number: i64, key: Option<&Value>) -> Result<(), Error> {
        if let Some(key) = key {
            self.keys.resize(self.times.len(), Value::Null);
            self.keys.push(key.clone());
        }
        self.times.push(time);
        count_on(&mut self.order, number);
        self.fields.iter_mut().zip(&row[FIRST_FIELD..]).try_for_each(|(builder, value)| builder.push(value))
    }

    pub fn finish(self) -> Rows {
        let times: ArrayRef = Arc::new(TimestampNanosecondArray::from(self.times).with_timezone("UTC"));
        let columns = self.fields.into_iter().map(Builder::finish).chain([times]).collect();
        Rows { columns, order: self.order, keys: self.keys }
    }
}

#[inline]
fn count_on(order: &mut Vec<Range<i64>>, number: i64) {
    match order.last_mut() {
        Some(stretch) if stretch.end == number => stretch.end += 1,
        _ => order.push(number..number + 1),
    }
}

/// The order in which a stream's rows are taken from those of several parts.
pub(super) struct Picks {
    /// Each is a part and its row.
    rows: Vec<(usize, usize)>,
    /// By part.
    taken: Vec<usize>,
    order: Vec<Range<i64>>,
}

impl Picks {
    pub fn new(parts: usize) -> Self {
        Self { rows: Vec::new(), taken: vec![0; parts], order: Vec::new() }
    }

    pub fn any(&self) -> bool {
        !self.rows.is_empty()
    }

    /// The part's next row has this number among those of all streams.
    #[inline]
    pub fn take(&mut self, part: usize, number: i64) {
        self.rows.push((part, self.taken[part]));
        self.taken[part] += 1;
        count_on(&mut self.order, number);
    }

    pub fn gather(self, parts: &[&Rows], crew: &Crew) -> Result<Rows, Error> {
        let columns = crew.map(0..parts[0].columns.len(), |column| {
            Ok(interleave(&Vec::from_iter(parts.iter().map(|rows| &*rows.columns[column])), &self.rows))
        })?;
        let columns =
            columns.into_iter().collect::<Result<_, _>>().map_err(|error| Error::Limit(error.to_string()))?;
        let key = |&(part, row): &(usize, usize)| parts[part].keys.get(row).cloned().unwrap_or_default();
        let has_keys = parts.iter().any(|rows| !rows.keys.is_empty());
        let keys = if has_keys { self.rows.iter().map(key).collect() } else { Vec::new() };
        Ok(Rows { columns, order: self.order, keys })
    }
}
