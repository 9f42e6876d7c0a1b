//! Siddhi patterns, windows and streaming regression.
