//! The frame around every stored file: magic, format version, length, payload, checksum.

use std::io::{self, BufWriter, Write};

use crate::Error;

/// The version that is written. Every earlier one is still read.
pub const FORMAT_VERSION: u32 = 2;

const MAGIC: &[u8; 8] = b"\x89ETTFLOW";
const HEADER: usize = MAGIC.len() + size_of::<u32>() + size_of::<u64>();
const CHECKSUM: usize = size_of::<u32>();

/// Puts a file around a payload in two parts. It is built in the second, which may be large.
pub fn seal(start: &[u8], mut file: Vec<u8>) -> Vec<u8> {
    file.splice(..0, [&header_for(start.len() + file.len()), start].concat());
    file.extend(crc32fast::hash(&file).to_le_bytes());
    file
}

/// Writes a file around the payload that `append` gives, which has `length` bytes.
pub fn write<W: Write>(
    length: usize,
    out: W,
    append: impl FnOnce(&mut BufWriter<Summed<W>>) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, Summed(out, crc32fast::Hasher::new()));
    file.write_all(&header_for(length))?;
    append(&mut file)?;
    let Summed(mut out, sum) = file.into_inner().map_err(io::IntoInnerError::into_error)?;
    out.write_all(&sum.finalize().to_le_bytes())
}

fn header_for(length: usize) -> Vec<u8> {
    [MAGIC, &FORMAT_VERSION.to_le_bytes()[..], &(length as u64).to_le_bytes()].concat()
}

/// Keeps the checksum of what passes through it.
pub struct Summed<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The format version and the payload of a file that [`seal`] made.
pub fn open(file: &[u8]) -> Result<(u32, &[u8]), Error> {
    if !MAGIC.starts_with(&file[..file.len().min(MAGIC.len())]) {
        return Err(Error::Foreign);
    }
    let found = file.len() as u64;
    let framing = (HEADER + CHECKSUM) as u64;
    let (version, length) = header(file).ok_or(Error::Cut { found, expected: framing })?;
    if version > FORMAT_VERSION {
        return Err(Error::Newer(version));
    }
    let expected = length.saturating_add(framing);
    if found < expected {
        return Err(Error::Cut { found, expected });
    }
    let (body, checksum) = file.split_at(file.len() - CHECKSUM);
    if found > expected || checksum != crc32fast::hash(body).to_le_bytes() {
        return Err(Error::Corrupted("its checksum does not match".into()));
    }
    Ok((version, &body[HEADER..]))
}

fn header(file: &[u8]) -> Option<(u32, u64)> {
    let (version, rest) = file.get(MAGIC.len()..)?.split_first_chunk()?;
    Some((u32::from_le_bytes(*version), u64::from_le_bytes(*rest.first_chunk()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealed(payload: &[u8]) -> Vec<u8> {
        let mut file = Vec::new();
        write(payload.len(), &mut file, |file| file.write_all(payload)).unwrap();
        assert_eq!(file, seal(b"", payload.into()));
        file
    }

    #[test]
    fn every_cut_and_every_flipped_byte_is_noticed() {
        let file = sealed(b"payload");
        assert_eq!(open(&file), Ok((FORMAT_VERSION, &b"payload"[..])));
        for at in 0..file.len() {
            assert!(matches!(open(&file[..at]), Err(Error::Cut { .. })));
            let mut flipped = file.clone();
            flipped[at] ^= 0x40;
            assert!(open(&flipped).is_err());
        }
    }

    #[test]
    fn a_newer_version_is_named() {
        let mut file = sealed(b"");
        file[MAGIC.len()] = 99;
        assert_eq!(open(&file), Err(Error::Newer(99)));
    }
}
