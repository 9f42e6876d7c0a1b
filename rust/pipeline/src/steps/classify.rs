//! A stream's classifier, as the step that adds a column of symbols.

use ettflow_values::shift::Shift;

use super::{Memory, Step, Uses};
use crate::{
    Later, Pass, Result,
    classify::{Classifier, Symbol},
    hook::Hooks,
    spec::Builds,
    table::{Column, Table},
};

pub const SYMBOL: &str = "symbol";
pub const OPTION: &str = "classifier";

options! {
    pub struct Options {
        classifier: Symbol,
        into: String = SYMBOL,
    }
}

struct Classify {
    classifier: Box<dyn Classifier>,
    into: String,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, hooks: &dyn Hooks) -> Result<Box<dyn Step>> {
        Ok(Box::new(Classify { classifier: self.classifier.build(hooks)?, into: self.into }))
    }
}

impl Step for Classify {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (mut table, symbols) = pass.sift(table, |table, pass| self.classifier.classify(table, pass))?;
        table.put(Column::new(&*self.into, symbols.plain()?));
        Ok(table)
    }

    fn uses(&self) -> Uses {
        Uses {
            reads: self.classifier.needs(),
            makes: vec![self.into.clone()],
            has_hook: self.classifier.hook().is_some(),
            ..Uses::default()
        }
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.classifier.hook().is_some_and(|hook| hook.has_state()).then_some(self)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        self.memory().is_some().then_some(self)
    }
}

/// That of its hook, which the [`Pass`] takes back after a failure.
impl Memory for Classify {
    fn undo(&mut self) {}

    fn forget(&mut self, _: i64) -> usize {
        0
    }

    fn shift(&mut self, _: Shift) {}

    fn clear(&mut self) {}

    fn live_keys(&self) -> usize {
        0
    }

    fn save(&self) -> Result<Later<Vec<u8>>> {
        let state = self.classifier.hook().map(|hook| hook.snapshot()).transpose()?;
        Ok(Box::new(|| Ok(state.unwrap_or_default())))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.classifier.hook().map_or(Ok(()), |hook| hook.restore(saved))
    }
}
