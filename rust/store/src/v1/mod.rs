//! Format version 1. The encoding is positional, so nothing here may ever change.

pub mod checkpoint;
pub mod files;
pub mod rules;
pub mod transducer;
