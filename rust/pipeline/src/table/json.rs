//! The engines' answers as JSON data, and options' values as columns.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, StringArray,
    cast::AsArray,
    types::{Float32Type, Float64Type, Int32Type, Int64Type, TimestampNanosecondType},
};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, TimeUnit};
use ettflow_values::time::iso;
use serde_json::{Map, Value};

use super::Table;
use crate::{
    Result,
    spec::{Name, Setting},
};

impl Table {
    /// Times are in ISO 8601. A number that JSON lacks is null.
    pub fn json_row(&self, row: usize) -> Map<String, Value> {
        self.columns.iter().map(|column| (column.name.to_string(), value(&column.values, row))).collect()
    }

    pub fn json_rows(&self) -> Value {
        (0..self.len()).map(|row| self.json_row(row)).collect()
    }
}

/// A type that JSON has no form for is shown as text.
pub(super) fn value(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row).into(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into(),
        DataType::Float32 => {
            // By its digits, so that 0.1 stays 0.1.
            array.as_primitive::<Float32Type>().value(row).to_string().parse::<f64>().ok().into()
        }
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into(),
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).into(),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            iso(array.as_primitive::<TimestampNanosecondType>().value(row)).into()
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            (0..items.len()).map(|item| value(&items, item)).collect()
        }
        DataType::LargeList(_) => {
            let items = array.as_list::<i64>().value(row);
            (0..items.len()).map(|item| value(&items, item)).collect()
        }
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            members.map(|(field, values)| (field.name().clone(), value(values, row))).collect()
        }
        DataType::Null => Value::Null,
        _ => array_value_to_string(array, row).ok().into(),
    }
}

/// Single values in the one type that holds them all, or else as text. An error names the option.
pub fn array_of(values: &[&Value], option: &str) -> Result<ArrayRef> {
    let all = |fits: fn(&Value) -> bool| values.iter().all(|value| value.is_null() || fits(value));
    let values = values.iter();
    Ok(if all(Value::is_null) {
        Arc::new(NullArray::new(values.len()))
    } else if all(Value::is_boolean) {
        Arc::new(values.map(|value| value.as_bool()).collect::<BooleanArray>())
    } else if all(Value::is_i64) {
        Arc::new(values.map(|value| value.as_i64()).collect::<Int64Array>())
    } else if all(|value| {
        value.is_f64() || value.as_i64().is_some_and(|whole| whole.unsigned_abs() <= 1 << 53)
    }) {
        Arc::new(values.map(|value| value.as_f64()).collect::<Float64Array>())
    } else {
        let texts = values.map(|value| Ok(Option::read(value, option)?.map(|Name(text)| text)));
        Arc::new(texts.collect::<Result<Vec<_>>>()?.into_iter().collect::<StringArray>())
    })
}
