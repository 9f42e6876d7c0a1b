//! Reads each kind of file, in whichever version it has, as the latest.

use std::collections::BTreeMap;

use ettflow_values::joined::Shape;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, FORMAT_VERSION, File, latest, migrate, v1};

pub fn detector(file: &[u8]) -> Result<latest::Detector, Error> {
    let file = File::open_as(file, "detector")?;
    match file.version {
        1 => migrate::detector(v1::files::Detector::read(file)?),
        _ => latest::Detector::read(file),
    }
}

/// From what [`latest::Detector::into_json`] gave.
pub fn detector_json(json: &str) -> Result<latest::Detector, Error> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    match serde_json::from_str(json).map_err(Error::corrupted)? {
        Version { format } if format > FORMAT_VERSION => Err(Error::Newer(format)),
        Version { format: 1 } => migrate::detector(from_json(json)?),
        Version { .. } => from_json(json),
    }
}

fn from_json<T: DeserializeOwned>(json: &str) -> Result<latest::Detector<T>, Error> {
    latest::Detector::from_json(serde_json::from_str(json).map_err(Error::corrupted)?)
}

pub fn rules(file: &[u8]) -> Result<latest::Rules, Error> {
    let file = File::open_as(file, "rules")?;
    match file.version {
        1 => v1::files::Rules::read(file).map(migrate::rules),
        _ => latest::Rules::read(file),
    }
}

pub fn chain(file: &[u8]) -> Result<latest::Chain, Error> {
    latest::Chain::read(File::open_as(file, "preprocess")?)
}

/// The state of `changes` or `carry`. `symbols` are the shapes of its fields, if it holds them as symbols.
pub fn latest(
    file: &[u8],
    kind: &str,
    key: Option<&Shape>,
    symbols: &[Shape],
) -> Result<latest::Latest, Error> {
    let file = File::open_as(file, kind)?;
    match file.version {
        1 => v1::files::Latest::read(file).map(|state| migrate::latest(state, key, symbols)),
        _ => latest::Latest::read_v2(file),
    }
}

pub fn signal<S>(file: &[u8], kind: &str, key: Option<&Shape>) -> Result<latest::Signal<S>, Error>
where
    S: Serialize + DeserializeOwned,
{
    let file = File::open_as(file, kind)?;
    match file.version {
        1 => v1::files::Signal::read(file).map(|state| migrate::signal(state, key)),
        _ => latest::Signal::read_v2(file),
    }
}

pub fn templates(file: &[u8]) -> Result<latest::Templates, Error> {
    latest::Templates::read(File::open_as(file, "template")?)
}

/// Its rows wait as they came, so they need no migration.
pub fn slicer(file: &[u8]) -> Result<latest::Slicer, Error> {
    latest::Slicer::read(File::open_as(file, "slicer")?)
}

pub fn checkpoint(file: &[u8]) -> Result<latest::checkpoint::Checkpoint, Error> {
    latest::checkpoint::Checkpoint::read(File::open_as(file, "checkpoint")?)
}

/// In version 1, the checkpoint was no file, but rows in the ledger.
pub fn checkpoint_rows(sections: BTreeMap<String, Vec<u8>>) -> Result<latest::checkpoint::Checkpoint, Error> {
    migrate::checkpoint(v1::checkpoint::Checkpoint::read(sections)?)
}
