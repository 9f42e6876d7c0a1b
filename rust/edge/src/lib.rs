//! What the daemon does for each event, outside the detectors and rules. Like them it has no clock or I/O.

mod columns;
mod json;
mod messages;
mod payload;
mod seen;
mod senml;
mod time;
mod trails;

pub use messages::{Decoded, Reject, Wanted, decode};
pub use payload::{Fault, count_events};
pub use seen::Seen;
pub use time::read_time;
pub use trails::{Stop, Trails};
