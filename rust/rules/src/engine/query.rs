//! One query at work: its stages or its matcher, then its `select`.

use std::{borrow::Cow, ops::Range};

use ettflow_values::shift::Shift;
use hashbrown::{HashMap, hash_map::Entry};
use smallvec::SmallVec;

use super::holds::Holds;
use crate::{
    expr::{Context, Expr, Place},
    matcher::{Clock, Matcher, Pattern},
    plan::{Input, Query, Select, Stage},
    stats::{Accumulator, Model, Regression, Window},
    value::{FIRST_FIELD, Row, TIME, Value},
};

#[derive(Debug, Clone)]
pub struct QueryState {
    pub matcher: Option<Matcher>,
    /// For each key, or empty if the query has no aggregate and no regression.
    pub scopes: Vec<Scope>,
    pub census: Census,
    /// Rows that are yet to be inserted.
    pub made: Made,
}

/// Counts a query's `group by` groups, over all its keys.
#[derive(Debug, Clone)]
pub struct Census {
    pub held: usize,
    pub limit: usize,
    /// Events and matches whose group found no room, and that are yet to be reported.
    pub turned_away: usize,
}

impl Census {
    /// Whether there is room for one more group, which is then counted.
    fn admit(&mut self) -> bool {
        let has_room = self.held < self.limit;
        *if has_room { &mut self.held } else { &mut self.turned_away } += 1;
        has_room
    }
}

#[derive(Debug, Clone, Default)]
pub struct Made {
    pub keys: Vec<u32>,
    /// The rows, end to end.
    pub values: Vec<Value>,
    /// What earlier rows hold back.
    pub holds: Holds,
}

/// What a query keeps for one key, beside its runs.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// One for each regression.
    pub(super) models: Vec<Model>,
    /// Each event's group, or None if a filter after the window refused it, or its group found no room.
    pub(super) window: Window<Option<Value>>,
    /// By the value of `group by`, which is null if there is none and a list if there are several.
    pub(super) groups: HashMap<Value, Group>,
}

#[derive(Debug, Clone)]
pub(super) struct Group {
    /// Its events in the window. When the last leaves, so does the group.
    pub(super) members: u64,
    pub(super) last_seen: i64,
    pub(super) accumulators: Vec<Accumulator>,
}

impl Query {
    pub(super) fn pattern(&self) -> Option<&Pattern> {
        if let Input::Pattern(pattern) = &self.input { Some(pattern) } else { None }
    }

    fn regressions(&self) -> impl Iterator<Item = &Regression> {
        let stages = if let Input::Stream(stages) = &self.input { &stages[..] } else { &[] };
        stages.iter().filter_map(|stage| {
            if let Stage::Regression(regression, _) = stage { Some(&**regression) } else { None }
        })
    }

    pub(crate) fn has_scopes(&self) -> bool {
        self.select.has_aggregates() || self.regressions().next().is_some()
    }
}

impl Select {
    fn has_aggregates(&self) -> bool {
        !self.aggregates.inputs.is_empty()
    }

    pub(super) fn is_grouped(&self) -> bool {
        !self.group_by.is_empty()
    }

    #[inline(always)]
    pub(super) fn group(&self, context: &Context) -> Value {
        match &self.group_by[..] {
            [] => Value::Null,
            [only] => only.value(context),
            several => Value::list(several.iter().map(|expr| expr.value(context))),
        }
    }
}

impl QueryState {
    pub fn new(query: &Query, max_groups: usize) -> Self {
        Self::holding(query, query.pattern().map(Matcher::new), Vec::new(), max_groups)
    }

    pub fn holding(query: &Query, matcher: Option<Matcher>, scopes: Vec<Scope>, max_groups: usize) -> Self {
        let held =
            if query.select.is_grouped() { scopes.iter().map(|scope| scope.groups.len()).sum() } else { 0 };
        let census = Census { held, limit: max_groups, turned_away: 0 };
        Self { matcher, scopes, census, made: Made::default() }
    }

    #[inline]
    pub fn partial_matches(&self) -> usize {
        self.matcher.as_ref().map_or(0, Matcher::partial_matches)
    }

    pub fn size(&self) -> usize {
        self.matcher.as_ref().map_or(1, Matcher::size)
            + self.made.holds.len()
            + self.scopes.iter().map(Scope::size).sum::<usize>()
    }

    pub fn shift(&mut self, query: &Query, shift: Shift) {
        self.matcher
            .iter_mut()
            .zip(query.pattern())
            .for_each(|(matcher, pattern)| matcher.shift(pattern, shift));
        self.made.holds.shift(shift);
        for Scope { window, groups, .. } in &mut self.scopes {
            window.shift(shift);
            groups.values_mut().for_each(|group| shift.silence(&mut group.last_seen));
        }
    }

    /// Keys are opened in order, from 0.
    pub fn open(&mut self, query: &Query, clock: &mut Clock, key: u32) {
        if query.has_scopes() {
            self.scopes.push(Scope {
                models: query.regressions().map(|_| Model::default()).collect(),
                ..Scope::default()
            });
        }
        self.with_matcher(query, clock, |matcher, pattern, clock| matcher.open(pattern, clock, key));
    }

    #[inline]
    pub fn handle(&mut self, query: &Query, clock: &mut Clock, stream: usize, keys: Range<u32>, event: &Row) {
        match &query.input {
            Input::Stream(stages) => {
                keys.for_each(|key| self.pass_through(stages, &query.select, clock.now, key, event))
            }
            Input::Pattern(_) => {
                self.with_matcher(query, clock, |matcher, pattern, clock| {
                    matcher.handle(pattern, clock, stream, keys, event)
                });
            }
        }
    }

    /// Acts on the matcher, if there is one, and makes rows of the matches that result.
    #[inline]
    pub fn with_matcher(
        &mut self,
        query: &Query,
        clock: &mut Clock,
        act: impl FnOnce(&mut Matcher, &Pattern, &mut Clock),
    ) {
        let (Some(matcher), Some(pattern)) = (&mut self.matcher, query.pattern()) else { return };
        act(matcher, pattern, clock);
        matcher.drain_matches(|key, cells| {
            let time = [Value::Integer(clock.now)];
            let context = Context::of(&time).with(Place::Run, cells);
            let group = match self.scopes.get_mut(key as usize) {
                Some(scope) => scope.add(&query.select, &mut self.census, &context, clock.now, false),
                None => Some(&[][..]),
            };
            if let Some(group) = group {
                self.made.select(&query.select, context, group, clock.now, key);
            }
        });
    }

    fn pass_through(&mut self, stages: &[Stage], select: &Select, now: i64, key: u32, event: &Row) {
        let mut scope = self.scopes.get_mut(key as usize);
        let mut row = Cow::Borrowed(event);
        let (mut in_window, mut gives_row, mut models_used) = (false, true, 0);
        for stage in stages {
            let context = Context::of(&row);
            match (stage, &mut scope) {
                (Stage::Filter(condition), _) if !condition.holds(&context) => return,
                (Stage::Window(extent, condition), scope) => {
                    gives_row = condition.holds(&context);
                    if let Some(Scope { window, groups, .. }) =
                        scope.as_mut().filter(|_| select.has_aggregates())
                    {
                        let held = groups.len();
                        window.admit(*extent, now, None, |group| leave(groups, group));
                        if select.is_grouped() {
                            self.census.held -= held - groups.len();
                        }
                        in_window = true;
                    }
                }
                (Stage::Regression(regression, arguments), Some(scope)) => {
                    let number = |argument: &Expr| argument.with(&context, Value::number).unwrap_or(f64::NAN);
                    let arguments: SmallVec<[f64; 4]> = arguments.iter().map(number).collect();
                    if !regression.observe(&mut scope.models[models_used], &arguments, row.to_mut()) {
                        return;
                    }
                    models_used += 1;
                }
                _ => {}
            }
        }
        let context = Context::of(&row);
        let group = match scope.filter(|_| select.has_aggregates()) {
            Some(scope) => scope.add(select, &mut self.census, &context, now, in_window),
            None => Some(&[][..]),
        };
        if let Some(group) = group.filter(|_| gives_row) {
            self.made.select(select, context, group, now, key);
        }
    }
}

fn leave(groups: &mut HashMap<Value, Group>, name: Option<Value>) {
    if let Some(name) = name
        && let Some(group) = groups.get_mut(&name)
    {
        group.accumulators.iter_mut().for_each(Accumulator::pop);
        group.members = group.members.saturating_sub(1);
        if group.members == 0 {
            groups.remove(&name);
        }
    }
}

impl Scope {
    /// Adds an event or a match to its group, and gives the group's accumulators. None if the group is
    /// new and there is no room for it.
    fn add(
        &mut self,
        select: &Select,
        census: &mut Census,
        context: &Context,
        now: i64,
        in_window: bool,
    ) -> Option<&[Accumulator]> {
        let entry = self.groups.entry(select.group(context));
        if matches!(entry, Entry::Vacant(_)) && select.is_grouped() && !census.admit() {
            return None;
        }
        if let Some((_, group)) = self.window.newest().filter(|_| in_window) {
            *group = Some(entry.key().clone());
        }
        let empty = || Group { members: 0, last_seen: now, accumulators: select.aggregates.accumulators() };
        let group = entry.or_insert_with(empty);
        (group.members, group.last_seen) = (group.members.saturating_add(in_window.into()), now);
        for (accumulator, (input, _)) in group.accumulators.iter_mut().zip(&select.aggregates.inputs) {
            input.with(context, |value| accumulator.push(value, in_window));
        }
        Some(&group.accumulators)
    }

    /// Frees the groups last seen before a time, unless a window holds their events. Gives their number.
    pub fn forget(&mut self, query: &Query, before: i64) -> usize {
        let held = self.groups.len();
        if query.select.is_grouped() {
            self.groups.retain(|_, group| group.members > 0 || group.last_seen >= before);
        }
        held - self.groups.len()
    }

    pub fn fits(&self, query: &Query) -> bool {
        self.models.len() == query.regressions().count()
            && query.regressions().zip(&self.models).all(|(regression, model)| regression.owns(model))
            && self.groups.values().all(|group| query.select.aggregates.fit(&group.accumulators))
    }

    fn size(&self) -> usize {
        let accumulators = self.groups.values().flat_map(|group| &group.accumulators);
        1 + self.window.len()
            + self.models.iter().map(Model::size).chain(accumulators.map(Accumulator::size)).sum::<usize>()
    }
}

impl Made {
    #[inline]
    fn select(&mut self, select: &Select, context: Context, group: &[Accumulator], now: i64, key: u32) {
        if group.is_empty() {
            return self.add_row(select, context, now, key);
        }
        let read = |&(statistic, at): &(_, usize)| group[at].read(statistic);
        let aggregates: SmallVec<[Value; 4]> = select.aggregates.statistics.iter().map(read).collect();
        self.add_row(select, context.with(Place::Aggregates, &aggregates), now, key);
    }

    #[inline(always)]
    fn add_row(&mut self, select: &Select, context: Context, now: i64, key: u32) {
        let start = self.values.len();
        self.values.resize_with(start + FIRST_FIELD + select.columns.len(), Value::default);
        self.values[start + TIME].set(Value::Integer(now));
        for (value, column) in self.values[start + FIRST_FIELD..].iter_mut().zip(&select.columns) {
            column.with(&context, |selected| value.set_to(selected));
        }
        let selected = &self.values[start..];
        if select.having.as_ref().is_none_or(|having| having.holds(&context.with(Place::Selected, selected)))
            && select
                .hold_off
                .is_none_or(|lasting| self.holds.admit(now, lasting, (key, select.group(&context))))
        {
            self.keys.push(key);
        } else {
            self.values.truncate(start);
        }
    }
}
