//! An event on its way: its JSON and its topic as they came, with its time. Fields are read only when needed.

use std::sync::Arc;

use arrow_array::{builder::StringBuilder, cast::AsArray};
use ettflow_values::{field, wording::quoted};
use indexmap::IndexSet;

use super::spec::StreamSpec;
use crate::{
    decode::{Cell, Fields, Topic},
    rules::TIME_COLUMN,
    slicer::Timed,
    table::{Column, Table},
};

const PAYLOAD: &str = "_payload";
const TOPIC: &str = "_topic";
pub const OWN_FIELDS: [&str; 4] = [PAYLOAD, TOPIC, TIME_COLUMN, "_arrival"];
const SENDERS_NAMED: usize = 5;

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub payload: &'a str,
    pub topic: &'a str,
    pub time: i64,
}

/// Gathers events into rows that can wait in a slicer.
pub struct Gathered {
    payloads: StringBuilder,
    topics: StringBuilder,
    times: Vec<i64>,
}

impl Default for Gathered {
    /// A builder's own default reserves kilobytes, which one row would keep while it waits.
    fn default() -> Self {
        Self {
            payloads: StringBuilder::with_capacity(0, 0),
            topics: StringBuilder::with_capacity(0, 0),
            times: Vec::new(),
        }
    }
}

impl Gathered {
    pub fn push(&mut self, event: Event) {
        self.payloads.append_value(event.payload);
        self.topics.append_value(event.topic);
        self.times.push(event.time);
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub fn last_time(&self) -> Option<i64> {
        self.times.last().copied()
    }

    pub fn finish(mut self) -> Timed {
        let column = |name, texts: &mut StringBuilder| {
            let mut texts = texts.finish();
            arrow_array::Array::shrink_to_fit(&mut texts);
            Column::new(name, Arc::new(texts))
        };
        Timed {
            table: Table::of([column(PAYLOAD, &mut self.payloads), column(TOPIC, &mut self.topics)]),
            times: self.times,
        }
    }
}

fn texts<'a>(rows: &'a Table, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let column = rows.columns.iter().find(|column| *column.name == *name);
    column
        .and_then(|column| column.values.as_string_opt::<i32>())
        .into_iter()
        .flatten()
        .map(Option::unwrap_or_default)
}

/// Those that were [`Gathered`].
pub fn events(rows: &Timed) -> impl Iterator<Item = Event<'_>> {
    let sent = texts(&rows.table, PAYLOAD).zip(texts(&rows.table, TOPIC));
    sent.zip(&rows.times).map(|((payload, topic), &time)| Event { payload, topic, time })
}

/// Unlike their size in memory, this is the same after a restart, so a replay cuts the same slices.
pub fn sent_bytes(rows: &Table) -> usize {
    texts(rows, PAYLOAD).chain(texts(rows, TOPIC)).map(str::len).sum()
}

/// Where a field comes from, if not from the payload.
enum Elsewhere {
    /// A level of the topic outranks the payload's field, which is all that HTTP has.
    Level(Topic, usize),
    Topic,
    Payload,
}

/// Reads named fields of one stream's events, under its names for them.
pub struct FieldReader {
    pub fields: Fields,
    /// Last first, so that the first topic that matches has the last word.
    elsewhere: Vec<(usize, Elsewhere)>,
}

impl FieldReader {
    /// A stream that rules produce has no spec.
    pub fn new(names: &[String], stream: Option<&StreamSpec>, wants_others: bool) -> Self {
        let (mut paths, mut elsewhere) = (Vec::new(), Vec::new());
        for (place, name) in names.iter().enumerate() {
            let alias = stream.and_then(|stream| {
                let at = *field::find(name, stream.fields.keys().map(String::as_str)).first()?;
                Some(&stream.fields[at]).filter(|_| {
                    !stream.fields.values().any(|path| path == name) || stream.fields.contains_key(name)
                })
            });
            let path = alias.unwrap_or(name);
            for topic in stream.iter().flat_map(|stream| &stream.topics).rev() {
                let levels: Vec<_> = topic.fields().collect();
                let found = field::find(path, levels.iter().map(|&(_, name)| name));
                elsewhere
                    .extend(found.first().map(|&at| (place, Elsewhere::Level(topic.clone(), levels[at].0))));
            }
            match &**path {
                TOPIC => elsewhere.push((place, Elsewhere::Topic)),
                PAYLOAD => elsewhere.push((place, Elsewhere::Payload)),
                _ => {}
            }
            paths.push(path.clone());
        }
        Self { fields: Fields::new(paths, wants_others), elsewhere }
    }

    /// See [`Fields::read`].
    pub fn read<'a>(
        &mut self,
        event: Event<'a>,
        cells: &mut Vec<Option<Cell<'a>>>,
        other: &mut dyn FnMut(&str),
    ) {
        self.fields.read(event.payload, cells, other);
        for (place, source) in &self.elsewhere {
            let text = match source {
                Elsewhere::Level(topic, level) => topic.level(*level, event.topic),
                Elsewhere::Topic => Some(event.topic),
                Elsewhere::Payload => Some(event.payload),
            };
            cells[*place] = text.map(Cell::Text).or(cells[*place]);
        }
    }
}

/// Who sent some events, for the log: by the first of `keys` that they have, or else by topic.
pub fn senders<'a>(
    events: impl Iterator<Item = Event<'a>>,
    keys: &[String],
    stream: Option<&StreamSpec>,
) -> String {
    let names: Vec<String> = keys.iter().cloned().chain([TOPIC.to_owned()]).collect();
    let (mut reader, mut cells) = (FieldReader::new(&names, stream, false), Vec::new());
    let mut found = vec![IndexSet::new(); names.len()];
    for event in events {
        reader.read(event, &mut cells, &mut |_| ());
        found.iter_mut().zip(&cells).for_each(|(found, cell)| found.extend(cell.and_then(Cell::text)));
    }
    let Some((name, found)) = names.iter().zip(found).find(|(_, found)| !found.is_empty()) else {
        return "HTTP".into();
    };
    let named: Vec<_> = found.iter().take(SENDERS_NAMED).map(|sender| quoted(sender)).collect();
    let more = if found.len() > named.len() {
        format!(" and {} more", found.len() - named.len())
    } else {
        String::new()
    };
    format!("{} {}{more}", name.trim_start_matches('_'), named.join(", "))
}
