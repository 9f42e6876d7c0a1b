//! From a row for each tag to a column for each, in which a key's latest values are carried.

use arrow_array::BooleanArray;
use arrow_select::nullif::nullif;
use ettflow_values::field;
use hashbrown::HashMap;

use super::{Memory, Need, Step, Uses, carry};
use crate::{
    Pass, Result,
    decode::VALUE,
    hook::Hooks,
    spec::{Builds, Names, Whole},
    table::{Column, Table},
};

options! {
    pub struct Options {
        column: String,
        into: Names,
        key: Names,
        value: String = VALUE,
        max_keys: Whole<1> = (crate::limits::KEYS),
    }
}

struct Pivot {
    options: Options,
    carry: Box<dyn Step>,
    /// Whether its columns are read only as names, and so the values are.
    has_names: bool,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, hooks: &dyn Hooks) -> Result<Box<dyn Step>> {
        let Self { into: column, key, max_keys, .. } = self.clone();
        let carry = carry::Options { column, key, initial: None, max_keys }.build(hooks)?;
        Ok(Box::new(Pivot { options: self, carry, has_names: false }))
    }
}

impl Step for Pivot {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let Options { column, into, value, .. } = &self.options;
        let (table, (tags, cells)) = pass.sift(table, |table, pass| {
            Ok((table.column(column)?.names(pass)?, table.column(value)?.tidied(pass)?))
        })?;
        let mut known = HashMap::new();
        let mut place = |tag| {
            *known
                .entry(tag)
                .or_insert_with(|| field::find(tag, into.iter().map(String::as_str)).first().copied())
        };
        // A row with no value says nothing new.
        let places: Vec<_> = tags.iter().zip(cells.iter()).map(|(tag, cell)| place(cell.and(tag)?)).collect();
        let mut table = table.filter(places.iter().map(Option::is_some).collect::<Vec<_>>())?;
        let values = table.column(value)?.plain()?;
        for (at, name) in into.iter().enumerate() {
            let is_other: BooleanArray = places.iter().flatten().map(|&place| Some(place != at)).collect();
            table.put(Column::new(&**name, nullif(&values.values, &is_other)?));
        }
        self.carry.apply(table, pass)
    }

    fn uses(&self) -> Uses {
        let Options { column, into, key, value, .. } = &self.options;
        let reads = [Need::text(column), Need { name: value.clone(), is_text: self.has_names }];
        Uses { makes: into.to_vec(), ..Uses::keyed(key, reads) }
    }

    fn precedes(&mut self, later: &[Need]) {
        self.has_names = later.iter().all(|need| need.is_text || !self.options.into.contains(&need.name));
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.carry.memory()
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        self.carry.memory_mut()
    }
}
