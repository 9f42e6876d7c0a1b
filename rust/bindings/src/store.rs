//! Files that Python puts together, and the migration that only the daemon's ledger can start.

use std::collections::BTreeMap;

use ettflow_store::{File, open};
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use crate::{errors::Outcome, spec};

#[pyfunction]
pub fn seal(kind: &str, header: &str, sections: BTreeMap<String, PyBackedBytes>) -> Outcome<Vec<u8>> {
    let file = File::new(kind, spec::options(header)?)?;
    Ok(sections.iter().fold(file, |file, (name, section)| file.with(name, &**section)).seal()?)
}

/// Its format version, its header, and its sections.
#[pyfunction]
pub fn unseal(file: &[u8], kind: &str) -> Outcome<(u32, String, BTreeMap<String, Vec<u8>>)> {
    let File { version, header, sections, .. } = File::open_as(file, kind)?;
    Ok((
        version,
        header.to_string(),
        sections.into_iter().map(|(name, section)| (name, section.into_owned())).collect(),
    ))
}

#[pyfunction]
pub fn kind_of(file: &[u8]) -> Outcome<String> {
    Ok(File::open(file)?.kind)
}

#[pyfunction]
pub fn migrate_checkpoint(py: Python, sections: BTreeMap<String, Vec<u8>>) -> Outcome<Vec<u8>> {
    Ok(py.detach(|| open::checkpoint_rows(sections)?.to_bytes())?)
}
