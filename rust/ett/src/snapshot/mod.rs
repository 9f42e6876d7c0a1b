//! A transducer as plain data, apart from its options.

mod read;
mod v1;
mod write;

pub use v1::Snapshot;
