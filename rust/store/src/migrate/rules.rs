use std::collections::{HashMap, HashSet};

use ettflow_values::text;

use crate::{
    v1::{
        self,
        rules::{Accumulator, Item, Scope, Value},
    },
    v2,
};

pub fn rules(mut rules: v1::files::Rules) -> v2::Rules {
    rules.engine.partitions.iter_mut().for_each(|keys| _ = rename_apart(keys));
    for query in &mut rules.engine.queries {
        query.matcher.runs.iter_mut().flat_map(|run| &mut run.cells).for_each(rename);
        query.scopes.iter_mut().for_each(rename_in_scope);
    }
    let v1::rules::Engine { time, serial, partitions, queries } = rules.engine;
    let query =
        |v1::rules::Query { matcher, scopes }| v2::rules::Query { matcher, scopes, holds: Vec::new() };
    let engine =
        v2::rules::Engine { time, serial, partitions, queries: queries.into_iter().map(query).collect() };
    v2::Rules { options: rules.options, text: rules.text, engine, steps: Vec::new() }
}

fn rename(value: &mut Value) {
    match value {
        Value::Text(old) => *value = text::name(old).map_or(Value::Null, |name| Value::Text(name.into())),
        Value::List(items) => {
            for item in items {
                if let Item::Text(old) = item {
                    *item = text::name(old).map_or(Item::Null, |name| Item::Text(name.into()));
                }
            }
        }
        _ => {}
    }
}

/// Renames keys, and gives the new one for each old one that changed. Runs and windows cannot be pooled, so
/// one whose new name is taken keeps its old one, and what it has under way runs out as it would have.
fn rename_apart<T>(keyed: &mut [(Value, T)]) -> HashMap<String, Value> {
    let mut taken: HashSet<String> = keyed.iter().map(|(key, _)| identity(key)).collect();
    let mut changed = HashMap::new();
    for (key, _) in keyed {
        let mut new = key.clone();
        rename(&mut new);
        if taken.insert(identity(&new)) {
            changed.insert(identity(key), new.clone());
            *key = new;
        }
    }
    changed
}

/// A value may hold a float, and so cannot be hashed as it is.
fn identity(value: &Value) -> String {
    format!("{value:?}")
}

fn rename_in_scope(scope: &mut Scope) {
    let changed = rename_apart(&mut scope.groups);
    for group in scope.window.iter_mut().filter_map(|(_, group)| group.as_mut()) {
        if let Some(new) = changed.get(&identity(group)) {
            group.clone_from(new);
        }
    }
    for accumulator in scope.groups.iter_mut().flat_map(|(_, group)| &mut group.accumulators) {
        match accumulator {
            Accumulator::Least(sliding) | Accumulator::Greatest(sliding) => {
                sliding.items.iter_mut().chain([&mut sliding.back]).for_each(rename);
            }
            Accumulator::Items(items) => items.iter_mut().for_each(rename),
            Accumulator::Tally(_) | Accumulator::Moments(_) => {}
        }
    }
}
