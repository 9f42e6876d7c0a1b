//! Reads the journal's entries. An entry is a run of messages, each laid out as:
//!
//! ```text
//! cut: u8 | stream length: u8 | topic length: u16 | payload length: u32 | stream | topic | payload
//! ```
//!
//! Lengths are little-endian, and `cut` is 1 if only the start of the payload was kept.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use ettflow_store::Error;

use crate::{
    columns::Columns,
    payload::{self, Fault, Part},
};

/// The fields of a stream that become columns: these, and up to `room` others as they are met.
pub struct Wanted {
    pub fields: Vec<String>,
    pub room: usize,
}

pub struct Reject {
    pub stream: String,
    pub topic: String,
    pub payload: Vec<u8>,
    /// None if there is no such stream.
    pub fault: Option<Fault>,
}

pub struct Decoded {
    /// For each stream that had messages: its fields, `_payload`, `_topic` and `_arrival`.
    pub streams: BTreeMap<String, Vec<(String, ArrayRef)>>,
    pub rejects: Vec<Reject>,
}

/// Decodes entries, each given with the arrival time of its first message. The next arrived 1 ns later.
pub fn decode(entries: &[(i64, &[u8])], wanted: &BTreeMap<String, Wanted>) -> Result<Decoded, Error> {
    let (mut streams, mut rejects) = (BTreeMap::new(), Vec::new());
    for &(mut arrival, mut rest) in entries {
        while !rest.is_empty() {
            let Message { cut, stream, topic, payload } =
                Message::take(&mut rest).ok_or_else(|| Error::Corrupted("a message is cut short".into()))?;
            let mut reject = |payload: &[u8], fault| {
                rejects.push(Reject {
                    stream: stream.into(),
                    topic: topic.into(),
                    payload: payload.into(),
                    fault,
                });
            };
            match wanted.get(stream) {
                None => reject(payload, None),
                Some(_) if cut => reject(payload, Some(Fault::TooLarge)),
                Some(wanted) => {
                    let columns = streams.entry(stream).or_insert_with(|| Columns::new(wanted));
                    payload::split(payload, arrival, &mut |part| match part {
                        Part::Event(event) => columns.push(event, topic, arrival),
                        Part::Bad(sent, fault) => reject(sent, Some(fault)),
                    });
                }
            }
            arrival = arrival.saturating_add(1);
        }
    }
    let streams = streams.into_iter().map(|(name, columns)| (name.to_owned(), columns.finish())).collect();
    Ok(Decoded { streams, rejects })
}

struct Message<'a> {
    cut: bool,
    stream: &'a str,
    topic: &'a str,
    payload: &'a [u8],
}

impl<'a> Message<'a> {
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let &[cut, stream, t0, t1, p0, p1, p2, p3] = bytes.split_off(..8)? else { return None };
        Some(Self {
            cut: cut == 1,
            stream: str::from_utf8(bytes.split_off(..stream.into())?).ok()?,
            topic: str::from_utf8(bytes.split_off(..u16::from_le_bytes([t0, t1]).into())?).ok()?,
            payload: bytes.split_off(..u32::from_le_bytes([p0, p1, p2, p3]) as usize)?,
        })
    }
}
