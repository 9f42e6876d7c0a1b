//! Takes events from an inlet through to its target, and finds the rows that fail.

use std::ops::Range;

use super::{
    event::{Event, events},
    guard::{Verdict, digest},
    inlet::{Inlet, Target},
    outputs::Outputs,
};
use crate::{
    Error, Pass, Reason, Result,
    decode::explode,
    pass::Reject,
    slicer::Slices,
    table::{Streams, Table},
};

/// Enough to spread the cost of a call, and few enough for their columns to take little memory.
const MOST_AT_ONCE: usize = 4096;

impl Inlet {
    pub(super) fn handle(&mut self, target: &mut dyn Target, slices: &Slices, outputs: &mut Outputs) {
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
            let mut rejects = match self.guarded(target, &events[range.clone()], outputs) {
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
            for Reject { origin, reason, mut detail } in rejects {
                let (input, event) = events[range.start + origin as usize];
                let Some((stream, input)) = self.inputs.get_index(input) else { continue };
                if matches!(reason, Reason::NoKey | Reason::NoSymbol) && input.spec.is_some() {
                    detail += &explode::advice(event.payload, input.named());
                }
                outputs.reject_event(stream, event, reason, &detail, Some(&self.name));
            }
        }
    }

    fn guarded(
        &mut self,
        target: &mut dyn Target,
        events: &[(usize, Event)],
        outputs: &mut Outputs,
    ) -> Result<Vec<Reject>> {
        let Some(guard) = self.guard.clone() else { return self.attempt(target, events, outputs) };
        let digests: Vec<_> = events.iter().map(|&(_, event)| digest(&self.name, event)).collect();
        match guard.admit(&digests)? {
            Verdict::Apart(places) => Err(Error::Apart(places)),
            Verdict::Refuse(detail) => Ok(vec![Reject { origin: 0, reason: Reason::HookError, detail }]),
            Verdict::Go => {
                let attempted = self.attempt(target, events, outputs);
                _ = guard.admit(&[]);
                attempted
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
        target.expect(decoded.iter().map(|(_, table)| table.clone()).collect());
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
        if !pass.is_rehearsal() {
            target.conclude(outputs);
        }
        if pass.skipped > 0 && !pass.is_rehearsal() {
            outputs.count(&["skipped_events", &self.name], pass.skipped);
        }
        Ok(pass.rejects)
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
