//! The daemon's pipeline: from journal entries, through each stream's gate, to rules and detectors.
//!
//! It takes turns. A [`Moment`] is all that the wall clock decides about one, so the same turns from the same
//! checkpoint always give the same outputs.

mod alarms;
mod alerting;
mod autumn;
mod census;
mod checkup;
mod cooldown;
mod detection;
mod event;
mod gate;
mod guard;
mod handling;
mod inlet;
mod input;
mod learning;
mod matching;
mod moment;
mod origin;
mod outputs;
mod revising;
mod seen;
mod shifting;
mod spec;
mod timekeeping;
mod trails;
mod typing;
mod watcher;

use std::{collections::BTreeMap, sync::Arc};

use ettflow_store::latest::checkpoint::{self as stored, Checkpoint};
use ettflow_values::time::SECOND;
use indexmap::IndexMap;

use self::{
    alarms::Alarms,
    census::Census,
    detection::Detection,
    event::{Event, Gathered},
    gate::Gate,
    matching::Matching,
    origin::Earlier,
    outputs::figure,
    seen::Seen,
    spec::{DetectorSpec, Section},
};
pub use self::{
    guard::{Guard, Verdict},
    moment::{Lapses, Moment},
    outputs::{DeadLetter, Figure, Note, Outputs},
    spec::{Spec, decoder_of},
    watcher::Watcher,
};
use crate::{
    Error, Later, Reason, Result,
    decode::{
        Decoder, Message, messages,
        payload::{Fault, Part},
        sparkplug::Sparkplug,
    },
    hook::Hooks,
    slicer::Slices,
    spec::{Json, Object, time_reader},
};

/// What the caller does for us: it reads the files beside the configuration, and watches over hooks.
pub trait Host: Hooks {
    fn read(&self, file: &str) -> Result<Vec<u8>>;
    fn guard(&self) -> Arc<dyn Guard>;
}

pub struct Pipeline {
    spec: Spec,
    gates: IndexMap<String, Gate>,
    /// One for each gate, in their order.
    decoders: Vec<Decoder>,
    matchings: IndexMap<String, Matching>,
    detections: IndexMap<String, Detection>,
    counts: BTreeMap<Figure, u64>,
    /// Those of streams, which are set as events come.
    gauges: BTreeMap<Figure, f64>,
}

impl Pipeline {
    /// Builds what a spec describes, with whatever state in a checkpoint still fits it.
    pub fn new(
        spec: Spec,
        host: &dyn Host,
        earlier: Option<Checkpoint>,
        outputs: &mut Outputs,
    ) -> Result<Self> {
        let Checkpoint { spec: then, state } =
            earlier.unwrap_or(Checkpoint { spec: Object::new(), state: stored::State::default() });
        Self::build(spec, host, (&then, state), false, outputs)
    }

    /// The pipeline that a checkpoint was taken of. Only its hooks are read from their files.
    pub fn resume(Checkpoint { spec, state }: Checkpoint, host: &dyn Host) -> Result<Self> {
        Self::build(Spec::stored(&spec)?, host, (&spec, state), true, &mut Outputs::default())
    }

    fn build(
        spec: Spec,
        host: &dyn Host,
        (then, mut state): (&Object, stored::State),
        is_exact: bool,
        outputs: &mut Outputs,
    ) -> Result<Self> {
        let (mut gates, mut matchings, mut detections) = (IndexMap::new(), IndexMap::new(), IndexMap::new());
        let mut decoders = Vec::new();
        for (name, stream) in &spec.streams {
            let sparkplug = Sparkplug::restore(state.nodes.remove(name).unwrap_or_default());
            decoders.push(Decoder { sparkplug, ..stream.decoder() });
            let mut gate = Gate::new(name, stream.clone())?;
            gate.seen =
                Seen::restore(state.seen.remove(name).filter(|_| !stream.id.is_empty()).unwrap_or_default())?;
            gate.census = Census::new(state.carried.remove(name).unwrap_or_default());
            gate.autumn = state.autumns.remove(name).unwrap_or_default();
            gates.insert(name.clone(), gate);
        }
        for (name, rules) in &spec.rules {
            let earlier = (state.rules.remove(name).unwrap_or_default(), is_exact);
            let matching = Matching::new(name, rules, &spec.streams, host, earlier, outputs);
            matchings.insert(name.clone(), matching.map_err(|error| error.within(format!("rules.{name}")))?);
        }
        for (name, detector) in &spec.detectors {
            let (source, state) = state.detectors.remove(name).unzip();
            let then = then.get("detectors").and_then(|all| DetectorSpec::stored(&all[name]).ok());
            let earlier =
                (source.unwrap_or_default(), state.map(|state| Earlier { spec: then, state, is_exact }));
            let detection =
                Detection::new(name, detector, (&spec.streams, &matchings), host, earlier, outputs);
            let detection = detection.map_err(|error| error.within(format!("detectors.{name}")))?;
            for gate in gates.values_mut().filter(|gate| detection.inlet.inputs.contains_key(&gate.name)) {
                gate.keys.splice(..0, detection.inlet.keys.clone());
            }
            detections.insert(name.clone(), detection);
        }
        let counts = state.counts.into_iter().collect();
        let mut this = Self { spec, gates, decoders, matchings, detections, counts, gauges: BTreeMap::new() };
        for name in Vec::from_iter(this.gates.keys().cloned()) {
            let inputs = this.inlets().filter_map(|inlet| inlet.inputs.get(&name));
            let named: Vec<_> = inputs.flat_map(|input| input.named()).cloned().collect();
            let Gate { census, spec, .. } = &mut this.gates[&name];
            census.expect(named.into_iter().chain(spec.own_fields().cloned()), spec);
        }
        Ok(this)
    }

    /// Every count that it can have. Prometheus sees no rise in one that appears at 1.
    pub fn counters(&self) -> Vec<Figure> {
        let mut all = Vec::new();
        for stream in self.gates.keys() {
            all.extend(["events", "duplicates"].map(|name| figure(&[name, stream])));
            all.extend(gate::BAD_CLOCKS.map(|(reason, _)| figure(&["bad_clock", stream, reason])));
        }
        for inlet::Inlet { name, inputs, .. } in self.inlets() {
            all.extend(inputs.keys().map(|stream| figure(&["late_events", stream, name])));
            all.extend(
                ["skipped_events", "keys_forgotten", "alerts_suppressed", "alarms"]
                    .map(|count| figure(&[count, name])),
            );
        }
        for stream in self.gates.keys().chain(self.inlets().flat_map(|inlet| inlet.inputs.keys())) {
            all.extend(Reason::ALL.map(|reason| figure(&["dead_letters", stream, reason.name()])));
        }
        for name in self.matchings.keys() {
            all.extend([figure(&["alerts", name, "rule"]), figure(&["partial_matches_dropped", name])]);
        }
        for name in self.detections.keys() {
            all.extend(["sequence", "anomaly"].map(|kind| figure(&["alerts", name, kind])));
        }
        all
    }

    /// Takes in journal entries, each with the arrival of its first message, and lets time pass.
    pub fn turn(&mut self, entries: &[(i64, &[u8])], mut moment: Moment) -> Result<Outputs> {
        let mut outputs = Outputs { is_ahead: moment.is_last, ..Outputs::default() };
        let all = entries
            .iter()
            .flat_map(|&(arrival, entry)| messages(arrival, entry))
            .map(|message| Ok((message?, false)));
        let arrived = self.admit(all, &mut moment, None, &mut outputs)?;
        for (stream, rows) in &arrived {
            let lag = rows.times.last().map_or(0, |&last| moment.now.saturating_sub(last));
            for (name, nanos) in [("last_event_seconds", moment.now), ("stream_lag_seconds", lag)] {
                self.gauges.insert(figure(&[name, stream]), nanos as f64 / SECOND as f64);
            }
        }
        self.feed(&arrived, &moment, None, &mut outputs)?;
        Ok(self.counted(outputs))
    }

    /// Handles numbered dead letters as if they had just come, each only where it failed.
    pub fn replay(&mut self, letters: &[(u64, DeadLetter)], now: i64, lapses: Lapses) -> Result<Outputs> {
        let (mut outputs, mut by_source) = (Outputs::default(), IndexMap::<_, Vec<_>>::new());
        for (number, letter) in letters.iter().filter(|(_, letter)| self.can_replay(letter)) {
            by_source.entry(letter.source.as_deref()).or_default().push(letter);
            outputs.replayed.push(*number);
        }
        let mut moment =
            Moment { now, unheard: self.gates.keys().cloned().collect(), lapses, ..Moment::default() };
        for (source, letters) in by_source {
            let (sent, produced): (Vec<_>, Vec<_>) =
                letters.into_iter().partition(|letter| self.gates.contains_key(&letter.stream));
            let sent = sent.into_iter().map(|letter| {
                let DeadLetter { stream, topic, payload, .. } = letter;
                Ok((Message { cut: false, stream, topic, payload, arrival: now }, letter.is_decoded()))
            });
            let mut arrived = self.admit(sent, &mut moment, source, &mut outputs)?;
            arrived.extend(as_produced(&produced, now)?);
            self.feed(&arrived, &moment, source, &mut outputs)?;
        }
        Ok(self.counted(outputs))
    }

    fn can_replay(&self, DeadLetter { stream, reason, source, .. }: &DeadLetter) -> bool {
        let is_read_by = |source: &String| {
            self.inlets().any(|inlet| inlet.name == *source && inlet.inputs.contains_key(stream))
        };
        reason != Reason::TooLarge.name()
            && source.as_ref().map_or(self.gates.contains_key(stream), is_read_by)
    }

    /// Each stream's new events, from messages and whether each was decoded before.
    /// With `only`, they are replayed for that one source.
    fn admit<'a>(
        &mut self,
        messages: impl Iterator<Item = Result<(Message<'a>, bool)>>,
        moment: &mut Moment,
        only: Option<&str>,
        outputs: &mut Outputs,
    ) -> Result<Slices> {
        let (mut opened, now) = (vec![false; self.gates.len()], moment.steady());
        for message in messages {
            let (Message { cut, stream, topic, payload, arrival }, is_decoded) = message?;
            let Some((at, _, gate)) = self.gates.get_full_mut(stream) else {
                outputs.reject(
                    (stream, topic, payload),
                    Reason::UnknownStream,
                    "its stream is no longer in the configuration",
                    only,
                );
                continue;
            };
            if !std::mem::replace(&mut opened[at], true) {
                gate.open(now);
            }
            let mut take = |part: Part| match part {
                Part::Event(payload) => {
                    gate.admit(Event { payload, topic, time: arrival }, now, only, outputs)
                }
                Part::Bad(sent, fault) => {
                    outputs.reject((stream, topic, sent), fault.reason(), &fault.to_string(), only)
                }
            };
            let decoder = &mut self.decoders[at];
            if cut {
                take(Part::Bad(payload, Fault::TooLarge))
            } else if is_decoded {
                decoder.split_again(topic, payload, arrival, &mut take)
            } else {
                decoder.split(topic, payload, arrival, &mut take)
            }
            outputs.requests.extend(decoder.sparkplug.requests.drain(..).filter(|_| gate.spec.rebirth));
            if let Some(time) = gate.own_time().filter(|&time| moment.is_catching_up && time < arrival) {
                let latest = moment.landmarks.last().map_or(time, |&(_, latest)| latest.max(time));
                moment.landmarks.push((arrival, latest));
            }
        }
        let gates = self.gates.iter_mut().zip(opened).filter(|&(_, is_open)| is_open);
        let admitted = gates.map(|((name, gate), _)| (name.clone(), gate.close(only.is_some(), outputs)));
        Ok(admitted.filter(|(_, rows)| !rows.times.is_empty()).collect())
    }

    /// Rules come first, as detectors may read what they produce.
    fn feed(
        &mut self,
        arrived: &Slices,
        moment: &Moment,
        only: Option<&str>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let nothing = Slices::new();
        let arrived_for = |name: &str| if only.is_none_or(|only| only == name) { arrived } else { &nothing };
        for (name, matching) in &mut self.matchings {
            matching.turn(arrived_for(name), moment, outputs)?;
        }
        for (name, detection) in &mut self.detections {
            detection.turn(arrived_for(name), moment, &self.matchings, outputs)?;
        }
        Ok(())
    }

    fn counted(&mut self, mut outputs: Outputs) -> Outputs {
        std::mem::take(&mut outputs.counts)
            .into_iter()
            .for_each(|(figure, more)| *self.counts.entry(figure).or_default() += more);
        outputs
    }

    fn inlets(&self) -> impl Iterator<Item = &inlet::Inlet> {
        self.matchings
            .values()
            .map(|matching| &matching.inlet)
            .chain(self.detections.values().map(|detection| &detection.inlet))
    }

    /// What is read of a stream's events: each field with whether it is a name, and whether a hook may read any.
    pub fn needs(&self, stream: &str) -> (Vec<(String, bool)>, bool) {
        let inputs = || self.inlets().filter_map(|inlet| inlet.inputs.get(stream));
        (inputs().flat_map(input::Input::paths).collect(), inputs().any(input::Input::has_hook))
    }

    pub fn watcher(&mut self, name: &str) -> Result<&mut Watcher> {
        let unknown = || Error::Option(format!("there is no detector {name}"));
        self.detections.get_mut(name).map(|detection| &mut detection.watcher).ok_or_else(unknown)
    }

    /// Every active alarm, as JSON.
    pub fn alarms(&self) -> Vec<String> {
        let of_rules = self.matchings.values().map(|matching| &matching.matcher.alarms);
        let all =
            of_rules.chain(self.detections.values().map(|detection| &detection.watcher.alerting.alarms));
        all.flat_map(Alarms::active).map(|alarm| alarm.to_string()).collect()
    }

    /// Clears an alarm whose cause will not end by itself, as that of a machine that was taken away.
    pub fn clear_alarm(
        &mut self,
        source: &str,
        key: Option<&str>,
        output: &str,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let alarms = match self.matchings.get_mut(source) {
            Some(matching) => &mut matching.matcher.alarms,
            None => &mut self.watcher(source)?.alerting.alarms,
        };
        alarms.dismiss(key, output, outputs);
        Ok(())
    }

    /// The counts and the gauges.
    pub fn figures(&self) -> Vec<(Figure, f64)> {
        let mut figures: Vec<_> = self
            .counts
            .iter()
            .map(|(figure, &count)| (figure.clone(), count as f64))
            .chain(self.gauges.clone())
            .collect();
        let mut add = |gauge: &str, name: &str, value| figures.push((figure(&[gauge, name]), value));
        for inlet in self.inlets() {
            inlet.gauges().for_each(|(gauge, value)| add(gauge, &inlet.name, value));
        }
        for (name, Matching { matcher, .. }) in &self.matchings {
            add("partial_matches", name, matcher.partial_matches() as f64);
            add("live_keys", name, matcher.rules.engine().keys() as f64);
        }
        for (name, detection) in &self.detections {
            add("live_keys", name, detection.watcher.detector.transducer.live_keys() as f64);
        }
        figures
    }

    /// Apart from the other figures, as it visits every key.
    pub fn count_tokens(&mut self) {
        for (name, detection) in &self.detections {
            let tokens: u64 =
                detection.watcher.detector.transducer.states().iter().map(|state| state.tokens).sum();
            self.gauges.insert(figure(&["tokens", name]), tokens as f64);
        }
    }

    /// What only words can say of each detector and set of rules.
    pub fn summaries(&self) -> Json {
        let rules = self.matchings.iter().map(|(name, matching)| (name.clone(), matching.summary()));
        rules
            .chain(
                self.detections.iter().map(|(name, detection)| (name.clone(), detection.watcher.summary())),
            )
            .collect()
    }

    /// A checkpoint of the state as it is now. This part is quick, and turns may go on during the rest.
    pub fn save(&self) -> Result<Later<Checkpoint>> {
        fn all<T>(parts: Vec<(String, Later<T>)>) -> Result<BTreeMap<String, T>> {
            parts.into_iter().map(|(name, part)| Ok((name, part()?))).collect()
        }
        let rules = self
            .matchings
            .iter()
            .map(|(name, each)| Ok((name.clone(), each.save()?)))
            .collect::<Result<_>>()?;
        let detectors = self
            .detections
            .iter()
            .map(|(name, each)| Ok((name.clone(), each.save()?)))
            .collect::<Result<_>>()?;
        let seen = self.gates.iter().map(|(name, gate)| (name.clone(), gate.seen.store())).collect();
        let carried = self
            .gates
            .iter()
            .map(|(name, gate)| (name.clone(), gate.census.carried.iter().cloned().collect()))
            .collect();
        let autumns = self.gates.iter().map(|(name, gate)| (name.clone(), gate.autumn.clone())).collect();
        let nodes =
            self.gates.keys().cloned().zip(self.decoders.iter().map(|it| it.sparkplug.store())).collect();
        let (spec, counts) = (self.spec.clone(), self.counts.clone().into_iter().collect());
        Ok(Box::new(move || {
            Ok(Checkpoint {
                spec: spec.written(),
                state: stored::State {
                    counts,
                    seen,
                    carried,
                    autumns,
                    nodes,
                    rules: all(rules)?,
                    detectors: all(detectors)?,
                },
            })
        }))
    }
}

/// Dead letters of streams that rules produce, as the events that they were.
fn as_produced(letters: &[&DeadLetter], now: i64) -> Result<Slices> {
    let (reader, mut streams) = (time_reader("s", &None, "UTC")?, IndexMap::<_, Gathered>::new());
    for letter in letters {
        let payload = &*String::from_utf8_lossy(&letter.payload);
        let row: Json = serde_json::from_str(payload).unwrap_or_default();
        let written = row[crate::rules::TIME_COLUMN].as_str().and_then(|time| reader.read_text(time).ok()?);
        let time = written.and_then(|written| reader.place_near(written, now).ok()).unwrap_or(now);
        streams.entry(letter.stream.clone()).or_default().push(Event { payload, topic: "", time });
    }
    Ok(streams.into_iter().map(|(stream, gathered)| (stream, gathered.finish())).collect())
}
