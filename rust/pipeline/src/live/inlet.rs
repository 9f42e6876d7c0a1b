//! What detectors and rules share: the wait for the watermark, and the search for rows that fail.
//!
//! Each has its own slicer and its own copy of a stream's steps, so it waits for no other's streams.

use std::ops::Range;

use ettflow_store::latest::checkpoint as stored;
use ettflow_values::time::SECOND;
use indexmap::IndexMap;

use super::{
    Moment,
    event::{Event, events, senders, sent_bytes},
    input::Input,
    outputs::Outputs,
    typing::FieldTypes,
};
use crate::{
    Error, Later, Pass, Reason, Result,
    pass::Reject,
    slicer::{Patience, Slicer, Slices, Timed},
    spec::Duration,
    table::{Streams, Table},
};

/// With more events than this waiting for the watermark, or more bytes as sent, they are handled at once.
const MAX_BUFFERED: usize = 250_000;
const MAX_BUFFERED_BYTES: usize = 64 << 20;

/// Enough to spread the cost of a call, and few enough for their columns to take little memory.
const MOST_AT_ONCE: usize = 4096;

/// What an inlet feeds.
pub trait Target {
    /// Handles rows in time order. After an error, and after a rehearsal, it is as it was.
    fn process(&mut self, streams: Streams, pass: &mut Pass, outputs: &mut Outputs) -> Result<()>;

    /// Whether it has steps that would remember a row which is rejected further on.
    fn remembers(&self) -> bool {
        false
    }

    /// How many of these events it will handle in the same way. It is asked again for the rest.
    fn takes(&mut self, events: &[(usize, Event)], _: &mut Outputs) -> usize {
        events.len()
    }

    fn advance(&mut self, watermark: i64, outputs: &mut Outputs) -> Result<()>;

    fn forget(&mut self, before: i64) -> Result<usize>;
}

pub struct Inlet {
    /// That of its detector or rules.
    pub name: String,
    pub inputs: IndexMap<String, Input>,
    pub slicer: Slicer,
    /// The fields that name a device, for the log.
    pub keys: Vec<String>,
    field_types: FieldTypes,
    buffered_bytes: usize,
    forget_after: i64,
    forgot_at: Option<i64>,
}

impl Inlet {
    /// Each input comes with how long to wait for it, if its own spec does not say.
    pub fn new(
        name: &str,
        inputs: Vec<(String, Input, Option<Patience>)>,
        field_types: FieldTypes,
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
        Ok(Self {
            name: name.to_owned(),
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

    pub fn turn(
        &mut self,
        target: &mut dyn Target,
        arrived: &Slices,
        moment: &Moment,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let late = self.take_in(arrived, moment, outputs)?;
        self.handle(target, &late, outputs);
        let before = self.slicer.watermark();
        // In a backlog, one bad clock would take the watermark past all that has yet to come.
        let waits = moment.is_catching_up && moment.unheard.iter().any(|stream| self.is_clocked(stream));
        if !waits || self.is_overfull() {
            let released = self.slicer.release(moment.now)?;
            self.handle_released(target, &released, outputs);
        }
        if self.is_overfull() {
            let (name, count, bytes) = (&self.name, self.slicer.buffered(), self.buffered_bytes);
            let text = format!(
                "{name}: {count} events of {bytes} bytes are too much to wait for the watermark, and go ahead of it"
            );
            outputs.warn("overfull", name, text);
            let flushed = self.slicer.flush()?;
            self.handle_released(target, &flushed, outputs);
        }
        if let Some(watermark) = self.slicer.watermark().filter(|&watermark| Some(watermark) != before) {
            target.advance(watermark, outputs)?;
            self.forget_silent(target, watermark, outputs)?;
        }
        Ok(())
    }

    /// Tells the slicer what has come and what has not, and gives the late events.
    fn take_in(&mut self, arrived: &Slices, moment: &Moment, outputs: &mut Outputs) -> Result<Slices> {
        let mut late = Vec::new();
        for at in 0..self.inputs.len() {
            let stream = self.inputs.get_index(at).map(|(name, _)| name.clone()).unwrap_or_default();
            for (_, rows) in arrived.iter().filter(|(name, _)| *name == stream) {
                let behind = self.push(&stream, rows, moment.now)?;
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
            if moment.unheard.contains(&stream) {
                self.slicer.hold(&stream, moment.now)?;
            } else if self.inputs[at].spec.as_ref().is_some_and(|spec| spec.time.is_none()) {
                self.slicer.promise(&stream, moment.now, moment.now)?;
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

    fn handle_released(&mut self, target: &mut dyn Target, slices: &Slices, outputs: &mut Outputs) {
        self.buffered_bytes =
            self.buffered_bytes.saturating_sub(slices.iter().map(|(_, rows)| sent_bytes(&rows.table)).sum());
        self.handle(target, slices, outputs);
    }

    fn handle(&mut self, target: &mut dyn Target, slices: &Slices, outputs: &mut Outputs) {
        let mut all = Vec::new();
        for (stream, rows) in slices {
            match self.inputs.get_index_of(stream) {
                Some(input) => all.extend(events(rows).map(|event| (input, event))),
                None => events(rows).for_each(|event| {
                    outputs.reject_event(
                        stream,
                        event,
                        Reason::UnknownStream,
                        "it no longer reads this stream",
                        Some(&self.name),
                    );
                }),
            }
        }
        all.sort_by_key(|(_, event)| event.time);
        let mut rest = &all[..];
        while !rest.is_empty() {
            let (alike, after) = rest.split_at(target.takes(rest, outputs));
            alike.chunks(MOST_AT_ONCE).for_each(|piece| self.search(target, piece, outputs));
            rest = after;
        }
    }

    /// Handles events, each with the number of its input. Most bad ones are rejected in passing. A hook does not
    /// say which row it failed on, but a call that fails changes nothing, so halving finds it.
    fn search(&mut self, target: &mut dyn Target, events: &[(usize, Event)], outputs: &mut Outputs) {
        let mut pending = Vec::from_iter(Some(0..events.len()));
        while let Some(range) = pending.pop() {
            let mut rejects = match self.attempt(target, &events[range.clone()], outputs) {
                Ok(rejects) => rejects,
                Err(error) if range.len() == 1 => {
                    vec![Reject { origin: 0, reason: reason_for(&error), detail: detail_of(&error) }]
                }
                Err(error) => {
                    pending.extend(pieces(range, error).into_iter().rev());
                    continue;
                }
            };
            rejects.sort_by_key(|reject| reject.origin);
            rejects.dedup_by_key(|reject| reject.origin);
            for Reject { origin, reason, detail } in rejects {
                let (input, event) = events[range.start + origin as usize];
                let stream = self.inputs.get_index(input).map_or("", |(name, _)| name);
                outputs.reject_event(stream, event, reason, &detail, Some(&self.name));
            }
        }
    }

    fn attempt(
        &mut self,
        target: &mut dyn Target,
        events: &[(usize, Event)],
        outputs: &mut Outputs,
    ) -> Result<Vec<Reject>> {
        let mut decoded = Vec::new();
        for (at, input) in self.inputs.values_mut().enumerate() {
            let own: Vec<_> = (0..)
                .zip(events)
                .filter(|(_, (input, _))| *input == at)
                .map(|(origin, &(_, event))| (origin, event))
                .collect();
            if !own.is_empty() {
                decoded.push((at, input.decode(&own, events.len() == 1, outputs)?));
            }
        }
        let (mut rejects, mut pass) = (Vec::new(), Pass::lenient());
        pass.is_remembered = target.remembers() || self.inputs.values().any(|input| input.chain.remembers());
        pass.is_alone = events.len() == 1;
        if pass.is_remembered {
            rejects = self.pass_through(target, decoded.clone(), Pass::rehearsal(), outputs)?;
            let mut is_good = vec![true; events.len()];
            rejects.iter().for_each(|reject| is_good[reject.origin as usize] = false);
            for (_, table) in &mut decoded {
                let keeps: Vec<_> = (0..table.len())
                    .map(|row| table.origins.get(row).is_some_and(|origin| is_good[origin as usize]))
                    .collect();
                *table = std::mem::take(table).filter(keeps)?;
            }
        }
        rejects.extend(self.pass_through(target, decoded, pass, outputs)?);
        Ok(rejects)
    }

    /// All or nothing.
    fn pass_through(
        &mut self,
        target: &mut dyn Target,
        decoded: Vec<(usize, Table)>,
        mut pass: Pass,
        outputs: &mut Outputs,
    ) -> Result<Vec<Reject>> {
        let (mut ran, mut streams) = (Vec::new(), Streams::new());
        let prepared =
            decoded.into_iter().filter(|(_, table)| !table.is_empty()).try_for_each(|(at, table)| {
                let Some((name, input)) = self.inputs.get_index_mut(at) else { return Ok(()) };
                ran.push(at);
                streams.push((name.clone(), input.prepare(table, &mut pass)?));
                Ok(())
            });
        streams.retain(|(_, table)| !table.is_empty());
        if let Err(error) = prepared.and_then(|()| {
            if streams.is_empty() { pass.confirm() } else { target.process(streams, &mut pass, outputs) }
        }) {
            ran.into_iter().for_each(|at| self.inputs[at].chain.undo());
            pass.undo_hooks()?;
            let is_rejected = pass.is_alone && matches!(error, Error::Apart(_)) && !pass.rejects.is_empty();
            return if is_rejected { Ok(pass.rejects) } else { Err(error) };
        }
        if pass.skipped > 0 && !pass.is_rehearsal() {
            outputs.count(&["skipped_events", &self.name], pass.skipped);
        }
        Ok(pass.rejects)
    }

    /// It looks at every key, so it runs only ten times in each `forget_after`.
    fn forget_silent(
        &mut self,
        target: &mut dyn Target,
        watermark: i64,
        outputs: &mut Outputs,
    ) -> Result<()> {
        if self.forgot_at.is_none_or(|then| watermark.saturating_sub(then) >= self.forget_after / 10) {
            self.forgot_at = Some(watermark);
            let before = watermark.saturating_sub(self.forget_after);
            let freed = self
                .inputs
                .values_mut()
                .map(|input| input.chain.forget(before))
                .fold(target.forget(before)?, usize::max);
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
        Ok(Box::new(move || {
            let inputs =
                inputs.into_iter().map(|(name, input)| Ok((name, input()?))).collect::<Result<_>>()?;
            Ok(stored::Source { slicer: slicer()?, forgot_at, inputs, field_types })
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

/// A range of two events or more, cut around those that must be alone, or else in half.
fn pieces(range: Range<usize>, error: Error) -> Vec<Range<usize>> {
    let mut cuts = match error {
        Error::Apart(alone) if !alone.is_empty() => {
            alone.into_iter().flat_map(|at| [at as usize, at as usize + 1]).collect()
        }
        _ => vec![range.len() / 2],
    };
    cuts.extend([0, range.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|ends| range.start + ends[0]..range.start + ends[1]).collect()
}

fn reason_for(error: &Error) -> Reason {
    match error {
        Error::Foreign(_) => Reason::HookError,
        Error::Limit(_) => Reason::Limit,
        _ => Reason::BadValue,
    }
}

fn detail_of(error: &Error) -> String {
    if let Error::Cell(cell) = error { cell.of_event() } else { error.to_string() }
}
