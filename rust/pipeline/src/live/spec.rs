//! The sections of the daemon's configuration that decide what events lead to. They hold no secret.
//!
//! docs/configuration.md says what each key means.

use ettflow_ett::Transducer;
use ettflow_values::{
    time::{DAY, SECOND, TimeReader},
    wording::quoted,
};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    alarms::{Policy, Severities},
    event::OWN_FIELDS,
};
use crate::{
    Error, Result,
    classify::Symbol,
    decode::{Decoder, Format, Pattern, TIME, Topic, sparkplug},
    detector::{self, Mode},
    rules::{Limit, TIME_COLUMN},
    spec::{
        Declared, Duration, HookName, Json, Name, Names, Object, Setting, Whole, object, refuse_unknown,
        time_reader, wrong,
    },
    steps::Preprocess,
};

choice! {
    pub enum Clock { "live" => Live, "recorded" => Recorded }
}

options! {
    pub struct StreamSpec {
        topics: Vec<Topic> = [],
        except_topics: Vec<Topic> = [],
        retained: bool = false,
        format: Format = "json",
        pattern: Option<Pattern>,
        explode: Option<String>,
        rebirth: bool = false,
        fields: IndexMap<String, String> = {},
        time: Option<String>,
        time_unit: String = "s",
        time_format: Option<String>,
        timezone: String = "UTC",
        clock: Clock = "live",
        lateness: Duration = "1s",
        idle_after: Option<Duration>,
        max_ahead: Duration = "1m",
        max_behind: Duration = "1m",
        id: Vec<String> = [],
        id_window: Duration = "1h",
        preprocess: Option<Steps>,
        classifier: Option<Code>,
        text: Vec<String> = [],
    }
}

options! {
    /// How the daemon runs a detector.
    pub struct Running {
        streams: Names,
        model: Option<String>,
        mode: Option<Mode>,
        learn_for: Option<Duration>,
        teach: Vec<Lesson> = [],
        threshold: Whole = 0,
        rare_below: Whole = 0,
        cooldown: Duration = "0s",
        severity: Severities = "warning",
        clear_after: Duration = "15m",
        cleared_by: IndexMap<String, Vec<String>> = {},
        forget_after: Duration = "30d",
        classifier: Option<Code>,
        preprocess: Option<Steps>,
    }
}

options! {
    pub struct Lesson {
        sequence: Vec<Name>,
        output: Name,
    }
}

options! {
    pub struct RulesSpec {
        file: String,
        key: Option<String>,
        cooldown: Duration = "0s",
        severity: Severities = "warning",
        clear_after: Duration = "15m",
        cleared_by: IndexMap<String, Vec<String>> = {},
        max_partial_matches: Limit = 200_000,
        max_keys: Limit = (crate::limits::GATEWAY_KEYS),
        forget_after: Duration = "30d",
    }
}

#[derive(Clone, Debug)]
pub struct DetectorSpec {
    pub running: Running,
    /// Any of the detector's own options, in place of the model's.
    pub overrides: Object,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub streams: IndexMap<String, StreamSpec>,
    pub detectors: IndexMap<String, DetectorSpec>,
    pub rules: IndexMap<String, RulesSpec>,
}

/// One table of the configuration, such as `[streams.NAME]`.
pub trait Section: Sized {
    fn keys() -> Vec<&'static str>;
    fn of(given: Object) -> Result<Self>;
    fn written(&self) -> Json;

    /// From a checkpoint, which may have keys that a later release has retired.
    fn stored(given: &Json) -> Result<Self> {
        let mut given = object(given, "it")?.clone();
        given.retain(|key, _| Self::keys().contains(&key.as_str()));
        Self::of(given)
    }

    fn configured(given: &Json) -> Result<Self> {
        refuse_unknown("key", object(given, "it")?, &Self::keys())?;
        Self::stored(given)
    }
}

impl Spec {
    pub fn configured(given: &Object) -> Result<Self> {
        Ok(Self {
            streams: sections(given, "streams", Section::configured)?,
            detectors: sections(given, "detectors", Section::configured)?,
            rules: sections(given, "rules", Section::configured)?,
        })
    }

    pub(super) fn stored(given: &Object) -> Result<Self> {
        Ok(Self {
            streams: sections(given, "streams", Section::stored)?,
            detectors: sections(given, "detectors", Section::stored)?,
            rules: sections(given, "rules", Section::stored)?,
        })
    }

    /// With every default filled in, and each value in its one spelling.
    pub fn written(&self) -> Object {
        fn all(sections: &IndexMap<String, impl Section>) -> Json {
            sections.iter().map(|(name, section)| (name.clone(), section.written())).collect()
        }
        let groups = [
            ("streams", all(&self.streams)),
            ("detectors", all(&self.detectors)),
            ("rules", all(&self.rules)),
        ];
        groups.into_iter().map(|(group, sections)| (group.to_owned(), sections)).collect()
    }
}

fn sections<T>(spec: &Object, group: &str, read: fn(&Json) -> Result<T>) -> Result<IndexMap<String, T>> {
    let section = |(name, given): (&String, &Json)| {
        Ok((name.clone(), read(given).map_err(|error| error.within(format!("{group}.{name}")))?))
    };
    spec.get(group).map(|all| object(all, group)).transpose()?.into_iter().flatten().map(section).collect()
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Option(otherwise.to_owned())) }
}

impl StreamSpec {
    pub fn reader(&self) -> Result<TimeReader> {
        time_reader(&self.time_unit, &self.time_format, &self.timezone)
    }

    pub fn decoder(&self) -> Decoder {
        let (pattern, explode) = (self.pattern.clone(), self.explode.clone());
        Decoder { pattern, explode, is_live: self.clock == Clock::Live, ..Decoder::new(self.format) }
    }

    pub fn idle_after(&self) -> i64 {
        self.idle_after.as_ref().map_or(self.lateness.nanos.max(5 * SECOND), |after| after.nanos)
    }

    /// Whether its times come from devices' clocks as they run.
    pub fn is_clocked(&self) -> bool {
        self.time.is_some() && self.clock == Clock::Live
    }

    pub fn topic_fields(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().flat_map(Topic::fields).map(|(_, name)| name)
    }

    /// The fields that hooks get as text, whatever they hold.
    pub fn text_fields(&self) -> impl Iterator<Item = &str> {
        self.text.iter().map(String::as_str).chain(self.topic_fields())
    }

    /// The fields that its own keys name.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        let named = self.time.iter().chain(&self.id).chain(self.fields.values()).chain(self.fields.keys());
        named.map(String::as_str).chain(self.topic_fields())
    }

    /// Those of them that its events must bring.
    pub fn own_fields(&self) -> impl Iterator<Item = &String> {
        self.time.iter().chain(&self.id).chain(self.fields.keys())
    }

    /// Its steps and hooks, and then its classifier. With `only_changes`, what a birth repeats is dropped first.
    pub fn steps(&self, only_changes: bool) -> Result<Preprocess> {
        let steps =
            self.preprocess.as_ref().map(|steps| Vec::<Json>::read(&steps.0, "preprocess")).transpose()?;
        let classifier = self.classifier.as_ref().map(|code| json!({"classifier": code.write()}));
        let changes = (only_changes && self.format == Format::Sparkplug)
            .then(|| json!({"type": "keep", "column": sparkplug::CHANGED, "values": [true]}));
        Preprocess::read(
            &changes.into_iter().chain(steps.into_iter().flatten()).chain(classifier).collect(),
            "preprocess",
        )
    }
}

impl Section for StreamSpec {
    fn keys() -> Vec<&'static str> {
        Self::names()
    }

    fn of(mut given: Object) -> Result<Self> {
        if given.get("pattern").is_some_and(Json::is_string) {
            given.entry("format").or_insert(Format::Text.write());
        }
        if given.get("format").is_some_and(|format| *format == "influx" || *format == "sparkplug") {
            given.entry("time").or_insert(TIME.into());
        }
        let stream = Self::read(&given.into(), "it")?;
        stream.reader()?;
        require(
            stream.pattern.is_none() || stream.format == Format::Text,
            r#"pattern is for format = "text""#,
        )?;
        require(
            stream.explode.is_none() || stream.format == Format::Json,
            r#"explode is for format = "json""#,
        )?;
        require(
            !stream.rebirth || stream.format == Format::Sparkplug,
            r#"rebirth is for format = "sparkplug""#,
        )?;
        if let Some(own) = stream.named_fields().find(|name| OWN_FIELDS.contains(name)) {
            return Err(Error::Option(format!(
                "the daemon keeps the field name {} for itself: send another",
                quoted(own)
            )));
        }
        require(stream.lateness.nanos <= 3650 * DAY, "lateness must be at most ten years")?;
        let needs_time = r#"clock = "recorded" needs time, the field that holds each event's time"#;
        require(stream.clock == Clock::Live || stream.time.is_some(), needs_time).map(|()| stream)
    }

    fn written(&self) -> Json {
        Self { idle_after: Some(Duration::of(self.idle_after())), ..self.clone() }.write()
    }
}

/// That of a stream's section, with nothing learned from its messages.
pub fn decoder_of(stream: &Json) -> Result<Decoder> {
    Ok(StreamSpec::configured(stream)?.decoder())
}

const FORGET_AFTER: &str = "forget_after must be a second or more";

impl Section for RulesSpec {
    fn keys() -> Vec<&'static str> {
        Self::names()
    }

    fn of(given: Object) -> Result<Self> {
        let rules = Self::read(&given.into(), "it")?;
        require(rules.forget_after.nanos >= SECOND, FORGET_AFTER).map(|()| rules)
    }

    fn written(&self) -> Json {
        self.write()
    }
}

impl Section for DetectorSpec {
    /// The daemon never refuses a late event, so `late` is not among them.
    fn keys() -> Vec<&'static str> {
        let running = Running::names();
        let own =
            detector::Options::names().into_iter().filter(|name| *name != "late" && !running.contains(name));
        own.chain(running.iter().copied()).collect()
    }

    fn of(given: Object) -> Result<Self> {
        let (running, own): (Object, Object) =
            given.into_iter().partition(|(key, _)| Running::names().contains(&key.as_str()));
        let running = Running::read(&running.into(), "it")?;
        require(!running.streams.is_empty(), "streams must name at least one")?;
        require(running.forget_after.nanos >= SECOND, FORGET_AFTER)?;
        let follows = r#"with learn_for, mode is what follows the learning: "monitor" or "detect""#;
        require(running.learn_for.is_none() || running.mode != Some(Mode::Learn), follows)?;
        let overrides = own
            .into_iter()
            .map(|(key, value)| detector::Options::respell(&key, &value).map(|value| (key, value)));
        Ok(Self { running, overrides: overrides.collect::<Result<_>>()? })
    }

    fn written(&self) -> Json {
        self.running.to_object().into_iter().chain(self.overrides.clone()).collect()
    }
}

impl Running {
    /// What it does once any `learn_for` is over. A model that has no output has nothing to detect.
    pub fn mode(&self, model: &Transducer) -> Mode {
        let knows_the_norm = !model.is_empty() && model.outputs().next().is_none();
        self.mode.unwrap_or(if self.learn_for.is_some() || knows_the_norm {
            Mode::Monitor
        } else {
            Mode::Detect
        })
    }

    pub fn policy(&self) -> Policy {
        let Self { severity, clear_after, cleared_by, cooldown, .. } = self.clone();
        Policy { severity, clear_after, cleared_by, cooldown }
    }
}

impl RulesSpec {
    pub fn policy(&self) -> Policy {
        let Self { severity, clear_after, cleared_by, cooldown, .. } = self.clone();
        Policy { severity, clear_after, cleared_by, cooldown }
    }
}

impl DetectorSpec {
    /// Whether the two give one model, if their model files are the same.
    pub fn defines_same_model(&self, other: &Self) -> bool {
        let agrees = |name| {
            self.overrides.get(name).unwrap_or(&Json::Null)
                == other.overrides.get(name).unwrap_or(&Json::Null)
        };
        self.running.teach == other.running.teach
            && ["key", "symbol", "label", "reuse_states", "by"].into_iter().all(agrees)
    }
}

/// In a configuration, a hook is its name alone, such as "hooks.py:classify".
fn with_hook(given: &Json) -> Json {
    given.as_str().map_or_else(|| given.clone(), |name| HookName(name.to_owned()).write())
}

/// A hook, or the options of a classifier that is built in.
#[derive(Clone, Debug, PartialEq)]
pub struct Code(Symbol);

impl Setting for Code {
    fn read(given: &Json, name: &str) -> Result<Self> {
        if !given.is_string() && !given.is_object() {
            return Err(wrong(name, r#"a hook such as "hooks.py:classify", or a table with a type"#, given));
        }
        Symbol::read(&with_hook(given), name).map(Self)
    }

    fn write(&self) -> Json {
        self.0.write()
    }
}

/// A list of hooks and built-in steps, or one alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps(Json);

impl Steps {
    /// For rows whose times are in this column.
    pub fn timed_by(&self, time: &str) -> Result<Preprocess> {
        let step = |given: &Json| {
            let mut step = with_hook(given);
            if let Some(window) = step.as_object_mut().filter(|_| given["type"] == "predicate_window") {
                window.insert("time".into(), time.into());
                window.entry("late").or_insert("retime".into());
            }
            step
        };
        Preprocess::read(
            &self.0.as_array().map_or_else(|| step(&self.0), |steps| steps.iter().map(step).collect()),
            "preprocess",
        )
    }
}

impl Setting for Steps {
    fn read(given: &Json, _: &str) -> Result<Self> {
        let steps = Self(given.clone()).timed_by(TIME_COLUMN)?;
        Ok(Self(if steps.steps.is_empty() { json!([]) } else { steps.write() }))
    }

    fn write(&self) -> Json {
        self.0.clone()
    }
}
