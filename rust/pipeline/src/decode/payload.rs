//! Finds the events in a payload: an object, an array, JSON lines, SenML or bare values.

use serde_json::value::RawValue;

use super::{json, senml};
use crate::Reason;

pub const MAX_DEPTH: usize = 32;
pub const MAX_EVENTS: usize = 200_000;
/// Of the events of one message together, which may each repeat a part of it.
pub const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is not text in UTF-8")]
    Binary,
    #[error("it is not valid JSON: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it is nested more than {0} deep")]
    TooDeep(usize),
    #[error("it holds more than {MAX_EVENTS} events")]
    TooMany,
    #[error("it is larger than max_payload, and only its start was kept")]
    TooLarge,
    #[error("its events add up to more than {} MB", MAX_BYTES >> 20)]
    TooWordy,
    #[error("its stream would know more than {0} metrics, aliases and devices")]
    TooManyMetrics(usize),
    #[error("it does not match the pattern")]
    Unmatched,
    #[error("it is not Influx line protocol: {0}")]
    NotInflux(String),
    #[error("it is not Sparkplug B: {0}")]
    NotSparkplug(String),
    #[error("it is SenML that must not be read here: {0} (RFC 8428, 4.4)")]
    Unknowable(String),
    #[error(
        "no birth has said what its aliases stand for, or of which type its integers are. Replay it after the next, or set rebirth = true"
    )]
    NoBirth,
}

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::NotSparkplug(error.to_string())
    }
}

impl Fault {
    pub fn reason(&self) -> Reason {
        match self {
            Self::TooDeep(_) | Self::TooMany | Self::TooLarge | Self::TooWordy | Self::TooManyMetrics(_) => {
                Reason::TooLarge
            }
            Self::NoBirth => Reason::NoBirth,
            _ => Reason::BadPayload,
        }
    }
}

pub enum Part<'a> {
    /// Valid JSON.
    Event(&'a str),
    /// What was sent, and why it is no event.
    Bad(&'a [u8], Fault),
}

/// Without a byte order mark or padding.
pub fn body(payload: &[u8]) -> &[u8] {
    unpadded(payload.strip_prefix(b"\xef\xbb\xbf").unwrap_or(payload))
}

/// Hands each part of a payload to `visit`. A bad line among JSON lines spoils no other.
pub fn split(payload: &[u8], arrival: i64, visit: &mut impl FnMut(Part)) {
    let body = body(payload).trim_ascii_start();
    let mut room = MAX_EVENTS;
    let Err(fault) = split_whole(body, arrival, &mut room, visit) else { return };
    let lines = || body.split(|&byte| byte == b'\n').map(unpadded).filter(|line| !line.is_empty());
    // An indented one is rather a piece of a broken document.
    let is_object = |line: &[u8]| line[0] == b'{' && split_whole(line, 0, &mut 1, &mut |_| ()).is_ok();
    if matches!(fault, Fault::TooMany) || lines().count() > MAX_EVENTS {
        visit(Part::Bad(payload, Fault::TooMany));
    } else if lines().any(is_object) {
        for line in lines().map(<[u8]>::trim_ascii_start) {
            let outcome = match line[0] {
                b'{' | b'[' => split_whole(line, arrival, &mut room, visit),
                _ => Err(serde_json::from_slice::<serde_json::Map<_, _>>(line)
                    .map_or_else(Fault::from, |_| Fault::Binary)),
            };
            if let Err(fault) = outcome {
                visit(Part::Bad(line, fault));
            }
        }
    } else {
        visit(Part::Bad(payload, fault));
    }
}

/// Firmware in C sends a string's terminator, or all of the buffer that holds it.
fn unpadded(mut bytes: &[u8]) -> &[u8] {
    while let [rest @ .., 0 | b' ' | b'\t'..=b'\r'] = bytes {
        bytes = rest;
    }
    bytes
}

/// Visits every event of `body` and takes their number from `room`, or visits none.
fn split_whole(
    body: &[u8],
    arrival: i64,
    room: &mut usize,
    visit: &mut impl FnMut(Part),
) -> Result<(), Fault> {
    let text = str::from_utf8(body).map_err(|_| Fault::Binary)?;
    if text.is_empty() {
        visit(Part::Event("null"));
        return Ok(());
    }
    // Lines of bare values are each what they would be alone.
    if !text.lines().any(is_json) {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).take(*room + 1);
        let events = lines.map(bare).collect::<Result<Vec<_>, _>>()?;
        *room = room.checked_sub(events.len()).ok_or(Fault::TooMany)?;
        events.iter().for_each(|event| visit(Part::Event(event)));
        return Ok(());
    }
    // Sound JSON needs no tidying, and an event with few brackets cannot be deep. So most take one pass.
    let is_shallow = |event: &&str| event.bytes().filter(|byte| byte | 0x20 == b'{').count() < MAX_DEPTH;
    let tidied;
    let events = match events_in(text, *room) {
        Ok(events) if events.iter().all(is_shallow) => events,
        _ => {
            tidied = json::tidy(text, MAX_DEPTH)?;
            events_in(&tidied, *room)?
        }
    };
    *room -= events.len();
    match text.starts_with('[').then(|| senml::parse(&events)).flatten().transpose()? {
        Some(pack) => senml::resolve(pack, arrival).for_each(|event| visit(Part::Event(&event))),
        None => events.into_iter().for_each(|event| visit(Part::Event(event))),
    }
    Ok(())
}

/// Whether a line opens or closes an object or an array, as `[warn] door open` does not.
fn is_json(line: &str) -> bool {
    let line = line.trim_ascii();
    let is_tag = |(tag, rest): (&str, &str)| {
        !tag.contains(['{', '[', '"'])
            && !rest.is_empty()
            && !rest.starts_with(',')
            && !rest.ends_with([']', '}'])
    };
    line.starts_with(['{', '}'])
        || line.strip_prefix('[').is_some_and(|inner| !inner.split_once(']').is_some_and(is_tag))
}

/// The elements of an array, or of several one after another, and any other value itself.
fn events_in(text: &str, room: usize) -> Result<Vec<&str>, Fault> {
    let mut events = Vec::new();
    let mut add = |event| events.extend((events.len() <= room).then_some(event));
    if !text.starts_with('[') || json::for_each_element(text, &mut add).is_err() {
        events.clear();
        for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            let mut add = |event| events.extend((events.len() <= room).then_some(event));
            match value?.get() {
                array if array.starts_with('[') => json::for_each_element(array, add)?,
                single => add(single),
            }
        }
    }
    if events.len() > room { Err(Fault::TooMany) } else { Ok(events) }
}

/// A value such as `21.5` or `ON`, as JSON. Nothing says that it is typed, so `1.10` stays as it is written.
fn bare(text: &str) -> Result<String, Fault> {
    if text.contains(|letter: char| letter.is_control() && letter != '\t') {
        Err(Fault::Binary)
    } else if text == "null" {
        Ok("null".into())
    } else if text.starts_with('"') && serde_json::from_str::<&RawValue>(text).is_ok() {
        Ok(text.into())
    } else {
        Ok(serde_json::to_string(text)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(payload: &[u8]) -> Vec<String> {
        let mut found = Vec::new();
        split(payload, 0, &mut |part| match part {
            Part::Event(json) => found.push(json.to_owned()),
            Part::Bad(sent, _) => found.push(format!("bad {}", String::from_utf8_lossy(sent))),
        });
        found
    }

    #[test]
    fn each_form_gives_its_events() {
        let rows: [(&[u8], &[&str]); 13] = [
            (b"run\r\n\nstop", &["\"run\"", "\"stop\""]),
            (b"[warn] door open", &["\"[warn] door open\""]),
            (b"ON", &["\"ON\""]),
            (b" 21.5\r\n", &["\"21.5\""]),
            (b"007\0\0 \0", &["\"007\""]),
            (b"null", &["null"]),
            (b"12E3\n1.10", &["\"12E3\"", "\"1.10\""]),
            (b"{}\0\0\n{}\0", &["{}", "{}"]),
            (b"\xef\xbb\xbf{\n}", &["{\n}"]),
            (b"[{}, 2]", &["{}", "2"]),
            (b"{}\r\n{\"a\":\n\xff\n{}", &["{}", "bad {\"a\":", "bad \u{fffd}", "{}"]),
            (b"[\n {}\n", &["bad [\n {}\n"]),
            (b"\x01\x02", &["bad \x01\x02"]),
        ];
        for (payload, expected) in rows {
            assert_eq!(parts(payload), expected);
        }
    }

    #[test]
    fn a_senml_pack_may_have_extensions() {
        let pack = parts(br#"[{"bn": "a:", "n": "t", "vs": "on", "ct": "0"}]"#);
        assert_eq!(pack, [r#"{"ct":"0","bn":"a:","n":"a:t","t":0.0,"vs":"on","value":"on"}"#]);
        assert_eq!(parts(br#"[{"n":"t","v":1,"room":2}]"#), [r#"{"n":"t","v":1,"room":2}"#]);
    }
}
