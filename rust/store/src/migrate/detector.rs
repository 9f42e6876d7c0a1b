use std::collections::HashMap;

use ettflow_values::{
    joined::{SEPARATOR, Shape},
    text,
};
use serde_json::Value;

use super::rekeyed;
use crate::{
    Error, Options, v1,
    v2::{
        self,
        transducer::{Lane, LearningRun, MonitoredRun, Slot, Transducer},
    },
};

/// A blank symbol, whose events are now skipped, gets the empty name. The transducer then steps over it.
pub fn detector(mut detector: v1::files::Detector) -> Result<v2::Detector, Error> {
    let (options, model) = (&mut detector.header.options, &mut detector.transducer);
    let (key, symbol) = (key_shape(options), options.get("symbol").map(symbol_shape).unwrap_or_default());
    if let Some(Value::Array(finals)) = options.get_mut("final") {
        finals.retain(|name| name.as_str().is_some_and(|name| symbol.name(name).is_some()));
    }
    options.get_mut("preprocess").and_then(Value::as_array_mut).into_iter().flatten().for_each(step);

    let symbols = renamed(&mut model.symbols, |name| symbol.name(name).unwrap_or_default());
    let outputs = renamed(&mut model.outputs, |name| text::name(name).map_or(name.into(), String::from));
    let (shared_states, shared_transitions): (Vec<_>, Vec<_>) =
        model.children.iter_mut().map(|child| (&mut child.states, &mut child.transitions)).unzip();
    for state in shared_states.into_iter().chain([&mut model.states]).flatten() {
        renumber([&mut state.symbol], &symbols)?;
        renumber(&mut state.outputs, &outputs)?;
    }
    for transition in shared_transitions.into_iter().chain([&mut model.transitions]).flatten() {
        renumber(&mut transition.outputs, &outputs)?;
    }
    renumber(model.symbol_sets.iter_mut().flatten().flat_map(|(set, _)| set), &symbols)?;
    renumber(model.learning.slots.iter_mut().flat_map(|slot| &mut slot.run.seen), &symbols)?;
    renumber(model.monitoring.slots.iter_mut().flat_map(|slot| &mut slot.run.progress.seen), &symbols)?;
    rekey(&mut model.learning, key.as_ref());
    rekey(&mut model.detection, key.as_ref());
    rekey(&mut model.monitoring, key.as_ref());
    // One that has learned nothing has no checks to keep.
    let has_learned = model.state_counts.iter().any(|&count| count > 0) && model.taught.contains(&false);
    if has_learned {
        options.insert("vetted".into(), true.into());
    }
    let v1::files::Detector { header, transducer, states } = detector;
    Ok(v2::Detector { header, transducer: without_sample(transducer, has_learned), states })
}

fn without_sample(old: v1::transducer::Transducer, has_learned: bool) -> Transducer {
    Transducer {
        symbols: old.symbols,
        outputs: old.outputs,
        taught: old.taught,
        merged: old.merged,
        states: old.states,
        transitions: old.transitions,
        children: old.children,
        regular: old.regular,
        gained: old.gained,
        state_counts: old.state_counts,
        usage: old.usage,
        endings: old.endings,
        accepted: old.accepted,
        symbol_sets: old.symbol_sets,
        samples: (!has_learned).then(Vec::new),
        is_learning: old.is_learning,
        learning: with_runs(old.learning, |progress| LearningRun { progress, ..LearningRun::default() }),
        detection: old.detection,
        monitoring: with_runs(old.monitoring, |run| MonitoredRun {
            progress: run.progress,
            events: run.events,
            findings: run.findings.try_into().unwrap_or(u16::MAX),
            took_frequent: run.took_frequent,
            joined: run.joined,
            stalls: run.stalled.into(),
            ..MonitoredRun::default()
        }),
        ..Transducer::default()
    }
}

fn with_runs<R, S>(lane: Lane<Vec<Slot<R>>>, new: impl Fn(R) -> S) -> Lane<Vec<Slot<S>>> {
    let Lane { handled, last_event, now, reached, swept, slots, lags } = lane;
    let slot = |Slot { key, last_start, tokens, run }| Slot { key, last_start, tokens, run: new(run) };
    Lane { handled, last_event, now, reached, swept, slots: slots.into_iter().map(slot).collect(), lags }
}

pub(super) fn key_shape(options: &Options) -> Option<Shape> {
    match options.get("key")? {
        Value::Null => None,
        key => Some(Shape::of_key(key.as_array().map_or(1, Vec::len))),
    }
}

fn symbol_shape(symbol: &Value) -> Shape {
    match symbol.as_array().or(symbol["parts"].as_array()).map(Vec::as_slice) {
        None => Shape::Single,
        Some([only]) => symbol_shape(only),
        Some(parts) => Shape::Joined {
            parts: parts.iter().map(symbol_shape).collect(),
            separator: symbol["separator"]
                .as_str()
                .filter(|text| !text.is_empty())
                .unwrap_or(SEPARATOR)
                .to_owned(),
        },
    }
}

/// A lookup's table may have had an entry for each of two spellings. That of the spelling that remains stays.
pub(super) fn step(options: &mut Value) {
    if let Some(Value::Object(table)) = options.get_mut("table") {
        for (code, entry) in std::mem::take(table) {
            let name = text::name(&code).map_or(code.clone(), String::from);
            if name == code || !table.contains_key(&name) {
                table.insert(name, entry);
            }
        }
    }
}

/// Leaves each new name once, and gives the new id of each old one.
fn renamed(names: &mut Vec<String>, rename: impl Fn(&str) -> String) -> Vec<u32> {
    let (old_names, mut ids) = (std::mem::take(names), HashMap::new());
    let new_id = |old: String| {
        *ids.entry(rename(&old)).or_insert_with_key(|name| {
            names.push(name.clone());
            names.len() as u32 - 1
        })
    };
    old_names.into_iter().map(new_id).collect()
}

fn renumber<'a>(ids: impl IntoIterator<Item = &'a mut u32>, new: &[u32]) -> Result<(), Error> {
    for id in ids {
        *id = *new.get(*id as usize).ok_or_else(|| Error::corrupted("an id is out of range"))?;
    }
    Ok(())
}

fn rekey<R>(lane: &mut Lane<Vec<Slot<R>>>, shape: Option<&Shape>) {
    lane.slots =
        rekeyed(std::mem::take(&mut lane.slots), shape, |slot| &mut slot.key, |slot| slot.last_start);
    lane.lags = rekeyed(std::mem::take(&mut lane.lags), shape, |lag| &mut lag.key, |lag| lag.start);
}
