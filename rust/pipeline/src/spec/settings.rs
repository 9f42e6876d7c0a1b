//! The types that options have.

use std::ops::Deref;

use ettflow_values::{
    duration,
    joined::Shape,
    text,
    wording::{grouped, listed},
};
use indexmap::IndexMap;
use serde_json::json;

use super::{Json, Setting, object, wrong};
use crate::{Error, Result};

impl Setting for Json {
    fn read(given: &Json, _: &str) -> Result<Self> {
        Ok(given.clone())
    }

    fn write(&self) -> Json {
        self.clone()
    }
}

impl Setting for bool {
    fn read(given: &Json, name: &str) -> Result<Self> {
        given.as_bool().ok_or_else(|| wrong(name, "true or false", given))
    }

    fn write(&self) -> Json {
        (*self).into()
    }
}

impl Setting for f64 {
    fn read(given: &Json, name: &str) -> Result<Self> {
        given.as_f64().ok_or_else(|| wrong(name, "a finite number", given))
    }

    fn write(&self) -> Json {
        (*self).into()
    }
}

impl Setting for String {
    fn read(given: &Json, name: &str) -> Result<Self> {
        given.as_str().map(String::from).ok_or_else(|| wrong(name, "text", given))
    }

    fn write(&self) -> Json {
        self.as_str().into()
    }
}

impl<T: Setting> Setting for Option<T> {
    fn read(given: &Json, name: &str) -> Result<Self> {
        (!given.is_null()).then(|| T::read(given, name)).transpose()
    }

    fn write(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::write)
    }

    fn absent(_: &str) -> Result<Self> {
        Ok(None)
    }
}

/// A lone value stands for a list of one.
impl<T: Setting> Setting for Vec<T> {
    fn read(given: &Json, name: &str) -> Result<Self> {
        let items = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        items.iter().map(|item| T::read(item, name)).collect()
    }

    fn write(&self) -> Json {
        self.iter().map(T::write).collect()
    }
}

impl<T: Setting> Setting for IndexMap<String, T> {
    fn read(given: &Json, name: &str) -> Result<Self> {
        let entry = |(key, value): (&String, _)| Ok((key.clone(), T::read(value, &format!("{name}.{key}"))?));
        object(given, name)?.iter().map(entry).collect()
    }

    fn write(&self) -> Json {
        self.iter().map(|(key, value)| (key.clone(), value.write())).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Whole<const LEAST: u64 = 0, const MOST: u64 = { i64::MAX as u64 }>(pub u64);

impl<const LEAST: u64, const MOST: u64> Whole<LEAST, MOST> {
    /// A limit past what a 32-bit machine can count is none there.
    pub fn size(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl<const LEAST: u64, const MOST: u64> Setting for Whole<LEAST, MOST> {
    fn read(given: &Json, name: &str) -> Result<Self> {
        given.as_u64().filter(|whole| (LEAST..=MOST).contains(whole)).map(Self).ok_or_else(|| {
            let limits = if MOST < i64::MAX as u64 {
                format!("from {LEAST} to {}", grouped(MOST))
            } else {
                format!("of {LEAST} or more")
            };
            wrong(name, format!("a whole number {limits}"), given)
        })
    }

    fn write(&self) -> Json {
        self.0.into()
    }
}

/// It keeps its text to show it again, and two are equal if they are as long.
#[derive(Clone, Debug)]
pub struct Duration {
    pub nanos: i64,
    text: String,
}

impl Duration {
    pub fn of(nanos: i64) -> Self {
        Self { nanos, text: format!("{nanos}ns") }
    }
}

impl PartialEq for Duration {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Setting for Duration {
    fn read(given: &Json, name: &str) -> Result<Self> {
        let text = given.as_str().unwrap_or_default();
        let nanos = duration::nanos(text).map_err(|expected| wrong(name, expected, given))?;
        Ok(Self { nanos, text: text.to_owned() })
    }

    fn write(&self) -> Json {
        self.text.write()
    }
}

/// The names of no column, of one, or of several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl Setting for Names {
    fn read(given: &Json, name: &str) -> Result<Self> {
        let names = Option::<Vec<String>>::read(given, name)
            .map_err(|_| wrong(name, "a column's name, or a list of them", given))?;
        let names = names.unwrap_or_default();
        if names.iter().collect::<hashbrown::HashSet<_>>().len() < names.len() {
            return Err(Error::Option(format!(
                "{name} names a column twice: {}",
                listed(names.iter().map(String::as_str))
            )));
        }
        Ok(Self(names))
    }

    fn write(&self) -> Json {
        match &self.0[..] {
            [] => Json::Null,
            [only] => only.write(),
            _ => self.0.write(),
        }
    }
}

/// A key, a symbol or an output, given as any single value. Text stays as written until its shape is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(pub String);

impl Name {
    /// None if it is blank.
    pub fn plain(&self) -> Option<String> {
        text::name(&self.0).map(String::from)
    }

    /// As a name of this shape. An error names the option.
    pub fn shaped(&self, shape: &Shape, option: &str) -> Result<String> {
        shape
            .name(&self.0)
            .ok_or_else(|| Error::Option(format!("{option} must not be or hold a null or blank text")))
    }
}

impl Setting for Name {
    fn read(given: &Json, name: &str) -> Result<Self> {
        Ok(Self(match given {
            Json::Null => String::new(),
            Json::String(text) => text.clone(),
            Json::Bool(flag) => text::of_flag(*flag).into(),
            Json::Number(number) if number.is_f64() => {
                number.as_f64().and_then(text::of_float).unwrap_or_default()
            }
            Json::Number(integer) => integer.to_string(),
            Json::Array(_) | Json::Object(_) => return Err(wrong(name, "made of single values", given)),
        }))
    }

    fn write(&self) -> Json {
        self.0.write()
    }
}

/// A user's own code, as `{"hook": name}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookName(pub String);

impl HookName {
    pub fn of(given: &Json) -> Option<Self> {
        let only = given.as_object().filter(|given| given.len() == 1)?;
        Some(Self(only.get("hook")?.as_str()?.to_owned()))
    }

    pub fn write(&self) -> Json {
        json!({"hook": self.0})
    }
}
