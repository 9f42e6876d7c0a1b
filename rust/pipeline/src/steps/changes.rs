//! Keeps a row only if its value differs from its key's previous one, since sensors repeat their state.

use ettflow_values::interrupt;

use super::{
    Memory, Step, Uses,
    latest::{Groups, Latest, Values},
};
use crate::{
    Pass, Result,
    classify::{Classifier, Symbol},
    hook::{Hooks, NoHooks},
    spec::{Builds, Names, Whole},
    table::Table,
};

pub const KIND: &str = "changes";

options! {
    pub struct Options {
        column: Vec<Symbol>,
        key: Names,
        max_keys: Whole<1> = (crate::limits::KEYS),
    }
}

struct Changes {
    fields: Vec<Box<dyn Classifier>>,
    latest: Latest,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        let fields = self.column.iter().map(|field| field.build(&NoHooks)).collect::<Result<Vec<_>>>()?;
        let shapes = fields.iter().map(|field| field.shape()).collect();
        Ok(Box::new(Changes {
            latest: Latest::new(KIND, self.key, self.max_keys.size(), fields.len(), shapes)?,
            fields,
        }))
    }
}

impl Step for Changes {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        self.latest.begin();
        let (table, (fields, keys)) = pass.sift(table, |table, pass| {
            let fields =
                self.fields.iter().map(|field| field.classify(table, pass)).collect::<Result<Vec<_>>>()?;
            Ok((fields, self.latest.keys(table, pass)?))
        })?;
        if pass.is_rehearsal() {
            return Ok(table);
        }
        let groups = Groups::new(keys.as_ref(), table.len())?;
        let before = self.latest.held(&groups)?;
        let mut now: Vec<Option<&str>> = before.iter().flatten().map(Option::as_deref).collect();
        let is_kept = |(row, group): (usize, &Option<usize>)| {
            interrupt::check_at(row)?;
            let Some(group) = group else { return Ok(true) };
            let (mut repeats, mut changes) = (false, false);
            for (field, held) in fields.iter().zip(&mut now[group * fields.len()..]) {
                if let Some(value) = field.get(row) {
                    *if held.replace(value) == Some(value) { &mut repeats } else { &mut changes } = true;
                }
            }
            Ok(changes || !repeats)
        };
        let table =
            table.filter(groups.of_row.iter().enumerate().map(is_kept).collect::<Result<Vec<_>>>()?)?;
        let after = now
            .chunks(fields.len())
            .map(|values| values.iter().map(|value| value.map(Box::from)).collect::<Values>());
        self.latest.hold(&groups, after, self.latest.types.clone(), pass.clock)?;
        Ok(table)
    }

    fn uses(&self) -> Uses {
        Uses::keyed(&self.latest.key, self.fields.iter().flat_map(|field| field.needs()))
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&self.latest)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        Some(&mut self.latest)
    }
}
