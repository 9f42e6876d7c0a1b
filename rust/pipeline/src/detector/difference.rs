//! What differs between two models, as far as a person would care.

use std::collections::{BTreeMap, BTreeSet};

use ettflow_ett::{RulingRow, Transducer};
use ettflow_store::open;
use ettflow_values::wording::{duration, grouped, shortened};

use super::{
    Detector, Options,
    listing::{floats, texts},
};
use crate::{
    Result,
    hook::NoHooks,
    spec::{Declared, Json, Object},
    table::Table,
};

/// A step's share of its state's has moved if it did so by this much, and by more than chance would.
const LEAST_SHARE: f64 = 0.05;
const STANDARD_ERRORS: f64 = 4.0;
/// A usual time has moved by this factor, or a limit by that. Loose times are only known to an eighth.
const MEDIAN_FACTOR: f64 = 1.15;
const LIMIT_FACTOR: f64 = 1.5;
/// These say how a model is run, and the daemon sets them by itself.
const INCIDENTAL: [&str; 4] = ["late", "threads", "max_states", "max_keys"];

#[derive(Default)]
struct Difference {
    what: &'static str,
    change: &'static str,
    after: Option<String>,
    symbol: Option<String>,
    numbers: [Option<f64>; 2],
    message: String,
}

/// Of two model files. It needs none of the code that their options held.
pub fn differences(old: &[u8], new: &[u8]) -> Result<Table> {
    let ((old_options, old), (new_options, new)) = (opened(old)?, opened(new)?);
    let mut rows = options([old_options, new_options]);
    for list in [symbols, steps, times, outputs, rulings] {
        rows.extend(list([&old, &new]));
    }
    Ok(Table::of([
        texts("what", &rows, |row| row.what),
        texts("change", &rows, |row| row.change),
        texts("after", &rows, |row| row.after.as_deref()),
        texts("symbol", &rows, |row| row.symbol.as_deref()),
        floats("old", &rows, |row| row.numbers[0]),
        floats("new", &rows, |row| row.numbers[1]),
        texts("message", &rows, |row| row.message.as_str()),
    ]))
}

fn opened(file: &[u8]) -> Result<(Object, Transducer)> {
    let stored = open::detector(file)?;
    let code = (!stored.header.options.contains_key("symbol")).then(|| ("symbol".into(), "(code)".into()));
    let options = Options::from_stored(&stored.header.options, &code.into_iter().collect())?;
    let detector = Detector::new(options, &NoHooks, false)?;
    Ok((detector.options.to_object(), detector.transducer_of(stored.transducer)?))
}

/// What each of the two has under each name.
fn paired<K: Ord, V>(both: [impl IntoIterator<Item = (K, V)>; 2]) -> BTreeMap<K, [Option<V>; 2]> {
    let mut pairs = BTreeMap::<K, [Option<V>; 2]>::new();
    for (side, all) in both.into_iter().enumerate() {
        all.into_iter().for_each(|(name, value)| pairs.entry(name).or_default()[side] = Some(value));
    }
    pairs
}

fn summed<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> BTreeMap<K, u64> {
    let mut sums = BTreeMap::new();
    counts.for_each(|(name, count)| *sums.entry(name).or_default() += count);
    sums
}

/// For what only one of the two has.
fn lone(what: &'static str, name: &str, counts: [Option<u64>; 2]) -> Option<Difference> {
    let (change, message) = match counts {
        [None, Some(count)] => ("added", format!("new {what}: {name} (count {})", grouped(count))),
        [Some(count), None] => ("removed", format!("{what} gone: {name} (count was {})", grouped(count))),
        _ => return None,
    };
    Some(Difference {
        what,
        change,
        numbers: counts.map(|count| Some(count? as f64)),
        message,
        ..Difference::default()
    })
}

fn options(both: [Object; 2]) -> Vec<Difference> {
    let differing =
        paired(both).into_iter().filter(|(name, [old, new])| old != new && !INCIDENTAL.contains(&&**name));
    let row = |(name, values): (String, [Option<Json>; 2])| {
        let [old, new] = values.map(|value| shortened(&value.unwrap_or_default().to_string()));
        Difference {
            what: "option",
            change: "changed",
            message: format!("{name} was {old}, and is {new}"),
            ..Difference::default()
        }
    };
    differing.map(row).collect()
}

fn symbols(both: [&Transducer; 2]) -> Vec<Difference> {
    let counts = both.map(|model| summed(model.states().iter().map(|state| (state.symbol, state.count))));
    let row = |(symbol, counts): (&str, _)| {
        Some(Difference { symbol: Some(symbol.into()), ..lone("symbol", symbol, counts)? })
    };
    paired(counts).into_iter().filter_map(row).collect()
}

fn step_name(after: Option<&str>, symbol: &str) -> String {
    after.map_or_else(|| format!("{symbol} at the start"), |after| format!("{symbol} after {after}"))
}

fn steps(both: [&Transducer; 2]) -> Vec<Difference> {
    let counts = both
        .map(|model| summed(model.transitions().iter().map(|step| ((step.source, step.symbol), step.count))));
    let totals = counts.each_ref().map(|all| summed(all.iter().map(|(&(after, _), &count)| (after, count))));
    let row = |((after, symbol), counts): ((Option<&str>, &str), [Option<u64>; 2])| {
        let name = step_name(after, symbol);
        let moved = || {
            let [(old, of_old), (new, of_new)] = [0, 1].map(|side| {
                let total = totals[side][&after].max(1) as f64;
                (counts[side].unwrap_or(0) as f64 / total, total)
            });
            let mean = old.midpoint(new);
            let chance = STANDARD_ERRORS * (mean * (1.0 - mean) * (1.0 / of_old + 1.0 / of_new)).sqrt();
            ((new - old).abs() > LEAST_SHARE.max(chance)).then(|| Difference {
                what: "share",
                change: "changed",
                numbers: [Some(old), Some(new)],
                message: format!(
                    "{name} came {:.0}% of the time, and comes {:.0}%",
                    100.0 * old,
                    100.0 * new
                ),
                ..Difference::default()
            })
        };
        let row = lone("step", &name, counts).or_else(moved)?;
        Some(Difference { after: after.map(Into::into), symbol: Some(symbol.into()), ..row })
    };
    paired(counts).into_iter().filter_map(row).collect()
}

fn times(both: [&Transducer; 2]) -> Vec<Difference> {
    let timed = both.map(|model| {
        let rows = model.timings().into_iter();
        rows.map(|row| {
            (
                (row.value, row.after, row.symbol, row.occurrence),
                ([Some(row.median), row.limit], row.least.is_some()),
            )
        })
    });
    let mut rows = Vec::new();
    for ((value, after, symbol, _), sides) in paired(timed) {
        let [Some((old, was_tight)), Some((new, is_tight))] = sides else { continue };
        let moved = [("time", "usual time", MEDIAN_FACTOR), ("limit", "limit", LIMIT_FACTOR)]
            .into_iter()
            .zip(old.into_iter().zip(new));
        let mut moved = moved.filter(|&((.., factor), (old, new))| match old.zip(new) {
            Some((old, new)) => old.max(new) > factor * old.min(new),
            None => old != new,
        });
        // A limit moves along with its usual time, and which of two alike anchors is the tight one is chance.
        rows.extend(moved.next().filter(|((what, ..), _)| *what == "time" || was_tight == is_tight).map(
            |((what, words, _), (old, new))| {
                let [was, is] = [old, new].map(|time| time.map_or("none".into(), duration));
                let whose = if value.is_empty() { String::new() } else { format!("{value}: ") };
                Difference {
                    what,
                    change: "changed",
                    after: Some(after.to_string()),
                    symbol: Some(symbol.to_string()),
                    numbers: [old, new].map(|nanos| Some(nanos? / 1e9)),
                    message: format!("{whose}the {words} of {symbol} after {after} was {was}, and is {is}"),
                }
            },
        ));
    }
    rows
}

/// For sentences that only one of the two has.
fn sentences(what: &'static str, both: [BTreeSet<String>; 2]) -> Vec<Difference> {
    let [old, new] = &both;
    let gone = old.difference(new).map(|sentence| ("removed", format!("no longer {sentence}")));
    let all = gone.chain(new.difference(old).map(|sentence| ("added", format!("now {sentence}"))));
    all.map(|(change, message)| Difference { what, change, message, ..Difference::default() }).collect()
}

fn outputs(both: [&Transducer; 2]) -> Vec<Difference> {
    let given = |model: &Transducer| {
        let of_states = model.states().into_iter().map(|state| (state.symbol, state.outputs));
        let all = of_states.chain(model.transitions().into_iter().map(|step| (step.symbol, step.outputs)));
        all.flat_map(|(symbol, outputs)| {
            outputs.into_iter().map(move |output| format!("gives {output} at {symbol}"))
        })
        .collect()
    };
    sentences("output", both.map(given))
}

fn rulings(both: [&Transducer; 2]) -> Vec<Difference> {
    let sentence = |RulingRow { value, key, fact, is_accepted, bound }: RulingRow| {
        let whom = key.or(Some(value)).filter(|whom| !whom.is_empty()).map(|whom| format!(" for {whom}"));
        let bound = bound.map(|bound| format!(", to {}", duration(bound as f64)));
        let (verb, words) = (if is_accepted { "accepts" } else { "rejects" }, fact.words());
        format!(
            "{verb}{}: {} ({}){}",
            whom.unwrap_or_default(),
            words[0],
            words[1..].join(", "),
            bound.unwrap_or_default()
        )
    };
    sentences("ruling", both.map(|model| model.rulings().into_iter().map(sentence).collect()))
}
