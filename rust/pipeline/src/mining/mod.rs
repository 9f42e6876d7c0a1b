//! Mining, for events that are read as a detector reads them.

mod labels;
mod notes;
mod shaping;

use std::sync::Arc;

use arrow_array::{Array, BooleanArray, Float64Array, Int64Array, StringArray};
use ettflow_mining::{self as mining, Finding, Findings, History, Progress};
use ettflow_values::crew;
use rayon::ThreadPoolBuilder;

pub use self::{labels::LabelTable, shaping::Shaping};
use crate::{
    Error, Pass, Result,
    detector::{Detector, Events},
    spec::{Duration, Name, Whole, wrong},
    table::{Column, Streams, Table},
};

options! {
    pub struct Options {
        label: Option<String>,
        before: Option<Duration>,
        min_precision: f64 = 0.3,
        normal: Vec<Name> = ["0", "false", "n", "no", "none", "normal", "ok", "-", "n/a"],
    }
}

pub struct Found {
    pub patterns: Table,
    pub text: String,
    /// What a reader of the patterns should know, a sentence or two each.
    pub notes: Vec<String>,
    pub shaping: Shaping,
}

impl Options {
    pub fn check(&self, detector: &Detector, has_label_table: bool) -> Result<()> {
        let refuse = |message: &str| Err(Error::Option(message.into()));
        if !(0.0..=1.0).contains(&self.min_precision) {
            Err(wrong("min_precision", "a share from 0 to 1, such as 0.3", &self.min_precision.into()))
        } else if self.before.as_ref().is_some_and(|before| before.nanos < 1_000_000) {
            refuse("before must be at least a millisecond")
        } else if detector.options.time.is_none() {
            refuse("mining needs a time column, since every pattern is bounded in time")
        } else if self.label.is_none() && !has_label_table {
            refuse("mining needs labels: name the column that has them, or give a second table")
        } else if self.before.is_none() && detector.options.key.is_empty() {
            refuse("give a key, if labels are of whole runs; or before, if they mark moments in a stream")
        } else {
            Ok(())
        }
    }
}

/// The detector says how to read the events. Its model plays no part.
pub fn mine(
    detector: &mut Detector,
    streams: Streams,
    label_table: Option<LabelTable>,
    options: &Options,
    (pass, progress): (&mut Pass, Progress<Error>),
) -> Result<Found> {
    options.check(detector, label_table.is_some())?;
    let given: Vec<_> = streams.iter().map(|(_, table)| table.clone()).collect();
    let events = detector.events(streams, pass)?;
    let history = history_of(&events)?;
    let mut notes = Vec::new();
    let tables = match label_table {
        Some(table) => vec![table],
        None => LabelTable::in_events(detector, given, &events.table, options, &mut notes)?,
    };
    let labels = labels::read(&tables, &detector.reader, &history, options, &mut notes)?;

    let pool = ThreadPoolBuilder::new()
        .num_threads(crew::threads(detector.options.threads.map(Whole::size)).min(256));
    let pool = pool.build().map_err(|error| Error::Limit(format!("no thread can be started: {error}")))?;
    let before = options.before.as_ref().map(|before| before.nanos);
    let how = mining::Options { before, min_precision: options.min_precision };
    let all = mining::mine(&history, labels, how, &pool, progress)?;

    notes.splice(..0, all.iter().flat_map(|findings| notes::on(findings, options)));
    let shaping = Shaping::new(&detector.options, &events, &history, &all)?;
    let preface = notes::preface(&history, options, &shaping, &notes);
    let text = mining::rules(&all, &history, &shaping.columns(), &preface);
    Ok(Found { patterns: listing(&all), text, notes, shaping })
}

fn history_of(events: &Events) -> Result<History<'_>> {
    let event = |row| {
        let time = events.starts.is_valid(row).then(|| events.starts.value(row));
        Some((events.key(row)?, events.symbols.get(row)?, time?))
    };
    match events.len() {
        0 => Err(Error::Data("there are no events to mine".into())),
        _ => Ok(History::new((0..events.table.len()).filter_map(event))?),
    }
}

fn listing(all: &[Findings]) -> Table {
    let rows = all.iter().flat_map(|findings| findings.patterns.iter().map(move |found| (findings, found)));
    let labels = StringArray::from_iter_values(rows.clone().map(|(findings, _)| &findings.label.name));
    let found = || rows.clone().map(|(_, found)| found);
    let texts = |of: fn(&Finding) -> &String| Arc::new(StringArray::from_iter_values(found().map(of)));
    let counts =
        |of: fn(&Finding) -> u32| Arc::new(Int64Array::from_iter_values(found().map(of).map(i64::from)));
    let floats = |of: fn(&Finding) -> f64| Arc::new(Float64Array::from_iter_values(found().map(of)));
    let flags = |of: fn(&Finding) -> bool| Arc::new(BooleanArray::from(Vec::from_iter(found().map(of))));
    Table::of([
        Column::new("label", Arc::new(labels)),
        Column::new("pattern", texts(|found| &found.words)),
        Column::new("support", counts(|found| found.figures.right)),
        Column::new("precision", floats(|found| found.figures.precision())),
        Column::new("recall", floats(|found| found.figures.recall())),
        Column::new("lead", floats(|found| found.figures.lead as f64 / 1e9)),
        Column::new("chance", floats(|found| found.figures.chance)),
        Column::new("warns", flags(|found| found.figures.is_warning())),
        Column::new("active", flags(|found| found.is_strong)),
        Column::new("message", texts(|found| &found.sentence)),
    ])
}
