//! What must not matter: slicing, saving, threads, shortcuts and compression. Long logs take the parallel paths.

mod common;

use common::{Found, Log, Shape, Verb, options, plant, seeded, shapes, symbol};
use ettflow_ett::{Options, Selection, Transducer};
use ettflow_store::latest::transducer::Transducer as Snapshot;
use proptest::{collection::vec, prelude::*};

fn words() -> impl Strategy<Value = Vec<Vec<String>>> {
    vec(vec((0..4u64).prop_map(symbol), 1..6), 1..12)
}

fn cuts() -> impl Strategy<Value = Vec<f64>> {
    vec(0.0..1.0, 1..8).prop_map(|mut cuts: Vec<f64>| {
        cuts.sort_by(f64::total_cmp);
        cuts
    })
}

fn verbs() -> impl Strategy<Value = Verb> {
    prop_oneof![Just(Verb::Learn), (0..3u64).prop_map(Verb::Detect), (0..4u64).prop_map(Verb::Monitor)]
}

fn short_or_long() -> impl Strategy<Value = Shape> {
    prop_oneof![3 => shapes(0..200), 1 => shapes(5000..12_000)]
}

fn taught(options: Options, words: &[Vec<String>]) -> Transducer {
    let mut transducer = Transducer::new(options);
    for (number, word) in words.iter().enumerate() {
        let word: Vec<_> = word.iter().map(String::as_str).collect();
        transducer.teach(&word, &format!("word {number:02}")).expect("there is room");
    }
    transducer
}

/// Taught, and unless that alone is wanted, with a log learned on top.
fn trained(options: &Options, words: &[Vec<String>], shape: Option<Shape>) -> Transducer {
    let mut transducer = taught(options.clone(), words);
    if let Some(shape) = shape {
        shape.log().feed(&mut transducer, Verb::Learn);
        transducer.end_runs();
        transducer.reset_tokens();
    }
    transducer
}

fn reloaded(transducer: &Transducer, options: &Options) -> Transducer {
    Transducer::from_snapshot(transducer.snapshot(), options.clone()).expect("it was just saved")
}

/// With no dead keys, and with every child expanded.
fn settled(mut transducer: Transducer) -> Snapshot {
    transducer.sweep();
    transducer.project(0, true);
    transducer.snapshot()
}

fn with_and_without_shortcuts(
    transducer: &Transducer,
    options: &Options,
    log: &Log,
    verb: Verb,
    cuts: &[f64],
) -> [(Found, Snapshot); 2] {
    [true, false].map(|takes_shortcuts| {
        let mut transducer = transducer.clone().configured(Options { takes_shortcuts, ..options.clone() });
        (log.feed_in_slices(&mut transducer, verb, cuts, |_| ()), settled(transducer))
    })
}

#[derive(Clone, Debug)]
enum Call {
    Feed(Verb),
    Merge,
    Project(u64, bool),
    SetOutput(u64),
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let call = prop_oneof![
        8 => verbs().prop_map(Call::Feed),
        1 => Just(Call::Merge),
        1 => (0..3u64, any::<bool>()).prop_map(|(threshold, isolate)| Call::Project(threshold, isolate)),
        1 => (0..4u64).prop_map(Call::SetOutput),
    ];
    vec(call, 1..8)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn alerts_are_those_of_a_substring_search(words in words(), shape in short_or_long(), cuts in cuts()) {
        let log = Shape { lasting: false, ..shape }.log();
        let mut expected = Vec::new();
        let mut rows_of_key = std::collections::HashMap::<_, Vec<usize>>::new();
        for (row, key) in log.keys.iter().enumerate() {
            let rows = rows_of_key.entry(key).or_default();
            rows.push(row);
            for (number, word) in words.iter().enumerate().filter(|(_, word)| word.len() <= rows.len()) {
                let last = &rows[rows.len() - word.len()..];
                if last.iter().map(|&row| &log.symbols[row]).eq(word) {
                    expected.push((row, format!("word {number:02}"), log.starts[last[0]]));
                }
            }
        }
        let mut transducer = taught(Options { reuse_states: false, ..Options::default() }, &words);
        prop_assert_eq!(log.feed_in_slices(&mut transducer, Verb::Detect(0), &cuts[..1], |_| ()).alerts, expected);
    }

    #[test]
    fn slicing_and_saving_change_nothing(
        options in options(), words in words(), training in prop::option::of(shapes(0..300)),
        shape in short_or_long(), verb in verbs(), cuts in cuts(),
    ) {
        let log = shape.log();
        let mut whole = trained(&options, &words, training);
        let mut sliced = whole.clone();
        let found = log.feed_in_slices(&mut sliced, verb, &cuts, |each| *each = reloaded(each, &options));
        prop_assert_eq!(found, log.feed(&mut whole, verb));
        prop_assert_eq!(settled(sliced), settled(whole));
    }

    #[test]
    fn compression_changes_no_result(
        options in options(), words in words(), shape in shapes(50..200), calls in calls(), ratio in 0.0..0.7,
    ) {
        let mut plain = taught(options.clone(), &words);
        let mut small = plain.clone();
        let mut log = shape.log();
        for call in calls {
            small.compress(ratio);
            small = reloaded(&small, &options);
            let [in_plain, in_small] = [&mut plain, &mut small].map(|transducer| {
                match call {
                    Call::Feed(verb) => return Some(log.feed(transducer, verb)),
                    Call::Merge => transducer.merge(),
                    Call::Project(threshold, isolate) => transducer.project(threshold, isolate),
                    Call::SetOutput(number) => _ = transducer.set_output("set", Selection::Symbol(&symbol(number)), Some(0)),
                }
                None
            });
            prop_assert_eq!(in_plain, in_small);
            let span = log.starts.last().copied().unwrap_or(0) - log.starts[0];
            log.starts.iter_mut().chain(log.ends.iter_mut().flatten()).for_each(|time| *time += span);
        }
        prop_assert_eq!(settled(small), settled(plain));
    }

    #[test]
    fn an_altered_snapshot_is_refused_or_harmless(
        options in options(), words in words(), shape in shapes(20..60), projected: bool,
        changes in vec((any::<prop::sample::Index>(), prop_oneof![0..12u64, Just(u64::from(u32::MAX)), Just(u64::from(u32::MAX - 1))]), 1..3),
    ) {
        let log = shape.log();
        let mut transducer = taught(options.clone(), &words);
        transducer.compress(0.3);
        for verb in [Verb::Learn, Verb::Monitor(0), Verb::Detect(0)] {
            log.feed(&mut transducer, verb);
        }
        if projected {
            transducer.project(2, false);
        }
        let mut stored = serde_json::to_value(transducer.snapshot())?;
        let mut numbers = Vec::new();
        collect_numbers(&mut stored, &mut numbers);
        for (index, value) in changes {
            **index.get_mut(&mut numbers) = value.into();
        }
        let options = Options { late: ettflow_ett::Late::Skip, ..options };
        if let Ok(Ok(mut altered)) = serde_json::from_value(stored).map(|stored| Transducer::from_snapshot(stored, options)) {
            let states = altered.states().len();
            prop_assert_eq!(altered.machines().iter().map(|machine| machine.states as usize).sum::<usize>(), states);
            altered.compress(0.0);
            for verb in [Verb::Detect(0), Verb::Monitor(2), Verb::Learn] {
                prop_assert_eq!(log.feed(&mut altered, verb).outcomes.len(), shape.len);
            }
            altered.merge();
        }
    }
}

fn collect_numbers<'a>(value: &'a mut serde_json::Value, numbers: &mut Vec<&'a mut serde_json::Value>) {
    match value {
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| collect_numbers(item, numbers)),
        serde_json::Value::Object(fields) => {
            fields.values_mut().for_each(|field| collect_numbers(field, numbers))
        }
        serde_json::Value::Number(_) => numbers.push(value),
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_number_of_threads_changes_nothing(
        options in options(), words in words(), training in prop::option::of(shapes(0..2000)),
        shape in shapes(9000..20_000), verb in verbs(), threads in 2..9usize,
    ) {
        let (log, transducer) = (shape.log(), trained(&options, &words, training));
        let [one, many] = [1, threads].map(|threads| {
            let mut transducer = transducer.clone().configured(Options { threads: Some(threads), ..options.clone() });
            (log.feed(&mut transducer, verb), transducer.snapshot())
        });
        prop_assert_eq!(one, many);
    }

    #[test]
    fn shortcuts_change_nothing(
        options in options(), words in words(), training in prop::option::of(shapes(0..2000)),
        shape in short_or_long(), verb in verbs(), cuts in cuts(),
    ) {
        let (log, transducer) = (shape.log(), trained(&options, &words, training));
        let [quick, general] = with_and_without_shortcuts(&transducer, &options, &log, verb, &cuts[..1]);
        prop_assert_eq!(quick, general);
    }

    /// Here nearly every event is normal, and the rest are the faults and changes that a shortcut must not hide.
    #[test]
    fn the_monitors_shortcut_changes_nothing_in_a_plant(
        options in options(), shape in shapes(6000..12_000), has_products: bool, rare_below in 0..40u64, cuts in cuts(),
    ) {
        let options = Options { by: has_products.then(|| "product".into()), ..options };
        let shape = Shape { keys: shape.keys % 12 + 1, ..shape };
        let mut transducer = Transducer::new(options.clone());
        plant(Shape { len: 3000, ..shape }, 1.0, has_products).feed(&mut transducer, Verb::Learn);
        transducer.reset_tokens();
        let (log, verb) = (plant(shape, 0.3, has_products), Verb::Monitor(rare_below));
        let [quick, general] = with_and_without_shortcuts(&transducer, &options, &log, verb, &cuts[..1]);
        prop_assert_eq!(quick, general);
    }

    #[test]
    fn changes_are_followed_alike_however_a_plant_is_sliced_saved_or_shared_out(
        options in options(), shape in shapes(6000..12_000), has_products: bool, cuts in cuts(),
    ) {
        let options = Options { by: has_products.then(|| "product".into()), threads: Some(3), ..options };
        let shape = Shape { keys: shape.keys % 12 + 1, ..shape };
        let mut whole = Transducer::new(options.clone());
        plant(Shape { len: 3000, ..shape }, 1.0, has_products).feed(&mut whole, Verb::Learn);
        whole.reset_tokens();
        let (log, mut sliced) = (plant(shape, 0.3, has_products), whole.clone());
        let found = log.feed_in_slices(&mut sliced, Verb::Monitor(0), &cuts, |each| *each = reloaded(each, &options));
        prop_assert_eq!(found, log.feed(&mut whole, Verb::Monitor(0)));
        prop_assert_eq!(settled(sliced), settled(whole));
    }
}
