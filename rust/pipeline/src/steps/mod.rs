//! Steps, each from a table to a table. A new kind is a file, and a line in [`KINDS`].

mod carry;
mod chain;
mod changes;
mod classify;
mod formula;
mod keep;
mod latest;
mod lookup;
mod pattern;
mod pivot;
mod regression;
mod runs;
mod signal;
pub(crate) mod template;
mod unpivot;
mod window;

use ettflow_values::{joined::Shape, shift::Shift};

pub use self::chain::{Chain, Preprocess, STREAM_COLUMN};
use crate::{
    Later, Pass, Result,
    hook::Hooks,
    spec::{Builds, HookName, Json, Kind, Setting, object, wrong},
    table::Table,
};

const KINDS: [Kind<Box<dyn Step>>; 13] = [
    Kind::of::<keep::Options>("keep"),
    Kind::of::<changes::Options>(changes::KIND),
    Kind::of::<lookup::Options>("lookup"),
    Kind::of::<carry::Options>(carry::KIND),
    Kind::of::<regression::Regress>(regression::REGRESSION),
    Kind::of::<regression::Forecast>(regression::FORECAST),
    Kind::of::<regression::Outlier>(regression::OUTLIER),
    Kind::of::<window::Options>(window::KIND),
    Kind::of::<pattern::Options>("pattern"),
    Kind::of::<pivot::Options>("pivot"),
    Kind::of::<unpivot::Options>("unpivot"),
    Kind::of::<runs::Options>("runs"),
    Kind::of::<template::Options>(template::KIND),
];

/// It takes rows in the order given, and how they are cut into calls does not change its output.
pub trait Step: Send + Sync {
    /// After an error, and after a rehearsal, its memory is as it was.
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table>;

    fn uses(&self) -> Uses;

    /// Tells it which columns are read after it, and how.
    fn precedes(&mut self, _later: &[Need]) {}

    /// Has it keep what it learns in a model, which gives the learner for a column.
    fn learn_into(&mut self, _learner_for: &mut dyn FnMut(&str) -> template::Shared) {}

    fn memory(&self) -> Option<&dyn Memory> {
        None
    }

    fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        None
    }
}

/// What a step keeps between calls.
pub trait Memory {
    /// Takes back the latest call, at a cost in proportion to that call's rows.
    fn undo(&mut self);
    /// Frees the keys that were last seen when the clock was before a time, and gives their number.
    fn forget(&mut self, before: i64) -> usize;
    /// Moves the times that it holds.
    fn shift(&mut self, shift: Shift);
    fn clear(&mut self);
    fn live_keys(&self) -> usize;
    fn save(&self) -> Result<Later<Vec<u8>>>;
    fn restore(&mut self, saved: &[u8]) -> Result<()>;
}

/// A column that something reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub name: String,
    /// It is read as names, so a file's `007` must not become 7.
    pub is_text: bool,
}

impl Need {
    pub fn text(name: &str) -> Self {
        Self { name: name.to_owned(), is_text: true }
    }

    pub fn any(name: &str) -> Self {
        Self { name: name.to_owned(), is_text: false }
    }
}

/// What a step does with columns.
#[derive(Default)]
pub struct Uses {
    pub reads: Vec<Need>,
    /// Those that it adds or replaces.
    pub makes: Vec<String>,
    /// Those of `reads` whose gaps it fills with their own earlier values.
    pub fills: Vec<String>,
    /// Those by which its memory is split: none for one over all rows, and None if it has no memory.
    pub key: Option<Vec<String>>,
    /// It gives the table to a hook, which may read any column.
    pub has_hook: bool,
    /// It reads every column that there is.
    pub reads_all: bool,
}

impl Uses {
    fn keyed(key: &[String], reads: impl IntoIterator<Item = Need>) -> Self {
        let reads = key.iter().map(|name| Need::text(name)).chain(reads).collect();
        Self { reads, key: Some(key.to_vec()), ..Self::default() }
    }
}

/// That of a step's key, if it has one.
fn shape_of(key: &[String]) -> Option<Shape> {
    (!key.is_empty()).then(|| Shape::of_key(key.len()))
}

/// The spec of a step: a hook, a table with a type, or `{"classifier": ...}` for one that adds a symbol.
#[derive(Clone, Debug, PartialEq)]
pub struct StepSpec(Json);

impl StepSpec {
    pub fn hook(&self) -> Option<HookName> {
        HookName::of(&self.0)
    }

    pub fn holds_hook(&self) -> bool {
        self.hook().or_else(|| HookName::of(&self.0["condition"])).is_some()
    }

    /// Its `type`, if it is built in.
    pub fn kind(&self) -> Option<&str> {
        self.0["type"].as_str()
    }

    /// If it is a `changes` step that lacks some of these columns, the same with them.
    fn also_watching<'a>(&self, fields: impl Iterator<Item = &'a String>) -> Option<Self> {
        let mut wider = Some(self).filter(|step| step.kind() == Some(changes::KIND))?.clone();
        let columns = wider.0["column"].as_array_mut()?;
        for field in fields.map(Setting::write) {
            columns.extend((!columns.contains(&field)).then_some(field));
        }
        (wider != *self).then_some(wider)
    }

    /// It must not be a hook.
    pub fn build(&self, hooks: &dyn Hooks) -> Result<Box<dyn Step>> {
        if self.0.get(classify::OPTION).is_some() {
            return classify::Options::read(&self.0, "it")?.build(hooks);
        }
        let (kind, options) = Kind::find(&KINDS, "step", object(&self.0, "a step")?)?;
        (kind.build)(&options, hooks)
    }
}

impl Setting for StepSpec {
    fn read(given: &Json, _: &str) -> Result<Self> {
        Ok(Self(match given.as_object() {
            Some(_) if HookName::of(given).is_some() => given.clone(),
            Some(options) if options.contains_key(classify::OPTION) && !options.contains_key("type") => {
                classify::Options::read(given, "it")?.write()
            }
            Some(options) => Kind::respell(&KINDS, "step", options)?,
            None => {
                return Err(wrong(
                    "a step",
                    "a callable from a table to a table, or a table of its type and options",
                    given,
                ));
            }
        }))
    }

    fn write(&self) -> Json {
        self.0.clone()
    }
}

pub(crate) use classify::SYMBOL;
pub(crate) use template::Lexicon;
