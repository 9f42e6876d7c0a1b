//! The frame around every stored file: magic, format version, length, payload, checksum.

use crate::Error;

/// The version that is written. Every earlier one is still read.
pub const FORMAT_VERSION: u32 = 2;

const MAGIC: &[u8; 8] = b"\x89ETTFLOW";
const HEADER: usize = MAGIC.len() + size_of::<u32>() + size_of::<u64>();
const CHECKSUM: usize = size_of::<u32>();

/// A file around the payload that `append` adds to it, which takes about `size` bytes.
pub fn seal(size: usize, append: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>) -> Result<Vec<u8>, Error> {
    let mut file = Vec::with_capacity(HEADER + size + CHECKSUM);
    file.extend(MAGIC);
    file.extend(FORMAT_VERSION.to_le_bytes());
    file.extend(0u64.to_le_bytes());
    append(&mut file)?;
    let length = (file.len() - HEADER) as u64;
    file[HEADER - size_of::<u64>()..HEADER].copy_from_slice(&length.to_le_bytes());
    file.extend(crc32fast::hash(&file).to_le_bytes());
    Ok(file)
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
        let append = |file: &mut Vec<u8>| {
            file.extend(payload);
            Ok(())
        };
        seal(0, append).unwrap()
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
