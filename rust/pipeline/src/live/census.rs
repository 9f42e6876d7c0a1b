//! Which of the fields that the configuration names a stream has carried. A mistyped one never comes, and
//! whatever reads it would fall quiet with no error.

use std::collections::BTreeSet;

use ettflow_values::field::folded;
use indexmap::IndexSet;

use super::{
    event::{Event, FieldReader},
    spec::StreamSpec,
};

/// While a field is awaited, all of the first events are searched. Of the later, so are those that spell
/// its name, and one in so many.
const SEARCHED_AT_FIRST: u64 = 1000;
const SEARCHED_ONE_IN: u64 = 64;
const MOST_SEEN: usize = 256;

#[derive(Default)]
pub struct Census {
    /// By the path that it has in events.
    pub carried: BTreeSet<String>,
    /// By its name in the configuration.
    awaited: Vec<String>,
    reader: Option<FieldReader>,
    seen: IndexSet<String>,
    events: u64,
}

impl Census {
    pub fn new(carried: impl IntoIterator<Item = String>) -> Self {
        let carried: BTreeSet<_> = carried.into_iter().collect();
        Self { seen: carried.iter().cloned().collect(), carried, ..Self::default() }
    }

    pub fn expect(&mut self, names: impl IntoIterator<Item = String>, stream: &StreamSpec) {
        let names = IndexSet::<_>::from_iter(std::mem::take(&mut self.awaited).into_iter().chain(names));
        let names = Vec::from_iter(names);
        let reader = FieldReader::new(&names, Some(stream), true);
        let awaited =
            names.iter().zip(reader.fields.paths()).filter(|(_, path)| !self.carried.contains(*path));
        self.awaited = awaited.map(|(name, _)| name.clone()).collect();
        self.reader = (!self.awaited.is_empty()).then(|| FieldReader::new(&self.awaited, Some(stream), true));
        self.seen.extend(stream.topic_fields().map(String::from));
    }

    pub fn count(&mut self, event: Event, stream: &StreamSpec) {
        let Some(reader) = &mut self.reader else { return };
        self.events += 1;
        let is_spelled = |path: &String| event.payload.contains(path.rsplit('.').next().unwrap_or(path));
        let is_drawn = self.events <= SEARCHED_AT_FIRST || self.events.is_multiple_of(SEARCHED_ONE_IN);
        if !is_drawn && !reader.fields.paths().iter().any(is_spelled) {
            return;
        }
        let mut cells = Vec::new();
        reader.read(event, &mut cells, &mut |path| {
            if self.seen.len() < MOST_SEEN && !self.seen.contains(path) {
                self.seen.insert(path.to_owned());
            }
        });
        let come = reader.fields.paths().iter().zip(cells).filter(|(_, cell)| cell.is_some());
        let come: Vec<_> = come.map(|(path, _)| path.clone()).collect();
        if !come.is_empty() {
            self.seen.extend(come.iter().cloned());
            self.carried.extend(come);
            self.expect([], stream);
        }
    }

    pub fn has_events(&self) -> bool {
        self.events > 0
    }

    /// The path under which a name is still awaited.
    pub fn awaits(&self, name: &str) -> Option<&str> {
        let at = self.awaited.iter().position(|awaited| awaited == name)?;
        Some(&self.reader.as_ref()?.fields.paths()[at])
    }

    pub fn seen(&self) -> impl Iterator<Item = &str> {
        self.seen.iter().map(String::as_str)
    }
}

/// The last part of a dotted path counts too, since a field may be sought at the wrong depth.
pub fn nearest<'a>(wanted: &str, seen: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let leaf = |path: &str| folded(path.rsplit('.').next().unwrap_or(path));
    let likeness = |name: &str| {
        let [whole, last] = [folded, leaf].map(|part: fn(&str) -> String| {
            strsim::normalized_damerau_levenshtein(&part(wanted), &part(name))
        });
        whole + last
    };
    seen.filter(|name| *name != wanted)
        .map(|name| (likeness(name), name))
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_missing_field_is_not_its_own_nearest_name() {
        assert_eq!(super::nearest("device", ["device", "ts", "devise"].into_iter()), Some("devise"));
    }
}
