//! A stream's classifier, as the step that adds the column `symbol`.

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
    }
}

struct Classify(Box<dyn Classifier>);

impl Builds<Box<dyn Step>> for Options {
    fn build(self, hooks: &dyn Hooks) -> Result<Box<dyn Step>> {
        Ok(Box::new(Classify(self.classifier.build(hooks)?)))
    }
}

impl Step for Classify {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (mut table, symbols) = pass.sift(table, |table, pass| self.0.classify(table, pass))?;
        table.put(Column::new(SYMBOL, symbols.plain()?));
        Ok(table)
    }

    fn uses(&self) -> Uses {
        Uses {
            reads: self.0.needs(),
            makes: vec![SYMBOL.into()],
            has_hook: self.0.hook().is_some(),
            ..Uses::default()
        }
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.0.hook().is_some_and(|hook| hook.has_state()).then_some(self)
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
        let state = self.0.hook().map(|hook| hook.snapshot()).transpose()?;
        Ok(Box::new(|| Ok(state.unwrap_or_default())))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.0.hook().map_or(Ok(()), |hook| hook.restore(saved))
    }
}
