//! The figures are true of the rules only if both match alike.

use std::{collections::BTreeSet, sync::Arc};

use arrow_array::LargeStringArray;
use ettflow_rules::{Column, Engine, Limits, Machine, Plan, Slice, Table};
use ettflow_values::time::SECOND;
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Figures, matching::Matcher, pattern::Shape};

const KEYS: [&str; 2] = ["k0", "k1"];
/// In the order of their names.
const SYMBOLS: [&str; 4] = ["'\"\"\"", "a\nb", "b\\", "c"];

fn by_the_rules(
    events: &[(&str, &str, i64)],
    history: &History,
    pattern: Pattern,
) -> BTreeSet<(String, i64)> {
    let figures = Figures { right: 1, wrong: 0, occurrences: 1, chance: 0.5, lead: 1 };
    let words = wording::pattern(&pattern, history);
    let patterns = vec![Finding { pattern, figures, is_strong: true, sentence: words.clone(), words }];
    let findings = Findings {
        label: Label { name: "end".into(), title: "end".into(), marks: Vec::new() },
        chance: 0.5,
        holds_out_time: false,
        hold_off: 1,
        aftermath: None,
        patterns,
    };
    let text =
        rules(&[findings], history, &Columns { key: Some("first"), symbol: "the `code`", steps: &[] }, &[]);
    let plan = Plan::new(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(plan.warnings, [""; 0]);
    let output = plan.streams.iter().position(|stream| stream.is_output).unwrap();
    let column = |texts: Vec<&str>| Column::new(&LargeStringArray::from(texts)).unwrap();
    let columns =
        vec![column(events.iter().map(|e| e.0).collect()), column(events.iter().map(|e| e.1).collect())];
    let table = Table { stream: 0, times: events.iter().map(|event| event.2).collect(), columns };
    let limits = Limits::new(9999, 9, 9999, false, None);
    let made = Engine::new(Arc::new(plan), limits).apply(&Slice {
        tables: vec![table],
        until: None,
        retimes: false,
    });
    let Some(Some(rows)) = made.unwrap().streams.into_iter().nth(output) else { return BTreeSet::new() };
    rows.keys().iter().flatten().map(String::from).zip(rows.times().iter().copied()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_rules_fire_where_the_search_does(
        events in vec((0..2usize, 0..4usize, 0..60i64), 0..90),
        steps in vec(0..3u32, 1..5),
        has_between: bool,
        silence in option::of((0..4u32, 1..9i64)),
        within in 1..15i64,
    ) {
        let every_symbol = (0..4).map(|symbol| (0, symbol, 0));
        let events = every_symbol.chain(events).map(|(key, symbol, time)| (KEYS[key], SYMBOLS[symbol], time * SECOND));
        let events: Vec<_> = events.collect();
        let history = History::new(events.iter().copied()).unwrap();
        let (is_lone, silence) = (steps.len() == 1, silence.map(|(symbol, wait)| (symbol, wait * SECOND)));
        let shape = Shape { steps, between: (has_between && !is_lone).then_some(3), silence };
        let pattern = Pattern { shape, within: if is_lone { 0 } else { within * SECOND } };

        let (mut matcher, mut fired) = (Matcher::new(&history), BTreeSet::new());
        matcher.prepare(&[0, 1, 2, 3], &rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap());
        let starts = (0..history.events() as u32).filter(|&at| history.symbols[at as usize] == pattern.shape.steps[0]);
        for (last, _) in matcher.matches(&pattern.shape, &Vec::from_iter(starts), pattern.within) {
            let (key, time) = (history.keys[last as usize], history.times[last as usize]);
            fired.insert((KEYS[key as usize].to_owned(), time + pattern.shape.wait()));
        }
        prop_assert_eq!(by_the_rules(&events, &history, pattern), fired);
    }
}
