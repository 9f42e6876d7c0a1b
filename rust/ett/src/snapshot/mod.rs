//! A transducer as plain data, apart from its options.

mod lags;
mod read;
mod v1;
mod write;

pub use lags::StoredLags;
pub use v1::Snapshot;
