//! The records of a JSON file, as columns of text. They are flattened as the daemon's events are.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, LargeStringBuilder};
use ettflow_values::{
    field::folded,
    wording::{quoted, shortened},
};
use indexmap::IndexSet;
use serde_json::value::RawValue;

use super::{Cell, Fields, json};
use crate::table::{Column, Table};

const MAX_DEPTH: usize = 1000;

pub struct Records {
    fields: Fields,
    /// By named field: whether it is a time, and whether any record had it.
    is_time: Vec<bool>,
    is_met: Vec<bool>,
    /// Whether the fields that are not named are read too.
    takes_all: bool,
    /// The paths of those, as they were met.
    pub others: IndexSet<String>,
}

impl Records {
    pub fn new(named: Vec<String>, times: &[String], takes_all: bool) -> Self {
        let (is_time, is_met) =
            (named.iter().map(|name| times.contains(name)).collect(), vec![false; named.len()]);
        Self { fields: Fields::new(named, true), is_time, is_met, takes_all, others: IndexSet::new() }
    }

    /// The named fields that some record had.
    pub fn met(&self) -> impl Iterator<Item = &str> {
        self.fields.paths().iter().zip(&self.is_met).filter(|(_, is_met)| **is_met).map(|(name, _)| &**name)
    }

    /// A column for each field met so far, or else the place of a record that is at fault, and words for it.
    pub fn read<'a>(&mut self, records: impl Iterator<Item = &'a str>) -> Result<Table, (usize, String)> {
        let (mut columns, mut rows) = (Vec::<LargeStringBuilder>::new(), 0);
        for record in records {
            let record = checked(record, MAX_DEPTH).map_err(|problem| (rows, problem))?;
            let cells = self.cells(&record);
            columns.resize_with(cells.len(), || LargeStringBuilder::with_capacity(0, 0));
            for (place, (column, cell)) in columns.iter_mut().zip(cells).enumerate() {
                let Some(cell) = cell else { continue };
                self.is_met.get_mut(place).into_iter().for_each(|is_met| *is_met = true);
                column.append_nulls(rows - column.len());
                column.append_option(if self.is_time.get(place) == Some(&true) {
                    cell.exact_text()
                } else {
                    cell.text()
                });
            }
            rows += 1;
        }
        let columns = self.fields.paths().iter().zip(columns).enumerate();
        let columns = columns.filter(|(place, _)| self.is_met.get(*place) != Some(&false)).map(
            |(_, (name, mut column))| {
                column.append_nulls(rows - column.len());
                Column::new(&**name, Arc::new(column.finish()))
            },
        );
        Ok(Table::new(columns.collect(), rows))
    }

    fn cells<'a>(&mut self, record: &'a str) -> Vec<Option<Cell<'a>>> {
        let (mut cells, known) = (Vec::new(), self.others.len());
        self.fields.read(record, &mut cells, &mut |path| {
            if !self.others.contains(path) {
                self.others.insert(path.to_owned());
            }
        });
        if self.takes_all && self.others.len() > known {
            // One that stands for a named field has that field's column.
            let named: Vec<_> =
                self.fields.paths()[..self.is_met.len()].iter().map(|name| folded(name)).collect();
            let new = self
                .others
                .iter()
                .skip(known)
                .filter(|path| !path.trim().is_empty() && !named.contains(&folded(path)));
            new.for_each(|path| self.fields.add(path));
            self.fields.read(record, &mut cells, &mut |_| ());
        }
        cells
    }
}

pub(super) fn checked(record: &str, max_depth: usize) -> Result<std::borrow::Cow<'_, str>, String> {
    let record = ettflow_values::text::trimmed(record);
    let tidy = json::tidy(record, max_depth).map_err(|_| "is nested too deeply".to_owned())?;
    match serde_json::from_str::<&RawValue>(&tidy) {
        Ok(_) if tidy.starts_with('{') => Ok(tidy),
        Ok(_) => Err(format!("is {}, not an object", shortened(&quoted(record)))),
        Err(error) => {
            let why = error.to_string();
            let why = why.rsplit_once(" at line").map_or(&*why, |(why, _)| why);
            Err(format!("is not JSON ({why} at character {}): {}", error.column(), quoted(record)))
        }
    }
}
