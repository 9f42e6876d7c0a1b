//! Everything between a payload or a table and an alert, for the library, the daemon and Spark alike.
//!
//! ```text
//!           table ─────────────────────────┐
//! message → decode → live (admit) → slicer ┴→ steps → classify → detector | rules → live (alerts)
//! ```
//!
//! Each part is built from a plain [`spec`]. A row that cannot be used goes to the call's [`Pass`], which
//! raises for the library and keeps a reject for the daemon. There is no clock, no I/O and no Python here.

#[macro_use]
pub mod spec;

pub mod classify;
pub mod decode;
pub mod detector;
mod error;
pub mod hook;
mod limits;
pub mod live;
pub mod mining;
mod pass;
pub mod rules;
pub mod slicer;
pub mod steps;
pub mod table;

pub use self::{
    error::{BadCell, Error, Result},
    pass::{Pass, Reason},
};

/// The slow part of saving. It holds its own copy of the state, so another thread can do it.
pub type Later<T> = Box<dyn FnOnce() -> Result<T> + Send>;
