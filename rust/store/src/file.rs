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
        Ok(envelope::seal(&[], self.payload(None).map_err(Error::unencodable)?))
    }

    /// With one more section, whose bytes are not held twice.
    pub(crate) fn seal_with(&self, name: &str, large: &impl Serialize) -> Result<Vec<u8>, Error> {
        let large = encoding::encode(large)?;
        Ok(envelope::seal(&self.payload(Some((name, large.len()))).map_err(Error::unencodable)?, large))
    }

    /// With one more section, whose bytes are not held at all. It is encoded twice, first for its size.
    pub(crate) fn write_with(&self, name: &str, large: &impl Serialize, out: impl Write) -> io::Result<()> {
        let size = append(large, &mut io::sink())?;
        let start = self.payload(Some((name, size)))?;
        envelope::write(start.len() + size, out, |file| {
            file.write_all(&start).and_then(|()| append(large, file).map(drop))
        })
    }

    /// A list of names and bytes as bincode lays it out, up to the bytes of a `last` section of that size.
    fn payload(&self, last: Option<(&str, usize)>) -> io::Result<Vec<u8>> {
        let head = serde_json::to_vec(&Head { kind: &self.kind, options: &self.header })?;
        let (mut payload, count) = (Vec::new(), 1 + self.sections.len() + usize::from(last.is_some()));
        append(&(count, "", Bytes::new(&head)), &mut payload)?;
        for (name, section) in &self.sections {
            append(&(name, Bytes::new(section)), &mut payload)?;
        }
        last.map(|last| append(&last, &mut payload)).transpose()?;
        Ok(payload)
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
