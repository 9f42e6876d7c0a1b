//! Events in order of key and time, with numbers for their names.

use std::{cmp::Reverse, ops::Range};

use ettflow_values::interrupt::{self, Interrupted};
use hashbrown::HashMap;

pub type Symbol = u32;

/// Keys and symbols are numbered in the order of their names, so the order of the rows changes no result.
pub struct History<'a> {
    pub(crate) symbols: Vec<Symbol>,
    /// This and `keys` have one more entry, for "no event", which is of no key.
    pub(crate) times: Vec<i64>,
    pub(crate) keys: Vec<u32>,
    /// Where each key's events begin, and where the last one's end.
    bounds: Vec<usize>,
    key_names: Vec<&'a str>,
    symbol_names: Vec<&'a str>,
    /// All symbols, the commonest first.
    pub(crate) commonest: Vec<Symbol>,
    /// The time of the latest event.
    pub(crate) end: i64,
}

#[derive(Default)]
struct Names<'a>(HashMap<&'a str, u32>);

impl<'a> Names<'a> {
    fn number(&mut self, name: &'a str) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(name).or_insert(next)
    }

    /// The names in order, and each number's place among them.
    fn sorted(self) -> Result<(Vec<&'a str>, Vec<u32>), Interrupted> {
        let mut named = Vec::from_iter(self.0);
        interrupt::sort(&mut named)?;
        let mut places = vec![0; named.len()];
        named.iter().zip(0..).for_each(|(&(_, number), place)| places[number as usize] = place);
        Ok((named.into_iter().map(|(name, _)| name).collect(), places))
    }
}

impl<'a> History<'a> {
    /// From fewer than 2³² of key, symbol and time. A key's events of one time keep their order.
    pub fn new(events: impl Iterator<Item = (&'a str, &'a str, i64)>) -> Result<Self, Interrupted> {
        let (mut keys, mut symbols, mut rows) = (Names::default(), Names::default(), Vec::new());
        rows.reserve_exact(events.size_hint().1.unwrap_or(0));
        for (row, (key, symbol, time)) in events.enumerate() {
            interrupt::check_at(row)?;
            rows.push((keys.number(key), symbols.number(symbol), time));
        }
        let ((key_names, key_places), (symbol_names, symbol_places)) = (keys.sorted()?, symbols.sorted()?);
        let (mut counts, mut bounds) = (vec![0usize; symbol_names.len()], vec![0; key_names.len() + 1]);
        for (key, symbol, _) in &mut rows {
            (*key, *symbol) = (key_places[*key as usize], symbol_places[*symbol as usize]);
            counts[*symbol as usize] += 1;
            bounds[*key as usize + 1] += 1;
        }
        (1..bounds.len()).for_each(|key| bounds[key] += bounds[key - 1]);
        let mut commonest: Vec<Symbol> = (0..symbol_names.len() as Symbol).collect();
        commonest.sort_by_key(|&symbol| Reverse(counts[symbol as usize]));

        // Rows mostly come in time order, so dealing them out to their keys is nearly all of the sorting.
        let (mut order, mut next) = (vec![0; rows.len()], bounds.clone());
        for (&(key, ..), row) in rows.iter().zip(0u32..) {
            order[next[key as usize]] = row;
            next[key as usize] += 1;
        }
        for (key, own) in bounds.windows(2).enumerate() {
            interrupt::check_at(key)?;
            order[own[0]..own[1]].sort_by_key(|&row| rows[row as usize].2);
        }
        let rows = || order.iter().map(|&row| rows[row as usize]);
        Ok(Self {
            symbols: rows().map(|row| row.1).collect(),
            times: rows().map(|row| row.2).chain([i64::MAX]).collect(),
            keys: rows().map(|row| row.0).chain([u32::MAX]).collect(),
            end: rows().map(|row| row.2).max().unwrap_or(0),
            bounds,
            key_names,
            symbol_names,
            commonest,
        })
    }

    pub fn events(&self) -> usize {
        self.symbols.len()
    }

    pub fn key_count(&self) -> usize {
        self.key_names.len()
    }

    pub fn key_named(&self, name: &str) -> Option<u32> {
        self.key_names.binary_search(&name).ok().map(|key| key as u32)
    }

    pub fn name_of(&self, symbol: Symbol) -> &'a str {
        self.symbol_names[symbol as usize]
    }

    pub(crate) fn events_of(&self, key: u32) -> Range<usize> {
        self.bounds[key as usize]..self.bounds[key as usize + 1]
    }

    /// The times of a key's first event and of its last.
    pub fn span_of(&self, key: u32) -> (i64, i64) {
        let events = self.events_of(key);
        (self.times[events.start], self.times[events.end - 1])
    }

    /// The times of a key's events, of which there is at least one.
    pub fn times_of(&self, key: u32) -> &[i64] {
        &self.times[self.events_of(key)]
    }
}
