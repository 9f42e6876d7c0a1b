//! The files of detectors, rules, steps and slicers.

use std::collections::BTreeMap;

use arrow_array::{Array, RecordBatch, cast::AsArray, types::Int64Type};
use arrow_schema::DataType;
use serde::de::DeserializeOwned;

use super::{
    rules::{Engine, Keyed, Tagged},
    transducer::Transducer,
};
use crate::{
    Error, File, Options,
    encoding::{decode, unpack},
};

stored! {
    /// An option that held Python code is left out.
    DetectorHeader { options: Options, rows: Rows }

    /// How many rows each mode has taken.
    Rows { learn: u64, detect: u64, monitor: u64 }

    ChainHeader { parts: Vec<String> }

    /// `runs` names the stream of each section.
    SlicerHeader { watermark: Option<i64>, progress: BTreeMap<String, Progress>, runs: Vec<String> }

    Progress {
        latest: Option<i64>,
        promised: Option<i64>,
        reached: Option<i64>,
        checked: Option<i64>,
        silent: i64,
        quiet: i64,
    }

    /// What `changes` or `carry` holds for a key: the clock when it was last seen, and each field as text.
    Held { key: String, seen: Option<i64>, values: Vec<Option<String>> }
}

pub struct Detector<T = Transducer> {
    pub header: DetectorHeader,
    pub transducer: T,
    /// A [`Chain`] under the name of each mode, and under "classifier" the state of a callable.
    pub states: BTreeMap<String, Vec<u8>>,
}

pub struct Rules {
    pub options: Options,
    pub text: String,
    pub engine: Engine,
}

/// The kind and the state of each step that has any. A built-in step's state is a file of its own.
pub struct Chain {
    pub parts: Vec<(String, Vec<u8>)>,
}

pub struct Latest {
    /// Those of the fields.
    pub types: Vec<DataType>,
    pub entries: Vec<Held>,
}

pub struct Signal<S> {
    /// The options that the state depends on.
    pub shape: Options,
    pub keyed: Keyed<S>,
}

pub struct Slicer {
    pub watermark: Option<i64>,
    pub progress: BTreeMap<String, Progress>,
    /// Each stream's waiting rows in order of arrival, with their times as the last column.
    pub runs: Vec<(String, RecordBatch)>,
}

impl<T: DeserializeOwned> Detector<T> {
    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let (header, transducer) = (file.header_as()?, decode(&file.take("engine")?)?);
        let states = file.sections.into_iter().map(|(name, state)| (name, state.into_owned())).collect();
        Ok(Self { header, transducer, states })
    }
}

impl Rules {
    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let text = String::from_utf8(file.take("text")?).map_err(Error::corrupted)?;
        let Tagged::First(engine) = decode(&file.take("state")?)?;
        Ok(Self { options: file.header_as()?, text, engine })
    }
}

impl Chain {
    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let kinds = file.header_as::<ChainHeader>()?.parts.into_iter().enumerate();
        let parts = kinds.map(|(place, kind)| Ok((kind, file.take(&place.to_string())?)));
        Ok(Self { parts: parts.collect::<Result<_, Error>>()? })
    }
}

impl Latest {
    /// Its entries are a table of the key, the clock, and a column of text for each field.
    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let (schema, _) = unpack(&file.take("types")?)?;
        let types: Vec<_> = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        let rows = |batch: &RecordBatch| {
            let [keys, clocks, fields @ ..] = batch.columns() else { return None };
            let (keys, clocks) = (keys.as_string_opt::<i64>()?, clocks.as_primitive_opt::<Int64Type>()?);
            let fields: Vec<_> =
                fields.iter().map(|field| field.as_string_opt::<i64>()).collect::<Option<_>>()?;
            let held = keys.iter().zip(clocks).enumerate().map(|(row, (key, seen))| {
                let values =
                    fields.iter().map(|field| field.is_valid(row).then(|| field.value(row).to_owned()));
                Some(Held { key: key?.to_owned(), seen, values: values.collect() })
            });
            held.collect::<Option<Vec<_>>>()
        };
        let entries: Option<Vec<_>> = unpack(&file.take("entries")?)?.1.iter().map(rows).collect();
        let entries = entries.ok_or_else(|| Error::corrupted("its entries have other columns"))?;
        Ok(Self { types, entries: entries.into_iter().flatten().collect() })
    }
}

impl<S: DeserializeOwned> Signal<S> {
    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let Tagged::First(keyed) = decode(&file.take("state")?)?;
        Ok(Self { shape: file.header_as()?, keyed })
    }
}

impl Slicer {
    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let SlicerHeader { watermark, progress, runs: streams } = file.header_as()?;
        let mut runs = Vec::new();
        for (place, stream) in streams.into_iter().enumerate() {
            let (_, batches) = unpack(&file.take(&place.to_string())?)?;
            runs.extend(batches.into_iter().map(|batch| (stream.clone(), batch)));
        }
        Ok(Self { watermark, progress, runs })
    }
}
