//! Facts in plain words.

use ettflow_values::wording::{duration, grouped};

use super::{
    checks::{Measure, describe_times},
    finding::{Kind, enumerate},
    habits::{Doubt, Habits, Pace},
    mask::Mask,
};
use crate::model::{Fact, Name, Shape};

/// The doubt to put into words. A step that no run took says it best, and the set worst.
pub fn headline(doubts: &[Doubt]) -> Option<&Doubt> {
    let rank = |Doubt { fact, rarity, .. }: &Doubt| match rarity.measure {
        Measure::AfterOne if rarity.alike == 0 => 3,
        _ if fact.shape == Shape::New => 2,
        Measure::Set => 0,
        _ => 1,
    };
    // What is missing tells more than the step past it, which is about as rare.
    let bits = |doubt: &Doubt| doubt.rarity.bits + f32::from(doubt.fact.shape == Shape::Lacks);
    doubts.iter().rev().max_by(|a, b| rank(a).cmp(&rank(b)).then(bits(a).total_cmp(&bits(b))))
}

pub fn kind_of(Doubt { fact, rarity, .. }: &Doubt) -> Kind {
    match fact.shape {
        Shape::Step if fact.is_of_ending() => Kind::Incomplete,
        Shape::Step if rarity.alike > 0 => Kind::Rare,
        Shape::Step | Shape::New => Kind::Unexpected,
        Shape::Lacks | Shape::Follows => Kind::Order,
        Shape::Set | Shape::Without => Kind::Incomplete,
        _ => Kind::Count,
    }
}

/// Such as "press with no clamp before it (2 of 2,994 runs)".
pub fn evidenced(doubt: &Doubt, habits: &Habits) -> String {
    let (alike, of, unit) =
        (grouped(doubt.rarity.alike), grouped(doubt.rarity.of), habits.lessons.cutting.unit.name());
    format!("{} ({alike} of {of} {unit}s)", statement(doubt, habits))
}

/// The same, but a step says what was expected. If no run took the step, that is all its evidence.
pub fn sentence(doubt: &Doubt, habits: &Habits) -> String {
    let (Doubt { fact, rarity, witness }, stated) = (doubt, evidenced(doubt, habits));
    let (after, is_new) = match (fact.shape, &fact.symbols[..]) {
        (Shape::New, _) => (witness.as_ref(), true),
        (Shape::Step, [after, _]) => (Some(after), rarity.alike == 0),
        _ => (None, false),
    };
    let Some(after) = after else { return stated };
    let step = [after.clone(), fact.symbols[fact.symbols.len() - 1].clone()];
    let stated = if is_new { step_of(&step) } else { stated };
    format!("{stated}; expected {}", habits.expectation(habits.number(after)).wording)
}

/// What the run did, with no evidence.
pub fn statement(Doubt { fact, witness, .. }: &Doubt, habits: &Habits) -> String {
    let (unit, other) = (habits.lessons.cutting.unit.name(), witness.as_deref().unwrap_or_default());
    let times = describe_times(fact.times.max(1));
    let beside =
        |own: &str| if own == other { format!("in a {unit}") } else { format!("in a {unit} with {other}") };
    match (fact.shape, &fact.symbols[..]) {
        (Shape::New, [new]) => format!("the new symbol {new}"),
        (Shape::Lacks, [first, second]) => format!("{first} with no {second} before it"),
        (Shape::Follows, [first, second]) => format!("{first} with {second} before it"),
        (Shape::Without, [own]) => format!("{other} without {own}"),
        (Shape::With, [own]) => format!("{own} {}", beside(own)),
        (Shape::Often, [own]) => format!("{own} {times} {}", beside(own)),
        (Shape::Seldom, [own]) => format!("{own} only {times} {}", beside(own)),
        (Shape::More, [first, second]) => format!("{second} more often than {first}"),
        (Shape::Same, [first, second]) => format!("{second} just as often as {first}"),
        (Shape::Set, symbols) => set_of(symbols, habits),
        (_, symbols) => step_of(symbols),
    }
}

/// Such as "open after clamp", "ended after paid" or "open at the start".
pub fn step_of(symbols: &[Name]) -> String {
    let Some((last, before)) = symbols.split_last() else { return String::new() };
    let last = if last.is_empty() { "ended" } else { last };
    let named: Vec<&str> = before.iter().map(|name| &**name).filter(|name| !name.is_empty()).collect();
    match named[..] {
        [] => format!("{last} at the start"),
        [first] if before.len() > 1 => format!("{last} after starting with {first}"),
        _ => format!("{last} after {}", named.join(", then ")),
    }
}

fn set_of(symbols: &[Name], habits: &Habits) -> String {
    let seen: Mask = symbols.iter().filter_map(|name| u8::try_from(habits.number(name)).ok()).collect();
    let names = |mask: Mask| mask.iter().map(|symbol| habits.name(symbol.into()).to_string()).collect();
    let nearest = habits.checks.set.nearest(seen).unwrap_or_default();
    format!("an unusual set of symbols, {}", difference(names(nearest & !seen), names(seen & !nearest)))
}

/// Such as "without pack but with reject".
pub fn difference(lacked: Vec<String>, added: Vec<String>) -> String {
    let parts = [("without", lacked), ("with", added)].into_iter().filter(|(_, names)| !names.is_empty());
    let parts = parts.map(|(word, names)| format!("{word} {}", enumerate(names.into_iter(), "and")));
    parts.collect::<Vec<_>>().join(" but ")
}

pub fn mistimed(fact: &Fact, pace: &Pace, gap: f32) -> String {
    let is_late = fact.shape == Shape::Late;
    let took = format!("{} took {}", step_of(&fact.symbols), if is_late { "" } else { "only " });
    let (gap, bound) = (duration(gap.into()), duration(pace.bounds[usize::from(is_late)].into()));
    if pace.set[usize::from(is_late)].is_some() {
        format!("{took}{gap}; its {} is {bound}", if is_late { "limit" } else { "least" })
    } else {
        format!("{took}{gap}; it usually takes about {}", duration(pace.median.into()))
    }
}
