//! Gathers one stream's events into columns of text, so that no type depends on what shares a batch.

use std::sync::Arc;

use arrow_array::{
    ArrayRef,
    builder::{ArrayBuilder, Int64Builder, StringBuilder},
};
use hashbrown::HashMap;

use crate::{json, messages::Wanted};

const MAX_PATH: usize = 256;
const OWN_COLUMNS: [&str; 4] = ["_payload", "_topic", "_arrival", "_time"];

pub struct Columns {
    /// In the order of `fields`. Each is as long as the last row that had its field.
    cells: Vec<StringBuilder>,
    fields: Vec<String>,
    positions: HashMap<String, usize>,
    /// How many more fields may become columns.
    room: usize,
    /// Whether a wanted field lies inside another.
    nested: bool,
    payloads: StringBuilder,
    topics: StringBuilder,
    arrivals: Int64Builder,
}

impl Columns {
    pub fn new(wanted: &Wanted) -> Self {
        let mut columns = Self {
            cells: Vec::new(),
            fields: Vec::new(),
            positions: HashMap::new(),
            room: wanted.room,
            nested: wanted.room > 0 || wanted.fields.iter().any(|field| field.contains('.')),
            payloads: text_builder(),
            topics: text_builder(),
            arrivals: Int64Builder::with_capacity(0),
        };
        wanted.fields.iter().for_each(|field| _ = columns.add_field(field));
        columns
    }

    pub fn push(&mut self, event: &str, topic: &str, arrival: i64) {
        if event.starts_with('{') {
            self.read_members("", event);
        } else {
            self.read("value", event, true);
        }
        self.payloads.append_value(event);
        self.topics.append_value(topic);
        self.arrivals.append_value(arrival);
    }

    pub fn finish(mut self) -> Vec<(String, ArrayRef)> {
        let rows = self.arrivals.len();
        let cells = self.cells.into_iter().map(|mut cells| -> ArrayRef {
            cells.append_nulls(rows - cells.len());
            Arc::new(cells.finish())
        });
        let own: [ArrayRef; 3] = [
            Arc::new(self.payloads.finish()),
            Arc::new(self.topics.finish()),
            Arc::new(self.arrivals.finish()),
        ];
        self.fields.into_iter().zip(cells).chain(OWN_COLUMNS.map(String::from).into_iter().zip(own)).collect()
    }

    fn read_members(&mut self, prefix: &str, json: &str) {
        // An array is one field. Its elements become columns only where they are asked for.
        let may_add = json.starts_with('{');
        // The text is valid JSON, so this fails only at a name that is not Unicode, which ends the object.
        _ = json::for_each_member(json, |name, value| match prefix {
            "" => self.read(name, value, may_add),
            _ => self.read(&format!("{prefix}.{name}"), value, may_add),
        });
    }

    fn read(&mut self, path: &str, value: &str, may_add: bool) {
        // Arrow hands names to Python as C strings.
        if path.len() > MAX_PATH || path.contains('\0') || OWN_COLUMNS.contains(&path) {
            return;
        }
        let mut position = self.positions.get(path).copied();
        if position.is_none() && may_add && self.room > 0 && !value.starts_with('{') {
            self.room -= 1;
            position = Some(self.add_field(path));
        }
        if let Some(position) = position {
            let (row, cells) = (self.arrivals.len(), &mut self.cells[position]);
            // Of two members with one name, the first counts.
            if let Some(missing) = row.checked_sub(cells.len()) {
                cells.append_nulls(missing);
                cells.append_option(json::cell(value));
            }
        }
        if self.nested && value.starts_with(['{', '[']) {
            self.read_members(path, value);
        }
    }

    fn add_field(&mut self, field: &str) -> usize {
        self.positions.insert(field.into(), self.fields.len());
        self.fields.push(field.into());
        self.cells.push(text_builder());
        self.fields.len() - 1
    }
}

/// The default reserves kilobytes, which a table of one row would keep while it waits in a buffer.
fn text_builder() -> StringBuilder {
    StringBuilder::with_capacity(0, 0)
}
