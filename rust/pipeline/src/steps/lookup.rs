//! Adds what a table says about a column's value, such as the room of a device.

use arrow_array::UInt32Array;
use arrow_select::take::take;
use ettflow_values::{field, wording::quoted};
use hashbrown::HashMap;
use indexmap::IndexMap;

use super::{Need, Step, Uses};
use crate::{
    Error, Pass, Result,
    hook::Hooks,
    spec::{Builds, Json, Name, Object, Setting},
    table::{Column, Table, array_of, no_such_column},
};

options! {
    pub struct Options {
        column: String,
        table: Json,
        into: Option<String>,
        default: Json = null,
    }
}

struct Lookup {
    column: String,
    rows: HashMap<String, u32>,
    /// Each ends with the default.
    added: Table,
}

/// The codes to look up, and by name each column to add.
type Entries<'a> = (Vec<Json>, IndexMap<&'a str, Vec<&'a Json>>);

impl Options {
    /// A table may be of columns or of records, or map each code to a value or to a record.
    fn entries(&self) -> Result<Entries<'_>> {
        match &self.table {
            Json::Object(columns) if columns.values().all(Json::is_array) && !columns.is_empty() => {
                let columns = columns
                    .iter()
                    .map(|(name, values)| (&**name, values.as_array().into_iter().flatten().collect()));
                self.with_codes(columns.collect())
            }
            Json::Array(records) if records.iter().all(Json::is_object) => {
                self.with_codes(columns_of(records.iter().filter_map(Json::as_object)))
            }
            Json::Object(entries) => {
                let codes = entries.keys().map(|code| code.write()).collect();
                match &self.into {
                    _ if entries.values().all(Json::is_object) => {
                        Ok((codes, columns_of(entries.values().filter_map(Json::as_object))))
                    }
                    Some(into) => Ok((codes, [(&**into, entries.values().collect())].into())),
                    None => Err(Error::Option("Lookup needs into, the name of the column to add".into())),
                }
            }
            named => Err(crate::spec::wrong("a lookup's table", "written out here", named)),
        }
    }

    fn with_codes<'a>(&self, mut columns: IndexMap<&'a str, Vec<&'a Json>>) -> Result<Entries<'a>> {
        let codes = taken(&mut columns, &self.column)?;
        if columns.values().any(|values| values.len() != codes.len()) {
            return Err(self.fault("has columns of different lengths"));
        }
        Ok((codes.into_iter().cloned().collect(), columns))
    }

    fn fault(&self, what: &str) -> Error {
        Error::Option(format!("the table to look {} up in {what}", quoted(&self.column)))
    }
}

fn columns_of<'a>(records: impl Iterator<Item = &'a Object> + Clone) -> IndexMap<&'a str, Vec<&'a Json>> {
    let mut columns = IndexMap::new();
    for name in records.clone().flat_map(Object::keys) {
        let values = || records.clone().map(|record| record.get(name).unwrap_or(&Json::Null)).collect();
        columns.entry(&**name).or_insert_with(values);
    }
    columns
}

fn taken<T>(columns: &mut IndexMap<&str, T>, name: &str) -> Result<T> {
    let found =
        field::find(name, columns.keys().copied()).first().and_then(|&at| columns.shift_remove_index(at));
    let missing = || {
        Error::Data(format!(
            "a lookup's table: {}",
            no_such_column(&[name], columns.keys().copied().collect())
        ))
    };
    found.map(|(_, values)| values).ok_or_else(missing)
}

impl Builds<Box<dyn Step>> for Options {
    /// With a table that maps each code's name to a record of what it adds.
    fn settled(self) -> Result<Self> {
        // The name of a file, which the daemon replaces with its content.
        if self.table.is_string() {
            return Ok(self);
        }
        let (codes, mut columns) = self.entries()?;
        if let Some(into) = self.into.as_ref().filter(|_| !codes.is_empty()) {
            columns = [(&**into, taken(&mut columns, into)?)].into();
        }
        let mut table = Object::new();
        for (row, code) in codes.iter().enumerate() {
            let Some(code) = Name::read(code, &self.column)?.plain() else { continue };
            let record: Json = columns.iter().map(|(&name, values)| (name, values[row].clone())).collect();
            if *table.entry(&code).or_insert_with(|| record.clone()) != record {
                return Err(self.fault(&format!("has two entries for {}", quoted(&code))));
            }
        }
        Ok(Self { table: table.into(), into: None, ..self })
    }

    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        let (codes, columns) = self.entries()?;
        if codes.is_empty() {
            return Err(self.fault("is empty"));
        }
        if columns.is_empty() {
            return Err(self.fault("has no column to add"));
        }
        let rows = codes.iter().filter_map(Json::as_str).map(String::from).zip(0..).collect();
        let added = columns.into_iter().map(|(name, mut values)| {
            values.push(&self.default);
            Ok(Column::new(name, array_of(&values, name)?))
        });
        let added = Table::new(added.collect::<Result<_>>()?, codes.len() + 1);
        Ok(Box::new(Lookup { column: self.column.clone(), rows, added }))
    }
}

impl Step for Lookup {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (mut table, codes) = pass.sift(table, |table, pass| table.column(&self.column)?.names(pass))?;
        let row = |code: Option<&str>| {
            code.and_then(|code| self.rows.get(code).copied()).unwrap_or(self.added.len() as u32 - 1)
        };
        let rows = UInt32Array::from_iter_values(codes.iter().map(row));
        for column in &self.added.columns {
            table.put(column.holding(take(&column.values, &rows, None)?));
        }
        Ok(table)
    }

    fn uses(&self) -> Uses {
        Uses {
            reads: vec![Need::text(&self.column)],
            makes: self.added.names().map(String::from).collect(),
            ..Uses::default()
        }
    }
}
