//! From a column of labels, or a table of them, to the times at which each happened to each key.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::{Array, Int64Array};
use ettflow_mining::{History, LEAST_OCCURRENCES, Label};
use ettflow_values::{
    interrupt,
    time::TimeReader,
    wording::{grouped, listed, quoted},
};

use super::Options;
use crate::{
    Error, Pass, Result,
    detector::{Detector, Mode},
    table::{Table, Texts},
};

/// Each is a search of its own.
const MOST_LABELS: usize = 100;
/// That of a table with no column of labels.
const UNNAMED: &str = "failure";
/// These say only that something happened, so its column's name says what.
const FLAGS: [&str; 4] = ["1", "true", "y", "yes"];

/// Rows that may have labels, with the names of their columns.
pub struct LabelTable {
    pub table: Table,
    pub key: Vec<String>,
    /// Labels of whole runs need none.
    pub time: Option<String>,
    /// It is a second table, so each row is meant to tell of something.
    pub is_apart: bool,
}

impl LabelTable {
    /// The events as they were given if that will do, since a step may drop a row that has a label.
    pub(super) fn in_events(
        detector: &Detector,
        given: Vec<Table>,
        shaped: &Table,
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Self>> {
        let (key, time, chain) =
            (&detector.options.key, &detector.options.time, detector.chain(Mode::Detect));
        let label = options.label.as_deref().unwrap_or_default();
        let has = |table: &Table, name: &str| table.find(name).is_ok_and(|found| found.is_some());
        let given: Vec<_> = given.into_iter().filter(|table| has(table, label)).collect();
        let is_as_given =
            |name: &String| !chain.writes().contains(name) && given.iter().all(|table| has(table, name));
        let names = || key.iter().chain(time).chain(&options.label);
        let of = |table| Self { table, key: key.to_vec(), time: time.clone(), is_apart: false };
        if !given.is_empty() && !chain.reshapes() && names().all(is_as_given) {
            return Ok(given.into_iter().map(of).collect());
        }
        let count = |table: &Table| {
            let labels = table.column(label)?.names(&mut Pass::plain())?;
            Ok::<_, Error>(labels.iter().flatten().filter(|label| !is_normal(label, options)).count())
        };
        if let lost @ 1.. = given.iter().map(count).sum::<Result<usize>>()?.saturating_sub(count(shaped)?) {
            notes.push(format!("The steps dropped {} of the rows with a label.", grouped(lost)));
        }
        Ok(vec![of(shaped.clone())])
    }

    fn columns(
        &self,
        label: Option<&str>,
        reader: &TimeReader,
    ) -> Result<(Option<Texts>, Option<Int64Array>, Option<Texts>)> {
        let (table, pass) = (&self.table, &mut Pass::plain());
        let times = self.time.as_ref().map(|time| table.column(time)?.times(reader, pass)).transpose()?;
        Ok((
            table.keys(&self.key, pass)?,
            times,
            label.map(|label| table.column(label)?.names(pass)).transpose()?,
        ))
    }
}

fn is_normal(label: &str, options: &Options) -> bool {
    options.normal.iter().any(|word| word.plain().is_some_and(|word| word.eq_ignore_ascii_case(label)))
}

/// What becomes of the rows that have a label.
#[derive(Default)]
struct Marks {
    by_label: BTreeMap<String, Vec<(u32, i64)>>,
    /// For each value that has been met, whether it says that all is well.
    is_normal: BTreeMap<String, bool>,
    unknown_keys: BTreeSet<String>,
    blank: usize,
    unplaced: usize,
    out_of_reach: usize,
}

impl Marks {
    fn add(
        &mut self,
        table: &LabelTable,
        reader: &TimeReader,
        history: &History,
        options: &Options,
    ) -> Result<()> {
        let (keys, times, labels) = table.columns(options.label.as_deref(), reader)?;
        for row in 0..table.table.len() {
            interrupt::check_at(row)?;
            let Some(label) = labels.as_ref().map_or(Some(UNNAMED), |labels| labels.get(row)) else {
                self.blank += usize::from(table.is_apart && options.before.is_some());
                continue;
            };
            if !self.is_normal.contains_key(label) {
                self.is_normal.insert(label.to_owned(), is_normal(label, options));
            }
            if self.is_normal[label] {
                continue;
            }
            let name = keys.as_ref().map_or(Some(""), |keys| keys.get(row));
            let time = times.as_ref().filter(|times| times.is_valid(row)).map(|times| times.value(row));
            let Some(name) = name.filter(|_| time.is_some() || options.before.is_none()) else {
                self.unplaced += 1;
                continue;
            };
            let Some(key) = history.key_named(name) else {
                self.unknown_keys.insert(name.to_owned());
                continue;
            };
            let (first, last) = history.span_of(key);
            let time = time.unwrap_or(last);
            match &options.before {
                Some(before) if time < first || time > last.saturating_add(before.nanos) => {
                    self.out_of_reach += 1
                }
                _ => self.by_label.entry(label.to_owned()).or_default().push((key, time)),
            }
        }
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        let normal = Vec::from_iter(self.is_normal.iter().filter(|(_, is)| **is).map(|(label, _)| &**label));
        let (unknown, some) =
            (self.unknown_keys.len(), listed(self.unknown_keys.iter().take(3).map(|key| &**key)));
        let names = || self.by_label.keys().map(|label| &**label);
        let folded: BTreeSet<_> = names().map(str::to_lowercase).collect();
        let notes = [
            (
                self.by_label.len() - folded.len(),
                "Some labels differ only in case, and are mined apart.".into(),
            ),
            (
                self.blank,
                format!(
                    "{} of the rows of labels have none, so those failures count against any pattern.",
                    grouped(self.blank)
                ),
            ),
            (normal.len(), format!("Taken to mean that all is well: {}.", listed(normal))),
            (unknown, format!("{} of the labelled keys have no event, such as {some}.", grouped(unknown))),
            (self.unplaced, format!("{} of the labels have no key or no time.", grouped(self.unplaced))),
            (
                self.out_of_reach,
                format!(
                    "{} of the labels lie outside the time that their key's events cover.",
                    grouped(self.out_of_reach)
                ),
            ),
        ];
        notes.into_iter().filter_map(|(count, note)| (count > 0).then_some(note)).collect()
    }
}

/// The labels that happened often enough to be mined, in the order of their names.
pub(super) fn read(
    tables: &[LabelTable],
    reader: &TimeReader,
    history: &History,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Vec<Label>> {
    let mut marks = Marks::default();
    tables.iter().try_for_each(|table| marks.add(table, reader, history, options))?;
    if marks.by_label.is_empty() {
        let why = Some(marks.notes().join(" ")).filter(|why| !why.is_empty());
        return Err(Error::Data(format!(
            "there is no label to mine. {}",
            why.unwrap_or("No row has one.".into())
        )));
    }
    notes.extend(marks.notes());
    let is_alone = marks.by_label.len() == 1;
    let label = |(name, mut marks): (String, Vec<_>)| {
        marks.sort_unstable();
        let marks = match &options.before {
            Some(before) => moments(&marks, history, before.nanos),
            None => runs(&marks, history),
        };
        let is_flag = is_alone && FLAGS.iter().any(|flag| flag.eq_ignore_ascii_case(&name));
        Label { title: options.label.clone().filter(|_| is_flag).unwrap_or(name.clone()), name, marks }
    };
    let (common, rare): (Vec<_>, Vec<_>) =
        marks.by_label.into_iter().map(label).partition(|label| label.marks.len() >= LEAST_OCCURRENCES);
    if !rare.is_empty() {
        let rare = listed(rare.iter().map(|label| &*label.name));
        notes.push(format!(
            "No pattern for {rare}: a label must have happened at least {LEAST_OCCURRENCES} times."
        ));
    }
    if common.len() > MOST_LABELS {
        let (column, count) = (quoted(options.label.as_deref().unwrap_or_default()), grouped(common.len()));
        return Err(Error::Limit(format!(
            "{column} has {count} labels, and at most {MOST_LABELS} are mined at once"
        )));
    }
    Ok(common)
}

/// A failure that lasts may be labelled on row after row. It is one moment, at the first.
fn moments(marks: &[(u32, i64)], history: &History, before: i64) -> Vec<(u32, i64)> {
    let goes_on = |&(key, earlier): &(u32, i64), &(other, later): &(u32, i64)| {
        let times = history.times_of(key);
        let next = times.get(times.partition_point(|&time| time <= earlier));
        key == other && later.saturating_sub(earlier) <= before && next.is_none_or(|&next| next >= later)
    };
    marks.chunk_by(goes_on).map(|stretch| stretch[0]).collect()
}

/// A run went wrong at its first label. Where it is labelled throughout, all that is known is its end.
fn runs(marks: &[(u32, i64)], history: &History) -> Vec<(u32, i64)> {
    let mark = |own: &[(u32, i64)]| {
        let ((key, earliest), (_, latest)) = (own[0], own[own.len() - 1]);
        let (first, last) = history.span_of(key);
        (key, if earliest <= first && latest >= last { last } else { earliest })
    };
    marks.chunk_by(|a, b| a.0 == b.0).map(mark).collect()
}
