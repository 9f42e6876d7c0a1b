//! From named streams to the one table that a detector reads.

use std::{iter, sync::Arc};

use arrow_array::{Array, StringArray};
use ettflow_store::latest as stored;
use ettflow_values::{
    interrupt,
    shift::Shift,
    time::TimeReader,
    wording::{listed, quoted},
};

use super::{Lexicon, Memory, Need, Step, StepSpec};
use crate::{
    Error, Later, Pass, Result,
    hook::{Hook, Hooks, Role},
    spec::{HookName, Json, Setting, wrong},
    table::{Column, Streams, Table, no_such_column, stack},
};

pub const STREAM_COLUMN: &str = "stream";
/// Rows with no time sort last.
const NO_TIME: i64 = i64::MAX;

/// The option `preprocess`: a list of steps, or one hook that takes the named streams.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preprocess {
    pub steps: Vec<StepSpec>,
    joins: bool,
}

impl Preprocess {
    pub fn holds_hook(&self) -> bool {
        self.steps.iter().any(StepSpec::holds_hook)
    }
}

impl Setting for Preprocess {
    fn read(given: &Json, name: &str) -> Result<Self> {
        match given {
            Json::Null => Ok(Self::default()),
            Json::Array(_) | Json::Object(_) => {
                Ok(Self { steps: Vec::read(given, name)?, joins: HookName::of(given).is_some() })
            }
            _ => Err(wrong(name, "a callable or a list of steps", given)),
        }
    }

    fn write(&self) -> Json {
        match &self.steps[..] {
            [] => Json::Null,
            [hook] if self.joins => hook.write(),
            _ => self.steps.write(),
        }
    }
}

/// What each step has saved, with its spec.
pub type States = Vec<(StepSpec, Vec<u8>)>;

enum Link {
    BuiltIn(Box<dyn Step>),
    Hook(Arc<dyn Hook>, Role),
}

/// Named streams are joined in time order, with each row's source in the column "stream" unless one of them
/// has such a column. Steps see rows in time order, and never a row that has no time.
pub struct Chain {
    links: Vec<(StepSpec, Link)>,
    /// The column of times, and how to read it.
    clock: Option<(String, TimeReader)>,
    /// The columns that are read by name. Streams may spell each in their own way.
    named: Vec<String>,
    /// How many links the latest call went through.
    ran: usize,
    /// The latest time among the rows that the last call gave to its steps, kept or not.
    pub reached: Option<i64>,
}

impl Chain {
    pub fn new(spec: &Preprocess, clock: Option<(String, TimeReader)>, hooks: &dyn Hooks) -> Result<Self> {
        let link = |step: &StepSpec| match step.hook() {
            Some(HookName(name)) => {
                Ok(Link::Hook(hooks.load(&name)?, if spec.joins { Role::Join } else { Role::Step }))
            }
            None => step.build(hooks).map(Link::BuiltIn),
        };
        let links = spec.steps.iter().map(|step| Ok((step.clone(), link(step)?))).collect::<Result<_>>()?;
        Ok(Self { links, clock, named: Vec::new(), ran: 0, reached: None }.followed_by(Vec::new()))
    }

    /// For a caller that is told the column of times with each call.
    pub(crate) fn set_clock(&mut self, column: &str, reader: &TimeReader) {
        self.clock = Some((column.to_owned(), reader.clone()));
    }

    /// Has its `changes` steps keep a row in which only one of these fields has changed.
    pub fn watching(mut self, fields: &[String], hooks: &dyn Hooks) -> Result<Self> {
        for at in 0..self.links.len() {
            let needs = needs_of(
                &self.links[at + 1..],
                fields.iter().map(|field| Need::text(field)).collect(),
                false,
            );
            let present = fields.iter().filter(|field| needs.iter().any(|need| need.name == **field));
            if let Some(spec) = self.links[at].0.also_watching(present) {
                self.links[at] = (spec.clone(), Link::BuiltIn(spec.build(hooks)?));
            }
        }
        Ok(self)
    }

    /// Says which columns are read after it.
    pub fn followed_by(mut self, afterwards: Vec<Need>) -> Self {
        for at in 0..self.links.len() {
            let later = needs_of(&self.links[at + 1..], afterwards.clone(), false);
            if let Link::BuiltIn(step) = &mut self.links[at].1 {
                step.precedes(&later);
            }
        }
        let time = self.clock.iter().map(|(time, _)| time.clone());
        self.named = self.needs(afterwards, false).into_iter().map(|need| need.name).chain(time).collect();
        self
    }

    /// Has its steps keep their templates in a model's lexicon.
    pub(crate) fn learning_into(mut self, lexicon: &mut Lexicon) -> Self {
        let mut columns = Vec::new();
        let mut learner_for = |column: &str| {
            // Two steps that shared a learner would fill it in an order that depends on the batches.
            let earlier = columns.iter().filter(|other| *other == column).count();
            columns.push(column.to_owned());
            lexicon.learner(&format!("{column}{}", "\0".repeat(earlier)))
        };
        for (_, link) in &mut self.links {
            if let Link::BuiltIn(step) = link {
                step.learn_into(&mut learner_for);
            }
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    fn steps(&self) -> impl Iterator<Item = &dyn Step> {
        self.links
            .iter()
            .filter_map(|(_, link)| if let Link::BuiltIn(step) = link { Some(&**step) } else { None })
    }

    fn memories(links: &mut [(StepSpec, Link)]) -> impl Iterator<Item = &mut dyn Memory> {
        links
            .iter_mut()
            .filter_map(|(_, link)| if let Link::BuiltIn(step) = link { step.memory_mut() } else { None })
    }

    /// Whether a hook in it may make any column from any other.
    pub fn reshapes(&self) -> bool {
        self.links.iter().any(|(_, link)| matches!(link, Link::Hook(..)))
    }

    /// Whether a hook or a step in it may read any column.
    pub fn has_hook(&self) -> bool {
        self.reshapes() || self.steps().map(Step::uses).any(|uses| uses.has_hook || uses.reads_all)
    }

    pub fn takes_named_streams(&self) -> bool {
        matches!(self.links[..], [(_, Link::Hook(_, Role::Join))])
    }

    pub fn remembers(&self) -> bool {
        self.steps().any(|step| step.memory().is_some())
    }

    /// The columns of the input that are read: by built-in steps, and then by what reads `afterwards`.
    /// Past a hook, that is so only `through_hooks`, as it may be the hook that makes them.
    pub fn needs(&self, afterwards: Vec<Need>, through_hooks: bool) -> Vec<Need> {
        needs_of(&self.links, afterwards, through_hooks)
    }

    /// The columns that built-in steps read as names.
    pub fn names_read(&self) -> impl Iterator<Item = String> {
        self.steps().flat_map(|step| step.uses().reads).filter(|need| need.is_text).map(|need| need.name)
    }

    /// The columns that built-in steps add, replace or fill.
    pub fn writes(&self) -> Vec<String> {
        self.steps().map(Step::uses).flat_map(|uses| [uses.makes, uses.fills].concat()).collect()
    }

    /// After an error, the built-in steps are as they were.
    pub fn apply(&mut self, streams: Streams, pass: &mut Pass) -> Result<Table> {
        (self.ran, self.reached, pass.time) = (0, None, self.clock.clone());
        // As when a slicer releases nothing.
        if streams.iter().all(|(_, table)| table.is_empty() && table.columns.is_empty()) {
            return Ok(Table::default());
        }
        self.run(streams, pass).inspect_err(|_| self.undo())
    }

    fn run(&mut self, streams: Streams, pass: &mut Pass) -> Result<Table> {
        let is_named = streams.iter().all(|(name, _)| !name.is_empty());
        if let [(_, Link::Hook(hook, Role::Join))] = &self.links[..] {
            let made = if pass.is_rehearsal() { Vec::new() } else { pass.call(hook, Role::Join, streams)? };
            return self.joined(made, pass);
        }
        let (mut table, mut timeless, mut is_ordered) = (self.joined(streams, pass)?, Vec::new(), false);
        for at in 0..self.links.len() {
            if !is_ordered
                && let Some((time, _)) = &self.clock
                && table.find(time)?.is_some()
            {
                let times;
                (table, times) = self.ordered(vec![table], pass)?;
                let timed = times.partition_point(|&time| time < NO_TIME);
                if timed < table.len() {
                    timeless.push(table.slice(timed, table.len() - timed));
                    table = table.slice(0, timed);
                }
                (self.reached, is_ordered) = (times[..timed].last().copied(), true);
            }
            interrupt::check()?;
            pass.clock = self.reached;
            table = match &mut self.links[at].1 {
                Link::Hook(..) if pass.is_rehearsal() => return Ok(Table::default()),
                Link::Hook(hook, role) => {
                    is_ordered = false;
                    let made = pass.call(hook, *role, vec![(String::new(), table)])?;
                    self.joined(made, pass)?
                }
                Link::BuiltIn(step) => {
                    // A slice of named streams may come from only some of them, and lack the others' fields.
                    for Need { name, .. } in
                        if is_named || table.is_empty() { step.uses().reads } else { Vec::new() }
                    {
                        table.put(table.column_or_nulls(&name)?);
                    }
                    step.apply(table, pass)?
                }
            };
            self.ran = if pass.is_rehearsal() { 0 } else { at + 1 };
        }
        stack(iter::once(table).chain(timeless).collect())
    }

    fn joined(&self, mut streams: Streams, pass: &mut Pass) -> Result<Table> {
        if streams.is_empty() || (streams.len() == 1 && streams[0].0.is_empty()) {
            return Ok(streams.pop().unwrap_or_default().1);
        }
        let is_labelled = streams.iter().any(|(_, table)| table.names().any(|name| name == STREAM_COLUMN));
        for (name, table) in &mut streams {
            if let Some((time, _)) = &self.clock
                && !table.is_empty()
                && table.find(time)?.is_none()
            {
                return Err(Error::Data(format!(
                    "stream {}: {}",
                    quoted(name),
                    no_such_column(&[time], table.names().collect())
                )));
            }
            table.respell(&self.named);
            if !is_labelled {
                table.put(Column::new(STREAM_COLUMN, Arc::new(StringArray::new_repeated(name, table.len()))));
            }
        }
        let tables = streams.into_iter().map(|(_, table)| table).collect();
        if self.clock.is_some() { Ok(self.ordered(tables, pass)?.0) } else { stack(tables) }
    }

    /// The rows of all tables in time order, with their times.
    fn ordered(&self, tables: Vec<Table>, pass: &mut Pass) -> Result<(Table, Vec<i64>)> {
        let Some((time, reader)) = &self.clock else { return Ok((stack(tables)?, Vec::new())) };
        let read = |table: &Table, pass: &mut Pass| {
            let written = table.column_or_nulls(time)?;
            Ok((written.times(reader, pass)?, written))
        };
        let parts = tables.into_iter().map(|table| pass.sift(table, read)).collect::<Result<Vec<_>>>()?;
        // Text is read once, while the whole column is there to settle its spelling. Numbers stay numbers,
        // since a step may compute with them.
        let written =
            || parts.iter().map(|(_, (_, written))| written).filter(|written| !written.values.is_empty());
        let is_kept = written().all(|one| {
            !one.is_text() && written().all(|other| one.values.data_type() == other.values.data_type())
        });
        let (mut tables, mut all_times) = (Vec::new(), Vec::new());
        for (mut table, (times, written)) in parts {
            if !is_kept {
                table.put(Column::of_times(written.name, &times));
            }
            all_times.extend(times.iter().map(|time| time.unwrap_or(NO_TIME)));
            tables.push(table);
        }
        stack(tables)?.in_time_order(all_times)
    }

    /// Takes back what the latest call did to built-in steps.
    pub fn undo(&mut self) {
        let ran = std::mem::take(&mut self.ran);
        Self::memories(&mut self.links[..ran]).for_each(|memory| memory.undo());
    }

    /// Built-in steps forget all but their templates. A hook keeps its state.
    pub fn clear(&mut self) {
        Self::memories(&mut self.links).for_each(|memory| memory.clear());
    }

    /// Frees the keys that have been silent since a time, and gives their number.
    pub fn forget(&mut self, before: i64) -> usize {
        self.ran = 0;
        Self::memories(&mut self.links).map(|memory| memory.forget(before)).sum()
    }

    pub fn shift(&mut self, shift: Shift) {
        (self.ran, self.reached) = (0, None);
        Self::memories(&mut self.links).for_each(|memory| memory.shift(shift));
    }

    /// The state of each built-in step, empty if it has none, and of each hook that has one.
    pub fn save(&self) -> Result<Later<States>> {
        let now = |state: Vec<u8>| -> Later<Vec<u8>> { Box::new(|| Ok(state)) };
        let state = |(spec, link): &(StepSpec, Link)| match link {
            Link::BuiltIn(step) => {
                Ok((spec.clone(), step.memory().map_or_else(|| Ok(now(Vec::new())), |memory| memory.save())?))
            }
            Link::Hook(hook, _) => Ok((spec.clone(), now(hook.snapshot()?))),
        };
        let states =
            self.links.iter().filter(|(_, link)| link.is_saved()).map(state).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(|| states.into_iter().map(|(spec, state)| Ok((spec, state()?))).collect()))
    }

    /// As [`Self::save`], as a section of a model file.
    pub fn save_whole(&self) -> Result<Later<Vec<u8>>> {
        let parts = self.save()?;
        Ok(Box::new(|| {
            let parts =
                parts()?.into_iter().map(|(spec, state)| (kind_of(&spec).to_owned(), state)).collect();
            Ok(stored::Chain { parts }.into_bytes()?)
        }))
    }

    /// Goes on from [`Self::save_whole`] of the same kinds of step.
    pub fn restore_whole(&mut self, saved: &[u8]) -> Result<()> {
        let parts = ettflow_store::open::chain(saved)?.parts;
        let links: Vec<_> = self.links.iter_mut().filter(|(_, link)| link.is_saved()).collect();
        let (then, now) =
            (parts.iter().map(|(kind, _)| &**kind), links.iter().map(|(spec, _)| kind_of(spec)));
        if !then.clone().eq(now.clone()) {
            return Err(Error::Stored(format!(
                "it holds the state of the steps {}, not of {}",
                listed(then),
                listed(now)
            )));
        }
        links.into_iter().zip(&parts).try_for_each(|((_, link), (_, state))| link.restore(state))
    }

    /// Gives each step the state of an earlier one with the same options, wherever in its chain that was.
    pub fn adopt(&mut self, mut earlier: States) -> Result<()> {
        for (spec, link) in &mut self.links {
            if let Some(at) = earlier.iter().position(|(other, _)| other == spec) {
                link.restore(&earlier.remove(at).1)?;
            }
        }
        Ok(())
    }
}

impl Link {
    fn is_saved(&self) -> bool {
        if let Self::Hook(hook, _) = self { hook.has_state() } else { true }
    }

    fn restore(&mut self, state: &[u8]) -> Result<()> {
        match self {
            Self::BuiltIn(step) => step.memory_mut().map_or(Ok(()), |memory| memory.restore(state)),
            Self::Hook(hook, _) if hook.has_state() => hook.restore(state),
            Self::Hook(..) => Ok(()),
        }
    }
}

fn kind_of(spec: &StepSpec) -> &str {
    spec.kind().unwrap_or("callable")
}

fn needs_of(links: &[(StepSpec, Link)], afterwards: Vec<Need>, through_hooks: bool) -> Vec<Need> {
    links.iter().rfold(afterwards, |mut later, (_, link)| {
        let Link::BuiltIn(step) = link else { return if through_hooks { later } else { Vec::new() } };
        let uses = step.uses();
        later.retain(|need| !uses.makes.contains(&need.name));
        [uses.reads, later].concat()
    })
}
