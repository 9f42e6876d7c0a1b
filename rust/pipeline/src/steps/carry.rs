//! Fills a field that a row lacks with its key's latest value, so that two topics can form one symbol.

use arrow_array::{Array, ArrayRef, BooleanArray, LargeStringArray, UInt32Array, new_null_array};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::{concat::concat, nullif::nullif, take::take};
use ettflow_values::number::reading;
use indexmap::IndexMap;

use super::{
    Memory, Need, Step, Uses,
    latest::{Groups, Latest},
};
use crate::{
    Pass, Result,
    hook::Hooks,
    spec::{Builds, Json, Names, Setting, Whole, wrong},
    table::{Column, Table, Texts, array_of, common_type, stack_arrays},
};

pub const KIND: &str = "carry";

options! {
    pub struct Options {
        column: Names,
        key: Names,
        initial: Option<IndexMap<String, Json>>,
        max_keys: Whole<1> = (crate::limits::KEYS),
    }
}

struct Carry {
    /// Each with its value for a key that has had none yet, as an array of one.
    fields: Vec<(String, Option<ArrayRef>)>,
    /// Those that are only read as numbers, among which a word such as "n/a" is a gap.
    readings: Vec<String>,
    latest: Latest,
}

impl Builds<Box<dyn Step>> for Options {
    fn settled(self) -> Result<Self> {
        Ok(Self { initial: Some(self.initial.unwrap_or_default()), ..self })
    }

    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        let initial = self.initial.unwrap_or_default();
        if initial.keys().any(|name| !self.column.contains(name)) {
            return Err(wrong("initial", "a map from carried columns to values", &initial.write()));
        }
        let field = |name: &String| {
            Ok((name.clone(), initial.get(name).map(|value| array_of(&[value], name)).transpose()?))
        };
        let latest = Latest::new(KIND, self.key, self.max_keys.size(), self.column.len(), Vec::new())?;
        Ok(Box::new(Carry {
            fields: self.column.iter().map(field).collect::<Result<_>>()?,
            readings: Vec::new(),
            latest,
        }))
    }
}

impl Step for Carry {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        self.latest.begin();
        let (mut table, (fields, keys)) = pass.sift(table, |table, pass| {
            let fields = self.fields.iter().map(|(name, _)| {
                carriable(&table.column_or_nulls(name)?, self.readings.contains(name), pass)
            });
            Ok((fields.collect::<Result<Vec<_>>>()?, self.latest.keys(table, pass)?))
        })?;
        if pass.is_rehearsal() {
            fields.into_iter().for_each(|field| table.put(field));
            return Ok(table);
        }
        let groups = Groups::new(keys.as_ref(), table.len())?;
        let (mut held, mut types) = (self.latest.held(&groups)?, self.latest.types.clone());
        for (at, (field, (_, initial))) in fields.iter().zip(&self.fields).enumerate() {
            let values =
                followed_by(field, &held.iter().map(|values| values[at].as_deref()).collect(), &types[at])?;
            let (of_rows, of_groups) = trace(&*values, &groups, held.len());
            let last = field.holding(take(&values, &of_groups, None)?).written(&mut Pass::plain())?;
            held.iter_mut().zip(last.iter()).for_each(|(values, last)| values[at] = last.map(Box::from));
            if values.logical_null_count() < values.len() {
                types[at] = values.data_type().clone();
            }
            table.put(field.holding(or_initial(take(&values, &of_rows, None)?, initial.as_ref())?));
        }
        self.latest.hold(&groups, held, types, pass.clock)?;
        Ok(table)
    }

    fn uses(&self) -> Uses {
        let fills: Vec<_> = self.fields.iter().map(|(name, _)| name.clone()).collect();
        Uses {
            fills: fills.clone(),
            ..Uses::keyed(&self.latest.key, fills.iter().map(|name| Need::any(name)))
        }
    }

    fn precedes(&mut self, later: &[Need]) {
        let is_text = |name: &String| later.iter().any(|need| need.is_text && need.name == *name);
        self.readings = later.iter().map(|need| need.name.clone()).filter(|name| !is_text(name)).collect();
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&self.latest)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        Some(&mut self.latest)
    }
}

/// The column in a type that comes back from text unchanged, with NaN and empty text as null.
fn carriable(column: &Column, is_reading: bool, pass: &mut Pass) -> Result<Column> {
    let column = column.plain()?;
    let values = match column.values.data_type() {
        float if float.is_floating() => {
            nullif(&column.values, &BooleanArray::from_unary(&column.floats(pass)?, f64::is_nan))?
        }
        DataType::Null | DataType::Boolean | DataType::Date32 | DataType::Timestamp(..) => {
            column.values.clone()
        }
        number if number.is_numeric() => column.values.clone(),
        _ if is_reading => {
            column.written(pass)?.iter().map(|text| reading(text?)).collect::<Texts>().plain()?
        }
        _ => column.tidied(pass)?.plain()?,
    };
    Ok(Column::new(column.name, values))
}

/// A slice's values and then the held ones, in a type that also suits the keys that are not in this slice.
fn followed_by(field: &Column, held: &LargeStringArray, ty: &DataType) -> Result<ArrayRef> {
    let given = if field.is_all_null() && !ty.is_null() { ty } else { field.values.data_type() };
    let typed = common_type(ty, given).and_then(|ty| Some((field.widened(&ty)?, from_text(held, &ty)?)));
    Ok(match typed {
        Some((field, held)) => concat(&[&field, &held])?,
        None => concat(&[&field.written(&mut Pass::plain())?.large()?, held])?,
    })
}

fn from_text(text: &LargeStringArray, ty: &DataType) -> Option<ArrayRef> {
    match ty {
        _ if text.null_count() == text.len() => Some(new_null_array(ty, text.len())),
        // By way of integers, since Arrow knows no zones by name.
        DataType::Timestamp(unit, _) => [DataType::Int64, ty.clone()]
            .iter()
            .try_fold(cast(text, &DataType::Timestamp(*unit, None)).ok()?, |values, ty| {
                cast(&values, ty).ok()
            }),
        _ => cast(text, ty).ok().filter(|values| values.null_count() == text.null_count()),
    }
}

/// Where in `values` each row finds its own or its key's latest, and each group its last.
fn trace(values: &dyn Array, groups: &Groups, count: usize) -> (UInt32Array, UInt32Array) {
    let (rows, gaps) = (groups.of_row.len() as u32, values.logical_nulls());
    let mut latest: Vec<u32> = (rows..rows + count as u32).collect();
    let source = |(row, group): (u32, &Option<usize>)| {
        let Some(group) = *group else { return row };
        if gaps.as_ref().is_none_or(|gaps| gaps.is_valid(row as usize)) {
            latest[group] = row;
        }
        latest[group]
    };
    (UInt32Array::from_iter_values((0..).zip(&groups.of_row).map(source)), latest.into())
}

fn or_initial(values: ArrayRef, initial: Option<&ArrayRef>) -> Result<ArrayRef> {
    let (Some(initial), Some(gaps)) = (initial, values.logical_nulls().filter(|gaps| gaps.null_count() > 0))
    else {
        return Ok(values);
    };
    // Text stays text even where a slice has none, so that the column keeps one type.
    let initial = match values.data_type() {
        text if text.is_string() => {
            cast(&Column::new("", initial.clone()).written(&mut Pass::plain())?.array(), text)?
        }
        _ => initial.clone(),
    };
    let last = values.len() as u32;
    let rows = UInt32Array::from_iter_values(
        (0..).zip(&gaps).map(|(row, is_there)| if is_there { row } else { last }),
    );
    Ok(take(&stack_arrays(&[values, initial])?, &rows, None)?)
}
