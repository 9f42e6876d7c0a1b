//! From a message in any format to its events, each as JSON.

use ettflow_values::text;
use serde_json::json;

use super::{
    Pattern, explode, influx,
    payload::{self, Fault, MAX_BYTES, MAX_EVENTS, Part},
    sparkplug::Sparkplug,
};
use crate::spec::{Json, Object};

/// The field of an event that is no object, such as a line of text.
pub const VALUE: &str = "value";
/// The field in which a format that has times gives them.
pub const TIME: &str = "time";

choice! {
    pub enum Format { "json" => Json, "text" => Text, "influx" => Influx, "sparkplug" => Sparkplug }
}

pub struct Decoder {
    pub format: Format,
    pub pattern: Option<Pattern>,
    pub explode: Option<String>,
    /// Whether a message's arrival may stand for a time that its format leaves out.
    pub is_live: bool,
    pub sparkplug: Sparkplug,
}

impl Decoder {
    pub fn new(format: Format) -> Self {
        Self { format, pattern: None, explode: None, is_live: true, sparkplug: Sparkplug::default() }
    }

    /// Hands each part of a message to `visit`. A bad line spoils no other.
    pub fn split(&mut self, topic: &str, payload: &[u8], arrival: i64, visit: &mut impl FnMut(Part)) {
        let stamp = self.is_live.then_some(arrival);
        let outcome = match self.format {
            Format::Json => return self.split_json(payload, arrival, visit),
            Format::Sparkplug => self.sparkplug.split(topic, payload, (arrival, self.is_live), visit),
            Format::Text => with_lines(payload, |lines| split_text(lines, self.pattern.as_ref(), visit)),
            Format::Influx => with_lines(payload, |lines| {
                for line in lines {
                    match influx::event(line, stamp) {
                        Ok(event) => event.iter().for_each(|event| visit(Part::Event(event))),
                        Err(fault) => visit(Part::Bad(line.as_bytes(), fault)),
                    }
                }
            }),
        };
        outcome.unwrap_or_else(|fault| visit(Part::Bad(payload, fault)));
    }

    /// Of an event that was decoded before, perhaps with other options.
    pub fn split_again(&mut self, topic: &str, event: &[u8], arrival: i64, visit: &mut impl FnMut(Part)) {
        let decoded: Json = serde_json::from_slice(event).unwrap_or_default();
        let line =
            self.pattern.as_ref().and_then(|pattern| decoded[pattern.whole()].as_str()).or(decoded.as_str());
        match line.filter(|_| self.format != Format::Json) {
            Some(line) => self.split(topic, line.as_bytes(), arrival, visit),
            None => self.split_json(event, arrival, visit),
        }
    }

    fn split_json(&self, payload: &[u8], arrival: i64, visit: &mut impl FnMut(Part)) {
        let Some(path) = &self.explode else { return payload::split(payload, arrival, visit) };
        let mut room = explode::Room { events: MAX_EVENTS, bytes: MAX_BYTES };
        payload::split(payload, arrival, &mut |part| match part {
            Part::Event(whole) => match explode::events(whole, path, &mut room) {
                Ok(events) => events.iter().for_each(|event| visit(Part::Event(event))),
                Err(fault) => visit(Part::Bad(whole.as_bytes(), fault)),
            },
            bad => visit(bad),
        });
    }

    /// The numbers of events and of bad lines in a body that has any event, or else what is wrong with it.
    pub fn count(&mut self, body: &[u8]) -> Result<(usize, usize), Fault> {
        let (mut events, mut bad, mut first_fault) = (0, 0, None);
        self.split("", body, 0, &mut |part| match part {
            Part::Event(_) => events += 1,
            Part::Bad(_, fault) => {
                bad += 1;
                first_fault.get_or_insert(fault);
            }
        });
        first_fault.filter(|_| events == 0).map_or(Ok((events, bad)), Err)
    }
}

/// A log may quote any bytes, which must not cost it the line.
fn with_lines(payload: &[u8], take: impl FnOnce(&[&str])) -> Result<(), Fault> {
    let text = String::from_utf8_lossy(payload::body(payload));
    let lines = text.lines().filter(|line| !text::trimmed(line).is_empty()).take(MAX_EVENTS + 1);
    let lines: Vec<_> = lines.collect();
    (lines.len() <= MAX_EVENTS).then(|| take(&lines)).ok_or(Fault::TooMany)
}

/// A line that does not match joins the one before it, as the rest of a stack trace does.
fn split_text(lines: &[&str], pattern: Option<&Pattern>, visit: &mut impl FnMut(Part)) {
    let Some(pattern) = pattern else {
        return lines.iter().for_each(|line| visit(Part::Event(&json!(line).to_string())));
    };
    for entry in lines.chunk_by(|_, next| !pattern.matches(next)) {
        let whole = entry.join("\n");
        let Some(groups) = pattern.groups(entry[0]) else {
            visit(Part::Bad(whole.as_bytes(), Fault::Unmatched));
            continue;
        };
        let mut event: Object =
            pattern.names().iter().cloned().zip(groups.into_iter().map(Json::from)).collect();
        event.insert(pattern.whole().into(), whole.into());
        visit(Part::Event(&Json::from(event).to_string()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const PIECES: [&str; 24] = [
        "{",
        "}",
        "[",
        "]",
        "\"",
        "\"a\":",
        "\"b\":",
        "{\"a\":[",
        "{\"b\":[1,{}]}",
        "]}",
        ",",
        " ",
        "\n",
        "\\",
        "=",
        "m,t=1 f=",
        "1",
        "9223372036854775808",
        "i",
        "é",
        "\0",
        "#",
        "Jan  1 00:00:00 h p[1]: ",
        "\\ud800",
    ];

    /// The tags of Sparkplug's fields, and small lengths and values.
    fn protobuf() -> impl Strategy<Value = Vec<u8>> {
        let tags = [8, 16, 24, 32, 56, 80, 88].map(|tag| vec![tag]);
        let field = (prop::sample::select(tags.to_vec()), 0..20u8)
            .prop_map(|(tag, value)| [tag, vec![value]].concat());
        let field = prop_oneof![4 => field, 2 => Just(vec![10, 1, b'x']), 1 => vec(any::<u8>(), 0..3)];
        let framed = |tag: &'static [u8]| {
            move |parts: Vec<Vec<u8>>| [tag, &[parts.concat().len() as u8], &parts.concat()].concat()
        };
        let metric = vec(field, 0..5).prop_map(framed(&[18]));
        let nested = vec(vec(metric.clone(), 0..3).prop_map(framed(&[146, 1])), 1..2).prop_map(framed(&[18]));
        vec(prop_oneof![metric, nested], 0..4).prop_map(|metrics| metrics.concat())
    }

    fn message() -> impl Strategy<Value = (String, Vec<u8>)> {
        let text =
            vec(prop::sample::select(&PIECES[..]), 0..12).prop_map(|pieces| pieces.concat().into_bytes());
        let kind = prop::sample::select(
            &["NBIRTH/n", "DBIRTH/n/d", "DDATA/n/d", "NDATA/n", "NDEATH/n", "DDEATH/n/d", ""][..],
        );
        (
            kind.prop_map(|kind| format!("spBv1.0/g/{kind}")),
            prop_oneof![text, protobuf(), vec(any::<u8>(), 0..40)],
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_message_gives_sound_json_or_a_fault(messages in vec(message(), 1..5)) {
            static SYSLOG: std::sync::LazyLock<Pattern> = std::sync::LazyLock::new(|| Pattern::new("syslog").unwrap());
            let mut decoders = [
                Decoder { explode: Some("a.b".into()), ..Decoder::new(Format::Json) },
                Decoder { pattern: Some(SYSLOG.clone()), ..Decoder::new(Format::Text) },
                Decoder::new(Format::Text),
                Decoder::new(Format::Influx),
                Decoder::new(Format::Sparkplug),
            ];
            for decoder in &mut decoders {
                for (topic, payload) in &messages {
                    decoder.split(topic, payload, 0, &mut |part| if let Part::Event(event) = part {
                        assert!(serde_json::from_str::<&serde_json::value::RawValue>(event).is_ok(), "{event}");
                    });
                }
            }
        }
    }

    #[test]
    fn limits_refuse_the_whole_payload() {
        let count = |format, body: String| Decoder::new(format).count(body.as_bytes());
        assert!(matches!(count(Format::Json, "[".repeat(1 << 20)), Err(Fault::TooDeep(_))));
        for (format, line) in [(Format::Json, "{}\n"), (Format::Text, "a\n"), (Format::Influx, "m f=1\n")] {
            assert!(matches!(count(format, line.repeat(MAX_EVENTS + 1)), Err(Fault::TooMany)));
            assert_eq!(count(format, line.repeat(MAX_EVENTS)).unwrap(), (MAX_EVENTS, 0));
        }
    }

    #[test]
    fn fields_that_every_element_repeats_cannot_fill_the_memory() {
        let message = json!({"note": "x".repeat(100_000), "a": vec![0; 100_000]}).to_string();
        let mut decoder = Decoder { explode: Some("a".into()), ..Decoder::new(Format::Json) };
        assert!(matches!(decoder.count(message.as_bytes()), Err(Fault::TooWordy)));
    }
}
