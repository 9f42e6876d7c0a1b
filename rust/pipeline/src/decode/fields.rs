//! Finds fields in events, by their dotted paths, such as `sensor.celsius` or `readings.0`.

use ettflow_values::field::folded;
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Cell, VALUE, json};

const MAX_PATH: usize = 256;
const MAX_DEPTH: usize = 32;
const MOST_REMEMBERED: usize = 4096;

type Places = SmallVec<[usize; 2]>;

/// The fields that a member of an event fills.
struct Member {
    /// Those spelled just as it is.
    exact: Places,
    /// Those that it fills only where nothing is spelled just as they are.
    alike: Places,
}

pub struct Fields {
    paths: Vec<String>,
    /// Of the first paths, which a user named and may have spelled in another case.
    folds: Vec<String>,
    /// Whether to look inside objects and arrays.
    descends: bool,
    /// The members met lately, by path.
    members: HashMap<String, Member>,
    is_exact: Vec<bool>,
}

/// One event's fields, as they are found.
struct Finding<'a, 'b> {
    cells: &'b mut [Option<Cell<'a>>],
    other: &'b mut dyn FnMut(&str),
}

impl Fields {
    /// With `wants_others`, every nested member is looked at, so that the caller hears of those that it lacks.
    pub fn new(named: Vec<String>, wants_others: bool) -> Self {
        Self {
            descends: wants_others || named.iter().any(|path| path.contains('.')),
            folds: named.iter().map(|path| folded(path)).collect(),
            paths: named,
            members: HashMap::new(),
            is_exact: Vec::new(),
        }
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Adds a field that was met, and so is spelled just so.
    pub fn add(&mut self, path: &str) {
        self.members.remove(path);
        self.paths.push(path.to_owned());
    }

    /// Sets a cell for each path, and tells `other` of each member that has none. An event that is no object
    /// has the one field `value`.
    pub fn read<'a>(
        &mut self,
        event: &'a str,
        cells: &mut Vec<Option<Cell<'a>>>,
        other: &mut dyn FnMut(&str),
    ) {
        cells.clear();
        cells.resize(self.paths.len(), None);
        self.is_exact.clear();
        self.is_exact.resize(self.paths.len(), false);
        let finding = &mut Finding { cells, other };
        if event.starts_with('{') {
            self.read_members(None, event, 0, finding);
        } else {
            self.read_member(VALUE, event, true, 0, finding);
        }
    }

    fn read_members<'a>(
        &mut self,
        prefix: Option<&str>,
        json: &'a str,
        depth: usize,
        finding: &mut Finding<'a, '_>,
    ) {
        // An array is one field. Its elements are fields only where they are asked for.
        let is_field = json.starts_with('{');
        // The text is valid JSON, so this fails only at a name that is not Unicode, which ends the object.
        _ = json::for_each_member(json, |name, value| match prefix {
            None => self.read_member(name, value, is_field, depth, finding),
            Some(prefix) => self.read_member(&format!("{prefix}.{name}"), value, is_field, depth, finding),
        });
    }

    fn read_member<'a>(
        &mut self,
        path: &str,
        value: &'a str,
        is_field: bool,
        depth: usize,
        finding: &mut Finding<'a, '_>,
    ) {
        // Arrow hands names to Python as C strings.
        if path.len() > MAX_PATH || path.contains('\0') {
            return;
        }
        if self.members.len() > MOST_REMEMBERED + self.paths.len() {
            self.members.clear();
        }
        let member =
            self.members.entry_ref(path).or_insert_with(|| Member::of(path, &self.paths, &self.folds));
        // Of two members with one name, the first counts.
        for &place in &member.exact {
            if !std::mem::replace(&mut self.is_exact[place], true) {
                finding.cells[place] = Some(Cell::Json(value));
            }
        }
        for &place in &member.alike {
            finding.cells[place].get_or_insert(Cell::Json(value));
        }
        if member.exact.is_empty() && is_field && !value.starts_with('{') {
            (finding.other)(path);
        }
        if self.descends && depth < MAX_DEPTH && value.starts_with(['{', '[']) {
            self.read_members(Some(path), value, depth + 1, finding);
        }
    }
}

impl Member {
    fn of(path: &str, paths: &[String], folds: &[String]) -> Self {
        let places = |names: &[String], name: &str| {
            (0..names.len()).filter(|&at| names[at] == name).collect::<Places>()
        };
        let exact = places(paths, path);
        // Where both `t` and `T` are named, neither stands in for the other.
        let is_named = exact.iter().any(|&place| place < folds.len());
        Self { exact, alike: if is_named { Places::new() } else { places(folds, &folded(path)) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_as_a_column_of_a_file_would_be() {
        let mut fields = Fields::new(["device", "state", "t", "T", "r.1"].map(String::from).into(), true);
        let (mut cells, mut others) = (Vec::new(), Vec::new());
        let event = r#"{"Device": "m1", "STATE": "x", "state": "on", "t": 1.0, "r": [0, 2], "a": {"b": 1}}"#;
        fields.read(event, &mut cells, &mut |path| others.push(path.to_owned()));
        let texts: Vec<_> = cells.iter().map(|cell| cell.and_then(Cell::text)).collect();
        assert_eq!(
            texts,
            [Some("m1"), Some("on"), Some("1"), None, Some("2")].map(|text| text.map(Into::into))
        );
        assert_eq!(others, ["Device", "STATE", "r", "a.b"]);
    }
}
