//! Rows in Arrow columns, each of which knows the row of the input that it came from.
//!
//! A column is read as names, numbers or times by the rules of `ettflow_values`, whatever its Arrow type.

mod inference;
mod json;
mod numbers;
mod origins;
mod shared;
mod stack;
mod texts;
mod times;

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, NullArray, RecordBatch, RecordBatchOptions, UInt32Array,
    types::TimestampNanosecondType,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::{filter::FilterBuilder, take::take};
use ettflow_values::{
    field, interrupt,
    wording::{listed, quoted},
};

pub use self::{
    inference::Inference,
    json::array_of,
    origins::Origins,
    stack::{common_type, stack, stack_arrays},
    texts::Texts,
};
use crate::{BadCell, Error, Result};

/// Tables by the names of their streams. A lone table has the empty name.
pub type Streams = Vec<(String, Table)>;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Arc<str>,
    pub values: ArrayRef,
    /// Arrow's, which names an extension type.
    metadata: Option<Arc<HashMap<String, String>>>,
}

impl Column {
    pub fn new(name: impl Into<Arc<str>>, values: ArrayRef) -> Self {
        Self { name: name.into(), values, metadata: None }
    }

    pub fn of_field(field: &Field, values: ArrayRef) -> Self {
        let entries = field.metadata().iter().map(|(name, value)| (name.clone(), value.clone()));
        let metadata = (!field.metadata().is_empty()).then(|| Arc::new(entries.collect()));
        Self { name: field.name().as_str().into(), values, metadata }
    }

    pub fn of_times(name: impl Into<Arc<str>>, nanos: &Int64Array) -> Self {
        Self::new(name, Arc::new(nanos.reinterpret_cast::<TimestampNanosecondType>().with_timezone("UTC")))
    }

    pub fn nulls(name: impl Into<Arc<str>>, rows: usize) -> Self {
        Self::new(name, Arc::new(NullArray::new(rows)))
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn is_all_null(&self) -> bool {
        self.values.logical_null_count() == self.len()
    }

    pub(crate) fn holding(&self, values: ArrayRef) -> Self {
        Self { values, ..self.clone() }
    }

    /// The same values, with no dictionary and no runs.
    pub(crate) fn plain(&self) -> Result<Self> {
        match self.values.data_type() {
            DataType::Dictionary(_, values) => self.holding(cast(&self.values, values)?).plain(),
            DataType::RunEndEncoded(_, values) => {
                self.holding(cast(&self.values, values.data_type())?).plain()
            }
            _ => Ok(self.clone()),
        }
    }

    pub(crate) fn bad_cell(&self, row: usize, problem: String) -> Box<BadCell> {
        let (column, value) = (self.name.to_string(), self.shown(row));
        Box::new(BadCell { stream: None, column, row, is_traced: false, value, problem })
    }

    /// Its type, as people call it.
    fn kind(&self) -> String {
        match self.values.data_type() {
            DataType::Boolean => "bool".into(),
            DataType::Struct(_) | DataType::Map(..) => "struct".into(),
            nested if nested.is_nested() => "list".into(),
            other => other.to_string().to_lowercase(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    rows: usize,
    pub origins: Origins,
}

impl Table {
    /// Each column has so many rows.
    pub fn new(columns: Vec<Column>, rows: usize) -> Self {
        Self { columns, rows, origins: Origins::default() }
    }

    pub fn of<const N: usize>(columns: [Column; N]) -> Self {
        let rows = columns.first().map_or(0, Column::len);
        Self::new(columns.into(), rows)
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| &*column.name)
    }

    /// The column that a name stands for, if there is one.
    pub fn find(&self, name: &str) -> Result<Option<&Column>> {
        match field::find(name, self.names())[..] {
            [] => Ok(None),
            [only] => Ok(Some(&self.columns[only])),
            ref several => {
                let names = listed(several.iter().map(|&at| &*self.columns[at].name));
                Err(Error::Data(format!("{} could be any of the columns {names}", quoted(name))))
            }
        }
    }

    /// The table made of an empty list has any column, empty.
    pub fn column(&self, name: &str) -> Result<Column> {
        match self.find(name)? {
            Some(column) => Ok(column.clone()),
            None if self.is_empty() && self.columns.is_empty() => Ok(Column::nulls(name, 0)),
            None => Err(Error::Data(no_such_column(&[name], self.names().collect()))),
        }
    }

    pub(crate) fn column_or_nulls(&self, name: &str) -> Result<Column> {
        Ok(self.find(name)?.cloned().unwrap_or_else(|| Column::nulls(name, self.rows)))
    }

    /// Gives each column that one of these names stands for that very name, unless it has another of them.
    pub(crate) fn respell(&mut self, names: &[String]) {
        for name in names {
            if let [at] = field::find(name, self.names())[..]
                && !names.iter().any(|other| **other == *self.columns[at].name)
            {
                self.columns[at].name = name.as_str().into();
            }
        }
    }

    /// Replaces the column of just this name, or adds it at the end.
    pub fn put(&mut self, column: Column) {
        match self.columns.iter_mut().find(|known| known.name == column.name) {
            Some(known) => *known = column,
            None => self.columns.push(column),
        }
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Column> {
        let at = self.names().position(|known| known == name)?;
        Some(self.columns.remove(at))
    }

    pub(crate) fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let (origins, rows) = (self.origins.take(&rows), UInt32Array::from(rows));
        let columns = self.columns.iter().map(|column| {
            interrupt::check()?;
            Ok(column.holding(take(&column.values, &rows, None)?))
        });
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: rows.len(), origins })
    }

    pub(crate) fn filter(self, keeps: impl Into<BooleanArray>) -> Result<Self> {
        let keeps = keeps.into();
        if !keeps.has_false() {
            return Ok(self);
        }
        let (origins, predicate) = (self.origins.filter(keeps.values()), FilterBuilder::new(&keeps).build());
        let columns = self.columns.iter().map(|column| Ok(column.holding(predicate.filter(&column.values)?)));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: predicate.count(), origins })
    }

    pub(crate) fn slice(&self, start: usize, rows: usize) -> Self {
        let columns = self.columns.iter().map(|column| column.holding(column.values.slice(start, rows)));
        Self { columns: columns.collect(), rows, origins: self.origins.slice(start, rows) }
    }

    /// The rows and their times, sorted. Equal times keep their order.
    pub(crate) fn in_time_order(self, times: Vec<i64>) -> Result<(Self, Vec<i64>)> {
        if times.is_sorted() {
            return Ok((self, times));
        }
        let mut timed: Vec<(i64, u32)> = times.into_iter().zip(0..).collect();
        interrupt::sort(&mut timed)?;
        let (times, order) = timed.into_iter().unzip();
        Ok((self.take(order)?, times))
    }

    /// An error about a row of this table, as one about the row of the input that it came from.
    pub(crate) fn traced(&self, mut error: Error) -> Error {
        if let Error::Cell(cell) | Error::Late(cell) = &mut error
            && let Some(origin) = self.origins.get(cell.row).filter(|_| !cell.is_traced)
        {
            (cell.row, cell.is_traced) = (origin as usize, true);
        }
        error
    }

    pub fn to_batch(&self) -> Result<RecordBatch> {
        let field = |column: &Column| {
            let field = Field::new(&*column.name, column.values.data_type().clone(), true);
            field.with_metadata(column.metadata.as_deref().cloned().unwrap_or_default())
        };
        let schema = Schema::new(self.columns.iter().map(field).collect::<Vec<_>>());
        let arrays = self.columns.iter().map(|column| column.values.clone()).collect();
        let rows = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(Arc::new(schema), arrays, &rows)?)
    }
}

impl From<&RecordBatch> for Table {
    fn from(batch: &RecordBatch) -> Self {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        Self::new(
            columns.map(|(field, values)| Column::of_field(field, values.clone())).collect(),
            batch.num_rows(),
        )
    }
}

/// Of very many columns it lists those nearest to the missing ones first, so that they are not cut off.
pub fn no_such_column(missing: &[&str], mut present: Vec<&str>) -> String {
    const FEW: usize = 60;
    if present.len() > FEW {
        present
            .sort_by_cached_key(|name| missing.iter().map(|wanted| strsim::osa_distance(name, wanted)).min());
    }
    let missing: Vec<_> = missing.iter().copied().map(quoted).collect();
    format!("there is no column {}; the columns are {}", missing.join(" or "), listed(present))
}
