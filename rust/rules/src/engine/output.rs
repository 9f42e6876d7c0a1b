//! What one call produced.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, LargeStringArray, TimestampNanosecondArray};

use crate::{
    columns::Builder,
    error::Error,
    plan::Stream,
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
    /// Events that a partition left out because it had no room for their key.
    pub turned_away: usize,
}

#[derive(Debug)]
pub struct Rows {
    /// The stream's fields, then the time.
    pub columns: Vec<ArrayRef>,
    /// Each row's number among those of all streams.
    pub order: Int64Array,
    /// Ends with the last row that has one. Kept as values, since few callers want them.
    keys: Vec<Value>,
}

impl Rows {
    /// The partition key of the query that made each row.
    pub fn keys(&self) -> LargeStringArray {
        let text = |row: usize| match self.keys.get(row)?.key_text() {
            Value::Text(text) => Some(text),
            _ => None,
        };
        (0..self.order.len()).map(text).collect()
    }
}

pub(super) struct RowsBuilder {
    fields: Vec<Builder>,
    times: Vec<i64>,
    order: Vec<i64>,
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
            self.keys.resize(self.order.len(), Value::Null);
            self.keys.push(key.clone());
        }
        self.times.push(time);
        self.order.push(number);
        self.fields.iter_mut().zip(&row[FIRST_FIELD..]).try_for_each(|(builder, value)| builder.push(value))
    }

    pub fn finish(self) -> Rows {
        let times: ArrayRef = Arc::new(TimestampNanosecondArray::from(self.times).with_timezone("UTC"));
        let columns = self.fields.into_iter().map(Builder::finish).chain([times]).collect();
        Rows { columns, order: self.order.into(), keys: self.keys }
    }
}
