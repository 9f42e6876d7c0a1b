//! An event for each element of a list in a message. It keeps the message's other fields, and its own win.

use ettflow_values::{field, wording::listed};
use indexmap::IndexMap;

use super::{
    Fields, VALUE, json,
    payload::{Fault, MAX_DEPTH},
    records::checked,
};

/// How many of a list's elements are searched for a field.
const SEARCHED: usize = 32;
const LONGEST_PATH: usize = 256;
/// In bytes, of the events that one record of a file gives.
const MOST_OF_A_RECORD: usize = 512 << 20;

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
    let mut by_name = IndexMap::<&str, Vec<&str>>::new();
    all.iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
    let written = by_name.iter().map(|(&name, values)| {
        let objects = || values.iter().filter(|value| value.starts_with('{'));
        let merged = (values[0].starts_with('{') && objects().count() > 1)
            .then(|| object(&objects().flat_map(|value| members(value)).collect::<Vec<_>>()));
        format!("{}:{}", serde_json::Value::from(name), merged.as_deref().unwrap_or(values[0]))
    });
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

/// Likewise for a record of a file, or words for what is wrong with it.
pub fn of_record(record: &str, path: &str) -> Result<Vec<String>, String> {
    let mut room = Room { events: usize::MAX, bytes: MOST_OF_A_RECORD };
    let too_large = |_| format!("gives events of over {} MB in all", MOST_OF_A_RECORD >> 20);
    events(&checked(record, MAX_DEPTH)?, path, &mut room).map_err(too_large)
}

/// The path of the list whose events would have most of the fields that a message lacks, and those fields.
pub fn list_with(message: &str, names: &[String]) -> Option<(String, Vec<String>)> {
    let message = checked(Some(message).filter(|message| message.contains('['))?, MAX_DEPTH).ok()?;
    let (mut fields, mut best) = (Fields::new(names.to_vec(), false), None::<(String, Vec<String>)>);
    let mut present = |json: &str| {
        let mut cells = Vec::new();
        fields.read(json, &mut cells, &mut |_| ());
        names
            .iter()
            .zip(cells)
            .filter(|(_, cell)| cell.is_some())
            .map(|(name, _)| name.clone())
            .collect::<Vec<_>>()
    };
    let (on_top, mut pending) = (present(&message), vec![(String::new(), &*message, Vec::new())]);
    while let Some((prefix, object, outer)) = pending.pop() {
        for (name, value) in members(object).into_iter().filter(|(_, value)| value.starts_with(['{', '['])) {
            let (path, mut inner) = (format!("{prefix}{name}"), Vec::new());
            elements(value, &mut inner);
            for element in inner.into_iter().take(SEARCHED).filter(|_| path.len() <= LONGEST_PATH) {
                let mut gained = outer.clone();
                let own = if value.starts_with('[') { present(element) } else { Vec::new() };
                gained.extend(own.into_iter().filter(|name| !on_top.contains(name) && !outer.contains(name)));
                if gained.len() > best.as_ref().map_or(0, |(_, most)| most.len()) {
                    best = Some((path.clone(), gained.clone()));
                }
                pending.extend(element.starts_with('{').then(|| (format!("{path}."), element, gained)));
            }
        }
    }
    best
}

/// Words to add to a reject, if some of these fields are missing from an event but are in a list of it.
pub fn advice(event: &str, names: &[String]) -> String {
    list_with(event, names).map_or_else(String::new, |(path, names)| {
        let (names, path) = (listed(names.iter().map(String::as_str)), serde_json::Value::from(path));
        format!(". The elements of a list have {names}: give the stream explode = {path}")
    })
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
