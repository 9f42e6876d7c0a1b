//! The daemon's decoding by itself: to check a body before it is stored, and for files.

use ettflow_pipeline::{
    Error, Reason,
    decode::{
        self, explode,
        payload::{Fault, Part},
    },
    live,
    spec::Json,
};
use pyo3::prelude::*;

use crate::{errors::Outcome, spec};

#[pyclass(module = "ettflow._core")]
pub struct Decoder(decode::Decoder);

#[pymethods]
impl Decoder {
    #[new]
    fn new(stream: &str) -> Outcome<Self> {
        Ok(Self(live::decoder_of(&spec::read::<Json>(stream, "it")?)?))
    }

    fn count(&mut self, py: Python, body: &[u8]) -> Outcome<(usize, usize)> {
        let refused = |fault: Fault| if fault.reason() == Reason::TooLarge { Error::Limit } else { Error::Data }(fault.to_string());
        Ok(py.detach(|| self.0.count(body)).map_err(refused)?)
    }

    /// The events of a message, and the reason of each part of it that is none.
    fn split(&mut self, topic: &str, payload: &[u8], arrival: i64) -> (Vec<String>, Vec<&'static str>) {
        let (mut events, mut reasons) = (Vec::new(), Vec::new());
        self.0.split(topic, payload, arrival, &mut |part| match part {
            Part::Event(event) => events.push(event.to_owned()),
            Part::Bad(_, fault) => reasons.push(fault.reason().name()),
        });
        (events, reasons)
    }

    /// The topic and the payload of each request for a rebirth that has come due.
    fn requests(&mut self) -> Vec<(String, Vec<u8>)> {
        std::mem::take(&mut self.0.sparkplug.requests)
    }

    /// The event or the fault of each line. A comment has neither.
    fn each(&mut self, py: Python, lines: Vec<String>) -> Vec<(Option<String>, Option<String>)> {
        let mut decoded = |line: &String| {
            let mut made = (None, None);
            self.0.split("", line.as_bytes(), 0, &mut |part| match part {
                Part::Event(event) => made.0 = Some(event.to_owned()),
                Part::Bad(_, fault) => made.1 = Some(fault.to_string()),
            });
            made
        };
        py.detach(|| lines.iter().map(&mut decoded).collect())
    }
}

/// An error is words to follow the record's place.
#[pyfunction]
pub fn exploded(record: &str, path: &str) -> Outcome<Vec<String>> {
    Ok(explode::of_record(record, path).map_err(Error::Data)?)
}

#[pyfunction]
pub fn list_with(record: &str, names: Vec<String>) -> Option<(String, Vec<String>)> {
    explode::list_with(record, &names)
}
