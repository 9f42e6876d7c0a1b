//! All that ettflow stores, as plain data.
//!
//! Each format version has a module of structs, which never change once it is released, and `migrate` leads
//! from each version to the next. [`open`] reads a file of any version as the [`latest`]. This crate knows no
//! live struct, so none can be stored by mistake.

/// Declares stored structs, whose fields are all public.
macro_rules! stored {
    ($($(#[$doc:meta])* $name:ident $(<$item:ident>)? { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name $(<$item>)? { $($(#[$field_doc])* pub $field: $type),* }
    )*};
}

mod encoding;
mod envelope;
mod file;
mod migrate;
pub mod open;
mod v1;
pub mod v2;

pub use self::{encoding::Streamed, envelope::FORMAT_VERSION, file::File, v2 as latest};

/// Options, which are stored as JSON under their names.
pub type Options = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not an ettflow file")]
    Foreign,
    #[error("it is cut short: {found} of {expected} bytes")]
    Cut { found: u64, expected: u64 },
    #[error("it has format version {0}, and this ettflow reads up to {FORMAT_VERSION}: upgrade ettflow")]
    Newer(u32),
    #[error("it holds saved {found}, not {expected}")]
    OtherKind { found: String, expected: String },
    #[error("it is corrupted: {0}")]
    Corrupted(String),
    #[error("it cannot be encoded: {0}")]
    Unencodable(String),
}

impl Error {
    pub fn corrupted(what: impl ToString) -> Self {
        Self::Corrupted(what.to_string())
    }

    fn unencodable(cause: impl ToString) -> Self {
        Self::Unencodable(cause.to_string())
    }
}
