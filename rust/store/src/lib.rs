//! Turns state into bytes and back, without trusting the bytes.

mod envelope;

use bincode::config::standard;
use serde::{Serialize, de::DeserializeOwned};

pub use envelope::{FORMAT_VERSION, open, seal};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not an ettflow file")]
    Foreign,
    #[error("it is cut short: {found} of {expected} bytes")]
    Cut { found: u64, expected: u64 },
    #[error("it has format version {0}, and this ettflow reads up to {FORMAT_VERSION}: upgrade ettflow")]
    Newer(u32),
    #[error("it is corrupted: {0}")]
    Corrupted(String),
    #[error("it cannot be encoded: {0}")]
    Unencodable(String),
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    bincode::serde::encode_to_vec(value, standard()).map_err(|error| Error::Unencodable(error.to_string()))
}

/// Decodes all of `bytes`. A length field that lies cannot ask for memory out of proportion to them.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    // bincode's limit is a constant, and counts decoded sizes: up to 16 bytes for each one stored.
    match bytes.len() {
        ..0x1_0000 => decode_within::<T, { 1 << 20 }>(bytes),
        0x1_0000..0x10_0000 => decode_within::<T, { 1 << 24 }>(bytes),
        0x10_0000..0x100_0000 => decode_within::<T, { 1 << 28 }>(bytes),
        0x100_0000..0x1000_0000 => decode_within::<T, { 1 << 32 }>(bytes),
        _ => decode_within::<T, { 1 << 38 }>(bytes),
    }
}

fn decode_within<T: DeserializeOwned, const LIMIT: usize>(bytes: &[u8]) -> Result<T, Error> {
    match bincode::serde::decode_from_slice(bytes, standard().with_limit::<LIMIT>()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok((_, used)) => Err(Error::Corrupted(format!("{} bytes follow its end", bytes.len() - used))),
        Err(error) => Err(Error::Corrupted(format!("its contents do not decode ({error})"))),
    }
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
