//! What can go wrong, and how a mistake in a text is shown.

use std::fmt;

use ettflow_values::interrupt::Interrupted;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text of a rule or an expression is wrong.
    #[error("{0}")]
    Text(String),
    #[error("{0}")]
    Option(String),
    #[error("{0}")]
    Data(String),
    /// `row` of input table number `table` is at `time`, which is before `reached`.
    #[error("row {row} is earlier than the time already reached")]
    Late { table: usize, row: usize, time: i64, reached: i64 },
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Stored(String),
    #[error("it was interrupted")]
    Interrupted,
}

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

/// Refuses stored state that decodes, but breaks an invariant.
pub(crate) fn ensure_stored(holds: bool, what: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Stored(format!("it is corrupted: {what}"))) }
}

/// A range of bytes in a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn mistake(self, message: impl fmt::Display) -> Mistake {
        Mistake { span: self, message: message.to_string() }
    }

    /// Counted from 1. A line ends with LF, CRLF or CR.
    pub fn line(self, text: &str) -> usize {
        let before = &text[..self.start];
        1 + before.matches(['\n', '\r']).count() - before.matches("\r\n").count()
    }
}

#[derive(Debug)]
pub(crate) struct Mistake {
    span: Span,
    message: String,
}

pub(crate) type Checked<T> = Result<T, Mistake>;

impl Mistake {
    /// The message, then the line with carets under the mistake.
    pub fn shown_in(&self, text: &str) -> Error {
        const CONTEXT: usize = 70;
        let (before, after) = text.split_at(self.span.start);
        let before = before.rsplit(['\n', '\r']).next().unwrap_or_default().trim_start_matches('\u{feff}');
        let after = after.split(['\n', '\r']).next().unwrap_or_default();
        let column = before.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let left: String = before.chars().skip(column.saturating_sub(CONTEXT)).map(printable).collect();
        let right: String = after.chars().take(CONTEXT).map(printable).collect();
        let width = text[self.span.start..self.span.end].chars().count().min(right.chars().count());
        Error::Text(format!(
            "line {}, column {}: {}\n    {left}{right}\n    {}{}",
            self.span.line(text),
            column + 1,
            self.message,
            " ".repeat(column.min(CONTEXT)),
            "^".repeat(width.max(1)),
        ))
    }
}

/// The end of a message about an unknown name: the nearest known one, or else the first few.
pub(crate) fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |name: &str| strsim::osa_distance(&name.to_lowercase(), &unknown.to_lowercase());
    match known.iter().map(|name| (distance(name), name)).min() {
        None => String::new(),
        Some((edits, name)) if edits <= (unknown.len() + 1) / 3 => format!("; did you mean `{name}`?"),
        Some(_) if known.len() > LISTED => format!("; expected one of {}, ...", known[..LISTED].join(", ")),
        Some(_) => format!("; expected one of {}", known.join(", ")),
    }
}
