//! A detector with what the daemon adds to it: steps, a time to learn, alerts and alarms.

use arrow_array::Array;
use ettflow_ett::{Kind, Monitoring};
use ettflow_store::{latest::checkpoint as stored, open};
use ettflow_values::{shift::Shift, time::iso, wording::listed};
use indexmap::IndexSet;
use serde_json::json;

use super::{
    alarms::Alarms,
    alerting::Alerting,
    event::Event,
    inlet::Target,
    input::{Wanted, parts_of, save_parts},
    learning::Learning,
    origin::Earlier,
    outputs::Outputs,
    revising::Apprentice,
    spec::Running,
    typing::Typing,
};
use crate::{
    Error, Later, Pass, Reason, Result,
    detector::{Call, Detector, Events, Mode},
    rules::TIME_COLUMN,
    spec::{Json, Name},
    steps::{Chain, Preprocess, STREAM_COLUMN},
    table::{Column, Streams, Table},
};

const UNUSED_TO_WARN: usize = 20;

pub struct Watcher {
    /// The events since it started, until one gives it a symbol.
    unused: Option<usize>,
    pub(super) name: String,
    pub(super) running: Running,
    pub detector: Detector,
    /// The section's `preprocess`.
    chain: Chain,
    pub(super) learning: Learning,
    pub(super) alerting: Alerting,
    /// What it does once it has learned.
    pub(super) purpose: Mode,
    /// Time passes for it between events too.
    pub(super) is_clocked: bool,
    pub(super) apprentice: Option<Apprentice>,
    pub(super) rulings: stored::Rulings,
    /// Steps and classifiers may give no symbol on purpose. A message that merely lacks the field is a fault.
    pub(super) expects_symbols: bool,
    /// While it learns or monitors them, the rows as they were before any step.
    given: Vec<Table>,
}

impl Watcher {
    pub(super) fn new(
        name: &str,
        running: &Running,
        mut detector: Detector,
        typing: &Typing,
    ) -> Result<Self> {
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
            .watching(&detector.options.pause_fields(), typing)?
            .learning_into(&mut detector.lexicon)
            .followed_by(detector.needs(Mode::Learn, false));
        let alarms = Alarms::new(name, running.policy(), stored::Alarms::default());
        let this = Self {
            unused: Some(0),
            name: name.to_owned(),
            running: running.clone(),
            learning: Learning::new(
                running.learn_for.as_ref().map(|span| span.nanos),
                &detector.transducer,
                stored::Learning::default(),
            ),
            alerting: Alerting::new(detector.presenter(), stored::Trails::default(), alarms),
            purpose: running.mode(&detector.transducer),
            is_clocked: false,
            apprentice: None,
            rulings: stored::Rulings::default(),
            expects_symbols: detector.options.symbol.column().is_some()
                && chain.is_empty()
                && detector.chain(Mode::Learn).is_empty(),
            detector,
            chain,
            given: Vec::new(),
        };
        if this.purpose == Mode::Monitor {
            this.alerting.alarms.policy.check_for_findings()?;
        }
        this.outputs().map_or(Ok(()), |outputs| this.alerting.alarms.policy.check(&outputs))?;
        Ok(this)
    }

    /// What its alerts can be of. None if labels that are yet to be learned decide that.
    fn outputs(&self) -> Option<Vec<&str>> {
        match self.purpose {
            Mode::Monitor => Some(Kind::ALL.map(Kind::name).into()),
            Mode::Detect if self.detector.options.label.is_none() || self.running.learn_for.is_none() => {
                Some(IndexSet::<_>::from_iter(self.detector.transducer.outputs()).into_iter().collect())
            }
            _ => None,
        }
    }

    /// Takes on the state around the detector. Unless that `goes_on`, its model has replaced the earlier one.
    pub(super) fn take_on(&mut self, earlier: Earlier, goes_on: bool, outputs: &mut Outputs) -> Result<()> {
        let was_in = |mode: Mode| earlier.state.mode == mode.name();
        let was_monitoring = was_in(Mode::Monitor);
        if goes_on {
            let span = self.running.learn_for.as_ref().map(|span| span.nanos);
            self.learning = Learning::new(span, &self.detector.transducer, earlier.state.learning.clone());
            if !was_in(self.mode()) {
                self.detector.reset_tokens();
            }
        }
        let stored::Detection { detector, chain, trails, alarms, apprentice, rulings, .. } = earlier.state;
        self.chain.adopt(parts_of(chain))?;
        let alarms = Alarms::new(&self.name, self.running.policy(), alarms);
        self.alerting = Alerting::new(self.detector.presenter(), trails, alarms);
        if goes_on && self.mode() == Mode::Monitor {
            self.apprentice = apprentice.map(|it| Apprentice::restore(it, &self.detector)).transpose()?;
            self.rulings = rulings;
        } else if !goes_on {
            let old = open::detector(&detector)?;
            let unlike = self.detector.reads_otherwise(&old);
            if unlike == Some("key") {
                self.alerting.alarms.review("its detector has another key now", outputs, |_| true);
            } else if unlike.is_none() && was_monitoring && self.mode() == Mode::Monitor {
                self.detector.transducer.succeed(&self.detector.transducer_of(old.transducer)?, false);
            }
            outputs.replace_model(&self.name, "the configured model has changed", detector);
        }
        self.review_changes("the model was replaced", outputs);
        Ok(())
    }

    pub(super) fn save(&self) -> Result<Later<stored::Detection>> {
        let (detector, chain) = (self.detector.save()?, save_parts(&self.chain)?);
        let apprentice = self.apprentice.as_ref().map(|apprentice| apprentice.save(&self.detector));
        let state = stored::Detection {
            trails: self.alerting.trails.store(),
            alarms: self.alerting.alarms.store(),
            mode: self.mode().name().to_owned(),
            learning: self.learning.store(),
            rulings: self.rulings.clone(),
            ..stored::Detection::default()
        };
        Ok(Box::new(|| {
            let apprentice = apprentice.map(|later| later()).transpose()?;
            Ok(stored::Detection { detector: detector()?, chain: chain()?, apprentice, ..state })
        }))
    }

    pub(super) fn wanted(&self) -> Wanted {
        let (options, mut needs) =
            (&self.detector.options, self.chain.needs(self.detector.needs(Mode::Learn, false), false));
        // An event's time comes from its stream, and so does the name of one stream among several.
        needs.retain(|need| {
            Some(&need.name) != options.time.as_ref()
                && (need.name != STREAM_COLUMN || self.running.streams.len() == 1)
        });
        let end = options.end.clone().map(|end| (end, self.detector.reader.clone()));
        let has_hook = self.chain.has_hook() || self.detector.has_hook();
        Wanted {
            steps: Vec::new(),
            needs,
            has_hook,
            only_changes: true,
            pause_fields: options.pause_fields(),
            end,
        }
    }

    /// The columns that are read as names.
    pub(super) fn names(&self) -> Vec<String> {
        let own = self
            .detector
            .needs(Mode::Learn, true)
            .into_iter()
            .filter(|need| need.is_text)
            .map(|need| need.name);
        own.chain(self.chain.names_read()).collect()
    }

    pub(super) fn mode(&self) -> Mode {
        if self.learning.is_under_way() { Mode::Learn } else { self.purpose }
    }

    fn call(&self) -> Call {
        match self.mode() {
            Mode::Learn => Call::Learn { complete: false },
            Mode::Detect => Call::Detect { threshold: self.running.threshold.0 },
            Mode::Monitor => {
                let (rare_below, is_clocked) = (self.running.rare_below.0, self.is_clocked);
                Call::Monitor(Monitoring { rare_below, is_clocked, ..Monitoring::default() })
            }
        }
    }

    /// Its own, or that of a model that is to take over.
    fn learning_at_hand(&mut self) -> Option<&mut Learning> {
        let again = self.apprentice.as_mut().map(|apprentice| &mut apprentice.learning);
        again.or(Some(&mut self.learning)).filter(|learning| learning.is_under_way())
    }

    fn finish_learning(&mut self, outputs: &mut Outputs) {
        if self.apprentice.is_some() {
            return self.finish_relearning(outputs);
        }
        if self.detector.transducer.is_empty() {
            let text = format!(
                "detector {} has learned nothing, as no event gave it a symbol, and goes on learning",
                self.name
            );
            outputs.warn("barren", &self.name, text);
            return self.learning.restart();
        }
        let end = self.learning.until().unwrap_or(i64::MIN);
        // The model before any ruling had not learned all this.
        (self.learning.is_over, self.rulings) = (true, stored::Rulings::default());
        if self.mode() == Mode::Monitor {
            // Monitoring reads it so anyway, and the page then shows one graph.
            self.detector.transducer.merge();
            self.detector.begin_monitoring(end);
        } else {
            self.detector.reset_tokens();
        }
        outputs.inform(format!(
            "detector {} has finished learning, and goes on to {}",
            self.name,
            self.mode().name()
        ));
        if let resting @ [_, ..] = &self.detector.transducer.resting_states()[..] {
            let (name, states) = (&self.name, listed(resting.iter().copied()));
            outputs.warn(
                "rests",
                name,
                format!("detector {name} has seen machines rest in {states}, and finds no stall there"),
            );
        }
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
            self.unused.take_if(|_| events.len() > 0);
            let may_be_refused = self.may_be_refused(&events, pass)?;
            self.reject_incomplete(&events, pass)?;
            let heard = self.detector.heard_in(&std::mem::take(&mut self.given), TIME_COLUMN, events.len());
            let handled = self.detector.handle(call, events, heard.as_ref(), pass)?;
            if may_be_refused && handled.report.turned_away.len() == handled.events.table.len() {
                // Or a step would drop the event as a repeat when it is replayed.
                pass.confirm()?;
            }
            Ok(Some((handled, heard)))
        });
        if let Some((handled, heard)) = handled.inspect_err(|_| self.detector.undo(call))? {
            self.alerting.take(
                &handled,
                (heard.as_ref(), &self.detector.transducer),
                self.mode() == Mode::Detect,
                outputs,
            );
            let learned = self.apprentice.as_mut().map(|it| {
                handled.events.for_engine(|events| it.transducer.learn(events, false, heard.as_ref()))
            });
            if let Some(Err(error)) = learned {
                outputs.warn(
                    "relearn",
                    &self.name,
                    format!("detector {} left events out of its new model: {error}", self.name),
                );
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
        let (streams, (rulings, relearning)) = (&self.running.streams.0, self.revisions());
        json!({
            "type": "detector", "mode": mode, "streams": streams, "outputs": self.outputs(), "learning_until": until,
            "relearning": relearning, "rests_in": self.detector.transducer.resting_states(), "changes": changes, "rulings": rulings,
        })
    }

    pub(super) fn only_learns(&self) -> bool {
        self.purpose == Mode::Learn
    }

    /// Why it can never alert.
    pub(super) fn dead_end(&self) -> Option<String> {
        let why = match self.outputs().is_some_and(|outputs| outputs.is_empty()) {
            false => return None,
            true if self.detector.transducer.is_empty() && self.running.learn_for.is_none() => {
                "its model is empty. Give a model, teach or learn_for"
            }
            true => {
                r#"its model has no output to detect. Teach it one, or leave out mode = "detect", and it monitors"#
            }
        };
        Some(format!("detectors.{}: {why}", self.name))
    }

    pub(super) fn warning(&self) -> Option<String> {
        if self.unused.is_some_and(|unused| unused >= UNUSED_TO_WARN) {
            let name = &self.name;
            return Some(format!(
                "detectors.{name}: events come, and none has given it a symbol. Do its steps drop them all?"
            ));
        }
        let is_useless = self.mode() == Mode::Monitor && self.detector.transducer.is_empty();
        is_useless
            .then(|| format!("detectors.{}: its model is empty, so every symbol is unexpected", self.name))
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
        self.given = if self.mode() == Mode::Detect { Vec::new() } else { given };
    }

    fn conclude(&mut self, outputs: &mut Outputs) {
        if let Some(heard) = self.detector.heard_in(&std::mem::take(&mut self.given), TIME_COLUMN, 0) {
            if self.mode() == Mode::Learn {
                return self.detector.transducer.overhear(&heard);
            }
            self.apprentice.iter_mut().for_each(|it| it.transducer.overhear(&heard));
            let handled = self.detector.transducer.hear(&heard).into();
            self.alerting.take(&handled, (Some(&heard), &self.detector.transducer), false, outputs);
        }
    }

    fn remembers(&self) -> bool {
        self.chain.remembers() || self.detector.chain(self.mode()).remembers()
    }

    fn takes(&mut self, events: &[(usize, Event)], outputs: &mut Outputs) -> usize {
        self.unused = self.unused.map(|unused| unused + events.len());
        if let Some(((_, first), learning)) = events.first().zip(self.learning_at_hand()) {
            learning.begin(first.time);
            match events.iter().position(|(_, event)| learning.ends_by(event.time)) {
                Some(0) => {
                    self.finish_learning(outputs);
                    // It may go on for another while.
                    return self.takes(events, outputs);
                }
                Some(before) => return before,
                None => {}
            }
        }
        events.len()
    }

    fn advance(&mut self, watermark: i64, outputs: &mut Outputs) -> Result<()> {
        if self.learning_at_hand().is_some_and(|learning| learning.ends_by(watermark)) {
            self.finish_learning(outputs);
        }
        let report = self.detector.transducer.advance(watermark)?;
        self.apprentice.iter_mut().try_for_each(|it| it.transducer.advance(watermark).map(drop))?;
        self.alerting.take(&report.into(), (None, &self.detector.transducer), false, outputs);
        self.alerting.alarms.advance(watermark, outputs);
        Ok(())
    }

    fn shift(&mut self, shift: Shift) {
        self.detector.shift(shift);
        self.chain.shift(shift);
        self.learning.shift(shift);
        self.alerting.shift(shift);
        if let Some(Apprentice { transducer, learning, .. }) = &mut self.apprentice {
            transducer.shift(shift);
            learning.shift(shift);
        }
    }

    fn forget(&mut self, before: i64, outputs: &mut Outputs) -> Result<usize> {
        self.apprentice.iter_mut().for_each(|apprentice| _ = apprentice.transducer.forget(before));
        let freed = self.detector.forget(before).max(self.chain.forget(before));
        self.review_changes("the change is no longer followed", outputs);
        Ok(freed)
    }
}
