//! Finds the events on which a hook takes the whole process down, or never returns.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::event::Event;
use crate::Result;

/// What to do with some events.
pub enum Verdict {
    Go,
    /// Those at these places were under way when the process died, so each is tried alone.
    Apart(Vec<u32>),
    /// It has died of this one event too often, as the words say.
    Refuse(String),
}

/// Keeps, where it outlives the process, which events hooks are working on.
pub trait Guard: Send + Sync {
    /// Given the digests of the events. With none, the work is over.
    fn admit(&self, digests: &[u64]) -> Result<Verdict>;
}

/// It is the same in every run. The time is left out, so that a device that repeats itself is known at once.
pub fn digest(source: &str, event: Event) -> u64 {
    [source, event.topic, event.payload].iter().fold(0, |seed, part| xxh3_64_with_seed(part.as_bytes(), seed))
}
