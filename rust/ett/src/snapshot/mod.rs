//! A transducer to and from its stored form, which is apart from its options.

mod read;
mod write;
