//! Format version 2. Every key, symbol and label in it is spelled by the one rule of `ettflow_values::text`.
//!
//! A struct that is laid out as in version 1 is that version's. To change one, declare it anew here.

pub mod checkpoint;
mod files;
pub mod review;
pub mod rules;
mod templates;
pub mod transducer;

pub use self::{
    files::{DetectorJson, Rules},
    templates::{Template, Templates},
};
pub use crate::v1::files::{Chain, DetectorHeader, Held, Latest, Progress, Rows, Signal, Slicer};

pub type Detector<T = transducer::Transducer> = crate::v1::files::Detector<T>;
