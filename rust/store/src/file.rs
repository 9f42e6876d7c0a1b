//! What lies inside the envelope: a JSON header, and named sections of bytes.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use ettflow_values::wording::quoted;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::{ByteBuf, Bytes};
use serde_json::Value;

use crate::{
    Error, FORMAT_VERSION,
    encoding::{self, append},
    envelope,
};

pub struct File<'a> {
    pub version: u32,
    /// Whose it is: "detector", "rules", and so on.
    pub kind: String,
    pub header: Value,
    pub sections: Vec<(String, Cow<'a, [u8]>)>,
}

/// The first section, which has no name.
#[derive(Serialize, Deserialize)]
struct Head<K, H> {
    kind: K,
    options: H,
}

impl<'a> File<'a> {
    pub fn new(kind: &str, header: impl Serialize) -> Result<Self, Error> {
        let header = serde_json::to_value(header).map_err(Error::unencodable)?;
        Ok(Self { version: FORMAT_VERSION, kind: kind.to_owned(), header, sections: Vec::new() })
    }

    pub fn with(mut self, name: impl ToString, section: impl Into<Cow<'a, [u8]>>) -> Self {
        self.sections.push((name.to_string(), section.into()));
        self
    }

    pub fn seal(&self) -> Result<Vec<u8>, Error> {
        in_memory(|file| self.write(None::<(_, &())>, file))
    }

    /// A `large` section is encoded straight into the file, so that its bytes are not held twice.
    pub(crate) fn write(&self, large: Option<(&str, &impl Serialize)>, out: impl Write) -> io::Result<()> {
        let head = serde_json::to_vec(&Head { kind: &self.kind, options: &self.header })?;
        let mut small = vec![("", Bytes::new(&head))];
        small.extend(self.sections.iter().map(|(name, section)| (name.as_str(), Bytes::new(section))));
        let size = large.map_or(Ok(0), |(_, section)| append(section, &mut io::sink()))?;
        // As bincode lays out a list of names and bytes, up to the bytes of the large one.
        let start = |mut out: &mut dyn Write| {
            let mut length = append(&(small.len() + usize::from(large.is_some())), &mut out)?;
            for section in &small {
                length += append(section, &mut out)?;
            }
            large.map_or(Ok(length), |(name, _)| Ok(length + append(&(name, size), &mut out)?))
        };
        let length: io::Result<usize> = start(&mut io::sink());
        envelope::seal(length? + size, out, |file| {
            start(file)?;
            large.map_or(Ok(()), |(_, section)| append(section, file).map(drop))
        })
    }

    pub fn open(file: &[u8]) -> Result<Self, Error> {
        let (version, payload) = envelope::open(file)?;
        let mut sections = encoding::decode::<Vec<(String, ByteBuf)>>(payload)?.into_iter();
        let head = sections.next().and_then(|(_, head)| serde_json::from_slice(&head).ok());
        let Head { kind, options: header } =
            head.ok_or_else(|| Error::corrupted("its header does not decode"))?;
        let sections = sections.map(|(name, section)| (name, section.into_vec().into())).collect();
        Ok(Self { version, kind, header, sections })
    }

    pub fn open_as(file: &[u8], kind: &str) -> Result<Self, Error> {
        match Self::open(file)? {
            file if file.kind == kind => Ok(file),
            other => Err(Error::OtherKind { found: quoted(&other.kind), expected: quoted(kind) }),
        }
    }

    pub(crate) fn header_as<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.header)
            .map_err(|error| Error::corrupted(format!("its header does not decode ({error})")))
    }

    pub(crate) fn take(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        let at = self.sections.iter().position(|(found, _)| found == name);
        let at = at.ok_or_else(|| Error::corrupted(format!("it has no section {}", quoted(name))))?;
        Ok(self.sections.remove(at).1.into_owned())
    }
}

pub(crate) fn in_memory(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<Vec<u8>, Error> {
    let mut file = Vec::new();
    write(&mut file).map(|()| file).map_err(Error::unencodable)
}
