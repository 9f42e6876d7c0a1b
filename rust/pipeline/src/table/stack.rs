//! Tables whose columns differ in name or type, as one.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StructArray, cast::AsArray, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat;
use indexmap::IndexSet;
use serde_json::Value;

use super::{Column, Origins, Table, Texts, json};
use crate::{Pass, Result};

/// The rows of each table in turn, with nulls where one lacks a column.
pub fn stack(mut tables: Vec<Table>) -> Result<Table> {
    if tables.len() == 1 {
        return Ok(tables.remove(0));
    }
    let names: IndexSet<&str> = tables.iter().flat_map(Table::names).collect();
    let stacked = |name: &str| {
        let part = |table: &Table| {
            let found = table.columns.iter().find(|column| *column.name == *name);
            found.cloned().unwrap_or_else(|| Column::nulls(name, table.len()))
        };
        stack_columns(&tables.iter().map(part).collect::<Vec<_>>())
    };
    let columns = names.into_iter().map(stacked).collect::<Result<_>>()?;
    Ok(Table { columns, rows: tables.iter().map(Table::len).sum(), origins: Origins::of_stacked(&tables) })
}

/// The values of each array in turn, in a type that holds them all, or else as text.
pub fn stack_arrays(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(stack_columns(&arrays.iter().map(|array| Column::new("", array.clone())).collect::<Vec<_>>())?.values)
}

/// There is at least one part.
fn stack_columns(parts: &[Column]) -> Result<Column> {
    let joined = |arrays: &[ArrayRef]| concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    let model = parts.iter().find(|part| !part.is_all_null()).unwrap_or(&parts[0]);
    if let Ok(values) = joined(&parts.iter().map(|part| part.values.clone()).collect::<Vec<_>>()) {
        return Ok(model.holding(values));
    }
    let parts = parts.iter().map(Column::plain).collect::<Result<Vec<_>>>()?;
    let has_values = parts.iter().any(|part| !part.is_all_null());
    let mut types =
        parts.iter().filter(|part| !has_values || !part.is_all_null()).map(|part| part.values.data_type());
    let common = types.try_fold(DataType::Null, |common, ty| common_type(&common, ty));
    if let Some(DataType::Struct(_)) = common {
        return Ok(Column::new(model.name.clone(), stack_structs(&parts)?));
    }
    let widened =
        common.and_then(|ty| parts.iter().map(|part| part.widened(&ty)).collect::<Option<Vec<_>>>());
    match widened.and_then(|arrays| joined(&arrays).ok()) {
        Some(values) => Ok(model.holding(values)),
        None => {
            let texts = parts.iter().map(|part| Ok(Arc::new(as_text(part).large()?) as ArrayRef));
            Ok(Column::new(model.name.clone(), joined(&texts.collect::<Result<Vec<_>>>()?)?))
        }
    }
}

/// The type that holds values of both, if there is one other than text.
pub fn common_type(one: &DataType, other: &DataType) -> Option<DataType> {
    use DataType::{Float64, Int64, LargeList, LargeUtf8, List, Null, Struct, Timestamp};
    Some(match (one, other) {
        (Null, ty) | (ty, Null) => ty.clone(),
        _ if one == other => one.clone(),
        _ if one.is_integer() && other.is_integer() => Int64,
        _ if one.is_numeric() && other.is_numeric() => Float64,
        _ if one.is_string() && other.is_string() => LargeUtf8,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (List(a) | LargeList(a), List(b) | LargeList(b)) => {
            DataType::new_large_list(common_type(a.data_type(), b.data_type())?, true)
        }
        (Struct(_), Struct(_)) => one.clone(),
        _ => return None,
    })
}

impl Column {
    /// Its values in a wider type, unless that would change one, as a float does to a long id.
    pub(crate) fn widened(&self, ty: &DataType) -> Option<ArrayRef> {
        if self.is_all_null() {
            return Some(new_null_array(ty, self.len()));
        }
        let (from, exact) = (self.values.data_type(), CastOptions { safe: false, ..CastOptions::default() });
        let values = cast_with_options(&self.values, ty, &exact).ok()?;
        (!from.is_integer() || *cast(&values, from).ok()? == *self.values).then_some(values)
    }
}

fn stack_structs(parts: &[Column]) -> Result<ArrayRef> {
    let members = |part: &Column| {
        let fields =
            part.values.as_struct_opt().into_iter().flat_map(|all| all.fields().iter().zip(all.columns()));
        Table::new(
            fields.map(|(field, values)| Column::of_field(field, values.clone())).collect(),
            part.len(),
        )
    };
    let Table { columns, rows, .. } = stack(parts.iter().map(members).collect())?;
    let fields = columns
        .iter()
        .map(|column| Field::new(&*column.name, column.values.data_type().clone(), true))
        .collect();
    let present = parts
        .iter()
        .flat_map(|part| (0..part.len()).map(|row| !part.is_all_null() && part.values.is_valid(row)));
    let arrays = columns.into_iter().map(|column| column.values).collect();
    Ok(Arc::new(StructArray::try_new_with_length(
        fields,
        arrays,
        Some(NullBuffer::from_iter(present)),
        rows,
    )?))
}

fn as_text(part: &Column) -> Texts {
    let shown = |row| match json::value(&part.values, row) {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    let displayed = |_| (0..part.len()).map(shown).collect();
    part.written(&mut Pass::plain()).unwrap_or_else(displayed)
}
