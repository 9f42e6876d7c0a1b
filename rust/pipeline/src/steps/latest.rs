//! The memory of `changes` and `carry`: each key's latest value of some fields, as text.

use std::{hash::BuildHasher, sync::Arc};

use arrow_schema::DataType;
use ettflow_store::{latest as stored, open};
use ettflow_values::{interrupt, joined::Shape, shift::Shift};
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;
use smallvec::{SmallVec, smallvec};

use super::{Memory, shape_of};
use crate::{
    Error, Later, Pass, Result,
    spec::Names,
    table::{Table, Texts},
};

const SHARDS: usize = 64;

pub type Values = SmallVec<[Option<Box<str>>; 2]>;

#[derive(Clone)]
struct Entry {
    /// The clock when its key was last seen.
    seen: Option<i64>,
    values: Values,
}

type Shard = HashMap<Box<str>, Entry>;

pub struct Latest {
    kind: &'static str,
    pub key: Names,
    max_keys: usize,
    /// Those of the fields, if they are held as symbols.
    symbols: Vec<Shape>,
    /// The type in which each field's text stands for its values.
    pub types: Vec<DataType>,
    /// The field that holds a time in nanoseconds, if one does.
    pub time_field: Option<usize>,
    /// Saving shares each until it changes, and so takes no time.
    shards: Vec<Arc<Shard>>,
    hasher: RandomState,
    live_keys: usize,
    before: Option<Before>,
}

/// What the latest call replaced.
struct Before {
    entries: Vec<(Box<str>, Option<Entry>)>,
    types: Vec<DataType>,
}

/// The rows of one slice, by key.
pub struct Groups<'a> {
    keys: IndexSet<&'a str, RandomState>,
    /// A row with no key is in none.
    pub of_row: Vec<Option<usize>>,
}

impl<'a> Groups<'a> {
    pub fn new(keys: Option<&'a Texts>, rows: usize) -> Result<Self> {
        let (mut known, mut of_row) = (IndexSet::default(), Vec::with_capacity(rows));
        for row in 0..rows {
            interrupt::check_at(row)?;
            of_row.push(keys.map_or(Some(""), |keys| keys.get(row)).map(|key| known.insert_full(key).0));
        }
        Ok(Self { of_row, keys: known })
    }
}

impl Latest {
    pub fn new(
        kind: &'static str,
        key: Names,
        max_keys: usize,
        fields: usize,
        symbols: Vec<Shape>,
    ) -> Result<Self> {
        if fields == 0 {
            return Err(Error::Option(format!("the step '{kind}' needs at least one column")));
        }
        let (types, shards) = (vec![DataType::Null; fields], vec![Arc::default(); SHARDS]);
        Ok(Self {
            kind,
            key,
            max_keys,
            symbols,
            types,
            time_field: None,
            shards,
            hasher: RandomState::default(),
            live_keys: 0,
            before: None,
        })
    }

    fn shard(&self, key: &str) -> usize {
        self.hasher.hash_one(key) as usize % SHARDS
    }

    fn get(&self, key: &str) -> Option<&Entry> {
        self.shards[self.shard(key)].get(key)
    }

    /// Gives what it replaces.
    fn set(&mut self, key: &str, entry: Option<Entry>) -> Option<Entry> {
        let (at, holds) = (self.shard(key), entry.is_some());
        let shard = Arc::make_mut(&mut self.shards[at]);
        let old = match (entry, shard.get_mut(key)) {
            (Some(entry), Some(known)) => Some(std::mem::replace(known, entry)),
            (Some(entry), None) => shard.insert(key.into(), entry),
            (None, _) => shard.remove(key),
        };
        self.live_keys = self.live_keys + usize::from(holds) - usize::from(old.is_some());
        old
    }

    /// Reads the rows' keys, and notes those that there is no room for. It comes after all other reading.
    pub fn keys(&self, table: &Table, pass: &mut Pass) -> Result<Option<Texts>> {
        let keys = table.keys(&self.key, pass)?;
        let max_keys = pass.max_keys(self.max_keys);
        let room = max_keys.saturating_sub(self.live_keys);
        if let Some(keys) = keys.as_ref().filter(|_| table.len() > room && !pass.is_tentative()) {
            let mut new = HashSet::new();
            let mut has_room =
                |key| self.get(key).is_some() || new.contains(key) || (new.len() < room && new.insert(key));
            let rows = (0..table.len()).filter(|&row| keys.get(row).is_some_and(|key| !has_room(key)));
            pass.no_room(rows.collect(), self.kind, max_keys)?;
        }
        Ok(keys)
    }

    /// What each group holds before the slice.
    pub fn held(&self, groups: &Groups) -> Result<Vec<Values>> {
        let held = |(group, key): (usize, &&str)| {
            interrupt::check_at(group)?;
            Ok(self.get(key).map_or_else(|| smallvec![None; self.types.len()], |entry| entry.values.clone()))
        };
        groups.keys.iter().enumerate().map(held).collect()
    }

    /// Takes what each group holds after it, or nothing if it is interrupted.
    pub fn hold(
        &mut self,
        groups: &Groups,
        held: impl IntoIterator<Item = Values>,
        types: Vec<DataType>,
        seen: Option<i64>,
    ) -> Result<()> {
        let mut entries = Vec::with_capacity(groups.keys.len());
        let outcome = groups.keys.iter().zip(held).try_for_each(|(&key, values)| {
            entries.push((key.into(), self.set(key, Some(Entry { seen, values }))));
            interrupt::check_at(entries.len())
        });
        self.before = Some(Before { entries, types: std::mem::replace(&mut self.types, types) });
        Ok(outcome.inspect_err(|_| self.undo())?)
    }

    /// A call begins, so that the one before it can no longer be taken back.
    pub fn begin(&mut self) {
        self.before = None;
    }
}

impl Memory for Latest {
    fn undo(&mut self) {
        if let Some(Before { entries, types }) = self.before.take() {
            entries.into_iter().for_each(|(key, entry)| _ = self.set(&key, entry));
            self.types = types;
        }
    }

    fn forget(&mut self, before: i64) -> usize {
        for shard in &mut self.shards {
            Arc::make_mut(shard).retain(|_, entry| entry.seen.is_none_or(|seen| seen >= before));
        }
        self.before = None;
        let left = self.shards.iter().map(|shard| shard.len()).sum();
        std::mem::replace(&mut self.live_keys, left) - left
    }

    fn shift(&mut self, shift: Shift) {
        let entries = self.shards.iter_mut().flat_map(|shard| Arc::make_mut(shard).values_mut());
        for Entry { seen, values } in entries {
            seen.iter_mut().for_each(|seen| shift.silence(seen));
            if let Some(text) = self.time_field.and_then(|at| values[at].as_mut())
                && let Ok(mut time) = text.parse()
            {
                shift.silence(&mut time);
                *text = time.to_string().into();
            }
        }
        self.before = None;
    }

    fn clear(&mut self) {
        self.shards.fill(Arc::default());
        self.types.fill(DataType::Null);
        (self.live_keys, self.before) = (0, None);
    }

    fn live_keys(&self) -> usize {
        self.live_keys
    }

    fn save(&self) -> Result<Later<Vec<u8>>> {
        let (kind, types, shards) = (self.kind, self.types.clone(), self.shards.clone());
        Ok(Box::new(move || {
            let held = |key: &str, entry: &Entry| {
                let values = entry.values.iter().map(|value| value.as_deref().map(String::from)).collect();
                stored::Held { key: key.to_owned(), seen: entry.seen, values }
            };
            let mut entries = Vec::new();
            for shard in shards {
                entries.extend(shard.iter().map(|(key, entry)| held(key, entry)));
            }
            entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            Ok(stored::Latest { types, entries }.into_bytes(kind)?)
        }))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let stored::Latest { types, entries } =
            open::latest(saved, self.kind, shape_of(&self.key).as_ref(), &self.symbols)?;
        if types.len() != self.types.len() || entries.iter().any(|held| held.values.len() != types.len()) {
            return Err(Error::Stored(format!(
                "it is the state of a '{}' step with other columns",
                self.kind
            )));
        }
        self.clear();
        self.types = types;
        for stored::Held { key, seen, values } in entries {
            self.set(
                &key,
                Some(Entry { seen, values: values.into_iter().map(|value| value.map(Box::from)).collect() }),
            );
        }
        Ok(())
    }
}
