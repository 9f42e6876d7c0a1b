//! Seeded streams of events, and ways to feed them.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use ettflow_ett::{Decay, Events, Monitoring, Options, Outcome, Report, Ties, Time, Transducer};
use ettflow_values::time::Calendar;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

pub const SECOND: Time = 1_000_000_000;

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub keys: Vec<String>,
    pub symbols: Vec<String>,
    pub starts: Vec<Time>,
    pub ends: Option<Vec<Time>>,
    /// Those of `by`, if any.
    pub values: Vec<String>,
    /// Which rows pause their key, if any do.
    pub pauses: Vec<bool>,
}

/// The recipe of a log, which is what a failing test prints.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub seed: u64,
    pub len: usize,
    pub keys: u64,
    pub symbols: u64,
    pub lasting: bool,
}

pub fn shapes(len: Range<usize>) -> impl Strategy<Value = Shape> {
    (any::<u64>(), len, prop_oneof![1..4u64, 1..300u64], 2..7u64, prop::bool::weighted(0.3))
        .prop_map(|(seed, len, keys, symbols, lasting)| Shape { seed, len, keys, symbols, lasting })
}

pub fn options() -> impl Strategy<Value = Options> {
    let decay = (prop::option::of(0..3u32), prop::option::of(0..400u64), prop::option::of(0..300i64));
    let [concurrent, has_final, vetted, has_hours] = [0.2, 0.3, 0.3, 0.3].map(prop::bool::weighted);
    let silent_after = prop::option::weighted(0.3, (1..300i64).prop_map(|seconds| seconds * SECOND));
    (prop::option::of(decay), any::<bool>(), concurrent, has_final, vetted, silent_after, has_hours).prop_map(
        |(decay, reuse_states, concurrent, has_final, vetted, silent_after, has_hours)| Options {
            hours: has_hours.then(fitful_hours),
            vetted,
            silent_after,
            decay: decay.map(|(key_events, stream_events, seconds)| Decay {
                key_events: key_events.unwrap_or(u32::MAX),
                stream_events: stream_events.unwrap_or(u64::MAX),
                time: seconds.map_or(Time::MAX, |seconds| seconds * SECOND),
            }),
            reuse_states,
            ties: if concurrent { Ties::Concurrent } else { Ties::Sequential },
            final_symbols: if has_final { vec!["b".into()] } else { Vec::new() },
            ..Options::default()
        },
    )
}

/// Work stops for one minute in every three.
fn fitful_hours() -> Arc<Calendar> {
    let spell = |start: u32| format!("{0}:{1}-{0}:{2}", start / 60, start % 60, start % 60 + 2);
    static HOURS: OnceLock<Arc<Calendar>> = OnceLock::new();
    let times: Vec<_> = (0..120).step_by(3).chain((780..900).step_by(3)).map(spell).collect();
    HOURS
        .get_or_init(|| {
            Calendar::new(&["mon-sun".into()], &times, "UTC", &[]).expect("they are sound").into()
        })
        .clone()
}

pub fn symbol(number: u64) -> String {
    char::from(b'a' + number as u8).into()
}

/// Draws numbers below a bound.
fn chance(mut state: u64) -> impl FnMut(u64) -> u64 {
    move |bound| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % bound
    }
}

impl Shape {
    /// In time order, with ties, and now and then a long silence.
    pub fn log(self) -> Log {
        let mut below = chance(self.seed);
        let (mut log, mut ends, mut now) = (Log::default(), Vec::new(), 0);
        for _ in 0..self.len {
            now += SECOND * if below(3000) == 0 { 50_000 } else { below(3) as Time };
            let key = below(self.keys);
            log.keys.push(if key.is_multiple_of(5) {
                format!("a key too long to lie in its slot {key}")
            } else {
                format!("k{key}")
            });
            log.symbols.push(symbol(below(self.symbols)));
            log.starts.push(now);
            ends.push(now + SECOND * (below(2) * below(2 * self.keys + 2)) as Time);
        }
        let pauses = (0..self.len).filter(|_| self.seed.is_multiple_of(4)).map(|_| below(20) == 0).collect();
        Log { pauses, ends: self.lasting.then_some(ends), ..log }
    }
}

/// Machines that cycle, with faults. From `changes_at`, a share of the log, the cycle gains a step, one step of
/// the first machine slows down, and a new product comes.
pub fn plant(Shape { seed, len, keys, symbols, .. }: Shape, changes_at: f64, has_products: bool) -> Log {
    let (mut below, mut rows) = (chance(seed), Vec::new());
    let cycles = len as u64 / (keys * (symbols + 1));
    for (key, mut now) in (0..keys).map(|key| (key, key as Time * SECOND / 4)) {
        for cycle in 0..cycles {
            let is_changed = (changes_at..changes_at + 0.4).contains(&(cycle as f64 / cycles as f64));
            let product =
                if is_changed && key % 2 == 1 { "new" } else { ["p", "q"][(cycle / 9 % 2) as usize] };
            for step in 0..=symbols + u64::from(is_changed) {
                let fault = below(150);
                now +=
                    (8 + below(3) as Time) * SECOND / 10 * if is_changed && key + step == 1 { 2 } else { 1 };
                now += if fault == 0 { 40 * SECOND } else { 0 };
                rows.extend(
                    (fault != 1).then(|| (now + below(50) as Time * SECOND / 1000, key, step, product)),
                );
            }
        }
    }
    rows.sort_unstable();
    Log {
        keys: rows.iter().map(|row| format!("k{}", row.1)).collect(),
        symbols: rows.iter().map(|row| symbol(row.2)).collect(),
        starts: rows.iter().map(|row| row.0).collect(),
        ends: None,
        pauses: Vec::new(),
        values: rows.iter().filter(|_| has_products).map(|row| row.3.into()).collect(),
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Learn,
    Detect(u64),
    Monitor(u64),
}

/// What several calls found, by row of the whole log.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    pub outcomes: Vec<Outcome>,
    pub alerts: Vec<(usize, String, Time)>,
    /// Sorted: where a slice ends can change the order of those with one time.
    pub findings: Vec<(Time, String)>,
    pub runs: Vec<String>,
}

impl Found {
    fn add(&mut self, report: Report) {
        let first = self.outcomes.len();
        self.alerts.extend(
            report
                .alerts
                .iter()
                .map(|alert| (first + alert.row as usize, alert.output.to_string(), alert.started)),
        );
        self.outcomes.extend(report.outcomes);
        self.findings.extend(report.findings.into_iter().map(|finding| (finding.time, finding.message)));
        self.findings.sort();
        self.runs.extend(report.runs.iter().map(|run| format!("{run:?}")));
        self.runs.sort();
    }
}

impl Log {
    pub fn feed(&self, transducer: &mut Transducer, verb: Verb) -> Found {
        self.feed_in_slices(transducer, verb, &[], |_| ())
    }

    /// `cuts` are shares of the log, in order.
    pub fn feed_in_slices(
        &self,
        transducer: &mut Transducer,
        verb: Verb,
        cuts: &[f64],
        mut between: impl FnMut(&mut Transducer),
    ) -> Found {
        let (mut found, mut from) = (Found::default(), 0);
        for to in cuts.iter().chain([&1.0]).map(|share| (share * self.starts.len() as f64) as usize) {
            let (keys, symbols) = (self.keys[from..to].to_vec(), self.symbols[from..to].to_vec());
            let values = self.values.get(from..to).unwrap_or_default().to_vec();
            let ends = self.ends.as_ref().map(|ends| &ends[from..to]);
            let events = Events {
                keys: &keys,
                symbols: &symbols,
                starts: &self.starts[from..to],
                ends,
                labels: None,
                values: Some(&values as _).filter(|_| !self.values.is_empty()),
                pauses: self.pauses.get(from..to).filter(|_| !self.pauses.is_empty()),
                skipped: &[],
            };
            let report = match verb {
                Verb::Learn => transducer.learn(events, false, None),
                Verb::Detect(threshold) => transducer.detect(events, threshold),
                Verb::Monitor(rare_below) => {
                    transducer.monitor(events, Monitoring { rare_below, ..Monitoring::default() }, None)
                }
            };
            found.add(report.expect("the log is in order"));
            between(transducer);
            from = to;
        }
        found
    }
}
