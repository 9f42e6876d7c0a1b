//! One stream's way into one detector or set of rules: its events as a table, through the stream's steps.

use std::sync::Arc;

use arrow_array::{Int64Array, builder::StringBuilder};
use ettflow_store::latest::checkpoint as stored;
use ettflow_values::time::TimeReader;
use indexmap::IndexSet;

use super::{
    event::{Event, FieldReader, OWN_FIELDS},
    gate::FARTHEST,
    outputs::Outputs,
    spec::StreamSpec,
};
use crate::{
    Error, Later, Pass, Result,
    decode::Cell,
    hook::Hooks,
    rules::TIME_COLUMN,
    spec::{Setting, time_reader},
    steps::{Chain, Need, Preprocess, StepSpec},
    table::{Column, Origins, Table},
};

/// For hooks, which may read any field, this many become columns beside those that are named.
const MAX_OTHER_FIELDS: usize = 128;

/// What a detector or a set of rules reads of a stream.
#[derive(Clone)]
pub struct Wanted {
    /// Its own, which follow those of the stream.
    pub steps: Vec<StepSpec>,
    pub needs: Vec<Need>,
    /// A hook of its own may read any field.
    pub has_hook: bool,
    /// Whether it takes each event for a change of state, as a detector does.
    pub only_changes: bool,
    /// Those of `pause_when`.
    pub pause_fields: Vec<String>,
    /// The field with each event's end, and how to read it.
    pub end: Option<(String, TimeReader)>,
}

pub struct Input {
    name: String,
    /// None for a stream that rules produce.
    pub spec: Option<StreamSpec>,
    pub chain: Chain,
    named: Vec<String>,
    /// How many of them are read by name, as against only shown to hooks.
    needed: usize,
    /// Those that are read as names.
    texts: Vec<String>,
    /// The fields that were met but not asked for by name, in order. None unless a hook may read them.
    others: Option<Vec<String>>,
    reader: FieldReader,
    end: Option<(String, TimeReader)>,
    /// For the times that live devices sent, and for those that a hook gives back.
    sent_times: Option<(String, TimeReader)>,
    own_times: TimeReader,
}

impl Input {
    pub fn new(
        name: &str,
        spec: Option<&StreamSpec>,
        wanted: Wanted,
        hooks: &dyn Hooks,
        earlier: stored::Input,
    ) -> Result<Self> {
        let (mut steps, own_times) = (
            spec.map_or_else(|| Ok(Preprocess::default()), |spec| spec.steps(wanted.only_changes))?,
            time_reader("ns", &None, "UTC")?,
        );
        steps.steps.extend(wanted.steps);
        let chain = Chain::new(&steps, Some((TIME_COLUMN.into(), own_times.clone())), hooks)
            .and_then(|chain| chain.watching(&wanted.pause_fields, hooks));
        let mut chain = chain.map_err(|error| error.within(format!("streams.{name}")))?;
        chain.adopt(parts_of(earlier.chain))?;
        let clocked = spec.filter(|spec| spec.is_clocked() && wanted.end.is_some());
        let sent_times = clocked.and_then(|spec| Some((spec.time.clone()?, spec.reader().ok()?)));
        let needs = wanted.needs.into_iter().chain(sent_times.iter().map(|(time, _)| Need::any(time)));
        let needs: Vec<_> = needs.collect();
        let own = spec.into_iter().flat_map(StreamSpec::named_fields).map(Need::any);
        let chain = chain.followed_by(needs.iter().cloned().chain(own).collect());
        let needs = chain.needs(needs, false);
        let texts = needs.iter().filter(|need| need.is_text).map(|need| need.name.clone()).collect();
        let mut named: IndexSet<String> = needs.into_iter().map(|need| need.name).collect();
        named.shift_remove(TIME_COLUMN);
        let needed = named.len();
        let others = (wanted.has_hook || chain.has_hook()).then(|| {
            named.extend(spec.into_iter().flat_map(StreamSpec::named_fields).map(String::from));
            earlier.other_fields.into_iter().filter(|field| !named.contains(field)).collect::<Vec<_>>()
        });
        let named = Vec::from_iter(named);
        let (name, spec, reader) =
            (name.to_owned(), spec.cloned(), reader_of(&named, spec, others.as_deref()));
        let end = wanted.end;
        Ok(Self { name, spec, chain, named, needed, texts, others, reader, end, sent_times, own_times })
    }

    /// The fields that its steps and its detector or rules read.
    pub fn named(&self) -> &[String] {
        &self.named[..self.needed]
    }

    /// The same by their paths in an event, each with whether it is read as names.
    pub fn paths(&self) -> impl Iterator<Item = (String, bool)> {
        let paths = self.reader.fields.paths().iter().cloned();
        paths.zip(self.named().iter().map(|name| self.texts.contains(name)))
    }

    pub fn has_hook(&self) -> bool {
        self.others.is_some()
    }

    /// A column of text for each field, and the times. Each event comes with its origin.
    pub fn decode(
        &mut self,
        events: &[(u32, Event)],
        is_alone: bool,
        outputs: &mut Outputs,
    ) -> Result<Table> {
        let is_time = |name: &String| self.end.iter().chain(&self.sent_times).any(|(time, _)| time == name);
        let is_time: Vec<bool> = self.named.iter().map(is_time).collect();
        let (mut columns, mut cells, mut new) = (Vec::new(), Vec::new(), Vec::new());
        for &(origin, event) in events {
            self.reader.read(event, &mut cells, &mut |path| {
                if self.others.is_some() && new.len() < MAX_OTHER_FIELDS && !OWN_FIELDS.contains(&path) {
                    new.push(path.to_owned());
                }
            });
            if !new.is_empty()
                && let Some(others) = self.with_fields(std::mem::take(&mut new), &cells, outputs)
            {
                // The rows before it must not have its columns, or what a hook sees would depend on the batch.
                if !is_alone {
                    return Err(Error::Apart(vec![origin]));
                }
                (self.reader, self.others) =
                    (reader_of(&self.named, self.spec.as_ref(), Some(&others)), Some(others));
                self.reader.read(event, &mut cells, &mut |_| ());
            }
            columns.resize_with(cells.len(), || StringBuilder::with_capacity(events.len(), 0));
            for (place, (column, cell)) in columns.iter_mut().zip(&cells).enumerate() {
                column.append_option(cell.and_then(if is_time.get(place) == Some(&true) {
                    Cell::exact_text
                } else {
                    Cell::text
                }));
            }
        }
        let names = self.named.iter().chain(self.others.iter().flatten());
        let columns =
            names.zip(columns).map(|(name, mut column)| Column::new(&**name, Arc::new(column.finish())));
        let times = Column::of_times(
            TIME_COLUMN,
            &Int64Array::from_iter_values(events.iter().map(|(_, event)| event.time)),
        );
        let mut table = Table::new(columns.chain([times]).collect(), events.len());
        table.origins = Origins::Listed(events.iter().map(|&(origin, _)| origin).collect());
        Ok(table)
    }

    /// The other fields with those of an event that are new, if there is room for any.
    fn with_fields(
        &self,
        new: Vec<String>,
        cells: &[Option<Cell>],
        outputs: &mut Outputs,
    ) -> Option<Vec<String>> {
        let mut others: IndexSet<String> = self.others.iter().flatten().cloned().collect();
        if others.len() + new.len() > MAX_OTHER_FIELDS {
            // One wide message must not use up the room for good. The first half is kept for the usual fields.
            let mut stays = cells[self.named.len()..]
                .iter()
                .enumerate()
                .map(|(at, cell)| at < MAX_OTHER_FIELDS / 2 || cell.is_some());
            others.retain(|_| stays.next() == Some(true));
            if !outputs.notes.iter().any(|note| note.kind == "wide" && note.subject == self.name) {
                let text = format!(
                    "stream {} has over {MAX_OTHER_FIELDS} fields, so hooks may miss some. Name theirs in `fields`",
                    self.name
                );
                outputs.warn("wide", &self.name, text);
            }
        }
        let room = MAX_OTHER_FIELDS.saturating_sub(others.len());
        others.extend(new.into_iter().take(room));
        (room > 0).then(|| others.into_iter().collect())
    }

    /// The rows after the stream's steps, with their times in `_time`, and any ends as timestamps.
    pub fn prepare(&mut self, decoded: Table, pass: &mut Pass) -> Result<Table> {
        let mut table = self.chain.apply(vec![(String::new(), decoded.clone())], pass)?;
        if table.is_empty() {
            return Ok(table);
        }
        if !table.names().any(|name| name == TIME_COLUMN) {
            let before = decoded.columns.last().filter(|_| decoded.len() == table.len());
            let lost =
                || Error::Data(format!("a hook that adds or drops rows must keep the column {TIME_COLUMN}"));
            table.put(before.ok_or_else(lost)?.clone());
        }
        let (mut table, columns) = pass.sift(table, |table, pass| {
            let times = table.column(TIME_COLUMN)?.times(&self.own_times, pass)?;
            Ok([self.ends(table, &times, pass)?, Some(Column::of_times(TIME_COLUMN, &times))])
        })?;
        columns.into_iter().flatten().for_each(|column| table.put(column));
        Ok(table)
    }

    /// Where a bad time was replaced, its end moves with it. With no time to go by, there is no duration.
    fn ends(&self, table: &Table, times: &Int64Array, pass: &mut Pass) -> Result<Option<Column>> {
        let Some((name, reader)) = &self.end else { return Ok(None) };
        let Some(written) = table.find(name)? else { return Ok(None) };
        let sent = match &self.sent_times {
            Some((name, reader)) => {
                table.find(name)?.map(|sent| sent.time_by_time(reader)).transpose()?.zip(Some(reader))
            }
            None => None,
        };
        let (end_of, mut ends) = (written.time_by_time(reader)?, Vec::with_capacity(table.len()));
        for (row, &time) in times.values().iter().enumerate() {
            let sent = sent.as_ref().map_or(Some(time), |(sent_of, reader)| {
                reader.place_near(sent_of(row).ok()??, time).ok().filter(|sent| sent.abs() < FARTHEST)
            });
            let end = sent.map(|sent| {
                let end = end_of(row)?.map(|end| reader.place_near(end, sent)).transpose()?;
                Ok::<_, ettflow_values::time::Unreadable>(
                    end.map(|end| end.saturating_add(time.saturating_sub(sent))),
                )
            });
            ends.push(
                end.unwrap_or(Ok(None))
                    .or_else(|fault| pass.fault(written, row, fault.problem).map(|()| None))?,
            );
        }
        Ok(Some(Column::of_times(written.name.clone(), &ends.into())))
    }

    pub fn save(&self) -> Result<Later<stored::Input>> {
        let (other_fields, chain) = (self.others.clone().unwrap_or_default(), save_parts(&self.chain)?);
        Ok(Box::new(|| Ok(stored::Input { other_fields, chain: chain()? })))
    }
}

fn reader_of(named: &[String], spec: Option<&StreamSpec>, others: Option<&[String]>) -> FieldReader {
    let mut reader = FieldReader::new(named, spec, others.is_some());
    others.into_iter().flatten().for_each(|path| reader.fields.add(path));
    reader
}

/// The state of each step of a chain that has any.
pub fn save_parts(chain: &Chain) -> Result<Later<Vec<stored::Part>>> {
    let parts = chain.save()?;
    let store = |(spec, state): (StepSpec, Vec<u8>)| {
        (!state.is_empty()).then(|| stored::Part { options: spec.write().to_string(), state })
    };
    Ok(Box::new(move || Ok(parts()?.into_iter().filter_map(store).collect())))
}

/// A step whose options no longer make sense is in no chain, so its state is of no use.
pub fn parts_of(stored: Vec<stored::Part>) -> Vec<(StepSpec, Vec<u8>)> {
    let part = |stored::Part { options, state }| {
        Some((StepSpec::read(&serde_json::from_str(&options).ok()?, "").ok()?, state))
    };
    stored.into_iter().filter_map(part).collect()
}
