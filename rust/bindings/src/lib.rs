//! The extension module `ettflow._core`: PyO3 and Arrow around the pipeline, and nothing else.
//!
//! Options cross as JSON text, and tables as Arrow batches, uncopied. Only a call with a table loads pyarrow.

mod columns;
mod decoder;
mod detector;
mod errors;
mod held;
mod hooks;
mod live;
mod mining;
mod report;
mod rules;
mod slicer;
mod spec;
mod steps;
mod store;
mod tables;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::{
        columns::{
            Inference, Records, Survey, TimeReader, find_column, folded, names, no_such_column, stack, tidy,
        },
        decoder::{Decoder, exploded, list_with},
        detector::{Detector, decay_limits, differences},
        live::{Checkpoint, Outputs, Pipeline, Topic, check_spec, differences_json, plain_name},
        mining::{Found, check_mining, mine},
        report::Report,
        rules::{Output, Rules},
        slicer::Slicer,
        spec::duration_nanos,
        steps::{Classifier, Step},
        store::{kind_of, migrate_checkpoint, seal, unseal},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const FORMAT_VERSION: u32 = ettflow_store::FORMAT_VERSION;
    #[pymodule_export]
    const OUTCOMES: [&str; 7] = ettflow_ett::Outcome::NAMES;
}
