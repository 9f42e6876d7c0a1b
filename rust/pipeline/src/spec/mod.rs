//! Options as plain JSON data, whether they come from Python, a configuration file or a stored file.
//!
//! `options!` declares a set of them once: each one's name, type and default. Its type checks it.

mod settings;

use ettflow_values::{
    time::TimeReader,
    wording::{quoted, shortened},
};
pub use serde_json::Value as Json;

pub use self::settings::{Duration, HookName, Name, Names, Whole};
use crate::{Error, Result};

pub type Object = serde_json::Map<String, Json>;

/// The type of an option.
pub trait Setting: Sized {
    /// An error names the option.
    fn read(given: &Json, name: &str) -> Result<Self>;

    /// The one spelling of its value, which `read` takes back.
    fn write(&self) -> Json;

    /// Its value where it is left out and has no default.
    fn absent(name: &str) -> Result<Self> {
        Err(Error::Option(format!("it is missing a required option: {}", quoted(name))))
    }
}

/// Declares a struct of options, as `name: Type` or `name: Type = default`, with the default in JSON.
macro_rules! options {
    ($(#[$doc:meta])* $vis:vis struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $default:tt)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        $vis struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $crate::spec::Declared for $name {
            fn names() -> Vec<&'static str> {
                vec![$(stringify!($field).trim_start_matches("r#")),*]
            }

            fn respell(name: &str, given: &$crate::spec::Json) -> $crate::Result<$crate::spec::Json> {
                $(if name == stringify!($field).trim_start_matches("r#") {
                    return Ok($crate::spec::Setting::write(&<$type as $crate::spec::Setting>::read(given, name)?));
                })*
                Err($crate::spec::unknown("option", name, &Self::names()))
            }
        }

        impl $crate::spec::Setting for $name {
            fn read(given: &$crate::spec::Json, name: &str) -> $crate::Result<Self> {
                let given = $crate::spec::object(given, name)?;
                $crate::spec::refuse_unknown("option", given, &<Self as $crate::spec::Declared>::names())?;
                Ok(Self { $($field: {
                    let name = stringify!($field).trim_start_matches("r#");
                    match given.get(name)$(.or(Some(&serde_json::json!($default))))? {
                        Some(value) => $crate::spec::Setting::read(value, name)?,
                        None => $crate::spec::Setting::absent(name)?,
                    }
                },)* })
            }

            fn write(&self) -> $crate::spec::Json {
                let values = [$($crate::spec::Setting::write(&self.$field)),*];
                <Self as $crate::spec::Declared>::names().into_iter().zip(values).collect()
            }
        }
    };
}

/// Declares an option that is one of some words, as `"word" => Variant`.
macro_rules! choice {
    ($(#[$doc:meta])* $vis:vis enum $name:ident { $($word:literal => $variant:ident),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name { $($variant),* }

        choice!(impl $name { $($word => $variant),* });
    };
    (impl $name:ty { $($word:literal => $variant:ident),* $(,)? }) => {
        impl $crate::spec::Setting for $name {
            fn read(given: &$crate::spec::Json, name: &str) -> $crate::Result<Self> {
                match given.as_str() {
                    $(Some($word) => Ok(Self::$variant),)*
                    _ => Err($crate::spec::wrong(name, format!("one of {}", ettflow_values::wording::listed([$($word),*])), given)),
                }
            }

            fn write(&self) -> $crate::spec::Json {
                match self { $(Self::$variant => $word.into()),* }
            }
        }
    };
}

/// What `options!` adds to a struct.
pub trait Declared: Setting {
    fn names() -> Vec<&'static str>;

    /// Checks one option by itself, and gives its one spelling.
    fn respell(name: &str, given: &Json) -> Result<Json>;

    /// From stored options, less any that a later release has retired, and with some replaced.
    fn from_stored(stored: &Object, overrides: &Object) -> Result<Self> {
        let (names, mut all) = (Self::names(), overrides.clone());
        for (name, value) in
            stored.iter().filter(|(name, _)| names.contains(&name.as_str()) && !overrides.contains_key(*name))
        {
            all.insert(name.clone(), Self::respell(name, value).map_err(Error::corrupted)?);
        }
        Self::read(&all.into(), "options")
    }

    fn to_object(&self) -> Object {
        if let Json::Object(all) = self.write() { all } else { Object::new() }
    }
}

pub fn object<'a>(given: &'a Json, name: &str) -> Result<&'a Object> {
    given.as_object().ok_or_else(|| wrong(name, "a table of options", given))
}

pub fn wrong(name: &str, expected: impl std::fmt::Display, given: &Json) -> Error {
    let shown = given.as_str().map_or_else(|| shortened(&given.to_string()), quoted);
    Error::Option(format!("{name} must be {expected}, not {shown}"))
}

pub fn refuse_unknown(noun: &str, given: &Object, known: &[&str]) -> Result<()> {
    given
        .keys()
        .find(|name| !known.contains(&name.as_str()))
        .map_or(Ok(()), |name| Err(unknown(noun, name, known)))
}

pub fn unknown(noun: &str, name: &str, known: &[&str]) -> Error {
    let nearest = known.iter().map(|other| (strsim::osa_distance(name, other), other)).min();
    let hint = match nearest.filter(|(edits, _)| *edits <= name.len().div_ceil(3)) {
        Some((_, near)) => format!("Did you mean {}?", quoted(near)),
        None => format!("The {noun}s are {}", known.join(", ")),
    };
    Error::Option(format!("unknown {noun} {}. {hint}", quoted(name)))
}

/// From the three options that everything with a time column has.
pub fn time_reader(unit: &str, format: &Option<String>, zone: &str) -> Result<TimeReader> {
    TimeReader::new(unit, format.as_deref(), zone).map_err(Error::Option)
}

/// One of several kinds of thing, each with its own options, which a table names by its `type`.
pub struct Kind<Built> {
    pub name: &'static str,
    /// Checks the options, and gives their one spelling.
    pub respell: fn(&Json) -> Result<Json>,
    pub build: fn(&Json, &dyn crate::hook::Hooks) -> Result<Built>,
}

/// The options of a [`Kind`].
pub trait Builds<Built>: Setting {
    /// The one form of options that mean the same, by which stored state is known to be theirs.
    fn settled(self) -> Result<Self> {
        Ok(self)
    }

    fn build(self, hooks: &dyn crate::hook::Hooks) -> Result<Built>;
}

impl<Built> Kind<Built> {
    pub const fn of<Options: Builds<Built>>(name: &'static str) -> Self {
        Self {
            name,
            respell: |given| Ok(Options::read(given, "it")?.settled()?.write()),
            build: |given, hooks| Options::read(given, "it")?.build(hooks),
        }
    }

    /// The kind that a table names, and the rest of the table. `what` is such as "step".
    pub fn find<'a>(kinds: &'a [Self], what: &str, given: &Object) -> Result<(&'a Self, Json)> {
        let mut options = given.clone();
        let named = options.shift_remove("type").unwrap_or_default();
        let names =
            || format!("one of {}", ettflow_values::wording::listed(kinds.iter().map(|kind| kind.name)));
        let kind = kinds.iter().find(|kind| named == kind.name);
        Ok((kind.ok_or_else(|| wrong(&format!("a {what}'s type"), names(), &named))?, options.into()))
    }

    /// A table with its type and all its options, each in its one spelling.
    pub fn respell(kinds: &[Self], what: &str, given: &Object) -> Result<Json> {
        let (kind, options) = Self::find(kinds, what, given)?;
        let options = (kind.respell)(&options)
            .map_err(|error| error.within(format!("the {what} {}", quoted(kind.name))))?;
        let mut all = Object::from_iter([("type".to_owned(), kind.name.into())]);
        all.extend(object(&options, what)?.clone());
        Ok(all.into())
    }
}
