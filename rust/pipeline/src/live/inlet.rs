//! What detectors and rules share: the wait for the watermark.
//!
//! Each has its own slicer and its own copy of a stream's steps, so it waits for no other's streams.

use std::sync::Arc;

use ettflow_store::latest::checkpoint as stored;
use ettflow_values::{shift::Shift, time::SECOND};
use indexmap::IndexMap;

use super::{
    Guard, Host, Moment,
    event::{Event, events, senders, sent_bytes},
    input::Input,
    outputs::Outputs,
    timekeeping::{Pace, Timekeeper},
    typing::FieldTypes,
};
use crate::{
    Later, Pass, Result,
    slicer::{Patience, Slicer, Slices, Timed},
    spec::Duration,
    table::{Streams, Table},
};

/// With more events than this waiting for the watermark, or more bytes as sent, they are handled at once.
const MAX_BUFFERED: usize = 250_000;
const MAX_BUFFERED_BYTES: usize = 64 << 20;

/// What an inlet feeds.
pub trait Target {
    /// Handles rows in time order. After an error, and after a rehearsal, it is as it was.
    fn process(&mut self, streams: Streams, pass: &mut Pass, outputs: &mut Outputs) -> Result<()>;

    /// Comes first, with the rows as they are before any step. `process` follows only if some are left.
    fn expect(&mut self, _: Vec<Table>) {}

    /// Comes last, if all went well.
    fn conclude(&mut self, _: &mut Outputs) {}

    /// Whether it has steps that would remember a row which is rejected further on.
    fn remembers(&self) -> bool {
        false
    }

    /// How many of these events it will handle in the same way. It is asked again for the rest.
    fn takes(&mut self, events: &[(usize, Event)], _: &mut Outputs) -> usize {
        events.len()
    }

    fn advance(&mut self, watermark: i64, outputs: &mut Outputs) -> Result<()>;

    fn shift(&mut self, shift: Shift);

    fn forget(&mut self, before: i64, outputs: &mut Outputs) -> Result<usize>;
}

pub struct Inlet {
    /// That of its detector or rules.
    pub name: String,
    pub inputs: IndexMap<String, Input>,
    pub slicer: Slicer,
    /// The fields that name a device, for the log.
    pub keys: Vec<String>,
    /// Those of the present turn, for detectors that read what its rules produce.
    pub shifts: Vec<Shift>,
    /// If it has a hook.
    pub(super) guard: Option<Arc<dyn Guard>>,
    pub(super) timekeeper: Timekeeper,
    /// When the log last named each stream as behind.
    pub(super) named_at: IndexMap<String, i64>,
    field_types: FieldTypes,
    buffered_bytes: usize,
    forget_after: i64,
    pub(super) forgot_at: Option<i64>,
}

impl Inlet {
    /// Each input comes with how long to wait for it, if its own spec does not say.
    pub fn new(
        name: &str,
        inputs: Vec<(String, Input, Option<Patience>)>,
        (field_types, host): (FieldTypes, &dyn Host),
        forget_after: &Duration,
        earlier: &stored::Source,
    ) -> Result<Self> {
        let waited_for = |(name, input, patience): &(String, Input, Option<Patience>)| {
            (name.clone(), patience.clone().unwrap_or_else(|| patience_for(input)))
        };
        let mut slicer = Slicer::new(inputs.iter().map(waited_for).collect());
        if !earlier.slicer.is_empty() {
            slicer.restore(&earlier.slicer)?;
        }
        let specs: Vec<_> = inputs.iter().filter_map(|(_, input, _)| input.spec.as_ref()).collect();
        Ok(Self {
            name: name.to_owned(),
            shifts: Vec::new(),
            guard: inputs.iter().any(|(_, input, _)| input.has_hook()).then(|| host.guard()),
            timekeeper: Timekeeper::new(&specs, earlier.timekeeping.clone()),
            named_at: IndexMap::new(),
            inputs: inputs.into_iter().map(|(name, input, _)| (name, input)).collect(),
            buffered_bytes: slicer.waiting().map(sent_bytes).sum(),
            slicer,
            keys: Vec::new(),
            field_types,
            forget_after: forget_after.nanos,
            forgot_at: earlier.forgot_at,
        })
    }

    pub fn is_clocked(&self, stream: &str) -> bool {
        self.inputs.get(stream).and_then(|input| input.spec.as_ref()).is_some_and(|spec| spec.is_clocked())
    }

    pub fn pace(&self) -> Pace {
        self.timekeeper.pace
    }

    /// Comes before each turn, and gives the clock's step since the last.
    pub fn begin(&mut self, moment: &Moment) -> i64 {
        self.shifts.clear();
        let step = self.timekeeper.begin(moment, self.inputs.keys().any(|stream| moment.hears(stream)));
        self.slicer.follow_clock(step);
        step
    }

    pub fn turn(
        &mut self,
        target: &mut dyn Target,
        arrived: &Slices,
        (moment, step): (&Moment, i64),
        outputs: &mut Outputs,
    ) -> Result<()> {
        for stream in self.inputs.keys().filter(|stream| !moment.hears(stream)) {
            self.slicer.hold(stream, moment.now)?;
        }
        let is_running = self.keep_time(target, arrived, (moment, step), outputs)?;
        let dated = self.dated(arrived, moment);
        let arrived = dated.as_ref().unwrap_or(arrived);
        let late = self.take_in(arrived, moment.now, is_running, outputs)?;
        self.handle(target, &late, outputs);
        let before = self.slicer.watermark();
        // In a backlog, one bad clock would take the watermark past all that has yet to come.
        let waits = self.timekeeper.has_backlog(moment.now)
            || (moment.is_catching_up && moment.unheard.iter().any(|stream| self.is_clocked(stream)));
        if !waits || self.is_overfull() {
            self.timekeeper.end_outage(&self.slicer);
            if self.pace() == Pace::Mixed && is_running {
                // The gateway's clock will not wait for later events to show what the rest of the outage was.
                let rest = self.timekeeper.write_off();
                self.shift(target, rest, outputs)?;
            }
            self.pass_over_laggards(moment, outputs)?;
            let mark = if waits { self.slicer.middle_time() } else { self.slicer.mark(moment.now) };
            self.release_to(mark, target, outputs)?;
        }
        if self.is_overfull() {
            let (name, count, bytes) = (&self.name, self.slicer.buffered(), self.buffered_bytes);
            let text = format!(
                "{name}: {count} events of {bytes} bytes are too much to wait for the watermark, and go ahead of it"
            );
            outputs.warn("overfull", name, text);
        }
        if self.is_overfull() || moment.is_last {
            self.release_to(self.slicer.last_time(), target, outputs)?;
        }
        if let Some(watermark) = self.slicer.watermark().filter(|&watermark| Some(watermark) != before) {
            target.advance(watermark, outputs)?;
            self.forget_silent(target, watermark, outputs)?;
        }
        Ok(())
    }

    /// Tells the slicer what has come and what has not, and gives the late events.
    fn take_in(
        &mut self,
        arrived: &Slices,
        now: i64,
        is_running: bool,
        outputs: &mut Outputs,
    ) -> Result<Slices> {
        let mut late = Vec::new();
        for at in 0..self.inputs.len() {
            let stream = self.inputs.get_index(at).map(|(name, _)| name.clone()).unwrap_or_default();
            for (_, rows) in arrived.iter().filter(|(name, _)| *name == stream) {
                let behind = self.push(&stream, rows, now)?;
                if let (name, count @ 1..) = (&self.name, behind.times.len()) {
                    let senders = senders(events(&behind), &self.keys, self.inputs[at].spec.as_ref());
                    outputs.count(&["late_events", &stream, name], count);
                    let text = format!(
                        "{name}: {count} events of {stream} from {senders} came behind the watermark, and were handled at once"
                    );
                    outputs.warn("late", name, text);
                    late.push((stream.clone(), behind));
                }
            }
            if is_running && self.inputs[at].spec.as_ref().is_some_and(|spec| spec.time.is_none()) {
                self.slicer.promise(&stream, now, now)?;
            }
        }
        Ok(late)
    }

    /// Gives the late events. A slow device that keeps talking must not keep time from going on.
    fn push(&mut self, stream: &str, rows: &Timed, now: i64) -> Result<Timed> {
        if self.is_clocked(stream) && rows.times.iter().max().copied() < self.slicer.watermark() {
            return Ok(rows.clone());
        }
        let late = self.slicer.push(stream, rows.table.clone(), &rows.times.clone().into(), now)?;
        self.buffered_bytes += sent_bytes(&rows.table) - sent_bytes(&late.table);
        Ok(late)
    }

    fn is_overfull(&self) -> bool {
        self.slicer.buffered() > MAX_BUFFERED || self.buffered_bytes > MAX_BUFFERED_BYTES
    }

    /// Moves the watermark, past any holes that outages left on the way.
    pub(super) fn release_to(
        &mut self,
        mark: Option<i64>,
        target: &mut dyn Target,
        outputs: &mut Outputs,
    ) -> Result<()> {
        for (start, shift) in self.timekeeper.take_holes(mark) {
            self.release_to(Some(start), target, outputs)?;
            target.advance(start, outputs)?;
            self.shift(target, shift, outputs)?;
        }
        let released = self.slicer.release_to(mark)?;
        let bytes = released.iter().map(|(_, rows)| sent_bytes(&rows.table)).sum();
        self.buffered_bytes = self.buffered_bytes.saturating_sub(bytes);
        self.handle(target, &released, outputs);
        Ok(())
    }

    /// It looks at every key, so it runs only ten times in each `forget_after`.
    fn forget_silent(
        &mut self,
        target: &mut dyn Target,
        watermark: i64,
        outputs: &mut Outputs,
    ) -> Result<()> {
        // On a grid, so that what is freed does not depend on how often time is told.
        let tenth = watermark.saturating_sub(watermark.rem_euclid(self.forget_after / 10));
        if self.forgot_at.is_none_or(|then| tenth > then) {
            self.forgot_at = Some(tenth);
            let before = tenth.saturating_sub(self.forget_after);
            let freed = self
                .inputs
                .values_mut()
                .map(|input| input.chain.forget(before))
                .fold(target.forget(before, outputs)?, usize::max);
            outputs.count(&["keys_forgotten", &self.name], freed);
        }
        Ok(())
    }

    pub fn gauges(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let watermark =
            self.slicer.watermark().map(|watermark| ("watermark_seconds", watermark as f64 / SECOND as f64));
        watermark.into_iter().chain([("buffered_events", self.slicer.buffered() as f64)])
    }

    pub fn save(&self) -> Result<Later<stored::Source>> {
        let inputs = self
            .inputs
            .iter()
            .map(|(name, input)| Ok((name.clone(), input.save()?)))
            .collect::<Result<Vec<_>>>()?;
        let (slicer, forgot_at, field_types) = (self.slicer.save(), self.forgot_at, self.field_types.store());
        let timekeeping = self.timekeeper.state.clone();
        Ok(Box::new(move || {
            let inputs =
                inputs.into_iter().map(|(name, input)| Ok((name, input()?))).collect::<Result<_>>()?;
            Ok(stored::Source { slicer: slicer()?, forgot_at, inputs, field_types, timekeeping })
        }))
    }
}

fn patience_for(input: &Input) -> Patience {
    match input.spec.as_ref().filter(|spec| spec.time.is_some()) {
        Some(spec) => Patience {
            lateness: spec.lateness.clone(),
            idle_after: Some(Duration::of(spec.idle_after())),
            recorded: !spec.is_clocked(),
        },
        // Nothing can arrive in the past, so it is never waited for and never idle.
        None => Patience { lateness: Duration::of(0), idle_after: None, recorded: false },
    }
}
