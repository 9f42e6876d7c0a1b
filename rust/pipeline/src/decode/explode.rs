//! An event for each element of a list in a message. It keeps the message's other fields, and its own win.

use std::borrow::Cow;

use ettflow_values::{field, wording::quoted};
use indexmap::IndexMap;

use super::{Fields, VALUE, json, payload::Fault};

/// How many of a list's elements are searched for a field.
const SEARCHED: usize = 8;

/// What a message's events may yet add up to.
pub struct Room {
    pub events: usize,
    pub bytes: usize,
}

/// Each one's name and JSON. An element that is no object has the one member `value`.
fn members(object: &str) -> Vec<(String, &str)> {
    let mut found = Vec::new();
    if object.starts_with('{') {
        _ = json::for_each_member(object, |name, value| found.push((name.to_owned(), value)));
    } else {
        found.push((VALUE.to_owned(), object));
    }
    found
}

/// Of a list, and of the lists in it.
fn elements<'a>(list: &'a str, found: &mut Vec<&'a str>) {
    if list.starts_with('[') {
        _ = json::for_each_element(list, |element| elements(element, found));
    } else {
        found.push(list);
    }
}

/// Of two members with one name the first counts, and two objects are merged.
fn object(all: &[(String, &str)]) -> String {
    let mut merged = IndexMap::<&str, Cow<str>>::new();
    for &(ref name, value) in all {
        match merged.get_mut(&**name) {
            None => _ = merged.insert(name, value.into()),
            Some(first) if first.starts_with('{') && value.starts_with('{') => {
                *first = object(&[members(first), members(value)].concat()).into()
            }
            Some(_) => {}
        }
    }
    let written = merged.iter().map(|(name, value)| format!("{}:{value}", serde_json::Value::from(*name)));
    format!("{{{}}}", written.collect::<Vec<_>>().join(","))
}

/// The first list on a path.
struct Cut<'a, 'p> {
    /// The object without it.
    rest: String,
    list: &'a str,
    /// What is left of the path.
    inner: Option<&'p str>,
}

fn cut<'a, 'p>(json: &'a str, path: &'p str) -> Option<Cut<'a, 'p>> {
    let mut all = members(Some(json).filter(|json| json.starts_with('{'))?);
    // A name may have dots of its own.
    let splits = path.rmatch_indices('.').map(|(at, _)| (&path[..at], Some(&path[at + 1..])));
    let (at, inner) = [(path, None)].into_iter().chain(splits).find_map(|(name, inner)| {
        Some((*field::find(name, all.iter().map(|(name, _)| &**name)).first()?, inner))
    })?;
    match (all[at].1, inner) {
        (value, Some(inner)) if !value.starts_with('[') => {
            let within = cut(value, inner)?;
            let mut all: Vec<(String, &str)> = all;
            all[at].1 = &within.rest;
            let rest = object(&all);
            Some(Cut { rest, list: within.list, inner: within.inner })
        }
        (list, inner) if list.starts_with('[') => {
            all.remove(at);
            Some(Cut { rest: object(&all), list, inner })
        }
        _ => None,
    }
}

/// A message that has no list at the path is one event.
pub fn events(message: &str, path: &str, room: &mut Room) -> Result<Vec<String>, Fault> {
    let mut found = Vec::new();
    add(message.to_owned(), Some(path), room, &mut found).map(|()| found)
}

fn add(event: String, path: Option<&str>, room: &mut Room, found: &mut Vec<String>) -> Result<(), Fault> {
    room.bytes = room.bytes.checked_sub(event.len()).ok_or(Fault::TooWordy)?;
    let Some(Cut { rest, list, inner }) = path.and_then(|path| cut(&event, path)) else {
        room.events = room.events.checked_sub(1).ok_or(Fault::TooMany)?;
        found.push(event);
        return Ok(());
    };
    let (shared, mut all) = (members(&rest), Vec::new());
    elements(list, &mut all);
    all.into_iter()
        .try_for_each(|element| add(object(&[&members(element)[..], &shared].concat()), inner, room, found))
}

/// Words to add to a reject, if one of these fields is missing from an event but is in a list of it.
pub fn advice(event: &str, names: &[String]) -> String {
    if !event.contains('[') {
        return String::new();
    }
    let mut fields = Fields::new(names.to_vec(), false);
    let mut present = |json: &str| {
        let mut found = Vec::new();
        fields.read(json, &mut found, &mut |_| ());
        found.iter().map(Option::is_some).collect::<Vec<_>>()
    };
    let (on_top, mut pending) = (present(event), vec![(String::new(), event)]);
    while let Some((prefix, json)) = pending.pop() {
        for (name, value) in members(json)
            .into_iter()
            .filter(|(_, value)| json.starts_with('{') && value.starts_with(['{', '[']))
        {
            let (path, mut inner) = (format!("{prefix}{name}"), Vec::new());
            elements(value, &mut inner);
            for element in inner.into_iter().take(SEARCHED).filter(|element| element.starts_with('{')) {
                let has = if value.starts_with('[') { present(element) } else { Vec::new() };
                if let Some(at) = has.iter().zip(&on_top).position(|(inside, above)| *inside && !above) {
                    let (name, list) = (quoted(&names[at]), serde_json::Value::from(path));
                    return format!(". The elements of a list have {name}: give the stream explode = {list}");
                }
                pending.push((format!("{path}."), element));
            }
        }
    }
    String::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exploded(message: &str, path: &str) -> Vec<String> {
        events(message, path, &mut Room { events: 100, bytes: 10_000 }).unwrap()
    }

    #[test]
    fn a_path_may_lead_through_objects_and_lists() {
        let message = r#"{"t":1.10,"p":{"q":2,"a":[{"t":3,"b":[4,{"c":5}]},{"b":[]},{"d":6}]}}"#;
        assert_eq!(
            exploded(message, "p.a.b"),
            [
                r#"{"value":4,"t":3,"p":{"q":2}}"#,
                r#"{"c":5,"t":3,"p":{"q":2}}"#,
                r#"{"d":6,"t":1.10,"p":{"q":2}}"#
            ]
        );
        assert_eq!(exploded(message, "other"), [message]);
        assert_eq!(
            exploded(r#"{"t":{"x":1,"y":1},"A.b":[{"t":{"y":2}}]}"#, "a.b"),
            [r#"{"t":{"y":2,"x":1}}"#]
        );
        assert!(
            advice(message, &["t".into(), "c".into()]).ends_with(r#"'c': give the stream explode = "p.a.b""#)
        );
        assert_eq!(advice(message, &["t".into(), "z".into()]), "");
    }
}
