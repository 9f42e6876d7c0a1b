//! Turns a message into a stable symbol, by masking what varies in it.

mod learner;
mod lexicon;
mod masking;
mod repeats;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use arrow_array::{
    Int32Array,
    builder::{ArrayBuilder, LargeStringBuilder},
    cast::AsArray,
};
use arrow_select::take::take;
use ettflow_values::{interrupt, shift::Shift};

pub use self::lexicon::{Lexicon, Shared};
use self::{masking::Masked, repeats::Repeats};
use super::{Memory, Need, Step, Uses};
use crate::{
    Later, Pass, Result,
    hook::Hooks,
    spec::Builds,
    table::{Column, Table, Texts},
};

pub const KIND: &str = "template";

options! {
    pub struct Options {
        column: String = "message",
        into: String = "template",
        known: Vec<String> = [],
    }
}

struct Template {
    options: Options,
    learner: Shared,
    /// It holds the learner unless a model does, which then saves and restores it.
    own: Option<Lexicon>,
    /// How many templates there were before the latest call.
    before: Option<usize>,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        let mut own = Lexicon::default();
        Ok(Box::new(Template {
            learner: own.learner(&self.into),
            own: Some(own),
            options: self,
            before: None,
        }))
    }
}

/// Of the templates that a step gave, oldest first, those that another must know to give `wanted` to the same lines.
pub fn deciding<'a>(templates: &[&'a str], wanted: &[&str]) -> Vec<&'a str> {
    let mut masked = Masked::default();
    let mut group = |template: &str| {
        masked.read(template);
        learner::group_of(&masked)
    };
    let groups: Vec<_> = wanted.iter().map(|template| group(template)).collect();
    templates.iter().copied().filter(|template| groups.contains(&group(template))).collect()
}

impl Template {
    fn symbols(&mut self, lines: &Texts) -> Result<Column> {
        let (mut learner, mut masked) = (self.learner.lock(), Masked::default());
        let (mut symbols, mut repeats) = (LargeStringBuilder::new(), Repeats::default());
        let mut codes = Vec::with_capacity(lines.len());
        self.before = Some(learner.len());
        for known in if learner.len() == 0 { &self.options.known[..] } else { &[] } {
            masked.read(known);
            learner.symbol(&masked);
        }
        for (row, line) in lines.iter().map(Option::unwrap_or_default).enumerate() {
            interrupt::check_at(row)?;
            codes.push(repeats.code(line, || {
                masked.read(line);
                symbols.append_option((!masked.text.is_empty()).then(|| learner.symbol(&masked)));
                symbols.len() as i32 - 1
            }));
        }
        let symbols = take(&symbols.finish(), &Int32Array::from(codes), None)?;
        Ok(Column::new(&*self.options.into, Texts::Large(symbols.as_string().clone()).plain()?))
    }
}

impl Step for Template {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        self.before = None;
        let (mut table, lines) =
            pass.sift(table, |table, pass| table.column(&self.options.column)?.written(pass))?;
        let symbols = self.symbols(&lines);
        if symbols.is_err() || pass.is_rehearsal() {
            self.undo();
        }
        table.put(symbols?);
        pass.lines = Some(self.options.column.clone());
        Ok(table)
    }

    fn uses(&self) -> Uses {
        Uses {
            makes: vec![self.options.into.clone()],
            ..Uses::keyed(&[], [Need::text(&self.options.column)])
        }
    }

    fn learn_into(&mut self, learner_for: &mut dyn FnMut(&str) -> Shared) {
        (self.learner, self.own, self.before) = (learner_for(&self.options.into), None, None);
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        Some(self)
    }
}

/// Templates belong to no key and no run, so only `undo` drops any.
impl Memory for Template {
    fn undo(&mut self) {
        if let Some(before) = self.before.take() {
            self.learner.lock().truncate(before);
        }
    }

    fn forget(&mut self, _: i64) -> usize {
        0
    }

    fn shift(&mut self, _: Shift) {}

    fn clear(&mut self) {
        self.before = None;
    }

    fn live_keys(&self) -> usize {
        0
    }

    fn save(&self) -> Result<Later<Vec<u8>>> {
        Ok(self.own.as_ref().map_or_else(|| Box::new(|| Ok(Vec::new())) as _, Lexicon::save))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        if let Some(own) = &mut self.own {
            own.replace(&Lexicon::open(saved)?);
        }
        self.before = None;
        Ok(())
    }
}
