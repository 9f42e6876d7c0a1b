//! A detector's steps, classifier and key as `@step`s, so that the rules take the same raw events.

use ettflow_mining::{Columns, Findings, History};
use indexmap::IndexSet;
use serde_json::json;

use crate::{
    Pass, Result,
    detector::{Events, Options},
    spec::{Json, Setting},
    steps::{SYMBOL, StepSpec, template},
};

const JOINED_KEY: &str = "joined_key";
/// Where the key has the usual name for it.
const OTHER_SYMBOL: &str = "event";

pub struct Shaping {
    /// The fields that the patterns read.
    pub key: Option<String>,
    pub symbol: String,
    /// The detector's own steps, with what they have learned.
    pub learned: Json,
    steps: Vec<String>,
    /// A file holds no code, so with any hook it has no steps at all.
    pub(super) is_left_to_hooks: bool,
}

impl Shaping {
    pub(super) fn new(
        options: &Options,
        events: &Events,
        history: &History,
        all: &[Findings],
    ) -> Result<Self> {
        let patterns = all.iter().flat_map(|findings| &findings.patterns);
        let named = patterns.flat_map(|found| found.pattern.symbols()).map(|symbol| history.name_of(symbol));
        let named: IndexSet<_> = named.collect();
        let steps = options.preprocess.steps.iter().map(|step| as_learned(step, events, &named));
        let mut steps = steps.collect::<Result<Vec<_>>>()?;
        let learned = steps.clone().into();
        let key = match &options.key[..] {
            [] | [_] => options.key.first().cloned(),
            parts => {
                steps.push(json!({"classifier": parts, "into": JOINED_KEY}));
                Some(JOINED_KEY.into())
            }
        };
        let symbol = options.symbol.column().unwrap_or_else(|| {
            let into = if key.as_deref() == Some(SYMBOL) { OTHER_SYMBOL } else { SYMBOL };
            steps.push(json!({"classifier": options.symbol.write(), "into": into}));
            into
        });
        let is_left_to_hooks = options.symbol.holds_hook() || options.preprocess.holds_hook();
        let steps = steps.iter().filter(|_| !is_left_to_hooks).map(Json::to_string).collect();
        Ok(Self { key, symbol: symbol.to_owned(), learned, steps, is_left_to_hooks })
    }

    pub(super) fn columns(&self) -> Columns<'_> {
        Columns { key: self.key.as_deref(), symbol: &self.symbol, steps: &self.steps }
    }
}

/// A template depends on the first line of its kind, so a step must be told those that the patterns name.
fn as_learned(step: &StepSpec, events: &Events, named: &IndexSet<&str>) -> Result<Json> {
    let mut written = step.write();
    if let (Some(template::KIND), Some(column)) = (step.kind(), written["into"].as_str())
        && let Some(column) = events.table.find(column)?
    {
        let templates = column.written(&mut Pass::plain())?;
        let is_named = |row: &usize| events.symbols.get(*row).is_some_and(|symbol| named.contains(symbol));
        let wanted = IndexSet::<_>::from_iter(
            (0..templates.len()).filter(is_named).filter_map(|row| templates.get(row)),
        );
        let all = IndexSet::<_>::from_iter(templates.iter().flatten());
        written["known"] = json!(template::deciding(&Vec::from_iter(all), &Vec::from_iter(wanted)));
    }
    Ok(written)
}
