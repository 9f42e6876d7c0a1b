//! From bytes to the fields of events.
//!
//! [`payload`] finds the events in a message, each as JSON, and [`Fields`] finds the wanted fields in an event.
//! So a new format of payload only has to give its events as JSON, as `senml` does.

mod fields;
mod json;
mod messages;
pub mod payload;
mod records;
mod senml;
mod topic;

pub use self::{
    fields::Fields,
    json::Cell,
    messages::{Message, messages},
    records::Records,
    topic::Topic,
};
