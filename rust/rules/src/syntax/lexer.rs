//! Text to tokens.

use super::{MAX_NAME_BYTES, MAX_TEXT_BYTES};
use crate::error::{Checked, Span};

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
            tokens.push(Token { kind: Kind::End, text: "", span: Span { start: end, end } });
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
    let token = |kind, length| Ok(Token { kind, text: &rest[..length], span: span(length) });
    if let Some((quote, kind)) = QUOTES.into_iter().find(|(quote, _)| rest.starts_with(quote)) {
        return match rest[quote.len()..].split_once(quote) {
            Some((text, _)) if quote.len() > 1 || !text.contains(['\n', '\r']) => {
                Ok(Token { kind, text, span: span(text.len() + 2 * quote.len()) })
            }
            _ => {
                Err(span(quote.len()).mistake(format!("this quote is not closed; expected another {quote}")))
            }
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
