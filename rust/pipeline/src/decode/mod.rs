//! From bytes to the fields of events.
//!
//! A [`Decoder`] finds the events in a message, each as JSON, and [`Fields`] finds the wanted fields in an event.
//! So a new format of payload only has to give its events as JSON, as `senml` does.

mod decoder;
pub mod explode;
mod fields;
mod influx;
mod json;
mod messages;
mod pattern;
pub mod payload;
mod records;
mod senml;
pub mod sparkplug;
mod topic;

pub use self::{
    decoder::{Decoder, Format, TIME, VALUE},
    fields::Fields,
    json::Cell,
    messages::{Message, messages},
    pattern::Pattern,
    records::Records,
    topic::Topic,
};
