use std::sync::Arc;

use ettflow_values::shift::Shift;

use super::{Slot, Tag, lags::Lags, shard::Shard};
use crate::{
    error::Error,
    events::{Slice, Time},
    options::Decay,
};

/// Enough for the keys of one shard to stay in a core's cache while it works on them.
pub const SHARDS: usize = 64;

/// While a lane is full, each event pays for looking at about this many keys.
pub const SWEPT_PER_EVENT: usize = 16;

#[inline]
pub fn shard_of(tag: Tag) -> usize {
    shard_of_hash(tag.hash())
}

#[inline]
fn shard_of_hash(hash: u64) -> usize {
    // The shard's own table uses the lowest and the highest bits.
    (hash >> 40) as usize % SHARDS
}

/// How far a lane has come.
#[derive(Clone, Copy)]
pub struct Clock {
    pub handled: u64,
    /// The start of the event handled last.
    pub last_event: Time,
    /// That, or the time advanced to since. It falls if a slice of older events comes.
    pub now: Time,
    /// The greatest that `now` has been.
    pub reached: Time,
    /// `now` and `handled` at the last sweep.
    pub swept: (Time, u64),
}

impl Clock {
    /// The events of `slice` before `position` have been handled, `count` of them just now.
    pub fn pass(&mut self, slice: &Slice, position: usize, count: usize) {
        self.handled += count as u64;
        self.last_event = slice.start(position - 1);
        self.now = self.last_event;
        self.reached = self.reached.max(self.now);
    }

    pub fn advance(&mut self, time: Time) {
        self.now = self.now.max(time);
        self.reached = self.reached.max(time);
    }

    /// Whether some later event could still use one of the slot's tokens.
    pub fn spares<R>(&self, slot: &Slot<R>, decay: &Decay) -> bool {
        decay.spares_any(&slot.tokens, self.now, self.handled + 1)
    }
}

/// The live keys of one activity: learning, detection or monitoring.
#[derive(Clone)]
pub struct Lane<R> {
    /// A clone shares each until either changes it, so that a copy for a checkpoint takes no time.
    pub(super) shards: Vec<Arc<Shard<R>>>,
    pub(super) lags: Lags,
    pub clock: Clock,
}

impl<R> Default for Lane<R> {
    fn default() -> Self {
        let never = Time::MIN;
        Self {
            shards: (0..SHARDS).map(|_| Arc::new(Shard::new())).collect(),
            lags: Lags::default(),
            clock: Clock { handled: 0, last_event: never, now: never, reached: never, swept: (never, 0) },
        }
    }
}

impl<R: Clone> Lane<R> {
    pub fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.slots.len()).sum()
    }

    /// In no fixed order.
    pub fn slots(&self) -> impl Iterator<Item = &Slot<R>> {
        self.shards.iter().flat_map(|shard| &shard.slots)
    }

    /// What `read` makes of each slot, a shard at a time. It leaves the lane with none.
    pub fn take_slots<T>(&mut self, read: fn(&Slot<R>) -> T) -> impl Iterator<Item = T> + use<R, T> {
        let shards = std::mem::replace(&mut self.shards, Self::default().shards);
        shards.into_iter().flat_map(move |shard| (0..shard.slots.len()).map(move |at| read(&shard.slots[at])))
    }

    pub fn get(&self, key: &str) -> Option<&Slot<R>> {
        let tag = Tag::of(key);
        let shard = &self.shards[shard_of(tag)];
        shard.find(tag, || key).map(|at| &shard.slots[at])
    }

    /// Shows the key's slot, new if need be, to `visit`, and frees it if that leaves it with no token.
    pub fn visit<T>(&mut self, key: &str, visit: impl FnOnce(&mut Slot<R>) -> T) -> T
    where
        R: Default,
    {
        let tag = Tag::of(key);
        let shard = Arc::make_mut(&mut self.shards[shard_of(tag)]);
        let at = shard.find_or_add(tag, || key);
        let result = visit(&mut shard.slots[at]);
        shard.release(at);
        result
    }

    /// As [`Self::revise`], for the keys whose tags have this hash.
    pub fn revise_hashed(&mut self, hash: u64, visit: impl FnMut(&mut Slot<R>)) {
        Arc::make_mut(&mut self.shards[shard_of_hash(hash)]).revise_hashed(hash, visit);
    }

    /// A copy of a key's slot, which is empty if the key is new.
    pub fn copy_of(&self, key: &str) -> Slot<R>
    where
        R: Default,
    {
        self.get(key).cloned().unwrap_or_else(|| Slot::new(Tag::of(key), || key))
    }

    /// As [`Self::visit`], for every key, in no fixed order.
    pub fn revise(&mut self, mut visit: impl FnMut(&mut Slot<R>)) {
        self.shards.iter_mut().for_each(|shard| Arc::make_mut(shard).revise(&mut visit));
    }

    /// Moves its times as `carry` does, and has `in_run` move those of each run.
    pub fn shift(&mut self, shift: Shift, carry: fn(Shift, &mut Time), in_run: impl Fn(&mut R)) {
        self.revise(|slot| {
            carry(shift, &mut slot.last_start);
            for token in &mut slot.tokens {
                carry(shift, &mut token.ended);
                shift.record(&mut token.started);
            }
            in_run(&mut slot.run);
        });
        Arc::make_mut(&mut self.lags).values_mut().for_each(|lag| carry(shift, &mut lag.start));
        let Clock { last_event, now, reached, swept: (swept, _), .. } = &mut self.clock;
        [last_event, now, reached, swept].into_iter().for_each(|time| carry(shift, time));
    }

    /// Frees the keys whose tokens are all dead, showing each to `on_end` first.
    pub fn sweep(&mut self, decay: &Decay, mut on_end: impl FnMut(&Slot<R>)) {
        if !decay.frees_silent_keys() {
            return;
        }
        let clocks = self.clocks();
        self.revise(|slot| {
            if !clocks.of(slot).spares(slot, decay) {
                on_end(slot);
                slot.tokens.clear();
            }
        });
        self.clock.swept = (clocks.lane.now, clocks.lane.handled);
    }

    /// Sweeps once in a token's lifetime, so that a key is looked at twice or so after its last event,
    /// and before refusing for too many keys.
    pub fn tidy(
        &mut self,
        decay: &Decay,
        max_keys: usize,
        on_end: impl FnMut(&Slot<R>),
    ) -> Result<(), Error> {
        let Clock { now, handled, swept: (swept_at, swept_after), .. } = self.clock;
        let due = now.abs_diff(swept_at) > decay.time as u64 || handled - swept_after > decay.stream_events;
        if due || self.len() > max_keys {
            self.sweep(decay, on_end);
        }
        self.check_size(max_keys)
    }

    /// Whether a full lane is due to be searched for dead keys. Searching at each event would cost too much.
    pub fn is_worth_sweeping(&self, decay: &Decay, max_keys: usize) -> bool {
        let Clock { now, handled, swept: (swept_at, swept_after), .. } = self.clock;
        self.len() >= max_keys
            && (handled - swept_after >= (max_keys / SWEPT_PER_EVENT) as u64
                || now.abs_diff(swept_at) > decay.time as u64 / SWEPT_PER_EVENT as u64)
    }

    /// The refusal of an event that would take a slot, if its key has none and there is no room.
    pub fn refusal(&self, key: &str, max_keys: usize) -> Option<Error> {
        let live = self.len();
        (live >= max_keys && self.get(key).is_none())
            .then_some(Error::TooManyKeys { limit: max_keys, live: live + 1 })
    }

    /// Errs towards yes. Keys are looked up only where that is cheaper than preparing for a refusal.
    pub fn may_outgrow(&self, slice: &Slice, max_keys: usize) -> bool {
        let live = self.len();
        let new_keys =
            || (0..slice.len()).filter(|&position| self.get(slice.key(position)).is_none()).count();
        live + slice.len() > max_keys && (slice.len() > live || live + new_keys() > max_keys)
    }

    pub fn check_size(&self, max_keys: usize) -> Result<(), Error> {
        match self.len() {
            live if live > max_keys => Err(Error::TooManyKeys { limit: max_keys, live }),
            _ => Ok(()),
        }
    }
}
