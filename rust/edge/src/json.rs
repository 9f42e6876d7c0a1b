//! JSON as sensors write it.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::payload::{Fault, MAX_DEPTH};

/// Turns the `nan` and `inf` that C and Python print into `null`, and refuses deep nesting.
pub fn tidy(text: &str) -> Result<Cow<'_, str>, Fault> {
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
            b'{' | b'[' if depth == MAX_DEPTH => return Err(Fault::TooDeep),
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

pub fn is_not_finite(word: &str) -> bool {
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    ["nan", "inf", "infinity"].iter().any(|spelling| unsigned.eq_ignore_ascii_case(spelling))
}

/// A valid JSON value as the text of a cell. `20`, `20.0` and `"20"` are one.
pub fn cell(json: &str) -> Option<Cow<'_, str>> {
    match json.as_bytes().first()? {
        b'n' => None,
        b'"' if json == "\"nan\"" || json == "\"NaN\"" => None,
        // Half a surrogate pair is JSON but not Unicode, so it keeps its escapes.
        b'"' => Some(serde_json::from_str(json).map_or(json[1..json.len() - 1].into(), |Text(text)| text)),
        b'-' | b'0'..=b'9' if json.contains(['e', 'E']) => {
            json.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| {
                if number.abs() < 1e20 && number.abs() > 1e-20 {
                    number.to_string().into()
                } else {
                    json.into()
                }
            })
        }
        b'-' | b'0'..=b'9' if json.contains('.') => {
            Some(json.trim_end_matches('0').trim_end_matches('.').into())
        }
        _ => Some(json.into()),
    }
}

/// Calls `visit` with the name and the JSON of each member of an object, or each element of an array.
pub fn for_each_member<'a>(json: &'a str, visit: impl FnMut(&str, &'a str)) -> serde_json::Result<()> {
    serde_json::Deserializer::from_str(json).deserialize_any(Members(visit))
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

    fn visit_seq<A: de::SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let mut index = 0usize;
        while let Some(value) = elements.next_element::<&RawValue>()? {
            self.0(&index.to_string(), value.get());
            index += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_become_null() {
        let tidied = tidy(r#"{"nan":nan,"b":"x\"NaN","c":[-Infinity,1e-5,true],"é":NaN}"#).unwrap();
        assert_eq!(tidied, r#"{"nan":null,"b":"x\"NaN","c":[null,1e-5,true],"é":null}"#);
    }

    #[test]
    fn equal_numbers_have_one_spelling() {
        for json in ["20", "20.0", "2e1", "\"20\"", "200E-1"] {
            assert_eq!(cell(json).as_deref(), Some("20"), "{json}");
        }
        assert_eq!(cell("\"007\"").as_deref(), Some("007"));
        assert_eq!(cell("1e999"), None);
    }
}
