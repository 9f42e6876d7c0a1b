//! Writes the files of detectors, rules, steps and slicers, and reads those whose layout is new.

use std::{collections::BTreeMap, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde::{Serialize, de::DeserializeOwned};

use super::{Chain, Detector, DetectorHeader, Latest, Rows, Signal, Slicer, rules::Engine};
use crate::{
    Error, FORMAT_VERSION, File, Options,
    encoding::{decode, encode, pack, unpack},
    v1::files::{ChainHeader, SlicerHeader},
};

stored! {
    /// A detector's file as JSON data, with the sections other than the model in base64.
    DetectorJson<T> { format: u32, options: Options, rows: Rows, model: T, sections: BTreeMap<String, String> }
}

impl<T: Serialize> Detector<T> {
    pub fn into_bytes(self) -> Result<Vec<u8>, Error> {
        let file = File::new("detector", self.header)?;
        let file = self.states.into_iter().fold(file, |file, (name, state)| file.with(name, state));
        file.seal_with("engine", &self.transducer)
    }
}

impl<T> Detector<T> {
    pub fn into_json(self) -> DetectorJson<T> {
        let DetectorHeader { options, rows } = self.header;
        let sections =
            self.states.into_iter().map(|(name, state)| (name, BASE64_STANDARD.encode(state))).collect();
        DetectorJson { format: FORMAT_VERSION, options, rows, model: self.transducer, sections }
    }

    pub(crate) fn from_json(
        DetectorJson { options, rows, model, sections, .. }: DetectorJson<T>,
    ) -> Result<Self, Error> {
        let states = sections
            .into_iter()
            .map(|(name, state)| BASE64_STANDARD.decode(state).map(|state| (name, state)));
        let states = states.collect::<Result<_, _>>().map_err(Error::corrupted)?;
        Ok(Self { header: DetectorHeader { options, rows }, transducer: model, states })
    }
}

pub struct Rules {
    pub options: Options,
    pub text: String,
    pub engine: Engine,
    /// For each stream with a `@step`, in the order defined, the file of a [`Chain`].
    pub steps: Vec<Vec<u8>>,
}

impl Rules {
    pub fn into_bytes(self) -> Result<Vec<u8>, Error> {
        File::new("rules", self.options)?
            .with("text", self.text.as_bytes())
            .with("state", encode(&self.engine)?)
            .with("steps", encode(&self.steps)?)
            .seal()
    }

    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        let text = String::from_utf8(file.take("text")?).map_err(Error::corrupted)?;
        let (engine, steps) = (decode(&file.take("state")?)?, decode(&file.take("steps")?)?);
        Ok(Self { options: file.header_as()?, text, engine, steps })
    }
}

impl Chain {
    pub fn into_bytes(self) -> Result<Vec<u8>, Error> {
        let (parts, states): (_, Vec<_>) = self.parts.into_iter().unzip();
        let file = File::new("preprocess", ChainHeader { parts })?;
        states.into_iter().enumerate().fold(file, |file, (place, state)| file.with(place, state)).seal()
    }
}

impl Latest {
    pub fn into_bytes(self, kind: &str) -> Result<Vec<u8>, Error> {
        let fields: Vec<_> = self.types.into_iter().map(|ty| Field::new("", ty, true)).collect();
        let types = pack(&RecordBatch::new_empty(Arc::new(Schema::new(fields))))?;
        File::new(kind, Options::new())?.with("types", types).with("entries", encode(&self.entries)?).seal()
    }

    pub(crate) fn read_v2(mut file: File) -> Result<Self, Error> {
        let types =
            unpack(&file.take("types")?)?.0.fields().iter().map(|field| field.data_type().clone()).collect();
        Ok(Self { types, entries: decode(&file.take("entries")?)? })
    }
}

impl<S: Serialize + DeserializeOwned> Signal<S> {
    pub fn into_bytes(self, kind: &str) -> Result<Vec<u8>, Error> {
        File::new(kind, self.shape)?.with("state", encode(&self.keyed)?).seal()
    }

    pub(crate) fn read_v2(mut file: File) -> Result<Self, Error> {
        Ok(Self { shape: file.header_as()?, keyed: decode(&file.take("state")?)? })
    }
}

impl Slicer {
    pub fn into_bytes(self) -> Result<Vec<u8>, Error> {
        let (runs, tables): (_, Vec<_>) = self.runs.into_iter().unzip();
        let file =
            File::new("slicer", SlicerHeader { watermark: self.watermark, progress: self.progress, runs })?;
        let add =
            |file: File<'static>, (place, table): (usize, RecordBatch)| Ok(file.with(place, pack(&table)?));
        tables.into_iter().enumerate().try_fold(file, add)?.seal()
    }
}
