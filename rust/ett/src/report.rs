//! What a call found.

use std::sync::Arc;

use crate::{
    error::Error,
    events::{Event, Slice, Time},
    ids::OutputId,
    model::{Exit, Model},
    monitor::{EndedRun, Finding},
};

/// In order of precedence: an event has the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Advanced,
    Forked,
    Entered,
    Unmatched,
    Late,
    Skipped,
    /// It only began or ended a pause of its key.
    Paused,
}

impl Outcome {
    /// By discriminant.
    pub const NAMES: [&str; 7] = ["advanced", "forked", "entered", "unmatched", "late", "skipped", "paused"];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    pub row: u32,
    pub time: Time,
    pub output: Arc<str>,
    /// When the earliest of the runs that gave this output entered.
    pub started: Time,
}

#[derive(Debug, Default)]
pub struct Report {
    /// By row.
    pub outcomes: Vec<Outcome>,
    /// In the order handled, and by name within an event.
    pub alerts: Vec<Alert>,
    /// Late rows, with the time that each was given.
    pub retimed: Vec<(u32, Time)>,
    /// The rows that were left out at a limit, with the reason. Their outcome is `Skipped`.
    pub turned_away: Vec<(u32, Error)>,
    /// In time order.
    pub findings: Vec<Finding>,
    /// In order of ending.
    pub runs: Vec<EndedRun>,
}

/// One worker's share of a report, by position.
#[derive(Default)]
pub struct Notes {
    /// Only those other than `Advanced`, the commonest.
    outcomes: Vec<(u32, Outcome)>,
    outputs: Vec<(u32, OutputId, Time)>,
}

impl Notes {
    #[inline(always)]
    pub fn outcome(&mut self, event: &Event, outcome: Outcome) {
        if outcome != Outcome::Advanced {
            self.outcomes.push((event.position, outcome));
        }
    }

    #[inline(always)]
    pub fn outputs(&mut self, model: &Model, event: &Event, exit: &Exit, started: Time) {
        if model.outputs_of(exit).next().is_some() {
            let position = event.position;
            self.outputs.extend(model.outputs_of(exit).map(move |output| (position, output, started)));
        }
    }
}

impl Report {
    pub(crate) fn turn_away(&mut self, row: usize, reason: Error) {
        self.outcomes[row] = Outcome::Skipped;
        self.turned_away.push((row as u32, reason));
    }

    /// Adds what the workers noted of one stretch of the slice, in an order that does not depend on them.
    pub(crate) fn collect(&mut self, notes: impl IntoIterator<Item = Notes>, slice: &Slice, model: &Model) {
        let mut outputs = Vec::new();
        for mut notes in notes {
            for (position, outcome) in notes.outcomes {
                self.outcomes[slice.row(position as usize)] = outcome;
            }
            outputs.append(&mut notes.outputs);
        }
        let name = |output: OutputId| model.outputs.name(output.0);
        // Each shard's are in order already, which this sort makes use of.
        outputs.sort_by_key(|&(position, ..)| position);
        for of_event in outputs.chunk_by_mut(|a, b| a.0 == b.0) {
            of_event.sort_unstable_by_key(|&(_, output, started)| (name(output), started));
        }
        outputs.dedup_by_key(|&mut (position, output, _)| (position, output));
        self.alerts.extend(outputs.into_iter().map(|(position, output, started)| Alert {
            row: slice.row(position as usize) as u32,
            time: slice.start(position as usize),
            output: name(output).clone(),
            started,
        }));
    }
}
