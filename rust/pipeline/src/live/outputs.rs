//! What a turn of the pipeline leads to.

use std::collections::BTreeMap;

use ettflow_values::time::iso;
use serde_json::json;

use super::event::Event;
use crate::{Reason, spec::Json};

const MAX_DETAIL: usize = 1000;

/// A figure's name, then its labels.
pub type Figure = Vec<String>;

pub fn figure(name: &[&str]) -> Figure {
    name.iter().map(ToString::to_string).collect()
}

pub struct Alert<'a> {
    pub kind: &'a str,
    pub key: Option<&'a str>,
    pub time: i64,
    pub output: &'a str,
    pub message: &'a str,
    pub data: Json,
}

pub struct DeadLetter {
    pub stream: String,
    pub topic: String,
    pub payload: Vec<u8>,
    pub reason: String,
    pub detail: String,
    /// The detector or rules that could not use it. None if it reached none of them.
    pub source: Option<String>,
}

impl DeadLetter {
    /// Whether its payload is an event as JSON, and not what was sent.
    pub fn is_decoded(&self) -> bool {
        let undecoded = [Reason::BadPayload, Reason::NoBirth, Reason::UnknownStream];
        self.source.is_some() || !undecoded.map(Reason::name).contains(&&*self.reason)
    }
}

/// A line for the log. Those of one `kind` and `subject` share a limit on their rate.
pub struct Note {
    pub is_warning: bool,
    pub kind: &'static str,
    pub subject: String,
    pub text: String,
}

#[derive(Default)]
pub struct Outputs {
    /// Each one's source and severity, and its JSON, which has yet to get an id.
    pub alerts: Vec<(String, &'static str, String)>,
    /// What became of alarms, in order and as JSON. Its `alert` is a place among those above.
    pub alarms: Vec<String>,
    /// The name of each detector whose model was replaced, why, and the old model's file.
    pub replaced: Vec<(String, String, Vec<u8>)>,
    pub dead_letters: Vec<DeadLetter>,
    /// The dead letters that these outputs replace.
    pub replayed: Vec<u64>,
    pub notes: Vec<Note>,
    /// The topic and the payload of each request for a rebirth.
    pub requests: Vec<(String, Vec<u8>)>,
    /// Of the last turn of a recording, which goes ahead of the watermark.
    pub(super) is_ahead: bool,
    pub(super) counts: BTreeMap<Figure, u64>,
}

impl Outputs {
    pub(super) fn count(&mut self, name: &[&str], more: usize) {
        *self.counts.entry(figure(name)).or_default() += more as u64;
    }

    pub(super) fn warn(&mut self, kind: &'static str, subject: &str, text: String) {
        self.notes.push(Note { is_warning: true, kind, subject: subject.to_owned(), text });
    }

    pub(super) fn inform(&mut self, text: String) {
        self.notes.push(Note { is_warning: false, kind: "", subject: String::new(), text });
    }

    /// Gives its place among the alerts.
    pub(super) fn alert(&mut self, source: &str, severity: &'static str, alert: &Alert) -> usize {
        let Alert { kind, key, time, output, message, data } = alert;
        self.count(&["alerts", source, kind], 1);
        let alert = json!({"source": source, "kind": kind, "key": key, "time": iso(*time), "output": output, "message": message, "data": data});
        self.alerts.push((source.to_owned(), severity, alert.to_string()));
        self.alerts.len() - 1
    }

    pub(super) fn replace_model(&mut self, detector: &str, why: &str, old: Vec<u8>) {
        self.replaced.push((detector.to_owned(), why.to_owned(), old));
    }

    pub(super) fn reject_event(
        &mut self,
        stream: &str,
        event: Event,
        reason: Reason,
        detail: &str,
        source: Option<&str>,
    ) {
        self.reject((stream, event.topic, event.payload.as_bytes()), reason, detail, source);
    }

    /// Of a stream, a topic and a payload.
    pub(super) fn reject(
        &mut self,
        sent: (&str, &str, &[u8]),
        reason: Reason,
        detail: &str,
        source: Option<&str>,
    ) {
        let ((stream, topic, payload), reason) = (sent, reason.name());
        let detail = &detail[..detail.floor_char_boundary(MAX_DETAIL)];
        self.count(&["dead_letters", stream, reason], 1);
        // The log would let no more through, and a flood must not slow the pipeline.
        if self.counts[&figure(&["dead_letters", stream, reason])] <= 10 {
            let place = [Some(if topic.is_empty() { stream } else { topic }), source]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
            self.warn(
                "dead letter",
                reason,
                format!("dead letter ({reason}) from {}: {detail}", place.join(" in ")),
            );
        }
        let [stream, topic, reason, detail] = [stream, topic, reason, detail].map(String::from);
        self.dead_letters.push(DeadLetter {
            stream,
            topic,
            payload: payload.into(),
            reason,
            detail,
            source: source.map(String::from),
        });
    }
}
