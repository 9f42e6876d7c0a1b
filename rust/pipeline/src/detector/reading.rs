//! From a call's tables to the transducer, and back if it fails.

use arrow_array::{Array, Int64Array};
use arrow_buffer::NullBuffer;
use ettflow_ett::{self as ett, Heard, Monitoring, Report};
use ettflow_values::{time::iso, wording::quoted};

use super::{Call, Detector, Mode};
use crate::{
    Error, Pass, Reason, Result,
    limits::LONGEST_NAME,
    table::{Column, Origins, Streams, Table, Texts},
};

/// Columns of one length, as the transducer reads them.
pub struct Events {
    /// After `preprocess`.
    pub table: Table,
    /// None for a single context.
    pub keys: Option<Texts>,
    pub symbols: Texts,
    pub starts: Int64Array,
    pub ends: Option<Int64Array>,
    labels: Option<Texts>,
    /// Those of `by`.
    values: Option<Texts>,
    /// Those of `pause_when`.
    pauses: Option<Vec<bool>>,
    /// The rows that lack a key, a symbol or a time.
    pub skipped: Vec<u32>,
}

pub struct Handled {
    pub events: Events,
    pub report: Report,
}

struct NoKeys;

impl ett::Texts for NoKeys {
    fn get(&self, _: usize) -> &str {
        ""
    }
}

impl Events {
    /// Without the rows that are skipped.
    pub(crate) fn len(&self) -> usize {
        self.table.len() - self.skipped.len()
    }

    pub fn key(&self, row: usize) -> Option<&str> {
        self.keys.as_ref().map_or(Some(""), |keys| keys.get(row))
    }

    pub(crate) fn is_paused(&self, row: usize) -> bool {
        self.pauses.as_ref().is_some_and(|pauses| pauses[row])
    }

    pub(crate) fn for_engine<T>(&self, run: impl FnOnce(ett::Events) -> T) -> T {
        let (keys, symbols) = (self.keys.as_ref().map(Texts::for_engine), self.symbols.for_engine());
        run(ett::Events {
            keys: keys.as_deref().unwrap_or(&NoKeys),
            symbols: &*symbols,
            starts: self.starts.values(),
            ends: self.ends.as_ref().map(|ends| &ends.values()[..]),
            labels: self.labels.as_ref().map(|labels| labels as _),
            values: self.values.as_ref().map(|values| values as _),
            pauses: self.pauses.as_deref(),
            skipped: &self.skipped,
        })
    }
}

impl From<Report> for Handled {
    /// Of a call with no events.
    fn from(report: Report) -> Self {
        let (table, symbols, starts) = (Table::default(), Texts::nulls(0), Int64Array::new_null(0));
        Self {
            events: Events {
                table,
                keys: None,
                symbols,
                starts,
                ends: None,
                labels: None,
                values: None,
                pauses: None,
                skipped: Vec::new(),
            },
            report,
        }
    }
}

impl Detector {
    /// The library's call, which the first bad row fails. The detector, with its steps and hooks, is then as it was.
    pub fn call(&mut self, call: Call, mut streams: Streams, pass: &mut Pass) -> Result<Handled> {
        let sizes = number_rows(&mut streams);
        let given: Vec<_> = streams.iter().map(|(_, table)| table.clone()).collect();
        let handled = self.read(call, streams, pass).and_then(|events| {
            let time = self.options.time.as_deref().filter(|_| call.mode() != Mode::Detect);
            let heard = time.and_then(|time| self.heard_in(&given, time, events.len()));
            self.handle(call, events, heard.as_ref(), pass)
        });
        handled.or_else(|error| {
            self.undo(call);
            pass.undo_hooks()?;
            Err(placed(error, &sizes))
        })
    }

    /// The events as `detect` would read them, for something other than the transducer.
    pub(crate) fn events(&mut self, mut streams: Streams, pass: &mut Pass) -> Result<Events> {
        let sizes = number_rows(&mut streams);
        self.read(Call::Detect { threshold: 0 }, streams, pass).map_err(|error| placed(error, &sizes))
    }

    /// When each key sent a row, if these tables have more rows than there were `events`. A repeat that a step
    /// drops still shows that its device is alive. A key that only a step makes is not known here.
    pub(crate) fn heard_in(&self, tables: &[Table], time: &str, events: usize) -> Option<Heard> {
        let mut heard = Heard::default();
        if tables.iter().map(Table::len).sum::<usize>() <= events {
            return None;
        }
        for table in tables {
            let pass = &mut Pass::lenient();
            let times = table.column(time).and_then(|column| column.times(&self.reader, pass));
            let (Ok(keys), Ok(times)) = (table.keys(&self.options.key, pass), times) else { continue };
            for (row, time) in times.iter().enumerate() {
                let key = keys.as_ref().map_or(Some(""), |keys| keys.get(row));
                key.zip(time)
                    .into_iter()
                    .for_each(|(key, time)| heard.entry_ref(key).or_default().push(time));
            }
        }
        heard.values_mut().for_each(|times| times.sort_unstable());
        Some(heard)
    }

    /// Takes back what [`Self::read`] did to the built-in steps.
    pub(crate) fn undo(&mut self, call: Call) {
        self.lanes[call.mode() as usize].chain.undo();
    }

    pub(crate) fn read(&mut self, call: Call, streams: Streams, pass: &mut Pass) -> Result<Events> {
        let lane = &mut self.lanes[call.mode() as usize];
        pass.threads = self.for_engine.threads;
        let (table, first_row) = (lane.chain.apply(streams, pass)?, lane.rows as i64);
        let (_, mut events) = pass.sift(table, |table, pass| {
            let keys = table.keys(&self.options.key, pass)?;
            let label = self.options.label.as_ref().filter(|_| call.mode() == Mode::Learn);
            let labels = label.map(|label| table.column(label)?.names(pass)).transpose()?;
            let by = self.options.by.as_ref().filter(|_| call.mode() != Mode::Detect);
            let values = by.map(|by| table.column(by)?.names(pass)).transpose()?;
            values.iter().for_each(|values| pass.limit_lengths("value of by", values.iter()));
            let (starts, ends) = match &self.options.time {
                Some(time) => self.times(table, time, pass)?,
                None => (Int64Array::from_iter_values(first_row..first_row + table.len() as i64), None),
            };
            let symbols = self.classifier.classify(table, pass)?;
            pass.limit_lengths("symbol", symbols.iter());
            let pauses =
                if call.mode() == Mode::Detect { None } else { self.pauses.of(table, &symbols, pass)? };
            Ok(Events {
                table: table.clone(),
                keys,
                symbols,
                starts,
                ends,
                labels,
                values,
                pauses,
                skipped: Vec::new(),
            })
        })?;
        let gaps = [events.keys.as_ref().and_then(Texts::gaps), events.symbols.gaps(), events.starts.nulls()];
        if let Some(whole) = NullBuffer::union_many(gaps) {
            // A pause needs no symbol.
            let pauses = |row: usize| {
                events.is_paused(row) && events.key(row).is_some() && events.starts.is_valid(row)
            };
            events.skipped =
                (!whole.inner()).set_indices_u32().filter(|&row| !pauses(row as usize)).collect();
        }
        if let (skipped @ 1.., rows) = (events.skipped.len(), events.table.len()) {
            // Before the transducer runs, since a filter may turn the warning into an error.
            pass.warn(|| format!("{skipped} of {rows} rows have no key, symbol or time, and were skipped"))?;
        }
        Ok(events)
    }

    fn times(&self, table: &Table, time: &str, pass: &mut Pass) -> Result<(Int64Array, Option<Int64Array>)> {
        let starts = table.column(time)?.times(&self.reader, pass)?;
        let Some(end) = &self.options.end else { return Ok((starts, None)) };
        let (written, mut ends) = (table.column(end)?, Vec::with_capacity(starts.len()));
        for (row, (start, end)) in starts.iter().zip(&written.times(&self.reader, pass)?).enumerate() {
            if end.is_some() && end < start {
                pass.fault(&written, row, format!("is before its start in {}", quoted(time)))?;
            }
            ends.push(end.or(start));
        }
        Ok((starts, Some(ends.into())))
    }

    /// Gives what was read to the transducer. After an error, that is as it was.
    pub(crate) fn handle(
        &mut self,
        call: Call,
        events: Events,
        heard: Option<&Heard>,
        pass: &mut Pass,
    ) -> Result<Handled> {
        let (lane, rows) = (&mut self.lanes[call.mode() as usize], events.table.len());
        // An event that is turned away can only be a reject if it is known which it was.
        let is_untraced = !pass.is_strict() && matches!(events.table.origins, Origins::Lost);
        if is_untraced && self.transducer.is_near_a_limit(rows, call.mode() == Mode::Learn) {
            return Err(Error::Apart(Vec::new()));
        }
        let (report, is_complete) = events.for_engine(|events| match call {
            Call::Learn { complete } => (self.transducer.learn(events, complete, heard), complete),
            Call::Detect { threshold } => (self.transducer.detect(events, threshold), false),
            Call::Monitor(how) => {
                // Rows that a step has dropped, such as a jammed machine's repeats, still show time passing.
                let how = Monitoring { until: lane.chain.reached, ..how };
                (self.transducer.monitor(events, how, heard), how.complete)
            }
        });
        let mut report = report.map_err(|error| {
            late(error, &events.table, self.options.time.as_deref(), events.keys.is_some())
        })?;
        lane.rows += rows as u64;
        if let Some(lines) = pass.lines.as_ref().and_then(|name| events.table.column(name).ok()) {
            quote(&lines, &mut report.findings);
        }
        if is_complete {
            lane.chain.clear();
        }
        for (row, refusal) in &report.turned_away {
            pass.reject(&events.table, *row as usize, Reason::Limit, refusal.to_string())?;
        }
        Ok(Handled { events, report })
    }
}

/// Numbers the rows of all streams one after another, and gives each stream's size.
fn number_rows(streams: &mut Streams) -> Vec<(String, usize)> {
    let (mut sizes, mut rows) = (Vec::new(), 0);
    for (name, table) in streams {
        table.origins = Origins::From(rows as u32);
        sizes.push((name.clone(), table.len()));
        rows += table.len();
    }
    sizes
}

/// An error with its row counted in its own stream again.
fn placed(mut error: Error, sizes: &[(String, usize)]) -> Error {
    if let Error::Cell(cell) | Error::Late(cell) = &mut error {
        cell.place_among(sizes);
    }
    error
}

/// A template masks the very address or name that a person needs.
fn quote(lines: &Column, findings: &mut [ett::Finding]) {
    let Ok(lines) = lines.written(&mut Pass::plain()) else { return };
    for finding in findings.iter_mut().filter(|finding| finding.kind == ett::Kind::Unexpected) {
        if let Some(line) = finding.row.and_then(|row| lines.get(row as usize)?.lines().next()) {
            finding.message += &format!(". The line: {}", &line[..line.floor_char_boundary(LONGEST_NAME)]);
        }
    }
}

/// Words the transducer's error, which for a late event needs its time as it was written.
fn late(error: ett::Error, table: &Table, time: Option<&str>, has_keys: bool) -> Error {
    let (ett::Error::Late { row, key, previous }, Some(Ok(times))) =
        (&error, time.map(|time| table.column(time)))
    else {
        return error.into();
    };
    let of_key = if has_keys { format!(" of key {}", quoted(key)) } else { String::new() };
    let advice = "Give slices in time order, call reset_tokens() before unrelated data, or set late='skip'";
    let problem = format!("is before the previous event{of_key}, at {}. {advice}", iso(*previous));
    table.traced(Error::Late(times.bad_cell(*row, problem)))
}
