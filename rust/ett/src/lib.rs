//! The Evolving Tokenized Transducer.
