//! The latest events of a detector, linked by key, to show the path that led to an alert.

use std::{collections::VecDeque, iter, num::NonZeroU64, sync::Arc};

use ettflow_store::latest::checkpoint as stored;
use hashbrown::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

const CAPACITY: usize = 100_000;
const MAX_STOPS: usize = 12;
/// Bounds the walk along a key that only repeats itself.
const MAX_WALK: usize = 1000;
const MAX_SYMBOL: usize = 100;

/// A symbol on a path, when it first came, and how many times in a row.
#[derive(Debug, PartialEq)]
pub struct Stop<'a> {
    pub symbol: &'a str,
    pub time: i64,
    pub count: u32,
}

struct Event {
    key: u64,
    symbol: Arc<str>,
    time: i64,
    /// How many events back its key's previous one is.
    back: Option<NonZeroU64>,
}

/// Events are numbered from 0 as they are pushed.
#[derive(Default)]
pub struct Trails {
    events: VecDeque<Event>,
    /// The number of the first in `events`.
    first: u64,
    /// The latest event of each key that has one in `events`.
    latest: HashMap<u64, u64>,
    symbols: HashSet<Arc<str>>,
    /// When they were last counted.
    symbols_in_use: usize,
}

impl Trails {
    /// Returns the event's number.
    pub fn push(&mut self, key: &str, symbol: &str, time: i64) -> u64 {
        self.link(xxh3_64(key.as_bytes()), &symbol[..symbol.floor_char_boundary(MAX_SYMBOL)], time)
    }

    pub fn latest(&self, key: &str) -> Option<u64> {
        self.latest.get(&xxh3_64(key.as_bytes())).copied()
    }

    /// The path up to an event, oldest first, among the events of its key in a span of time.
    pub fn path(&self, last: u64, since: i64, until: i64) -> Vec<Stop<'_>> {
        let event = |number: u64| self.events.get(usize::try_from(number.checked_sub(self.first)?).ok()?);
        let numbers = iter::successors(Some(last), |&later| Some(later - event(later)?.back?.get()));
        let walk = numbers.map_while(event).take(MAX_WALK);
        let mut path: Vec<Stop> = Vec::new();
        for Event { symbol, time, .. } in walk.filter(|e| e.time <= until).take_while(|e| e.time >= since) {
            if let Some(stop) = path.last_mut().filter(|stop| stop.symbol == &**symbol) {
                (stop.time, stop.count) = (*time, stop.count + 1);
            } else if path.len() < MAX_STOPS {
                path.push(Stop { symbol, time: *time, count: 1 });
            } else {
                break;
            }
        }
        path.reverse();
        path
    }

    /// Drops the oldest events, so that so many more keep within the capacity.
    pub fn make_room(&mut self, more: usize) {
        for event in
            self.events.drain(..(self.events.len() + more.min(CAPACITY / 2)).saturating_sub(CAPACITY))
        {
            if self.latest.get(&event.key) == Some(&self.first) {
                self.latest.remove(&event.key);
            }
            self.first += 1;
        }
        if self.symbols.len() > 2 * self.symbols_in_use + MAX_WALK {
            self.symbols.retain(|symbol| Arc::strong_count(symbol) > 1);
            self.symbols_in_use = self.symbols.len();
        }
    }

    pub fn store_later(&self) -> impl FnOnce() -> Vec<stored::Trace> + Send + use<> {
        let events: Vec<_> =
            self.events.iter().map(|event| (event.key, event.symbol.clone(), event.time)).collect();
        || {
            events
                .into_iter()
                .map(|(key, symbol, time)| stored::Trace { key, symbol: symbol.to_string(), time })
                .collect()
        }
    }

    pub fn restore(traces: Vec<stored::Trace>) -> Self {
        let mut trails = Self::default();
        traces.into_iter().for_each(|trace| _ = trails.link(trace.key, &trace.symbol, trace.time));
        trails
    }

    fn link(&mut self, key: u64, symbol: &str, time: i64) -> u64 {
        let number = self.first + self.events.len() as u64;
        let symbol = self.symbols.get_or_insert_with(symbol, |symbol| symbol.into()).clone();
        if self.events.len() == self.events.capacity() {
            // Doubling would take a third more than the capacity needs.
            self.events.reserve_exact(self.events.len().clamp(16, CAPACITY / 10));
        }
        let back = self.latest.insert(key, number).and_then(|previous| NonZeroU64::new(number - previous));
        self.events.push_back(Event { key, symbol, time, back });
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_follows_one_key_and_folds_repeats() {
        let mut trails = Trails::default();
        for (time, (key, symbol)) in (0..).zip([("k", "a"), ("k", "b"), ("j", "x"), ("k", "b"), ("k", "c")]) {
            trails.push(key, symbol, time);
        }
        let trails = Trails::restore(trails.store_later()());
        let path = trails.path(trails.latest("k").unwrap(), 1, 9);
        assert_eq!(path, [Stop { symbol: "b", time: 1, count: 2 }, Stop { symbol: "c", time: 4, count: 1 }]);
    }

    #[test]
    fn old_keys_and_symbols_take_no_memory() {
        let mut trails = Trails::default();
        for number in 0..2 * CAPACITY {
            trails.push(&number.to_string(), &number.to_string(), 0);
        }
        trails.make_room(0);
        assert_eq!((trails.latest.len(), trails.symbols.len()), (CAPACITY, CAPACITY));
        assert_eq!(trails.latest("0"), None);
    }
}
