//! What `template` steps have learned.

use std::collections::BTreeMap;

use crate::{
    Error, File, Options,
    encoding::{decode, encode},
};

stored! {
    /// Under the column that each step makes, oldest first.
    Templates { columns: BTreeMap<String, Vec<Template>> }

    /// Each word is its start and end in the bytes of `symbol`.
    Template { symbol: String, words: Vec<(u16, u16)> }
}

impl Templates {
    pub fn into_bytes(self) -> Result<Vec<u8>, Error> {
        File::new("template", Options::new())?.with("state", encode(&self)?).seal()
    }

    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        decode(&file.take("state")?)
    }
}
