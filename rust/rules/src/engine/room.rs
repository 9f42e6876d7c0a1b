//! Foresees a call that would pass `max_keys`, since taking one back costs a copy of the whole state.
//!
//! It looks only at the keys and groups that follow from an input row alone. The pass finds the others.

use hashbrown::{HashMap, HashSet};

use super::{Engine, Slice};
use crate::{
    error::Error,
    expr::Context,
    plan::{Input, Keying, Query, Route, Stage},
    value::{FIRST_FIELD, TIME, Value},
};

pub(super) fn too_many_keys(query: &Query, limit: usize) -> Error {
    let name = &query.description;
    Error::Limit(format!(
        "the partition of {name} has more than max_keys={limit} keys: raise it, or forget silent keys"
    ))
}

pub(super) fn too_many_groups(query: &Query, limit: usize) -> Error {
    let name = &query.description;
    Error::Limit(format!(
        "{name} has more than max_keys={limit} `group by` groups: raise it, or forget silent groups"
    ))
}

impl Engine {
    pub(super) fn check_room(&self, slice: &Slice, rows: usize) -> Result<(), Error> {
        let limit = self.limits.keys;
        // A large call outweighs the copy.
        if self.limits.sheds_load || self.keys() + rows <= limit || rows > self.keys() {
            return Ok(());
        }
        let (mut keys, mut groups) = (HashMap::<_, HashSet<_>>::new(), HashMap::<_, HashSet<_>>::new());
        for (time, table, at) in slice.order()?.events() {
            let table = &slice.tables[table];
            let mut row = vec![Value::Null; FIRST_FIELD + table.columns.len()];
            row[TIME] = Value::Integer(time.max(self.clock.now));
            row[FIRST_FIELD..]
                .iter_mut()
                .zip(&table.columns)
                .for_each(|(value, column)| column.read(at, value));
            let context = Context::of(&row);
            for Route { keying, queries } in &self.plan.streams[table.stream].routes {
                match keying {
                    Keying::Computed { partition, key } => {
                        let (key, known) = (key.value(&context), &self.partitions[*partition]);
                        let new = keys.entry(partition).or_default();
                        if !key.is_null()
                            && !known.contains_key(&key)
                            && new.insert(key)
                            && known.len() + new.len() > limit
                        {
                            return Err(too_many_keys(
                                &self.plan.queries[self.plan.partitions[*partition][0]],
                                limit,
                            ));
                        }
                    }
                    Keying::Single => {
                        for &number in queries {
                            let Some(group) = self.new_group(number, &context) else { continue };
                            let new = groups.entry(number).or_default();
                            if new.insert(group) && self.queries[number].census.held + new.len() > limit {
                                return Err(too_many_groups(&self.plan.queries[number], limit));
                            }
                        }
                    }
                    Keying::All { .. } | Keying::Inherited => {}
                }
            }
        }
        Ok(())
    }

    /// The group that a row would add to a query that only filters. A window may free one first.
    fn new_group(&self, number: usize, context: &Context) -> Option<Value> {
        let (query, scope) = (&self.plan.queries[number], self.queries[number].scopes.first()?);
        let Input::Stream(stages) = &query.input else { return None };
        let passes =
            stages.iter().all(|stage| matches!(stage, Stage::Filter(filter) if filter.holds(context)));
        (passes && query.select.is_grouped())
            .then(|| query.select.group(context))
            .filter(|group| !scope.groups.contains_key(group))
    }
}
