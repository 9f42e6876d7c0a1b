use hashbrown::HashTable;
use smallvec::SmallVec;

use super::{Key, Tag};
use crate::{events::Time, token::Tokens};

/// The slots in each shard at about a quarter of a million keys.
const SMALL: usize = 4096;

/// All that is held for one key. `R` is what its lane knows of the run besides the tokens.
#[derive(Clone)]
pub struct Slot<R> {
    pub key: Key,
    /// When its previous event started.
    pub last_start: Time,
    /// Empty only while its events are being handled. The records of one token are adjacent.
    pub tokens: Tokens,
    pub run: R,
}

impl<R: Default> Slot<R> {
    pub(super) fn new<'a>(tag: Tag, text: impl Fn() -> &'a str) -> Self {
        Self { key: Key::new(tag, text), last_start: Time::MIN, tokens: Tokens::new(), run: R::default() }
    }
}

/// Slots lie packed in a vector, so that a half-empty hash table wastes four bytes a bucket, not a slot.
#[derive(Clone)]
pub struct Shard<R> {
    index: HashTable<u32>,
    pub slots: Vec<Slot<R>>,
}

impl<R> Shard<R> {
    pub fn new() -> Self {
        Self { index: HashTable::new(), slots: Vec::new() }
    }

    #[inline(always)]
    pub fn find<'a>(&self, tag: Tag, text: impl Fn() -> &'a str) -> Option<usize> {
        let found = self.index.find(tag.hash(), |&at| self.slots[at as usize].key.is(tag, &text));
        found.map(|&at| at as usize)
    }

    #[inline(always)]
    pub fn find_or_add<'a>(&mut self, tag: Tag, text: impl Fn() -> &'a str) -> usize
    where
        R: Default,
    {
        self.find(tag, &text).unwrap_or_else(|| self.add(Slot::new(tag, text)))
    }

    /// Shows `visit` the keys with this hash: all but surely one at most. It frees those left with no token.
    pub fn revise_hashed(&mut self, hash: u64, mut visit: impl FnMut(&mut Slot<R>)) {
        let places = self.index.iter_hash(hash).map(|&at| at as usize);
        let mut places: SmallVec<[_; 1]> =
            places.filter(|&at| self.slots[at].key.tag.hash() == hash).collect();
        places.sort_unstable();
        for at in places.into_iter().rev() {
            visit(&mut self.slots[at]);
            self.release(at);
        }
    }

    /// Brings it into the cache. Read in order, its memory comes several times as fast as events would fetch it.
    #[inline(never)]
    pub fn warm(&self, touch: impl Fn(&R) -> i64) {
        let word = |slot: &Slot<R>| {
            slot.last_start ^ slot.tokens.len() as i64 ^ i64::from(slot.key.tag.is_exact()) ^ touch(&slot.run)
        };
        std::hint::black_box((
            self.index.iter().max(),
            self.slots.iter().fold(0, |all, slot| all ^ word(slot)),
        ));
    }

    #[cold]
    #[inline(never)]
    fn add(&mut self, slot: Slot<R>) -> usize {
        let (at, hash) = (self.slots.len(), slot.key.tag.hash());
        if at == self.slots.capacity() && at < SMALL {
            // Doubling would leave up to half unused, which a gateway cannot spare. It is quicker, though.
            self.slots.reserve_exact(at / 4 + 4);
        }
        self.slots.push(slot);
        self.index.insert_unique(hash, at as u32, |&at| self.slots[at as usize].key.tag.hash());
        at
    }

    /// Frees the slot if it has no token. The last slot then takes its place.
    pub fn release(&mut self, at: usize) {
        if !self.slots[at].tokens.is_empty() {
            return;
        }
        let freed = self.slots.swap_remove(at);
        if let Ok(entry) = self.index.find_entry(freed.key.tag.hash(), |&other| other as usize == at) {
            entry.remove();
        }
        let last = self.slots.len();
        if let Some(moved) = self.slots.get(at)
            && let Some(entry) = self.index.find_mut(moved.key.tag.hash(), |&other| other as usize == last)
        {
            *entry = at as u32;
        }
    }

    /// Shows every slot to `visit`, and frees those that it leaves with no token.
    pub fn revise(&mut self, mut visit: impl FnMut(&mut Slot<R>)) {
        for at in (0..self.slots.len()).rev() {
            visit(&mut self.slots[at]);
            self.release(at);
        }
        if self.slots.len() < self.slots.capacity() / 8 {
            self.slots.shrink_to_fit();
            self.index.shrink_to_fit(|&at| self.slots[at as usize].key.tag.hash());
        }
    }
}
