//! Takes fields from a line of text, by the named groups of a regular expression.

use ettflow_values::wording::{listed, quoted};
use indexmap::IndexSet;
use regex::Regex;

use super::VALUE;
use crate::{
    Error, Result,
    spec::{Json, Setting},
};

/// RFC 5424.
const NEW_SYSLOG: &str = r#"^<(?P<priority>\d{1,3})>1 (?P<time>\S+) (?P<host>\S+) (?P<program>\S+) (?:-|(?P<pid>\S+)) \S+ (?:-|(?:\[(?:[^\]\\]|\\.)*\])+)(?: \x{feff}?(?P<message>.*))?$"#;
/// RFC 3164, and the files that rsyslog and journalctl write.
const OLD_SYSLOG: &str = r"^(?:<(?P<priority>\d{1,3})>)?(?P<time>[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT\S+) +(?P<host>\S+) +(?:(?P<program>[^\s\[:]+)(?:\[(?P<pid>\d+)\])?:(?: |$))?(?P<message>.*)$";
const ACCESS: &str = r#"^(?P<client>\S+) \S+ (?:-|(?P<user>\S+)) \[(?P<time>[^\]]+)\] "(?P<request>(?P<method>[A-Z]+) (?P<path>(?:[^\s"\\]|\\.)+)(?: (?P<protocol>[^\s"]+))?|(?:[^"\\]|\\.)*)" (?P<status>\d{3}) (?:-|(?P<bytes>\d+))(?: "(?P<referrer>(?:[^"\\]|\\.)*)" "(?P<agent>(?:[^"\\]|\\.)*)")?"#;
const ERRORS: &str = r"^\[(?P<time>[^\]]+)\] \[(?:(?P<module>[^\]:]*):)?(?P<level>\w+)\] (?:\[pid (?P<pid>\d+)[^\]]*\] )?(?:\[client (?P<client>[^\]]+)\] )?(?P<message>.*)$";

const READY: [(&str, &[&str]); 5] = [
    ("syslog", &[NEW_SYSLOG, OLD_SYSLOG]),
    ("apache", &[ACCESS]),
    ("apache_common", &[ACCESS]),
    ("apache_combined", &[ACCESS]),
    ("apache_error", &[ERRORS]),
];

#[derive(Clone, Debug)]
pub struct Pattern {
    given: String,
    /// The first that matches counts.
    forms: Vec<Regex>,
    names: Vec<String>,
}

impl Pattern {
    /// From a ready name or a regular expression.
    pub fn new(given: &str) -> Result<Self> {
        let own = [given];
        let forms = READY.iter().find(|(name, _)| *name == given).map_or(&own[..], |(_, forms)| forms);
        let forms =
            forms.iter().map(|form| Regex::new(form)).collect::<Result<Vec<_>, _>>().map_err(|error| {
                let error = error.to_string();
                let why = error.rsplit("error: ").next().unwrap_or_default();
                Error::Option(format!("pattern {} is no regular expression: {why}", quoted(given)))
            })?;
        let names: IndexSet<_> =
            forms.iter().flat_map(Regex::capture_names).flatten().map(String::from).collect();
        if names.is_empty() {
            let (given, ready) = (quoted(given), listed(READY.map(|(name, _)| name)));
            return Err(Error::Option(format!(
                "pattern {given} has no named group, such as (?P<message>.*), and is none of {ready}"
            )));
        }
        Ok(Self { given: given.to_owned(), forms, names: names.into_iter().collect() })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The field that has the text which was matched.
    pub fn whole(&self) -> &'static str {
        if self.names.iter().any(|name| name == VALUE) { "line" } else { VALUE }
    }

    pub fn matches(&self, line: &str) -> bool {
        self.forms.iter().any(|form| form.is_match(line))
    }

    /// What each name stands for in a line that matches.
    pub fn groups<'a>(&self, line: &'a str) -> Option<Vec<Option<&'a str>>> {
        let found = self.forms.iter().find_map(|form| form.captures(line))?;
        Some(self.names.iter().map(|name| found.name(name).map(|group| group.as_str())).collect())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.given == other.given
    }
}

impl Setting for Pattern {
    fn read(given: &Json, name: &str) -> Result<Self> {
        Self::new(&String::read(given, name)?)
    }

    fn write(&self) -> Json {
        self.given.write()
    }
}
