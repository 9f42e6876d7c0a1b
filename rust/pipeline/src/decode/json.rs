//! JSON as sensors write it.

use std::{borrow::Cow, fmt};

use ettflow_values::text;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::payload::Fault;

/// Turns the `nan` and `inf` that C and Python print into `null`, and refuses deep nesting.
pub fn tidy(text: &str, max_depth: usize) -> Result<Cow<'_, str>, Fault> {
    let bytes = text.as_bytes();
    let (mut tidied, mut copied) = (String::new(), 0);
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                while let Some(&inner) = bytes.get(at) {
                    at += if inner == b'\\' { 2 } else { 1 };
                    if inner == b'"' {
                        break;
                    }
                }
            }
            b'{' | b'[' if depth == max_depth => return Err(Fault::TooDeep(max_depth)),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'-' | b'a'..=b'z' | b'A'..=b'Z' => {
                at += bytes[at..].iter().take_while(|letter| letter.is_ascii_alphabetic()).count();
                if is_not_finite(&text[start..at]) {
                    tidied.extend([&text[copied..start], "null"]);
                    copied = at;
                }
            }
            _ => {}
        }
    }
    Ok(if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(tidied + &text[copied..]) })
}

fn is_not_finite(word: &str) -> bool {
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    ["nan", "inf", "infinity"].iter().any(|spelling| unsigned.eq_ignore_ascii_case(spelling))
}

/// A field of an event, as valid JSON or as a level of its topic.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Json(&'a str),
    Text(&'a str),
}

impl<'a> Cell<'a> {
    /// Its digits, if it is a typed number.
    pub fn number(self) -> Option<&'a str> {
        match self {
            Self::Json(json) if json.starts_with(|first| matches!(first, '-' | '0'..='9')) => Some(json),
            _ => None,
        }
    }

    /// As [`Self::text`], but a number keeps all its digits, as a time needs.
    pub fn exact_text(self) -> Option<Cow<'a, str>> {
        self.number().map(Cow::Borrowed).or_else(|| self.text())
    }

    /// As a file's cell would have it: tidy, and null if empty. A typed number is its name.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let written = match self {
            Self::Json("null") => return None,
            Self::Json(digits) if self.number().is_some() => return text::of_digits(digits),
            Self::Json(json) => match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                // Half a surrogate pair is JSON but not Unicode, so it keeps its escapes.
                Some(inner) if inner.contains('\\') => {
                    serde_json::from_str(json).map_or(inner.into(), |Text(text)| text)
                }
                inner => inner.unwrap_or(json).into(),
            },
            Self::Text(text) => text.into(),
        };
        let tidy = match written {
            Cow::Borrowed(written) => text::tidy(written),
            Cow::Owned(written) => text::tidy(&written).into_owned().into(),
        };
        Some(tidy).filter(|tidy| !tidy.is_empty())
    }
}

/// Calls `visit` with the name and the JSON of each member of an object, or each element of an array.
pub fn for_each_member<'a>(json: &'a str, visit: impl FnMut(&str, &'a str)) -> serde_json::Result<()> {
    serde_json::Deserializer::from_str(json).deserialize_any(Members(visit))
}

/// Calls `visit` with the JSON of each element of an array, which must be all of the text.
pub fn for_each_element<'a>(json: &'a str, visit: impl FnMut(&'a str)) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_seq(Elements(visit)).and_then(|()| reader.end())
}

struct Elements<F>(F);

impl<'a, F: FnMut(&'a str)> de::Visitor<'a> for Elements<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: de::SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(value) = elements.next_element::<&RawValue>()? {
            self.0(value.get());
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<F>(F);

impl<'a, F: FnMut(&str, &'a str)> de::Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: de::MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((Text(name), value)) = members.next_entry::<Text, &RawValue>()? {
            self.0(&name, value.get());
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'a>>(mut self, elements: A) -> Result<(), A::Error> {
        let mut indices = 0usize..;
        Elements(|value| self.0(&indices.next().unwrap_or_default().to_string(), value)).visit_seq(elements)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_become_null() {
        let tidied = tidy(r#"{"nan":nan,"b":"x\"NaN","c":[-Infinity,1e-5,true],"é":NaN}"#, 2).unwrap();
        assert_eq!(tidied, r#"{"nan":null,"b":"x\"NaN","c":[null,1e-5,true],"é":null}"#);
    }

    fn cell(json: &str) -> Option<Cow<'_, str>> {
        Cell::Json(json).text()
    }

    #[test]
    fn equal_numbers_have_one_spelling() {
        for json in ["20", "20.0", "2e1", "\"20\"", "200E-1"] {
            assert_eq!(cell(json).as_deref(), Some("20"), "{json}");
        }
        assert_eq!(cell("\"007\"").as_deref(), Some("007"));
        assert_eq!(cell(r#""nan\u0000 ""#).as_deref(), Some("nan"));
        assert_eq!(["1e999", "null", r#"" ""#].map(cell), [None, None, None]);
    }
}
