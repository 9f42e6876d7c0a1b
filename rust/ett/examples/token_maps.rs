//! Shards beside a concurrent map: `cargo run --release --example token_maps`.
//!
//! The shards do the whole of learning. The map only finds each event's key and stores a number there,
//! with the keys already shared out among the threads, so the comparison favours it.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use ettflow_ett::{Events, Options, Texts, Transducer};

const EVENTS: usize = 5_000_000;

/// Names that lie end to end, as in an Arrow column.
struct Column(String, Vec<usize>);

impl Texts for Column {
    fn get(&self, row: usize) -> &str {
        &self.0[self.1[row]..self.1[row + 1]]
    }
}

fn column(names: impl Iterator<Item = String>) -> Column {
    names.fold(Column(String::new(), vec![0]), |Column(text, mut offsets), name| {
        offsets.push(text.len() + name.len());
        Column(text + &name, offsets)
    })
}

fn millions_a_second(mut work: impl FnMut()) -> f64 {
    let rates = (0..5).map(|_| {
        let start = Instant::now();
        work();
        EVENTS as f64 / start.elapsed().as_secs_f64() / 1e6
    });
    rates.fold(0.0, f64::max)
}

fn main() {
    let threads = rayon::current_num_threads();
    let symbols = column((0..EVENTS).map(|_| "step".into()));
    let starts: Vec<_> = (0..EVENTS as i64).collect();
    for key_count in [1000, 100_000, 1_000_000] {
        let number =
            |row: usize| ((row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % key_count;
        let keys = column((0..EVENTS).map(|row| format!("device-{}", number(row))));
        let events = Events {
            keys: &keys,
            symbols: &symbols,
            starts: &starts,
            ends: None,
            labels: None,
            values: None,
            pauses: None,
            skipped: &[],
        };
        let shards = millions_a_second(|| _ = Transducer::new(Options::default()).learn(events, false));

        let share = |thread| (0..EVENTS).filter(|&row| number(row) % threads == thread).collect();
        let shares: Vec<Vec<usize>> = (0..threads).map(share).collect();
        let papaya = millions_a_second(|| {
            let map = papaya::HashMap::with_hasher(foldhash::fast::RandomState::default());
            std::thread::scope(|scope| {
                for rows in &shares {
                    scope.spawn(|| {
                        let map = map.pin();
                        for &row in rows.iter() {
                            let key = keys.get(row);
                            let slot = map
                                .get(key)
                                .unwrap_or_else(|| map.get_or_insert(key.to_owned(), AtomicUsize::new(0)));
                            slot.store(row, Ordering::Relaxed);
                        }
                    });
                }
            });
        });
        println!("{key_count:>9} keys: shards {shards:.1}, papaya {papaya:.1} million events/s");
    }
}
