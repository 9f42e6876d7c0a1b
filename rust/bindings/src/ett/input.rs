//! Arrow columns as the transducer's events, uncopied.

use arrow_array::{
    Array, ArrayRef, Int64Array, LargeStringArray, StringArray, StringViewArray, UInt32Array, cast::AsArray,
    make_array, types::Int32Type,
};
use arrow_data::ArrayData;
use arrow_pyarrow::PyArrowType;
use arrow_schema::DataType;
use ettflow_ett::{self as ett, Events, Texts};
use pyo3::prelude::*;

use super::{output::Report, refused};
use crate::errors::DataError;

type Column = PyArrowType<ArrayData>;

#[derive(FromPyObject)]
pub struct Columns {
    /// `None` for a single context.
    keys: Option<Column>,
    symbols: Column,
    starts: Column,
    ends: Option<Column>,
    labels: Option<Column>,
    skipped: Option<Column>,
}

impl Columns {
    pub fn with(self, handle: impl FnOnce(Events) -> Result<ett::Report, ett::Error>) -> PyResult<Report> {
        let array = |PyArrowType(data): Column| make_array(data);
        let text_column = |column: Option<Column>| column.map(|column| texts(&array(column))).transpose();
        let keys = text_column(self.keys)?.unwrap_or_else(|| Box::new(NoText));
        let (symbols, labels) = (texts(&array(self.symbols))?, text_column(self.labels)?);
        let (starts, ends) =
            (Int64Array::from(self.starts.0), self.ends.map(|ends| Int64Array::from(ends.0)));
        let skipped = self.skipped.map(|rows| UInt32Array::from(rows.0));
        let events = Events {
            keys: &*keys,
            symbols: &*symbols,
            starts: starts.values(),
            ends: ends.as_ref().map(|ends| &ends.values()[..]),
            labels: labels.as_deref(),
            skipped: skipped.as_ref().map_or(&[], |rows| rows.values()),
        };
        Ok(Report { found: handle(events).map_err(refused)?, keys, symbols })
    }
}

fn texts(array: &ArrayRef) -> PyResult<Box<dyn Texts>> {
    Ok(match array.data_type() {
        DataType::Utf8 => Box::new(Plain(array.as_string::<i32>().clone())),
        DataType::LargeUtf8 => Box::new(Plain(array.as_string::<i64>().clone())),
        DataType::Utf8View => Box::new(Plain(array.as_string_view().clone())),
        DataType::Dictionary(codes, _) if **codes == DataType::Int32 => {
            let dictionary = array.as_dictionary::<Int32Type>();
            Box::new(Coded { codes: dictionary.keys().clone(), values: texts(dictionary.values())? })
        }
        other => return Err(DataError::new_err(format!("a column of {other} is not text"))),
    })
}

pub struct NoText;

impl Texts for NoText {
    fn get(&self, _: usize) -> &str {
        ""
    }
}

struct Plain<A>(A);

macro_rules! plain_texts {
    ($($array:ty),*) => {$(
        impl Texts for Plain<$array> {
            fn get(&self, row: usize) -> &str {
                if self.0.is_null(row) { "" } else { self.0.value(row) }
            }
        }
    )*};
}

plain_texts!(StringArray, LargeStringArray, StringViewArray);

struct Coded {
    codes: arrow_array::Int32Array,
    values: Box<dyn Texts>,
}

impl Texts for Coded {
    fn get(&self, row: usize) -> &str {
        if self.codes.is_null(row) { "" } else { self.values.get(self.codes.value(row) as usize) }
    }
}
