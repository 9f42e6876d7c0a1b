//! Runs one detector over its streams.

use std::collections::BTreeMap;

use arrow_array::Array;
use ettflow_ett::Monitoring;
use ettflow_rules::Type;
use ettflow_store::latest::checkpoint as stored;
use ettflow_values::{shift::Shift, time::iso};
use indexmap::IndexMap;
use serde_json::json;

use super::{
    Host, Moment,
    alerting::Alerting,
    event::Event,
    inlet::{Inlet, Target},
    input::{Input, Wanted, parts_of, save_parts},
    learning::Learning,
    matching::{Matching, Produced},
    origin::{Earlier, Origin},
    outputs::Outputs,
    spec::{DetectorSpec, Running, StreamSpec},
    timekeeping::Pace,
    typing::Typing,
};
use crate::{
    Error, Later, Pass, Reason, Result,
    detector::{Call, Detector, Events, Mode},
    rules::TIME_COLUMN,
    slicer::Slices,
    spec::{Json, Name},
    steps::{Chain, Preprocess, STREAM_COLUMN},
    table::{Column, Streams, Table},
};

/// By stream, the time before which it will bring no more events.
type Promises = BTreeMap<String, i64>;

pub struct Detection {
    pub inlet: Inlet,
    pub watcher: Watcher,
    /// The streams that it reads from rules, under its own names for them.
    derived: Vec<(String, Produced)>,
    /// The watermark of the rules behind each of those.
    promised: BTreeMap<String, i64>,
    model_file: Option<stored::Digest>,
    /// The file of the earlier detector, if a changed configuration has replaced it.
    pub displaced: Option<Vec<u8>>,
}

/// A detector with what the daemon adds to it.
pub struct Watcher {
    name: String,
    running: Running,
    pub detector: Detector,
    /// The section's `preprocess`.
    chain: Chain,
    learning: Learning,
    alerting: Alerting,
    /// Steps and classifiers may give no symbol on purpose. A message that merely lacks the field is a fault.
    expects_symbols: bool,
    /// While it monitors them, the rows as they were before any step.
    given: Vec<Table>,
}

impl Detection {
    pub fn new(
        name: &str,
        spec: &DetectorSpec,
        (streams, matchings): (&IndexMap<String, StreamSpec>, &IndexMap<String, Matching>),
        host: &dyn Host,
        (mut source, earlier): (stored::Source, Option<Earlier>),
    ) -> Result<Self> {
        let running = &spec.running;
        let own: IndexMap<_, _> =
            running.streams.iter().filter_map(|name| streams.get_key_value(name)).collect();
        let derived = running.streams.iter().filter(|name| !streams.contains_key(*name));
        let derived = derived
            .map(|name| Ok((name.clone(), Produced::named(name, streams, matchings)?)))
            .collect::<Result<Vec<_>>>()?;
        let origin = Origin::new(spec, &own.values().copied().collect::<Vec<_>>(), host, earlier.as_ref())?;

        let produced = derived.iter().flat_map(|(_, produced)| produced.fields(matchings));
        let text = produced.filter(|field| field.ty == Type::String).map(|field| &*field.name);
        let text = text
            .chain(own.values().flat_map(|stream| stream.text_fields()))
            .chain(origin.options.key.iter().map(String::as_str));
        let typing = Typing::new(host, text);
        let (model_file, goes_on) = (origin.model_file.clone(), origin.goes_on);
        let mut watcher = Watcher::new(name, running, origin.build(spec, &typing)?, &typing)?;
        let (promised, displaced) =
            earlier.map(|earlier| watcher.take_on(earlier, goes_on)).transpose()?.unwrap_or_default();

        let (mut inputs, mut names) = (Vec::new(), watcher.names());
        let own = own.into_iter().map(|(name, stream)| (name, Some(stream), None));
        for (name, stream, patience) in
            own.chain(derived.iter().map(|(name, produced)| (name, None, Some(produced.patience(matchings)))))
        {
            let input = Input::new(
                name,
                stream,
                watcher.wanted(),
                &typing,
                source.inputs.remove(name).unwrap_or_default(),
            )?;
            watcher.expects_symbols &= input.chain.is_empty();
            names.extend(input.chain.names_read());
            inputs.push((name.clone(), input, patience));
        }
        let field_types = typing.finish(names, std::mem::take(&mut source.field_types));
        let mut inlet = Inlet::new(name, inputs, (field_types, host), &running.forget_after, &source)?;
        inlet.keys = watcher.detector.options.key.to_vec();
        Ok(Self { inlet, watcher, derived, promised, model_file, displaced })
    }

    pub fn turn(
        &mut self,
        arrived: &Slices,
        moment: &Moment,
        matchings: &IndexMap<String, Matching>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (mut arrived, mut moment) = (arrived.clone(), moment.clone());
        if let Some((_, produced)) = self.derived.first().filter(|_| self.inlet.pace() == Pace::Derived) {
            for &shift in &matchings[produced.rules].inlet.shifts {
                self.inlet.shift(&mut self.watcher, shift, outputs)?;
            }
        }
        for (name, produced) in &self.derived {
            let rules = &matchings[produced.rules].inlet;
            arrived.extend(produced.events(matchings).map(|rows| (name.clone(), rows)));
            if let Some(reached) =
                rules.slicer.watermark().filter(|reached| self.promised.get(name) != Some(reached))
            {
                self.promised.insert(name.clone(), reached);
                self.inlet.slicer.promise(name, reached, moment.now)?;
            }
            if rules.slicer.buffered() > 0
                || moment.unheard.iter().any(|stream| rules.inputs.contains_key(stream))
            {
                moment.unheard.push(name.clone());
            }
        }
        let step = self.inlet.begin(&moment);
        self.watcher.learning.follow_clock(step);
        if self.watcher.mode() == Mode::Learn
            && arrived.iter().any(|(stream, _)| self.inlet.is_clocked(stream))
        {
            self.watcher.learning.hear(moment.now);
        }
        self.inlet.turn(&mut self.watcher, &arrived, (&moment, step), outputs)
    }

    pub fn save(&self) -> Result<Later<(stored::Source, stored::Detection)>> {
        let Watcher { detector, chain, learning, alerting, .. } = &self.watcher;
        let (source, detector, chain) = (self.inlet.save()?, detector.save()?, save_parts(chain)?);
        let state = stored::Detection {
            model_file: self.model_file.clone(),
            trails: alerting.trails.store(),
            alerted: alerting.store_alerted(),
            promised: self.promised.clone(),
            mode: self.watcher.mode().name().to_owned(),
            learning: learning.store(),
            ..stored::Detection::default()
        };
        Ok(Box::new(|| {
            Ok((source()?, stored::Detection { detector: detector()?, chain: chain()?, ..state }))
        }))
    }
}

impl Watcher {
    fn new(name: &str, running: &Running, detector: Detector, typing: &Typing) -> Result<Self> {
        if detector
            .options
            .silent_after
            .as_ref()
            .is_some_and(|after| after.nanos >= running.forget_after.nanos)
        {
            return Err(Error::Option(
                "silent_after must be shorter than forget_after, which frees the key".into(),
            ));
        }
        let time = detector.options.time.clone().unwrap_or_default();
        let steps = running
            .preprocess
            .as_ref()
            .map_or_else(|| Ok(Preprocess::default()), |steps| steps.timed_by(&time))?;
        let chain = Chain::new(&steps, Some((time, detector.reader.clone())), typing)?
            .followed_by(detector.needs(Mode::Learn, false));
        Ok(Self {
            name: name.to_owned(),
            running: running.clone(),
            learning: Learning::new(
                running.learn_for.as_ref().map(|span| span.nanos),
                stored::Learning::default(),
            ),
            alerting: Alerting::new(
                name,
                detector.presenter(),
                running.cooldown.nanos,
                stored::Trails::default(),
                Vec::new(),
            ),
            expects_symbols: detector.options.symbol.column().is_some()
                && chain.is_empty()
                && detector.chain(Mode::Learn).is_empty(),
            detector,
            chain,
            given: Vec::new(),
        })
    }

    /// Takes on the state around the detector. Gives the promises, and the earlier file if it does not go on.
    fn take_on(&mut self, earlier: Earlier, goes_on: bool) -> Result<(Promises, Option<Vec<u8>>)> {
        if goes_on {
            self.learning = Learning::new(
                self.running.learn_for.as_ref().map(|span| span.nanos),
                earlier.state.learning.clone(),
            );
            if !earlier.was_in(self.mode()) {
                self.detector.reset_tokens();
            }
        }
        let stored::Detection { detector, chain, trails, alerted, promised, .. } = earlier.state;
        self.chain.adopt(parts_of(chain))?;
        self.alerting = Alerting::new(
            &self.name,
            self.detector.presenter(),
            self.running.cooldown.nanos,
            trails,
            alerted,
        );
        Ok((promised, (!goes_on).then_some(detector)))
    }

    fn wanted(&self) -> Wanted {
        let (options, mut needs) =
            (&self.detector.options, self.chain.needs(self.detector.needs(Mode::Learn, false), false));
        // An event's time comes from its stream, and so does the name of one stream among several.
        needs.retain(|need| {
            Some(&need.name) != options.time.as_ref()
                && (need.name != STREAM_COLUMN || self.running.streams.len() == 1)
        });
        let end = options.end.clone().map(|end| (end, self.detector.reader.clone()));
        Wanted { needs, has_hook: self.chain.has_hook() || self.detector.has_hook(), end }
    }

    /// The columns that are read as names.
    fn names(&self) -> Vec<String> {
        let own = self
            .detector
            .needs(Mode::Learn, true)
            .into_iter()
            .filter(|need| need.is_text)
            .map(|need| need.name);
        own.chain(self.chain.names_read()).collect()
    }

    fn mode(&self) -> Mode {
        if self.learning.is_under_way() { Mode::Learn } else { self.running.mode() }
    }

    fn call(&self) -> Call {
        match self.mode() {
            Mode::Learn => Call::Learn { complete: false },
            Mode::Detect => Call::Detect { threshold: self.running.threshold.0 },
            Mode::Monitor => {
                Call::Monitor(Monitoring { rare_below: self.running.rare_below.0, ..Monitoring::default() })
            }
        }
    }

    fn finish_learning(&mut self, outputs: &mut Outputs) {
        self.learning.is_over = true;
        if self.mode() == Mode::Monitor {
            // Monitoring reads it so anyway, and the page then shows one graph.
            self.detector.transducer.merge();
            self.detector.begin_monitoring();
        } else {
            self.detector.reset_tokens();
        }
        outputs.inform(format!(
            "detector {} has finished learning, and goes on to {}",
            self.name,
            self.mode().name()
        ));
    }

    /// The rows with their times under the detector's name for them, as one stream unless several are told apart.
    fn timed(&self, mut streams: Streams) -> Streams {
        for (name, table) in &mut streams {
            if let Some((times, time)) = table.remove(TIME_COLUMN).zip(self.detector.options.time.as_deref())
            {
                table.put(Column::new(time, times.values));
            }
            if self.running.streams.len() == 1 && !self.chain.takes_named_streams() {
                name.clear();
            }
        }
        streams
    }

    fn detect(&mut self, streams: Streams, pass: &mut Pass, outputs: &mut Outputs) -> Result<()> {
        let (call, table) = (self.call(), self.chain.apply(self.timed(streams), pass)?);
        if table.is_empty() {
            return pass.confirm();
        }
        let handled = self.detector.read(call, vec![(String::new(), table)], pass).and_then(|events| {
            if pass.is_rehearsal() {
                return Ok(None);
            }
            pass.confirm()?;
            let may_be_refused = self.may_be_refused(&events, pass)?;
            self.reject_incomplete(&events, pass)?;
            let heard = self.detector.heard_in(&std::mem::take(&mut self.given), TIME_COLUMN, events.len());
            let handled = self.detector.handle(call, events, heard.as_ref(), pass)?;
            if may_be_refused && handled.report.turned_away.len() == handled.events.table.len() {
                // Or a step would drop the event as a repeat when it is replayed.
                pass.confirm()?;
            }
            Ok(Some(handled))
        });
        if let Some(handled) = handled.inspect_err(|_| self.detector.undo(call))? {
            let numbers = self.alerting.follow(&handled);
            match self.mode() {
                Mode::Learn => {}
                Mode::Detect => self.alerting.sequences(&handled, &numbers, outputs),
                Mode::Monitor => self.alerting.findings(&handled.report.findings, &numbers, outputs),
            }
        }
        Ok(())
    }

    /// Whether this is one event of a new key near a limit, which steps must forget if it is turned away.
    fn may_be_refused(&self, events: &Events, pass: &Pass) -> Result<bool> {
        let (transducer, table) = (&self.detector.transducer, &events.table);
        if !pass.leaves_traces() || !transducer.is_near_a_limit(table.len(), false) {
            return Ok(false);
        }
        let is_new = |row: &usize| events.key(*row).is_some_and(|key| !transducer.knows(key));
        match (0..table.len()).filter(is_new).map(|row| table.origins.get(row)).collect::<Vec<_>>() {
            new if new.is_empty() || pass.is_alone => Ok(!new.is_empty()),
            new => Err(Error::Apart(new.into_iter().flatten().collect())),
        }
    }

    fn reject_incomplete(&self, events: &Events, pass: &mut Pass) -> Result<()> {
        let options = &self.detector.options;
        for row in events.skipped.iter().map(|&row| row as usize) {
            let (reason, what, field) = match options.symbol.column() {
                _ if events.key(row).is_none() => (Reason::NoKey, "key", options.key.join(", ")),
                _ if events.starts.is_null(row) => {
                    (Reason::BadTime, "time", options.time.clone().unwrap_or_default())
                }
                Some(symbol) if self.expects_symbols => (Reason::NoSymbol, "symbol", symbol.to_owned()),
                _ => {
                    pass.skipped += 1;
                    continue;
                }
            };
            pass.reject(
                &events.table,
                row,
                reason,
                format!("it has no {what}: {field} is missing, null or blank"),
            )?;
        }
        Ok(())
    }

    pub fn summary(&self) -> Json {
        let until = self.learning.until().map(iso);
        let (mode, changes) = (self.mode().name(), self.detector.changes().json_rows());
        json!({"type": "detector", "mode": mode, "streams": self.running.streams.0, "learning_until": until, "changes": changes})
    }

    pub fn warning(&self) -> Option<String> {
        let is_useless = self.mode() != Mode::Learn && self.detector.transducer.is_empty();
        is_useless
            .then(|| format!("detectors.{}: its model is empty. Give a model, teach or learn_for", self.name))
    }

    /// A model file of what it knows now, with no tokens.
    pub fn model(&self) -> Result<Vec<u8>> {
        Ok(self.detector.save_model()?.into_bytes()?)
    }

    /// A key's tokens and path.
    pub fn look_up(&self, given: &str) -> Json {
        let key = self.detector.key(&Name(given.to_owned()));
        let path = self.alerting.path(self.alerting.trails.latest(&key), i64::MIN, i64::MAX);
        json!({"key": given, "tokens": self.detector.tokens(Some(&key)).json_rows(), "path": path})
    }
}

impl Target for Watcher {
    fn process(&mut self, streams: Streams, pass: &mut Pass, outputs: &mut Outputs) -> Result<()> {
        self.detect(streams, pass, outputs).inspect_err(|_| self.chain.undo())
    }

    fn expect(&mut self, given: Vec<Table>) {
        self.given = if self.mode() == Mode::Monitor { given } else { Vec::new() };
    }

    fn conclude(&mut self, outputs: &mut Outputs) {
        if let Some(heard) = self.detector.heard_in(&std::mem::take(&mut self.given), TIME_COLUMN, 0) {
            self.alerting.findings(&self.detector.transducer.hear(&heard).findings, &[], outputs);
        }
    }

    fn remembers(&self) -> bool {
        self.chain.remembers() || self.detector.chain(self.mode()).remembers()
    }

    fn takes(&mut self, events: &[(usize, Event)], outputs: &mut Outputs) -> usize {
        if let Some((_, first)) = events.first().filter(|_| self.learning.is_under_way()) {
            self.learning.begin(first.time);
            match events.iter().position(|(_, event)| self.learning.ends_by(event.time)) {
                Some(0) => self.finish_learning(outputs),
                Some(before) => return before,
                None => {}
            }
        }
        events.len()
    }

    fn advance(&mut self, watermark: i64, outputs: &mut Outputs) -> Result<()> {
        if self.learning.is_under_way() && self.learning.ends_by(watermark) {
            self.finish_learning(outputs);
        }
        let report = self.detector.transducer.advance(watermark)?;
        self.alerting.findings(&report.findings, &[], outputs);
        Ok(())
    }

    fn shift(&mut self, shift: Shift) {
        self.detector.shift(shift);
        self.chain.shift(shift);
        self.learning.shift(shift);
        self.alerting.shift(shift);
    }

    fn forget(&mut self, before: i64) -> Result<usize> {
        Ok(self.detector.forget(before).max(self.chain.forget(before)))
    }
}
