//! Written rules, fed from tables of any types.

mod steps;

use std::sync::Arc;

use ettflow_rules::{self as rules, Engine, Journaled, Limits, Output, Plan, Slice};
use ettflow_store::{latest as stored, open};
use ettflow_values::{
    shift::Shift,
    time::TimeReader,
    wording::{grouped, listed, quoted},
};

pub use self::steps::{Steps, needs_of};
use crate::{
    Error, Later, Pass, Result,
    spec::{Declared, Object, Whole, time_reader},
    table::{Column, Table},
};

pub const TIME_COLUMN: &str = "_time";

choice! {
    /// What to do with an event before the time reached.
    pub enum Late { "raise" => Raise, "retime" => Retime }
}

choice! {
    pub enum Overflow { "raise" => Raise, "drop" => Drop }
}

pub type Limit = Whole<1, 1_000_000_000>;

options! {
    pub struct Options {
        max_partial_matches: Limit = 1_000_000,
        max_keys: Limit = (crate::limits::HEAVY_KEYS),
        max_burst: Whole<1, 1_000_000_000_000_000_000> = 20_000_000,
        overflow: Overflow = "raise",
        late: Late = "raise",
        time_unit: String = "s",
        time_format: Option<String>,
        timezone: String = "UTC",
        threads: Option<Whole<1>>,
    }
}

pub struct Rules {
    pub text: String,
    pub options: Options,
    pub reader: TimeReader,
    pub steps: Steps,
    engine: Journaled<Engine>,
}

/// Events of one stream.
pub struct Given {
    pub stream: String,
    pub table: Table,
    /// The column of their times.
    pub time: String,
}

/// The text of a file of rules.
pub fn decoded(file: &[u8]) -> Result<&str> {
    str::from_utf8(file).map(|text| text.trim_start_matches('\u{feff}')).map_err(|error| {
        let line = 1 + file[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        Error::Rule(format!("line {line} is not text in UTF-8: save the file with that encoding"))
    })
}

impl Options {
    fn limits(&self) -> Limits {
        let (partial_matches, keys, burst) =
            (self.max_partial_matches.size(), self.max_keys.size(), self.max_burst.size());
        Limits::new(
            partial_matches,
            keys,
            burst,
            self.overflow == Overflow::Drop,
            self.threads.map(Whole::size),
        )
    }
}

impl Rules {
    pub fn new(text: &str, options: Options) -> Result<Self> {
        let reader = time_reader(&options.time_unit, &options.time_format, &options.timezone)?;
        let plan = Arc::new(Plan::new(text)?);
        let (steps, engine) = (Steps::new(&plan)?, Journaled::new(Engine::new(plan, options.limits())));
        Ok(Self { text: text.to_owned(), options, reader, steps, engine })
    }

    pub fn load(file: &[u8], overrides: &Object) -> Result<Self> {
        let stored::Rules { options, text, engine, steps } = open::rules(file)?;
        let rules = Self::new(&text, Options::from_stored(&options, overrides)?);
        let mut rules = rules
            .map_err(|error| if let Error::Rule(_) = error { Error::corrupted(error) } else { error })?;
        let engine = Engine::restore(Arc::clone(rules.engine().plan()), rules.options.limits(), engine)?;
        rules.steps.restore(&steps)?;
        Ok(Self { engine: Journaled::new(engine), ..rules })
    }

    pub fn save(&self) -> Result<Later<Vec<u8>>> {
        let (options, text) = (self.options.to_object(), self.text.clone());
        let (engine, steps) = (self.engine.later(), self.steps.save()?);
        Ok(Box::new(|| {
            Ok(stored::Rules { options, text, engine: engine().store(), steps: steps()? }.into_bytes()?)
        }))
    }

    pub fn copy(&self) -> Result<Self> {
        let (text, options, reader) = (self.text.clone(), self.options.clone(), self.reader.clone());
        let mut steps = Steps::new(self.engine().plan())?;
        steps.adopt(&self.steps)?;
        Ok(Self { text, options, reader, steps, engine: Journaled::new(self.engine().clone()) })
    }

    pub fn engine(&self) -> &Engine {
        self.engine.state()
    }

    /// The streams that events may be given for, with their numbers.
    pub fn streams(&self) -> impl Iterator<Item = (usize, &rules::Stream)> {
        self.engine().plan().streams.iter().enumerate().filter(|(_, stream)| !stream.is_inner)
    }

    pub fn stream(&self, name: &str) -> Result<(usize, &rules::Stream)> {
        self.streams().find(|(_, stream)| stream.name == name).ok_or_else(|| {
            let inputs =
                self.streams().filter(|(_, stream)| stream.is_input()).map(|(_, stream)| &*stream.name);
            Error::Data(format!(
                "the rules have no stream {}; their inputs are {}",
                quoted(name),
                listed(inputs)
            ))
        })
    }

    /// A stream's events in its declared types, less the rows that do not fit.
    pub fn typed(&self, given: Given, pass: &mut Pass) -> Result<rules::Table> {
        let (number, stream) = self.stream(&given.stream)?;
        let read = |table: &Table, pass: &mut Pass| {
            let times = table.column(&given.time)?.times(&self.reader, pass)?;
            let columns = stream.fields.iter().map(|field| table.column(&field.name)?.typed(&field.ty, pass));
            let columns = columns.collect::<Result<_>>()?;
            if !pass.is_strict() {
                for field in self.engine().plan().key_fields(number) {
                    let keys = table.column(&field.name)?.written(pass)?;
                    pass.limit_lengths("key", keys.iter());
                }
            }
            Ok(rules::Table { stream: number, times, columns })
        };
        pass.sift(given.table, read).map(|(_, typed)| typed).map_err(|error| in_stream(error, &given.stream))
    }

    /// Takes events through their stream's steps, which remember them.
    pub fn shape(&mut self, given: Given, pass: &mut Pass) -> Result<Given> {
        let stream = given.stream.clone();
        self.steps.apply(given, &self.reader, pass).map_err(|error| in_stream(error, &stream))
    }

    /// Handles events in time order, and fires the timers between them. After an error, it is as it was.
    pub fn process(&mut self, given: Vec<Given>, pass: &mut Pass) -> Result<Output> {
        let mut streams = Vec::new();
        let shaped = given
            .into_iter()
            .map(|given| self.shape(given, pass).inspect(|shaped| streams.push(shaped.stream.clone())));
        let output = shaped.collect::<Result<_>>().and_then(|shaped| self.process_shaped(shaped, pass));
        output.inspect_err(|_| streams.iter().for_each(|stream| self.steps.undo(stream)))
    }

    /// As [`Self::process`], for events that have been through their steps.
    pub fn process_shaped(&mut self, given: Vec<Given>, pass: &mut Pass) -> Result<Output> {
        let tables = given.into_iter().map(|given| self.typed(given, pass)).collect::<Result<_>>()?;
        if pass.is_rehearsal() {
            return Ok(Output::default());
        }
        pass.confirm()?;
        let slice = Slice { tables, until: None, retimes: self.options.late == Late::Retime };
        let output = self.engine.apply(&slice).map_err(|error| match error {
            rules::Error::Late { table, .. } => {
                let stream = &self.engine().plan().streams[slice.tables[table].stream];
                Error::from(error).within(format!("stream {}", quoted(&stream.name)))
            }
            other => other.into(),
        })?;
        if output.skipped > 0 {
            let message = || {
                format!(
                    "skipped {} of the events, for lack of a time or a partition key",
                    grouped(output.skipped)
                )
            };
            pass.warn(message).inspect_err(|_| self.engine.undo())?;
        }
        Ok(output)
    }

    /// Lets time pass with no event.
    pub fn advance(&mut self, time: i64) -> Result<Output> {
        Ok(self.engine.apply(&Slice { tables: Vec::new(), until: Some(time), retimes: false })?)
    }

    /// Frees the keys and groups that have been silent since a time, and gives their number.
    pub fn forget(&mut self, before: i64) -> Result<usize> {
        let (engine, freed) = self.engine().forgetting(before)?;
        self.engine = Journaled::new(engine);
        Ok(freed + self.steps.forget(before))
    }

    /// Moves the times that it holds.
    pub fn shift(&mut self, shift: Shift) {
        self.engine.state_mut().shift(shift);
    }

    /// Goes on from the rules before an edit, and gives the names of the queries that kept their state.
    pub fn adopt(&mut self, old: &Self) -> Result<Vec<String>> {
        self.steps.adopt(&old.steps)?;
        let (engine, kept) = self.engine().succeeding(old.engine());
        self.engine = Journaled::new(engine);
        let queries = self.engine().plan().queries.iter().zip(kept);
        Ok(queries.filter(|&(_, is_kept)| is_kept).map(|(query, _)| query.name.clone()).collect())
    }
}

fn in_stream(error: Error, stream: &str) -> Error {
    match error {
        Error::Cell(mut cell) => {
            cell.stream = Some(stream.to_owned());
            Error::Cell(cell)
        }
        other => other.within(format!("stream {}", quoted(stream))),
    }
}

/// The rows that a stream got: its fields, and then their time.
pub fn table_of(stream: &rules::Stream, rows: &rules::Rows) -> Table {
    let names = stream.fields.iter().map(|field| &*field.name).chain([TIME_COLUMN]);
    Table::new(
        names.zip(&rows.columns).map(|(name, values)| Column::new(name, values.clone())).collect(),
        rows.count(),
    )
}
