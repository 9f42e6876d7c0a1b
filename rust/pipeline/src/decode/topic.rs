//! MQTT filters in which `{name}` matches one level and makes it a field. A last `{name#}` takes all the rest.

use ettflow_values::wording::quoted;

use crate::{
    Error, Result,
    spec::{Json, Setting},
};

const MAX_TOPIC: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    levels: Vec<String>,
}

fn field_of(level: &str) -> Option<&str> {
    let name = level.strip_prefix('{')?.strip_suffix('}')?;
    let name = name.strip_suffix('#').unwrap_or(name);
    let is_word = name.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'_');
    (is_word && name.starts_with(|first: char| first.is_ascii_alphabetic())).then_some(name)
}

fn spans(level: &str) -> bool {
    level.ends_with("#}")
}

impl Topic {
    pub fn new(text: &str) -> Result<Self> {
        let topic = Self { levels: text.split('/').map(String::from).collect() };
        let is_sound = |(at, level): (usize, &String)| {
            !level.contains(['+', '#', '{', '}'])
                || level == "+"
                || (field_of(level).is_some() && !spans(level))
                || ((level == "#" || field_of(level).is_some()) && at + 1 == topic.levels.len())
        };
        let complaint = if text.is_empty() || text.contains('\0') || text.len() > MAX_TOPIC {
            format!("a topic must have 1 to {MAX_TOPIC} bytes")
        } else if text.starts_with("$share/") {
            "a shared subscription would break the order of a key's events".into()
        } else if !topic.levels.iter().enumerate().all(is_sound) {
            format!(
                "in {}, a + or a {{name}} must be a whole level, and a # or a {{name#}} the last",
                quoted(text)
            )
        } else if topic
            .fields()
            .any(|(at, name)| topic.fields().any(|(other, same)| other < at && same == name))
        {
            format!("{} names a field twice", quoted(text))
        } else {
            return Ok(topic);
        };
        Err(Error::Option(complaint))
    }

    /// The level and the name of each.
    pub fn fields(&self) -> impl Iterator<Item = (usize, &str)> {
        self.levels.iter().enumerate().filter_map(|(at, level)| Some((at, field_of(level)?)))
    }

    /// What a topic has at a level, if it matches.
    pub fn level<'a>(&self, at: usize, topic: &'a str) -> Option<&'a str> {
        let pieces = if spans(&self.levels[at]) { at + 1 } else { usize::MAX };
        topic.splitn(pieces, '/').nth(at).filter(|_| !topic.is_empty() && self.matches(topic))
    }

    /// What to subscribe to.
    pub fn filter(&self) -> String {
        self.levels
            .iter()
            .map(|level| field_of(level).map_or(&**level, |_| if spans(level) { "#" } else { "+" }))
            .collect::<Vec<_>>()
            .join("/")
    }

    pub fn matches(&self, topic: &str) -> bool {
        // A broker's own topics are matched only by name.
        if topic.starts_with('$') && !self.levels[0].starts_with('$') {
            return false;
        }
        let mut given = topic.split('/');
        for level in &self.levels {
            match (&**level, given.next()) {
                ("#", _) => return true,
                (level, Some(_)) if spans(level) => return true,
                (level, Some(given)) if level == given || level.starts_with(['+', '{']) => {}
                _ => return false,
            }
        }
        given.next().is_none()
    }
}

impl Setting for Topic {
    fn read(given: &Json, name: &str) -> Result<Self> {
        Self::new(&String::read(given, name)?).map_err(|error| error.within(name))
    }

    fn write(&self) -> Json {
        self.levels.join("/").into()
    }
}
