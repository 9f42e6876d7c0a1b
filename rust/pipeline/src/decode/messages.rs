//! Reads the journal's entries. An entry is a run of messages, each laid out as:
//!
//! ```text
//! cut: u8 | stream length: u8 | topic length: u16 | payload length: u32 | stream | topic | payload
//! ```
//!
//! Lengths are little-endian, and `cut` is 1 if only the start of the payload was kept.

use crate::{Error, Result};

pub struct Message<'a> {
    pub cut: bool,
    pub stream: &'a str,
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub arrival: i64,
}

/// The messages of an entry, given the arrival of its first. Each next one arrived a nanosecond later.
pub fn messages(mut arrival: i64, mut entry: &[u8]) -> impl Iterator<Item = Result<Message<'_>>> {
    std::iter::from_fn(move || {
        let message = (!entry.is_empty()).then(|| take(&mut entry, arrival))?;
        arrival = arrival.saturating_add(1);
        Some(message.ok_or_else(|| Error::corrupted("a message of the journal is cut short")))
    })
}

fn take<'a>(bytes: &mut &'a [u8], arrival: i64) -> Option<Message<'a>> {
    let &[cut, stream, t0, t1, p0, p1, p2, p3] = bytes.split_off(..8)? else { return None };
    Some(Message {
        cut: cut == 1,
        stream: str::from_utf8(bytes.split_off(..stream.into())?).ok()?,
        topic: str::from_utf8(bytes.split_off(..u16::from_le_bytes([t0, t1]).into())?).ok()?,
        payload: bytes.split_off(..u32::from_le_bytes([p0, p1, p2, p3]) as usize)?,
        arrival,
    })
}
