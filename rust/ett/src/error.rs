use ettflow_values::interrupt::Interrupted;

use crate::events::Time;

/// Why a call was refused. The transducer is then as it was before the call.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("row {row} starts before the previous event of its key {key:?}")]
    Late { row: usize, key: String, previous: Time },
    #[error(
        "the model would pass max_states={limit} at the symbol {symbol:?}. Does the symbol column hold ids or \
         measurements? If the model really is this large, raise max_states"
    )]
    TooManyStates { limit: usize, symbol: String },
    #[error(
        "{live} keys would have live tokens, past max_keys={limit}. Does the key column hold a new id in every \
         row? If not, set a time decay to free silent keys, or raise max_keys"
    )]
    TooManyKeys { limit: usize, live: usize },
    #[error(
        "the column that `by` names has more than {} values, at {value:?}. It is for products or kinds of device, \
         each with runs enough to learn from. Does it hold ids?",
        crate::groups::MOST_GROUPS
    )]
    TooManyGroups { value: String },
    #[error("{0}")]
    Argument(String),
    #[error("it is corrupted: {0}")]
    Corrupted(&'static str),
    #[error("it was interrupted")]
    Interrupted,
}

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}
