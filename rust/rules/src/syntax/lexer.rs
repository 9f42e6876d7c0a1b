//! Text to tokens.

use super::{MAX_NAME_BYTES, MAX_TEXT_BYTES, quoting::unescaped};
use crate::error::{Checked, Mistake, Span};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A name in backticks, which is never a keyword.
    QuotedName,
    Number,
    String,
    Symbol,
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    /// Without any quotes.
    pub text: &'a str,
    pub span: Span,
    /// It had an `e` before its quotes, so a backslash in it begins an escape.
    has_escapes: bool,
}

impl Token<'_> {
    /// The string or name that it stands for.
    pub fn value(&self) -> String {
        let read = self.has_escapes.then(|| unescaped(self.text).ok()).flatten();
        read.unwrap_or_else(|| self.text.to_owned())
    }
}

const PAIRS: [&str; 5] = ["->", "==", "!=", "<=", ">="];
const SINGLES: &str = "()[],;.:#@=<>+-*/%?!{}";
const QUOTES: [(&str, Kind); 4] =
    [("\"\"\"", Kind::String), ("\"", Kind::String), ("'", Kind::String), ("`", Kind::QuotedName)];

/// The last token is always [`Kind::End`].
pub fn tokens(text: &str) -> Checked<Vec<Token<'_>>> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the text has {} bytes, and the limit is {MAX_TEXT_BYTES}", text.len());
        return Err(Span { start: 0, end: 0 }.mistake(message));
    }
    let mut tokens = Vec::new();
    let mut end = 0;
    loop {
        let start = skip_blanks(text, end)?;
        if start == text.len() {
            tokens.push(Token {
                kind: Kind::End,
                text: "",
                span: Span { start: end, end },
                has_escapes: false,
            });
            return Ok(tokens);
        }
        let token = token_at(text, start)?;
        if token.kind != Kind::String && token.text.len() > MAX_NAME_BYTES {
            return Err(token
                .span
                .mistake(format!("a name or number may have at most {MAX_NAME_BYTES} bytes")));
        }
        end = token.span.end;
        tokens.push(token);
    }
}

fn skip_blanks(text: &str, from: usize) -> Checked<usize> {
    let mut rest = &text[from..];
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let start = text.len() - rest.len();
        if rest.starts_with("--") {
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let unclosed =
                || Span { start, end: start + 2 }.mistake("this comment is not closed; expected `*/`");
            rest = comment.split_once("*/").ok_or_else(unclosed)?.1;
        } else {
            return Ok(start);
        }
    }
}

fn token_at(text: &str, start: usize) -> Checked<Token<'_>> {
    let rest = &text[start..];
    let span = |length: usize| Span { start, end: start + length };
    let token =
        |kind, length| Ok(Token { kind, text: &rest[..length], span: span(length), has_escapes: false });
    if let Some((quote, kind)) = QUOTES[1..]
        .iter()
        .find(|(quote, _)| rest.strip_prefix('e').is_some_and(|after| after.starts_with(quote)))
    {
        return with_escapes(text, start, quote, *kind);
    }
    if let Some((quote, kind)) = QUOTES.into_iter().find(|(quote, _)| rest.starts_with(quote)) {
        return match rest[quote.len()..].split_once(quote) {
            Some((text, _)) if quote.len() > 1 || !text.contains(['\n', '\r']) => {
                Ok(Token { kind, text, span: span(text.len() + 2 * quote.len()), has_escapes: false })
            }
            _ => Err(unclosed(span(quote.len()), quote)),
        };
    }
    let first = rest.chars().next().unwrap_or_default();
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        token(Kind::Number, number_length(rest))
    } else if in_word(first) {
        token(Kind::Word, rest.len() - rest.trim_start_matches(in_word).len())
    } else if PAIRS.iter().any(|pair| rest.starts_with(pair)) {
        token(Kind::Symbol, 2)
    } else if SINGLES.contains(first) {
        token(Kind::Symbol, 1)
    } else {
        let hint = match first {
            '‘' | '’' | '“' | '”' => "; expected a straight quote",
            '&' | '|' => "; expected `and` or `or`",
            _ => "",
        };
        Err(span(first.len_utf8()).mistake(format!("unexpected character {first:?}{hint}")))
    }
}

/// Such as `e'it\'s'`.
fn with_escapes<'a>(text: &'a str, start: usize, quote: &str, kind: Kind) -> Checked<Token<'a>> {
    let (inside, mut follows_backslash) = (start + 2, false);
    let mut line = text[inside..].bytes().take_while(|byte| !matches!(byte, b'\n' | b'\r'));
    let length = line.position(|byte| {
        let closes = !follows_backslash && [byte] == quote.as_bytes();
        follows_backslash = !follows_backslash && byte == b'\\';
        closes
    });
    let end = inside + length.ok_or_else(|| unclosed(Span { start, end: inside }, quote))?;
    if let Err(at) = unescaped(&text[inside..end]) {
        let message = r"this is no escape; expected \\, \n, \r, \t, \u{1b}, or a backslash before a quote";
        return Err(Span { start: inside + at, end: inside + at + 1 }.mistake(message));
    }
    Ok(Token { kind, text: &text[inside..end], span: Span { start, end: end + 1 }, has_escapes: true })
}

fn unclosed(span: Span, quote: &str) -> Mistake {
    span.mistake(format!("this quote is not closed; expected another {quote}"))
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Digits, then perhaps a fraction, an exponent, and one of the suffixes L, F and D.
fn number_length(text: &str) -> usize {
    fn after_digits(text: &str) -> &str {
        text.trim_start_matches(|c: char| c.is_ascii_digit())
    }
    let mut rest = after_digits(text);
    rest = rest.strip_prefix('.').map_or(rest, after_digits);
    if let Some(signed) = rest.strip_prefix(['e', 'E']) {
        let exponent = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        if exponent.starts_with(|c: char| c.is_ascii_digit()) {
            rest = after_digits(exponent);
        }
    }
    let suffixed =
        rest.strip_prefix(['l', 'L', 'f', 'F', 'd', 'D']).filter(|after| !after.starts_with(in_word));
    text.len() - suffixed.unwrap_or(rest).len()
}
