//! Several columns or classifiers as one symbol, which is null if any part is.

use std::sync::Arc;

use ettflow_values::joined::{SEPARATOR, Shape};

use super::{Classifier, Symbol};
use crate::{
    Error, Pass, Result,
    hook::{Hook, Hooks},
    spec::{Builds, Setting, wrong},
    steps::Need,
    table::{Table, Texts},
};

options! {
    pub struct Options {
        parts: Vec<Symbol>,
        separator: String = SEPARATOR,
    }
}

struct Joined {
    parts: Vec<Box<dyn Classifier>>,
    separator: String,
}

impl Builds<Box<dyn Classifier>> for Options {
    fn build(self, hooks: &dyn Hooks) -> Result<Box<dyn Classifier>> {
        if self.parts.is_empty() {
            return Err(Error::Option("a list of columns to join must not be empty".into()));
        }
        if self.separator.is_empty() || self.separator.starts_with('\\') {
            return Err(wrong(
                "separator",
                "text that does not begin with a backslash",
                &self.separator.write(),
            ));
        }
        if self.parts.iter().filter(|part| part.holds_hook()).count() > 1 {
            return Err(Error::Option(
                "only one part of a symbol may be a Python callable: let one give the whole".into(),
            ));
        }
        let parts = self.parts.iter().map(|part| part.build(hooks)).collect::<Result<_>>()?;
        Ok(Box::new(Joined { parts, separator: self.separator }))
    }
}

impl Classifier for Joined {
    fn classify(&self, table: &Table, pass: &mut Pass) -> Result<Texts> {
        // A hook comes last, so that it sees no row that another part rejects.
        let mut parts: Vec<_> = self.parts.iter().enumerate().collect();
        parts.sort_by_key(|(_, part)| part.hook().is_some());
        let mut symbols = vec![Texts::nulls(0); parts.len()];
        for (place, part) in parts {
            symbols[place] = part.classify(table, pass)?;
        }
        Ok(Texts::joined(symbols, &self.separator))
    }

    fn needs(&self) -> Vec<Need> {
        self.parts.iter().flat_map(|part| part.needs()).collect()
    }

    fn shape(&self) -> Shape {
        match &self.parts[..] {
            [only] => only.shape(),
            parts => Shape::Joined {
                parts: parts.iter().map(|part| part.shape()).collect(),
                separator: self.separator.clone(),
            },
        }
    }

    fn hook(&self) -> Option<&Arc<dyn Hook>> {
        self.parts.iter().find_map(|part| part.hook())
    }
}
