//! Turns state into bytes and back, without trusting the bytes.

use std::{
    cell::RefCell,
    io::{self, Write},
    panic::catch_unwind,
};

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::{reader::StreamDecoder, writer::StreamWriter};
use arrow_schema::SchemaRef;
use bincode::{config::standard, error::EncodeError};
use serde::{Serialize, Serializer, de::DeserializeOwned, ser::SerializeSeq};

use crate::Error;

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    append(value, &mut bytes).map(|_| bytes).map_err(Error::unencodable)
}

/// Gives the number of bytes.
pub(crate) fn append(value: &impl Serialize, out: &mut impl Write) -> io::Result<usize> {
    bincode::serde::encode_into_std_write(value, out, standard()).map_err(|error| match error {
        EncodeError::Io { inner, .. } => inner,
        other => io::Error::other(other.to_string()),
    })
}

/// Stands for a `Vec` in writing, once. Each item is made as it is written, so they never all take memory.
pub struct Streamed<I>(usize, RefCell<I>);

impl<I: Iterator> Streamed<I> {
    pub fn new(count: usize, items: I) -> Self {
        Self(count, RefCell::new(items))
    }
}

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0))?;
        self.1.borrow_mut().try_for_each(|item| list.serialize_element(&item))?;
        list.end()
    }
}

/// Decodes all of `bytes`. A length field that lies cannot ask for memory out of proportion to them.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    // bincode's limit is a constant, and counts decoded sizes: up to 16 bytes for each one stored.
    match bytes.len() {
        ..0x1_0000 => decode_within::<T, { 1 << 20 }>(bytes),
        0x1_0000..0x10_0000 => decode_within::<T, { 1 << 24 }>(bytes),
        0x10_0000..0x100_0000 => decode_within::<T, { 1 << 28 }>(bytes),
        0x100_0000..0x1000_0000 => decode_within::<T, { at_most(1 << 32) }>(bytes),
        _ => decode_within::<T, { at_most(1 << 38) }>(bytes),
    }
}

/// A 32-bit machine can allocate no more than 2 GiB at once.
const fn at_most(limit: u64) -> usize {
    if limit > isize::MAX as u64 { isize::MAX as usize } else { limit as usize }
}

fn decode_within<T: DeserializeOwned, const LIMIT: usize>(bytes: &[u8]) -> Result<T, Error> {
    match bincode::serde::decode_from_slice(bytes, standard().with_limit::<LIMIT>()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok((_, used)) => Err(Error::Corrupted(format!("{} bytes follow its end", bytes.len() - used))),
        Err(error) => Err(Error::Corrupted(format!("its contents do not decode ({error})"))),
    }
}

/// A table as an Arrow IPC stream.
pub(crate) fn pack(table: &RecordBatch) -> Result<Vec<u8>, Error> {
    let mut writer = StreamWriter::try_new(Vec::new(), &table.schema()).map_err(Error::unencodable)?;
    writer.write(table).and_then(|()| writer.into_inner()).map_err(Error::unencodable)
}

/// The schema and the batches of such a stream.
pub(crate) fn unpack(bytes: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>), Error> {
    let read = || {
        // Unlike the reader, the decoder takes no memory on the word of a length field.
        let (mut decoder, mut buffer, mut batches) = (StreamDecoder::new(), Buffer::from(bytes), Vec::new());
        while !buffer.is_empty() {
            batches.extend(decoder.decode(&mut buffer).ok()?);
        }
        decoder.finish().ok()?;
        Some((decoder.schema()?, batches))
    };
    // Arrow asserts some of what it reads.
    catch_unwind(read).ok().flatten().ok_or_else(|| Error::corrupted("a table does not decode"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lying_length_is_refused_before_it_is_allocated() {
        let terabyte_of_text = encode(&(1u64 << 40)).unwrap();
        assert!(matches!(decode::<String>(&terabyte_of_text), Err(Error::Corrupted(_))));
    }

    #[test]
    fn small_numbers_fit_the_limit() {
        let zeros = vec![0u128; 0xfff0];
        assert_eq!(decode::<Vec<u128>>(&encode(&zeros).unwrap()).unwrap(), zeros);
    }
}
