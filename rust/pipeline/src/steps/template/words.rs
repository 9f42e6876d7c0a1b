//! Splits a line into words, and tells those that vary by their look alone.

use std::{borrow::Cow, ops::Range};

use ettflow_values::text;

use super::vocabulary::is_of_calendar;
use crate::limits::LONGEST_LINE;

/// From here on, scripts put no spaces between words, nor around numbers.
const FIRST_UNSPACED: char = '\u{2e80}';
/// A shorter run of the letters a to f may be a word, such as "defaced".
const SHORTEST_HEX: usize = 8;
const LONGEST_ADDRESS: usize = 45;

const ENDS_WORD: u8 = 1;
const ENDS_PATH: u8 = 1 << 1;
const ALPHANUMERIC: u8 = 1 << 2;
const NOT_HEX: u8 = 1 << 3;
/// A digit or an at sign, either of which makes a word vary.
const VARIES: u8 = 1 << 4;
/// It may join the parts of a path or a host.
const JOINS: u8 = 1 << 5;

/// The marks of each byte, so that one look at a word gathers all that is asked of most.
const MARKS: [u8; 256] = {
    let (mut marks, mut byte) = ([0; 256], 0);
    while byte < marks.len() {
        marks[byte] = match byte as u8 {
            b'0'..=b'9' => ALPHANUMERIC | VARIES,
            b'a'..=b'f' | b'A'..=b'F' => ALPHANUMERIC,
            b'g'..=b'z' | b'G'..=b'Z' | 0x80.. => ALPHANUMERIC | NOT_HEX,
            b'@' => VARIES | NOT_HEX,
            b'.' | b'/' | b'\\' | b'~' => JOINS | NOT_HEX,
            b' ' | b',' | b';' | b'|' => ENDS_WORD | ENDS_PATH,
            other if is_bracket(other) => ENDS_WORD | ENDS_PATH,
            b'=' | b':' | b'#' | b'*' | b'!' | b'?' | b'&' => ENDS_WORD,
            _ => NOT_HEX,
        };
        byte += 1;
    }
    marks
};

pub const fn is_bracket(byte: u8) -> bool {
    matches!(byte, b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b'"' | b'\'' | b'`')
}

pub fn start_of(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// The part of a line that is looked at, with one space for each run of blanks and at each change of script.
pub fn spaced(line: &str) -> Cow<'_, str> {
    let is_blank = |letter: char| letter.is_whitespace() || letter.is_control();
    let line = start_of(line.trim_start_matches(is_blank), LONGEST_LINE).trim_end_matches(is_blank);
    // Its first byte is known to be no blank, and a letter that is not ASCII has a second.
    let pairs = line.as_bytes().iter().zip(line.as_bytes().get(1..).unwrap_or_default());
    if pairs.fold(true, |all, (&a, &b)| all & (b' '..=b'~').contains(&b) & ((a != b' ') | (b != b' '))) {
        return line.into();
    }
    let (mut spaced, mut last) = (String::with_capacity(line.len()), ' ');
    for letter in text::tidy(line).chars().map(|letter| if is_blank(letter) { ' ' } else { letter }) {
        if last != ' ' && (letter == ' ' || (letter >= FIRST_UNSPACED) != (last >= FIRST_UNSPACED)) {
            spaced.push(' ');
        }
        if letter != ' ' {
            spaced.push(letter);
        }
        last = letter;
    }
    spaced.into()
}

/// The place of the first word from a byte on in a [`spaced`] line, and whether it varies: whether it is
/// a number, id, address, path, host, file or date.
#[inline]
pub fn next_word(line: &str, mut start: usize) -> Option<(Range<usize>, bool)> {
    let bytes = line.as_bytes();
    loop {
        start += bytes[start..].iter().position(|&byte| marks_of(byte) & ENDS_WORD == 0 && byte != b'.')?;
        let (mut end, mut marks) = run(bytes, start, ENDS_WORD);
        let is_address = (bytes[start] == b'/' || bytes.get(end) == Some(&b':'))
            && address_end(bytes, start..end).map(|longer| (end, marks) = longer).is_some();
        while matches!(bytes[end - 1], b'.' | b':') {
            end -= 1;
        }
        if marks & ALPHANUMERIC != 0 {
            let varies = is_address
                || marks & VARIES != 0
                || (marks & NOT_HEX == 0 && end - start >= SHORTEST_HEX)
                || (marks & JOINS != 0 && is_path_or_host(&line[start..end]))
                || (bytes[start].is_ascii_uppercase() && is_of_calendar(&line[start..end]));
            return Some((start..end, varies));
        }
        start = end;
    }
}

fn marks_of(byte: u8) -> u8 {
    MARKS[usize::from(byte)]
}

/// Where the first byte with the mark `ends` is, and the marks of all before it.
#[inline]
fn run(bytes: &[u8], start: usize, ends: u8) -> (usize, u8) {
    let (mut end, mut marks) = (start, 0);
    while end < bytes.len() && marks_of(bytes[end]) & ends == 0 {
        marks |= marks_of(bytes[end]);
        end += 1;
    }
    (end, marks)
}

/// As [`run`], if a word starts a path, a URL, or a MAC or IPv6 address, which go on past a colon.
fn address_end(bytes: &[u8], word: Range<usize>) -> Option<(usize, u8)> {
    let (rest, after) = (&bytes[word.start..], &bytes[word.end..]);
    if rest[0] == b'/' || after.starts_with(b"://") || (word.len() == 1 && after.starts_with(b":\\")) {
        return Some(run(bytes, word.start, ENDS_PATH));
    }
    let hex = rest.iter().take(LONGEST_ADDRESS).take_while(|&&byte| byte.is_ascii_hexdigit() || byte == b':');
    let length = rest[..hex.count()].iter().rposition(|&byte| byte != b':')? + 1;
    let is_whole = rest.get(length).is_none_or(|&next| marks_of(next) & ENDS_WORD != 0);
    let colons = rest[..length].iter().filter(|&&byte| byte == b':').count();
    (is_whole && colons >= 2).then_some((word.start + length, ALPHANUMERIC))
}

fn is_path_or_host(word: &str) -> bool {
    let count = |wanted: &[u8]| word.bytes().filter(|byte| wanted.contains(byte)).count();
    // `Server.start` names code, and the class of an exception says what went wrong.
    let is_dotted = match count(b".") {
        0 => false,
        1 => !word.bytes().any(|byte| byte.is_ascii_uppercase()),
        _ => !word.ends_with("Exception") && !word.ends_with("Error"),
    };
    is_dotted || word.starts_with(['\\', '~']) || count(b"/\\") > 1
}
