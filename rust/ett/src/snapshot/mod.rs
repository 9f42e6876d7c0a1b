//! A transducer to and from its stored form, which is apart from its options.

pub mod check;
mod history;
mod read;
mod write;

pub use self::{history::gap, write::texts};
