//! Classifiers, which give each row of a table its symbol. A new kind is a file, and a line in [`KINDS`].

mod bins;
mod joined;
mod time_of_day;

use std::sync::Arc;

use ettflow_values::joined::Shape;
use serde_json::json;

use crate::{
    Pass, Result,
    hook::{Hook, Hooks, Role},
    spec::{HookName, Json, Kind, Setting, object, wrong},
    steps::Need,
    table::{Table, Texts},
};

const KINDS: [Kind<Box<dyn Classifier>>; 3] = [
    Kind::of::<bins::Options>("bins"),
    Kind::of::<joined::Options>("joined"),
    Kind::of::<time_of_day::Options>("time_of_day"),
];

pub trait Classifier: Send + Sync {
    /// A null stands for a row that has no symbol.
    fn classify(&self, table: &Table, pass: &mut Pass) -> Result<Texts>;

    /// The columns that it is known to need.
    fn needs(&self) -> Vec<Need>;

    fn shape(&self) -> Shape {
        Shape::Single
    }

    fn hook(&self) -> Option<&Arc<dyn Hook>> {
        None
    }
}

/// The spec of a classifier: a column's name, a hook, a table with a type, or a list of those to join.
#[derive(Clone, Debug, PartialEq)]
pub struct Symbol(Json);

impl Symbol {
    pub fn column(&self) -> Option<&str> {
        self.0.as_str()
    }

    pub fn holds_hook(&self) -> bool {
        fn holds(symbol: &Json) -> bool {
            HookName::of(symbol).is_some()
                || symbol["parts"].as_array().is_some_and(|parts| parts.iter().any(holds))
        }
        holds(&self.0)
    }

    pub fn build(&self, hooks: &dyn Hooks) -> Result<Box<dyn Classifier>> {
        if let Some(column) = self.column() {
            return Ok(Box::new(OneColumn(column.to_owned())));
        }
        if let Some(HookName(name)) = HookName::of(&self.0) {
            return Ok(Box::new(Hooked(hooks.load(&name)?)));
        }
        let (kind, options) = Kind::find(&KINDS, "classifier", object(&self.0, "symbol")?)?;
        (kind.build)(&options, hooks)
    }
}

impl Setting for Symbol {
    fn read(given: &Json, name: &str) -> Result<Self> {
        match given {
            _ if given.is_string() || HookName::of(given).is_some() => Ok(Self(given.clone())),
            Json::Array(parts) => Self::read(&json!({"type": "joined", "parts": parts}), name),
            Json::Object(options) => Kind::respell(&KINDS, "classifier", options).map(Self),
            _ => Err(wrong(name, "a column's name, a list of them, Bins or a callable", given)),
        }
    }

    fn write(&self) -> Json {
        self.0.clone()
    }
}

struct OneColumn(String);

impl Classifier for OneColumn {
    fn classify(&self, table: &Table, pass: &mut Pass) -> Result<Texts> {
        table.column(&self.0)?.names(pass)
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::text(&self.0)]
    }
}

struct Hooked(Arc<dyn Hook>);

impl Classifier for Hooked {
    fn classify(&self, table: &Table, pass: &mut Pass) -> Result<Texts> {
        if table.is_empty() || pass.is_tentative() {
            return Ok(Texts::nulls(table.len()));
        }
        // The hook has seen every row by now, so a bad symbol fails the call, which takes that back.
        pass.call_for_column(&self.0, Role::Classifier, table)?.names(&mut Pass::plain())
    }

    fn needs(&self) -> Vec<Need> {
        Vec::new()
    }

    fn hook(&self) -> Option<&Arc<dyn Hook>> {
        Some(&self.0)
    }
}
