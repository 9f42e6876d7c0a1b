//! The Evolving Tokenized Transducer: an automaton that grows as it reads events, with tokens for each key.
//!
//! [`Transducer`] is the way in. It has no clock, no I/O and no Python: time is an argument.

mod detect;
mod error;
mod events;
mod foresight;
mod groups;
mod ids;
mod keys;
mod learn;
mod listen;
mod listing;
mod model;
mod monitor;
mod options;
mod report;
mod reshape;
mod run;
mod snapshot;
mod stops;
mod tally;
mod tape;
mod token;
mod transducer;

pub use error::Error;
pub use events::{Events, Texts, Time};
pub use listing::{MachineRow, RulingRow, Selection, StateRow, TokenRow, TransitionRow};
pub use model::Fact;
pub use monitor::{
    Acceptance, Cause, ChangeRow, EndedRun, Finding, Heard, Kind, Monitoring, ReadinessRow, TimingRow,
    Verdict,
};
pub use options::{Decay, Late, Limit, Options, Ties};
pub use report::{Alert, Outcome, Report};
pub use transducer::Transducer;
