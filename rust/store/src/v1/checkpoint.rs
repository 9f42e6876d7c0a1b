//! The daemon's checkpoint: JSON data and sections of bytes, each under a path such as `rules/NAME/slicer`.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, File, Options};

stored! {
    /// The sums are the CRC-32 of each section.
    Header { data: Options, sums: BTreeMap<String, u32> }

    /// Digests of ids, oldest first, and when each stretch of them began to arrive, with its length.
    Seen { order: Vec<u64>, stretches: Vec<(i64, u64)> }

    /// One of a detector's latest events. The key is its digest.
    Trace { key: u64, symbol: String, time: i64 }
}

pub struct Checkpoint {
    data: Options,
    sections: BTreeMap<String, Vec<u8>>,
}

impl Checkpoint {
    /// From the rows of the ledger's table `sections`.
    pub fn read(mut sections: BTreeMap<String, Vec<u8>>) -> Result<Self, Error> {
        let Header { data, sums } =
            File::open_as(&sections.remove("").unwrap_or_default(), "checkpoint")?.header_as()?;
        if !sections.iter().map(|(name, section)| (name.clone(), crc32fast::hash(section))).eq(sums) {
            return Err(Error::corrupted("a section is missing or has changed"));
        }
        Ok(Self { data, sections })
    }

    pub fn data<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T, Error> {
        match self.data.get(path) {
            None | Some(Value::Null) => Ok(T::default()),
            Some(data) => {
                T::deserialize(data).map_err(|_| Error::corrupted(format!("its {path} does not decode")))
            }
        }
    }

    pub fn section(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        self.sections.remove(path).ok_or_else(|| Error::corrupted(format!("it has no section {path}")))
    }
}
