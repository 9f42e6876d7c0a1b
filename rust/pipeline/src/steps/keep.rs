//! Keeps the rows in which a column has one of some values, compared as names.

use hashbrown::HashSet;

use super::{Need, Step, Uses};
use crate::{
    Error, Pass, Result,
    hook::Hooks,
    spec::{Builds, Name},
    table::Table,
};

options! {
    pub struct Options {
        column: String,
        values: Vec<Name>,
    }
}

struct Keep {
    column: String,
    /// The empty name stands for no value.
    names: HashSet<String>,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        if self.values.is_empty() {
            return Err(Error::Option("values must not be empty, or no row would be kept".into()));
        }
        let names = self.values.iter().map(|value| value.plain().unwrap_or_default()).collect();
        Ok(Box::new(Keep { column: self.column, names }))
    }
}

impl Step for Keep {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (table, names) = pass.sift(table, |table, pass| table.column(&self.column)?.names(pass))?;
        table.filter(
            names.iter().map(|name| self.names.contains(name.unwrap_or_default())).collect::<Vec<_>>(),
        )
    }

    fn uses(&self) -> Uses {
        Uses { reads: vec![Need::text(&self.column)], ..Uses::default() }
    }
}
