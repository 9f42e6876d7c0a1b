//! Writes texts, names and durations so that the parser reads them back as they are.

use super::{cursor::RESERVED, expression::UNITS};
use crate::value::NANOS_PER_MILLI;

/// What may follow a backslash in `e'...'`, and what it stands for. `\u{1b}` gives any other character.
const ESCAPES: [(char, char); 7] =
    [('\\', '\\'), ('\'', '\''), ('"', '"'), ('`', '`'), ('n', '\n'), ('r', '\r'), ('t', '\t')];

/// A string, in the plainest quotes that can hold it.
pub fn string(text: &str) -> String {
    in_quotes(text, if text.contains('\'') && !text.contains('"') { '"' } else { '\'' })
}

/// The name of a stream or a field, in backticks if it needs them.
pub fn name(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let keywords = ["true", "false", "null", "all", "current", "expired", "events", "sink", "stream", "end"];
    let is_taken = RESERVED.iter().chain(&keywords).any(|word| word.eq_ignore_ascii_case(text));
    if is_word && !is_taken { text.to_owned() } else { in_quotes(text, '`') }
}

/// Text for the rest of a line after `--`.
pub fn comment(text: &str) -> String {
    text.chars().map(|letter| if is_unseen(letter) { escaped(letter) } else { letter.into() }).collect()
}

/// Such as `1 hour 30 min`. It is rounded up to whole milliseconds.
pub fn duration(nanos: i64) -> String {
    let (mut millis, mut parts) =
        (nanos.max(1).unsigned_abs().div_ceil(NANOS_PER_MILLI as u64) as i64, Vec::new());
    // People count in days, not in weeks.
    for &(names, size) in UNITS.iter().rev().skip(1) {
        if let count @ 1.. = millis / size {
            let takes_s = count > 1 && size >= 3_600_000;
            parts.push(format!("{count} {}{}", names[0], if takes_s { "s" } else { "" }));
        }
        millis %= size;
    }
    parts.join(" ")
}

fn in_quotes(text: &str, quote: char) -> String {
    if !text.contains(|letter| letter == quote || is_unseen(letter)) {
        return format!("{quote}{text}{quote}");
    }
    let needs_escape = |letter| letter == quote || letter == '\\' || is_unseen(letter);
    let inside =
        text.chars().map(|letter| if needs_escape(letter) { escaped(letter) } else { letter.into() });
    format!("e{quote}{}{quote}", inside.collect::<String>())
}

/// An editor would hide these, change them, or let them turn the line round.
fn is_unseen(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(letter: char) -> String {
    match ESCAPES.iter().find(|(_, meant)| *meant == letter) {
        Some((written, _)) => format!("\\{written}"),
        None => letter.escape_unicode().to_string(),
    }
}

/// What the inside of `e'...'` stands for, or else the place of a backslash that begins no escape.
pub(super) fn unescaped(written: &str) -> Result<String, usize> {
    let (mut text, mut rest) = (String::new(), written);
    while let Some((plain, after)) = rest.split_once('\\') {
        let named = ESCAPES.iter().find_map(|&(mark, meant)| Some((meant, after.strip_prefix(mark)?)));
        let numbered = || {
            let (digits, after) = after.strip_prefix("u{")?.split_once('}')?;
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, after))
        };
        let (letter, after) = named.or_else(numbered).ok_or(written.len() - after.len() - 1)?;
        text.push_str(plain);
        text.push(letter);
        rest = after;
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::lexer::tokens;

    #[test]
    fn any_text_is_read_back() {
        let letters = ['\'', '"', '`', '\\', '\n', '\r', '\0', 'e', 'é', '\u{202e}', ' '];
        for a in letters {
            for b in letters {
                for text in letters.map(|c| String::from_iter([a, b, c])) {
                    for written in [string(&text), name(&text)] {
                        let tokens = tokens(&written).unwrap();
                        assert_eq!((tokens.len(), &*tokens[0].value()), (2, &*text), "{written}");
                    }
                }
            }
        }
    }

    #[test]
    fn plain_texts_stay_plain() {
        assert_eq!(["a\\b", "it's", "'\""].map(string), [r"'a\b'", r#""it's""#, r#"e'\'"'"#]);
        assert_eq!(["code", "Case ID", "from"].map(name), ["code", "`Case ID`", "`from`"]);
        assert_eq!(
            [1, 90_000_000_000, 14 * 86_400_000_000_000].map(duration),
            ["1 millisec", "1 min 30 sec", "14 days"]
        );
    }
}
