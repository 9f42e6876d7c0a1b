//! Several names as one, such as `run|hot`. A backslash marks a separator inside a part.

use crate::text;

pub const SEPARATOR: &str = "|";

/// Replaces `whole` with the parts joined, and says whether none of them is missing.
pub fn join<'a>(
    parts: impl IntoIterator<Item = Option<&'a str>>,
    separator: &str,
    whole: &mut String,
) -> bool {
    let marked = ['\\', separator.chars().next().unwrap_or('\\')];
    whole.clear();
    for (index, part) in parts.into_iter().enumerate() {
        let Some(part) = part else { return false };
        whole.push_str(if index == 0 { "" } else { separator });
        for letter in part.chars() {
            whole.extend(marked.contains(&letter).then_some('\\'));
            whole.push(letter);
        }
    }
    true
}

fn split(mut whole: &str, separator: &str) -> Vec<String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    while !whole.is_empty() {
        if let Some(rest) = whole.strip_prefix(separator) {
            parts.push(std::mem::take(&mut part));
            whole = rest;
        } else {
            let mut letters = whole.strip_prefix('\\').unwrap_or(whole).chars();
            part.extend(letters.next());
            whole = letters.as_str();
        }
    }
    parts.push(part);
    parts
}

/// How a key or a symbol is made of values.
#[derive(Clone, Debug, Default)]
pub enum Shape {
    #[default]
    Single,
    Joined {
        parts: Vec<Shape>,
        separator: String,
    },
}

impl Shape {
    /// That of a key of so many columns.
    pub fn of_key(columns: usize) -> Self {
        match columns {
            0 | 1 => Self::Single,
            _ => Self::Joined { parts: vec![Self::Single; columns], separator: SEPARATOR.into() },
        }
    }

    /// As [`text::name`], part by part, so that `1.0|True` is what events with those values give.
    pub fn name(&self, text: &str) -> Option<String> {
        if let Self::Joined { parts: shapes, separator } = self
            && let parts = split(text, separator)
            && parts.len() == shapes.len()
        {
            let names: Vec<_> = shapes.iter().zip(&parts).map(|(shape, part)| shape.name(part)).collect();
            let mut whole = String::new();
            return join(names.iter().map(Option::as_deref), separator, &mut whole).then_some(whole);
        }
        text::name(text).map(String::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_named_by_itself() {
        let pair = Shape::of_key(2);
        assert_eq!(pair.name(r"1.0|a\|b ").as_deref(), Some(r"1|a\|b"));
        assert_eq!(pair.name("a| "), None);
        assert_eq!(pair.name("True").as_deref(), Some("true"));
        let dotted = Shape::Joined { parts: vec![Shape::Single, pair], separator: ".".into() };
        assert_eq!(dotted.name("1.0").as_deref(), Some("1.0"));
        assert_eq!(dotted.name(r"x.1\.0|TRUE").as_deref(), Some("x.1|true"));
    }
}
