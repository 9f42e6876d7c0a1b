//! `output first every T`: after a row, its key and group give no other for that long.

use std::collections::VecDeque;

use ettflow_store::latest::rules as stored;
use ettflow_values::shift::Shift;
use hashbrown::HashSet;

use crate::value::Value;

/// Past this many, the oldest ends early. That may give a row too many, but never one too few.
pub const MOST_HOLDS: usize = 1_000_000;

#[derive(Debug, Clone, Default)]
pub struct Holds {
    /// When each ends, soonest first, with its key and group.
    ends: VecDeque<(i64, (u32, Value))>,
    /// The keys and groups of `ends`.
    held: HashSet<(u32, Value)>,
}

impl Holds {
    /// Whether a row may go out now, and so begin a hold.
    pub fn admit(&mut self, now: i64, lasting: i64, of: (u32, Value)) -> bool {
        while let Some(&(end, _)) = self.ends.front()
            && (end <= now || self.ends.len() > MOST_HOLDS)
            && let Some((_, over)) = self.ends.pop_front()
        {
            self.held.remove(&over);
        }
        let is_free = self.held.insert(of.clone());
        self.ends.extend(is_free.then(|| (now.saturating_add(lasting), of)));
        is_free
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn shift(&mut self, shift: Shift) {
        self.ends.iter_mut().for_each(|(end, _)| shift.span(end));
    }

    /// Those that last beyond `now`.
    pub fn store(&self, now: i64) -> Vec<stored::Hold> {
        let lasting = self.ends.iter().filter(|&&(end, _)| end > now);
        lasting
            .map(|(end, (key, group))| stored::Hold { end: *end, key: *key, group: group.into() })
            .collect()
    }

    pub fn restore(stored: Vec<stored::Hold>) -> Self {
        let ends = stored.into_iter().map(|stored::Hold { end, key, group }| (end, (key, group.into())));
        let ends: VecDeque<(i64, (u32, Value))> = ends.collect();
        Self { held: ends.iter().map(|(_, of)| of.clone()).collect(), ends }
    }
}
