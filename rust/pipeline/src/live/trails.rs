//! The latest events of a detector, linked by key, to show the path that led to an alert.

use std::{collections::VecDeque, hash::BuildHasher, iter, num::NonZeroU32};

use ettflow_store::latest::checkpoint as stored;
use ettflow_values::shift::Shift;
use hashbrown::{DefaultHashBuilder, HashTable};
use indexmap::IndexSet;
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
    /// Its place in `symbols`.
    symbol: u32,
    time: i64,
    /// How many events back its key's previous one is.
    back: Option<NonZeroU32>,
}

/// Events are numbered from 0 as they are pushed.
#[derive(Default)]
pub struct Trails {
    events: VecDeque<Event>,
    /// The number of the first in `events`.
    first: u64,
    /// The number, cut to 32 bits, of the latest event of each key that has one in `events`.
    latest: HashTable<u32>,
    /// Keys come from the network, so their places in the table must not be predictable.
    seed: DefaultHashBuilder,
    symbols: IndexSet<String, DefaultHashBuilder>,
    /// When they were last counted.
    symbols_in_use: usize,
}

impl Trails {
    /// Returns the event's number.
    pub fn push(&mut self, key: &str, symbol: &str, time: i64) -> u64 {
        self.link(xxh3_64(key.as_bytes()), &symbol[..symbol.floor_char_boundary(MAX_SYMBOL)], time)
    }

    pub fn latest(&self, key: &str) -> Option<u64> {
        let (key, place) = (xxh3_64(key.as_bytes()), |number: &u32| number.wrapping_sub(self.first as u32));
        let found = self
            .latest
            .find(self.seed.hash_one(key), |number| self.events[place(number) as usize].key == key)?;
        Some(self.first + u64::from(place(found)))
    }

    /// The path up to an event, oldest first, among the events of its key in a span of time.
    pub fn path(&self, last: u64, since: i64, until: i64) -> Vec<Stop<'_>> {
        let event = |number: u64| self.events.get(usize::try_from(number.checked_sub(self.first)?).ok()?);
        let numbers =
            iter::successors(Some(last), |&later| Some(later - u64::from(event(later)?.back?.get())));
        let walk = numbers.map_while(event).take(MAX_WALK);
        let mut path: Vec<Stop> = Vec::new();
        for Event { symbol, time, .. } in walk.filter(|e| e.time <= until).take_while(|e| e.time >= since) {
            let symbol = &*self.symbols[*symbol as usize];
            if let Some(stop) = path.last_mut().filter(|stop| stop.symbol == symbol) {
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
            if let Ok(entry) =
                self.latest.find_entry(self.seed.hash_one(event.key), |&number| number == self.first as u32)
            {
                entry.remove();
            }
            self.first += 1;
        }
        if self.symbols.len() > 2 * self.symbols_in_use + MAX_WALK {
            let mut in_use = IndexSet::<u32, DefaultHashBuilder>::default();
            self.events.iter_mut().for_each(|event| event.symbol = in_use.insert_full(event.symbol).0 as u32);
            self.symbols = in_use.iter().map(|&old| self.symbols[old as usize].clone()).collect();
            self.symbols_in_use = self.symbols.len();
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.events.iter_mut().for_each(|event| shift.record(&mut event.time));
    }

    pub fn store(&self) -> stored::Trails {
        let events =
            self.events.iter().map(|&Event { key, symbol, time, .. }| stored::Trace { key, symbol, time });
        stored::Trails { symbols: self.symbols.iter().cloned().collect(), events: events.collect() }
    }

    pub fn restore(stored::Trails { symbols, events }: stored::Trails) -> Self {
        let mut trails = Self::default();
        for stored::Trace { key, symbol, time } in events {
            trails.link(key, symbols.get(symbol as usize).map_or("", String::as_str), time);
        }
        trails
    }

    fn link(&mut self, key: u64, symbol: &str, time: i64) -> u64 {
        let number = self.first + self.events.len() as u64;
        let known = self.symbols.get_index_of(symbol);
        let symbol = known.unwrap_or_else(|| self.symbols.insert_full(symbol.to_owned()).0) as u32;
        if self.events.len() == self.events.capacity() {
            // Doubling would take a third more than the capacity needs.
            self.events.reserve_exact(self.events.len().clamp(16, CAPACITY / 10));
        }
        let key_of = |number: &u32| self.events[number.wrapping_sub(self.first as u32) as usize].key;
        let rehash = |number: &u32| self.seed.hash_one(key_of(number));
        let latest = self.latest.entry(self.seed.hash_one(key), |other| key_of(other) == key, rehash);
        let previous = std::mem::replace(latest.or_insert(number as u32).into_mut(), number as u32);
        let back = NonZeroU32::new((number as u32).wrapping_sub(previous));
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
        let trails = Trails::restore(trails.store());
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
