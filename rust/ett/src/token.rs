//! A key's places in the model.

use smallvec::SmallVec;

use crate::{
    events::{Event, Time},
    ids::StateId,
    options::Decay,
};

/// A token with several origins is held as one of these for each, equal in all else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    /// `ENTRY` only in a monitored run that has met no known symbol yet.
    pub state: StateId,
    pub origin: StateId,
    /// When its run entered.
    pub started: Time,
    /// When its event ended.
    pub ended: Time,
    /// Its event's number in the lane.
    pub sequence: u64,
    /// How many events its key has had since.
    pub noise: u32,
    /// It belongs to a run of a projected child by itself, not to one of the whole machine.
    pub in_child: bool,
}

pub type Tokens = SmallVec<[Token; 1]>;

impl Token {
    #[inline]
    pub fn placed(event: &Event, state: StateId, origin: StateId, started: Time) -> Self {
        Self { state, origin, started, ended: event.end, sequence: event.sequence, noise: 0, in_child: false }
    }

    /// It keeps a monitored key that is in no state.
    pub fn outside(started: Time, ended: Time, sequence: u64) -> Self {
        let (state, origin) = (StateId::ENTRY, StateId::DROPPED);
        Self { state, origin, started, ended, sequence, noise: 0, in_child: false }
    }

    /// A key has at most one token in a place.
    #[inline]
    pub fn place(&self) -> (StateId, bool) {
        (self.state, self.in_child)
    }

    /// Lets an event of its key go by, and returns whether it is still alive.
    #[inline]
    pub fn outlasts_event(&mut self, decay: &Decay) -> bool {
        self.noise = self.noise.saturating_add(1);
        self.noise <= decay.key_events
    }
}

/// Leaves one token in each place: the newest, with the origins and the earliest start of all from its event.
pub fn unite(tokens: &mut Vec<Token>) {
    tokens.sort_unstable_by_key(|token| (token.place(), std::cmp::Reverse(token.sequence), token.origin));
    tokens.dedup_by(|later, kept| later.place() == kept.place() && later.sequence < kept.sequence);
    for same_place in tokens.chunk_by_mut(|a, b| a.place() == b.place()) {
        let started = same_place.iter().fold(Time::MAX, |earliest, token| earliest.min(token.started));
        same_place.iter_mut().for_each(|token| token.started = started);
    }
    // A token needs the mark of dropped origins only if it has no other.
    tokens.dedup_by(|later, kept| {
        later == kept || (later.place() == kept.place() && later.origin == StateId::DROPPED)
    });
}

/// The number of the most recent event that left any of `tokens`.
#[inline]
pub fn newest(tokens: &[Token]) -> u64 {
    tokens.iter().fold(0, |newest, token| newest.max(token.sequence))
}

/// The tokens that that event placed.
pub fn latest(tokens: &[Token]) -> impl Iterator<Item = &Token> + Clone {
    let newest = newest(tokens);
    tokens.iter().filter(move |token| token.sequence == newest)
}

/// Each token once, whatever its number of origins.
#[inline]
pub fn distinct(tokens: &[Token]) -> impl Iterator<Item = &Token> + Clone {
    tokens.chunk_by(|a, b| a.place() == b.place()).map(|origins| &origins[0])
}
