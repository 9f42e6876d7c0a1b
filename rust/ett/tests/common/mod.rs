//! Seeded streams of events, and ways to feed them.

use std::ops::Range;

use ettflow_ett::{Decay, Events, Monitoring, Options, Outcome, Report, Ties, Time, Transducer};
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
    (prop::option::of(decay), any::<bool>(), prop::bool::weighted(0.2), prop::bool::weighted(0.3)).prop_map(
        |(decay, reuse_states, concurrent, has_final)| Options {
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

pub fn symbol(number: u64) -> String {
    char::from(b'a' + number as u8).into()
}

impl Shape {
    /// In time order, with ties, and now and then a long silence.
    pub fn log(self) -> Log {
        let mut state = self.seed;
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % bound
        };
        let (mut log, mut ends, mut now) = (Log::default(), Vec::new(), 0);
        for _ in 0..self.len {
            now += SECOND * if below(3000) == 0 { 50_000 } else { below(3) as Time };
            let key = below(self.keys);
            log.keys.push(if key % 5 == 0 {
                format!("a key too long to lie in its slot {key}")
            } else {
                format!("k{key}")
            });
            log.symbols.push(symbol(below(self.symbols)));
            log.starts.push(now);
            ends.push(now + SECOND * (below(2) * below(2 * self.keys + 2)) as Time);
        }
        Log { ends: self.lasting.then_some(ends), ..log }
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
            let ends = self.ends.as_ref().map(|ends| &ends[from..to]);
            let events = Events {
                keys: &keys,
                symbols: &symbols,
                starts: &self.starts[from..to],
                ends,
                labels: None,
                skipped: &[],
            };
            let report = match verb {
                Verb::Learn => transducer.learn(events, false),
                Verb::Detect(threshold) => transducer.detect(events, threshold),
                Verb::Monitor(rare_below) => {
                    transducer.monitor(events, Monitoring { rare_below, ..Monitoring::default() })
                }
            };
            found.add(report.expect("the log is in order"));
            between(transducer);
            from = to;
        }
        found
    }
}
