//! One call's way through the pipeline, and what becomes of the rows that cannot be used.

use std::sync::Arc;

use arrow_array::Int64Array;
use ettflow_values::{interrupt, time::TimeReader, wording::quoted};

use crate::{
    Error, Result,
    hook::{Hook, Role},
    limits::{self, LONGEST_NAME},
    spec::time_reader,
    table::{Column, Origins, Streams, Table},
};

/// Why an event was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    BadPayload,
    TooLarge,
    BadTime,
    NoKey,
    NoSymbol,
    BadValue,
    HookError,
    Limit,
    UnknownStream,
    NoBirth,
}

impl Reason {
    pub const ALL: [Self; 10] = [
        Self::BadPayload,
        Self::TooLarge,
        Self::BadTime,
        Self::NoKey,
        Self::NoSymbol,
        Self::BadValue,
        Self::HookError,
        Self::Limit,
        Self::UnknownStream,
        Self::NoBirth,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BadPayload => "bad_payload",
            Self::TooLarge => "too_large",
            Self::BadTime => "bad_time",
            Self::NoKey => "no_key",
            Self::NoSymbol => "no_symbol",
            Self::BadValue => "bad_value",
            Self::HookError => "hook_error",
            Self::Limit => "limit",
            Self::UnknownStream => "unknown_stream",
            Self::NoBirth => "no_birth",
        }
    }
}

pub(crate) struct Reject {
    /// Its row in the call's input.
    pub origin: u32,
    pub reason: Reason,
    pub detail: String,
}

pub(crate) type Warn<'a> = &'a (dyn Fn(&str) -> Result<()> + Sync);

enum Manner<'a> {
    /// The first bad row is the call's error.
    Strict(Warn<'a>),
    /// A bad row is a reject, and the others go on.
    Lenient,
    /// Likewise, but no state changes and no hook runs. It finds bad rows before a step remembers them.
    Rehearsal,
}

pub struct Pass<'a> {
    manner: Manner<'a>,
    pub(crate) rejects: Vec<Reject>,
    /// The bad values that [`Self::sift`] has yet to take out, each with its row in the table at hand.
    faults: Vec<(usize, Reason, String)>,
    /// The hooks that have run, with their states before.
    hooks: Vec<(Arc<dyn Hook>, Vec<u8>)>,
    /// The latest time among the rows given to steps, by which they later tell which keys are silent.
    pub clock: Option<i64>,
    /// The column of the rows' times, and how to read it.
    pub(crate) time: Option<(String, TimeReader)>,
    /// The column of lines that symbols were made from, for a finding to quote.
    pub(crate) lines: Option<String>,
    /// The rows that steps have left out for lack of a time or a key.
    pub(crate) skipped: usize,
    /// Whether any step on the way remembers what it sees.
    pub(crate) is_remembered: bool,
    /// Whether all its rows come of one event.
    pub(crate) is_alone: bool,
    /// The most that may read a large column. None is one for each core.
    pub(crate) threads: Option<usize>,
}

impl<'a> Pass<'a> {
    fn new(manner: Manner<'a>) -> Self {
        Self {
            manner,
            rejects: Vec::new(),
            faults: Vec::new(),
            hooks: Vec::new(),
            clock: None,
            time: None,
            lines: None,
            skipped: 0,
            is_remembered: false,
            is_alone: false,
            threads: Some(1),
        }
    }

    /// `warn` is told of skipped rows. If it fails, so does the call.
    pub fn strict(warn: Warn<'a>) -> Self {
        Self::new(Manner::Strict(warn))
    }

    /// A strict one for reading a column, which warns of nothing.
    pub fn plain() -> Self {
        Self::strict(&|_| Ok(()))
    }

    pub(crate) fn lenient() -> Self {
        Self::new(Manner::Lenient)
    }

    pub(crate) fn rehearsal() -> Self {
        Self::new(Manner::Rehearsal)
    }

    pub(crate) fn is_strict(&self) -> bool {
        matches!(self.manner, Manner::Strict(_))
    }

    pub(crate) fn is_rehearsal(&self) -> bool {
        matches!(self.manner, Manner::Rehearsal)
    }

    /// Whether what is being read will be thrown away, so that no hook should see it.
    pub(crate) fn is_tentative(&self) -> bool {
        self.is_rehearsal() || !self.faults.is_empty()
    }

    pub(crate) fn warn(&self, message: impl FnOnce() -> String) -> Result<()> {
        if let Manner::Strict(warn) = self.manner { warn(&message()) } else { Ok(()) }
    }

    pub(crate) fn time_column(&self) -> Option<&String> {
        self.time.as_ref().map(|(name, _)| name)
    }

    /// The rows' times, or those in another column, whose times with no offset are of `zone`.
    pub(crate) fn times_of(&mut self, table: &Table, column: Option<&str>, zone: &str) -> Result<Int64Array> {
        match (self.time.clone().filter(|(name, _)| column.is_none_or(|column| column == name)), column) {
            (Some((name, reader)), _) => table.column(&name)?.times(&reader, self),
            (None, Some(name)) => table.column(name)?.times(&time_reader("s", &None, zone)?, self),
            (None, None) => {
                Err(Error::Option("the rows' times are needed: give time, the column that holds them".into()))
            }
        }
    }

    /// Notes a value that cannot be read. Its reader then goes on as if it were null.
    #[cold]
    pub(crate) fn fault(&mut self, column: &Column, row: usize, problem: impl ToString) -> Result<()> {
        let cell = column.bad_cell(row, problem.to_string());
        if self.is_strict() {
            return Err(Error::Cell(cell));
        }
        self.faults.push((row, Reason::BadValue, cell.of_event()));
        Ok(())
    }

    /// In the daemon, notes the rows whose key or symbol is too long to hold.
    pub(crate) fn limit_lengths<'t>(&mut self, what: &str, names: impl Iterator<Item = Option<&'t str>>) {
        if self.is_strict() {
            return;
        }
        for (row, name) in names.enumerate() {
            if let Some(name) = name.filter(|name| name.len() > LONGEST_NAME) {
                let (name, bytes) = (quoted(name), name.len());
                let detail = format!("its {what} {name} has {bytes} bytes, and the most is {LONGEST_NAME}");
                self.faults.push((row, Reason::TooLarge, detail));
            }
        }
    }

    /// The limit that holds for a step with this `max_keys`.
    pub(crate) fn max_keys(&self, max_keys: usize) -> usize {
        if self.is_strict() { max_keys } else { limits::keys_on_a_gateway(max_keys as u64) as usize }
    }

    /// Notes the rows whose keys a step has no room for.
    pub(crate) fn no_room(&mut self, rows: Vec<usize>, step: &str, max_keys: usize) -> Result<()> {
        let detail = || {
            format!(
                "the step {} would pass max_keys={max_keys}: raise it, or forget silent keys",
                quoted(step)
            )
        };
        if self.is_strict() && !rows.is_empty() {
            return Err(Error::Limit(detail()));
        }
        self.faults.extend(rows.into_iter().map(|row| (row, Reason::Limit, detail())));
        Ok(())
    }

    /// Reads columns of a table, and gives what was read of the rows that have no bad value, with those rows.
    pub(crate) fn sift<T>(
        &mut self,
        mut table: Table,
        mut read: impl FnMut(&Table, &mut Self) -> Result<T>,
    ) -> Result<(Table, T)> {
        loop {
            interrupt::check()?;
            let columns = read(&table, self).map_err(|error| table.traced(error))?;
            if self.faults.is_empty() {
                return Ok((table, columns));
            }
            let mut keeps = vec![true; table.len()];
            for (row, reason, detail) in std::mem::take(&mut self.faults) {
                if std::mem::take(&mut keeps[row]) {
                    self.reject(&table, row, reason, detail)?;
                }
            }
            table = table.filter(keeps)?;
        }
    }

    /// Rejects a row of a table, which the caller then leaves out.
    pub(crate) fn reject(&mut self, table: &Table, row: usize, reason: Reason, detail: String) -> Result<()> {
        let origin = table.origins.get(row).ok_or(Error::Apart(Vec::new()))?;
        self.rejects.push(Reject { origin, reason, detail });
        Ok(())
    }

    /// Whether a step or a hook keeps a trace of the rows so far.
    pub(crate) fn leaves_traces(&self) -> bool {
        matches!(self.manner, Manner::Lenient) && (self.is_remembered || !self.hooks.is_empty())
    }

    /// The last point at which a call can be taken back. It fails if a rejected row has left a trace.
    pub(crate) fn confirm(&self) -> Result<()> {
        if self.leaves_traces() && !self.rejects.is_empty() {
            return Err(Error::Apart(self.rejects.iter().map(|reject| reject.origin).collect()));
        }
        Ok(())
    }

    /// Runs a hook, whose state [`Self::undo_hooks`] can put back.
    pub(crate) fn call(&mut self, hook: &Arc<dyn Hook>, role: Role, given: Streams) -> Result<Streams> {
        if hook.has_state() {
            self.hooks.push((Arc::clone(hook), hook.snapshot()?));
        }
        let mut made = hook.call(role, given.clone())?;
        made.iter_mut().for_each(|(_, table)| table.origins = Origins::of_made(table, &given));
        Ok(made)
    }

    /// As [`Self::call`], for a role that gives a column.
    pub(crate) fn call_for_column(
        &mut self,
        hook: &Arc<dyn Hook>,
        role: Role,
        table: &Table,
    ) -> Result<Column> {
        let made = self.call(hook, role, vec![(String::new(), table.clone())])?;
        let column = made.into_iter().flat_map(|(_, table)| table.columns).next();
        column
            .filter(|column| column.len() == table.len())
            .ok_or_else(|| Error::Data("a hook gave no value for some rows".into()))
    }

    /// Takes back what the hooks of a failed call have done.
    pub(crate) fn undo_hooks(&mut self) -> Result<()> {
        self.hooks.drain(..).rev().try_for_each(|(hook, state)| hook.restore(&state))
    }
}
