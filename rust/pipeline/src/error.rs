use std::fmt;

use ettflow_values::{interrupt::Interrupted, time::iso, wording::quoted};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Whatever it was made on is then as it was.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Option(String),
    /// The text of a rule or an expression is wrong.
    #[error("{0}")]
    Rule(String),
    #[error("{0}")]
    Data(String),
    #[error("{0}")]
    Cell(Box<BadCell>),
    /// An event is before the previous one of its key.
    #[error("{0}")]
    Late(Box<BadCell>),
    /// An event is before the time that rules or a window have reached.
    #[error("{0}")]
    Behind(String),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Stored(String),
    /// What a hook or the caller raised, to be given back as itself.
    #[error("{0}")]
    Foreign(Box<dyn std::error::Error + Send + Sync>),
    /// These rows of the input must each be handled alone. With none listed, it is not known which.
    #[error("some rows must be handled alone")]
    Apart(Vec<u32>),
    #[error("it was interrupted")]
    Interrupted,
}

/// One value that cannot be used.
#[derive(Debug)]
pub struct BadCell {
    /// Of several named ones.
    pub stream: Option<String>,
    pub column: String,
    pub row: usize,
    /// Whether `row` is one of the call's input, and not of a table that a hook made.
    pub is_traced: bool,
    /// As a message shows it.
    pub value: String,
    /// Words to follow the value.
    pub problem: String,
}

impl BadCell {
    /// In words for a dead letter, which has no row.
    pub(crate) fn of_event(&self) -> String {
        format!("its field {}: {} {}", quoted(&self.column), self.value, self.problem)
    }

    /// Makes `row` one of its own stream, given that the streams' rows were numbered one after another.
    pub(crate) fn place_among(&mut self, streams: &[(String, usize)]) {
        for (name, rows) in streams.iter().filter(|_| self.is_traced) {
            if self.row < *rows {
                self.stream = Some(name.clone()).filter(|name| !name.is_empty());
                break;
            }
            self.row -= rows;
        }
    }
}

impl fmt::Display for BadCell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { column, row, value, problem, .. } = self;
        if let Some(stream) = &self.stream {
            write!(f, "stream {}: ", quoted(stream))?;
        }
        write!(f, "column {}, row {row}: {value} {problem}", quoted(column))
    }
}

impl Error {
    /// The same error, saying first where it arose.
    pub fn within(self, place: impl fmt::Display) -> Self {
        let placed = |message| format!("{place}: {message}");
        match self {
            Self::Option(message) => Self::Option(placed(message)),
            Self::Rule(message) => Self::Rule(placed(message)),
            Self::Data(message) => Self::Data(placed(message)),
            Self::Behind(message) => Self::Behind(placed(message)),
            Self::Limit(message) => Self::Limit(placed(message)),
            Self::Stored(message) => Self::Stored(placed(message)),
            other => other,
        }
    }

    pub(crate) fn behind(row: usize, time: i64, reached: i64) -> Self {
        let [time, reached] = [time, reached].map(|nanos| iso(nanos).replace('T', " "));
        let advice = r#"Pass slices in time order, or set late="retime""#;
        Self::Behind(format!(
            "row {row} is at {time}, before {reached}, which has already been reached. {advice}"
        ))
    }

    /// For a fault in options that came from a file, which were sound when they were saved.
    pub(crate) fn corrupted(cause: impl fmt::Display) -> Self {
        ettflow_store::Error::corrupted(cause.to_string()).into()
    }
}

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

impl From<ettflow_store::Error> for Error {
    fn from(error: ettflow_store::Error) -> Self {
        Self::Stored(error.to_string())
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Data(error.to_string())
    }
}

impl From<ettflow_ett::Error> for Error {
    fn from(error: ettflow_ett::Error) -> Self {
        use ettflow_ett::Error as Refusal;
        let message = error.to_string();
        match error {
            Refusal::TooManyStates { .. } | Refusal::TooManyKeys { .. } | Refusal::TooManyGroups { .. } => {
                Self::Limit(message)
            }
            Refusal::Late { .. } => Self::Data(message),
            Refusal::Argument(_) => Self::Option(message),
            Refusal::Corrupted(_) => Self::Stored(message),
            Refusal::Interrupted => Self::Interrupted,
        }
    }
}

impl From<ettflow_rules::Error> for Error {
    fn from(error: ettflow_rules::Error) -> Self {
        use ettflow_rules::Error as Refusal;
        let message = error.to_string();
        match error {
            Refusal::Text(_) => Self::Rule(message),
            Refusal::Option(_) => Self::Option(message),
            Refusal::Data(_) => Self::Data(message),
            Refusal::Late { row, time, reached, .. } => Self::behind(row, time, reached),
            Refusal::Limit(_) => Self::Limit(message),
            Refusal::Stored(_) => Self::Stored(message),
            Refusal::Interrupted => Self::Interrupted,
        }
    }
}
