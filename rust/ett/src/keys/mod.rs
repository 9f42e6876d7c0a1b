//! The live keys, with their tokens.
//!
//! Keys are spread over shards by a seeded hash. A shard belongs to one worker at a time, so an event's
//! path has no lock, and no result depends on the hash or on the number of workers.

mod key;
mod lags;
mod lane;
mod piece;
mod router;
mod shard;

pub use key::{Key, Tag};
pub use lags::{Clocks, Lag};
pub use lane::{Clock, Lane};
pub use router::{Router, Walker};
pub use shard::Slot;
