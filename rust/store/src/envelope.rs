//! The frame around every stored file: magic, format version, length, payload, checksum.

use crate::Error;

/// Raise this when any stored struct changes, and migrate the older versions where they are decoded.
pub const FORMAT_VERSION: u32 = 1;

const MAGIC: &[u8; 8] = b"\x89ETTFLOW";
const HEADER: usize = MAGIC.len() + size_of::<u32>() + size_of::<u64>();
const CHECKSUM: usize = size_of::<u32>();

pub fn seal(payload: &[u8]) -> Vec<u8> {
    let mut file = Vec::with_capacity(HEADER + payload.len() + CHECKSUM);
    file.extend(MAGIC);
    file.extend(FORMAT_VERSION.to_le_bytes());
    file.extend((payload.len() as u64).to_le_bytes());
    file.extend(payload);
    file.extend(crc32fast::hash(&file).to_le_bytes());
    file
}

/// The payload of a file that [`seal`] made.
pub fn open(file: &[u8]) -> Result<&[u8], Error> {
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
    Ok(&body[HEADER..])
}

fn header(file: &[u8]) -> Option<(u32, u64)> {
    let (version, rest) = file.get(MAGIC.len()..)?.split_first_chunk()?;
    Some((u32::from_le_bytes(*version), u64::from_le_bytes(*rest.first_chunk()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_every_flipped_byte_is_noticed() {
        let file = seal(b"payload");
        assert_eq!(open(&file), Ok(&b"payload"[..]));
        for at in 0..file.len() {
            assert!(matches!(open(&file[..at]), Err(Error::Cut { .. })));
            let mut flipped = file.clone();
            flipped[at] ^= 0x40;
            assert!(open(&flipped).is_err());
        }
    }

    #[test]
    fn a_newer_version_is_named() {
        let mut file = seal(b"");
        file[MAGIC.len()] = 99;
        assert_eq!(open(&file), Err(Error::Newer(99)));
    }
}
