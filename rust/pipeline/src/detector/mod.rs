//! A transducer with the way in to it: preprocess, classify, check.

mod difference;
mod listing;
mod options;
mod reading;
mod ruling;
mod saving;
mod stops;

use ettflow_ett::{self as ett, Monitoring, Report, Transducer};
use ettflow_values::{joined::Shape, shift::Shift, time::TimeReader};

use self::stops::Pauses;
pub use self::{
    difference::differences,
    listing::Presenter,
    options::{Decay, Options},
    reading::{Events, Handled},
};
use crate::{
    Error, Result,
    classify::Classifier,
    hook::Hooks,
    spec::{Name, time_reader},
    steps::{Chain, Lexicon, Need},
};

choice! {
    /// Each has its own tokens, and its own copy of the steps.
    pub enum Mode { "learn" => Learn, "detect" => Detect, "monitor" => Monitor }
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Learn, Self::Detect, Self::Monitor];

    pub fn name(self) -> &'static str {
        ["learn", "detect", "monitor"][self as usize]
    }
}

/// What to do with some events.
#[derive(Clone, Copy)]
pub enum Call {
    Learn { complete: bool },
    Detect { threshold: u64 },
    Monitor(Monitoring),
}

impl Call {
    fn mode(self) -> Mode {
        match self {
            Self::Learn { .. } => Mode::Learn,
            Self::Detect { .. } => Mode::Detect,
            Self::Monitor(_) => Mode::Monitor,
        }
    }
}

/// The way in for one mode.
struct Lane {
    chain: Chain,
    /// How many rows it has taken. With no time column, their numbers are their times.
    rows: u64,
}

pub struct Detector {
    pub options: Options,
    pub reader: TimeReader,
    pub transducer: Transducer,
    /// Part of the model, since the transducer knows lines by the symbols that it gives.
    pub(crate) lexicon: Lexicon,
    classifier: Box<dyn Classifier>,
    pauses: Pauses,
    lanes: [Lane; 3],
    for_engine: ett::Options,
}

impl Detector {
    /// With `sheds_load`, an event that would pass a limit is a reject, and not the call's error.
    pub fn new(options: Options, hooks: &dyn Hooks, sheds_load: bool) -> Result<Self> {
        let reader = time_reader(&options.time_unit, &options.time_format, &options.timezone)?;
        let classifier = options.symbol.build(hooks)?;
        let mut lexicon = Lexicon::default();
        let mut lane = |mode| {
            let chain = Chain::new(
                &options.preprocess,
                options.time.clone().map(|time| (time, reader.clone())),
                hooks,
            )?;
            Ok::<_, Error>(Lane {
                chain: chain
                    .watching(&options.pause_fields(), hooks)?
                    .learning_into(&mut lexicon)
                    .followed_by(own_needs(&options, &*classifier, mode)),
                rows: 0,
            })
        };
        let lanes = [lane(Mode::Learn)?, lane(Mode::Detect)?, lane(Mode::Monitor)?];
        let for_engine = options.for_engine(&classifier.shape(), sheds_load)?;
        Ok(Self {
            transducer: Transducer::new(for_engine.clone()),
            pauses: Pauses::new(&options.pause_when, &classifier.shape())?,
            options,
            reader,
            lexicon,
            classifier,
            lanes,
            for_engine,
        })
    }

    /// A transducer with its options, that has learned nothing.
    pub(crate) fn blank(&self) -> Transducer {
        Transducer::new(self.for_engine.clone())
    }

    pub fn chain(&self, mode: Mode) -> &Chain {
        &self.lanes[mode as usize].chain
    }

    /// The columns of its input that it reads by name. See [`Chain::needs`].
    pub fn needs(&self, mode: Mode, through_hooks: bool) -> Vec<Need> {
        let time = self.options.time.iter().filter(|_| through_hooks || !self.chain(mode).reshapes());
        let needs = self.chain(mode).needs(own_needs(&self.options, &*self.classifier, mode), through_hooks);
        needs
            .into_iter()
            .chain(
                time.map(|time| Need::any(time))
                    .filter(|need| !self.chain(mode).writes().contains(&need.name)),
            )
            .collect()
    }

    /// Whether it gives its input to a hook, which may read any column.
    pub fn has_hook(&self) -> bool {
        self.classifier.hook().is_some() || self.chain(Mode::Learn).has_hook()
    }

    /// A symbol as its events would spell it.
    pub fn symbol(&self, given: &Name, option: &str) -> Result<String> {
        given.shaped(&self.classifier.shape(), option)
    }

    /// Likewise a key. With no key column, all events have the empty one.
    pub fn key(&self, given: &Name) -> String {
        Shape::of_key(self.options.key.len())
            .name(&given.0)
            .filter(|_| !self.options.key.is_empty())
            .unwrap_or_default()
    }

    pub fn teach(&mut self, sequence: &[Name], output: &Name) -> Result<()> {
        let symbols =
            sequence.iter().map(|symbol| self.symbol(symbol, "sequence")).collect::<Result<Vec<_>>>()?;
        let symbols: Vec<_> = symbols.iter().map(String::as_str).collect();
        Ok(self.transducer.teach(&symbols, &output.shaped(&Shape::Single, "output")?)?)
    }

    /// Ends every learning and monitored run.
    pub fn end_runs(&mut self) -> Report {
        [Mode::Learn, Mode::Monitor].into_iter().for_each(|mode| self.lanes[mode as usize].chain.clear());
        self.transducer.end_runs()
    }

    /// Drops every token, and what built-in steps remember.
    pub fn reset_tokens(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.chain.clear());
        self.transducer.reset_tokens();
    }

    /// The same, but the devices that learning has heard are expected to go on talking.
    pub fn begin_monitoring(&mut self, since: i64) {
        self.lanes.iter_mut().for_each(|lane| lane.chain.clear());
        self.transducer.begin_monitoring(since);
    }

    /// Frees the keys that have been silent since a time, and gives their number.
    pub fn forget(&mut self, before: i64) -> usize {
        self.lanes.iter_mut().for_each(|lane| _ = lane.chain.forget(before));
        self.transducer.forget(before)
    }

    /// Moves the times that it holds.
    pub fn shift(&mut self, shift: Shift) {
        self.lanes.iter_mut().for_each(|lane| lane.chain.shift(shift));
        self.transducer.shift(shift);
    }

    /// Becomes what these have learned from different keys, as one.
    pub fn combine(&mut self, first: &Self, others: &[&Self]) -> Result<()> {
        let differing = |other: &&Self| {
            let reuse =
                (other.options.reuses_states() != first.options.reuses_states()).then_some("reuse_states");
            let by = (other.options.by != first.options.by).then_some("by");
            reuse.or((other.options.ties != first.options.ties).then_some("ties")).or(by)
        };
        if let Some(name) = others.iter().find_map(differing) {
            return Err(Error::Option(format!(
                "these detectors cannot be combined, since they differ in {name}"
            )));
        }
        let mut lexicon = Lexicon::default();
        if !(lexicon.absorb(&first.lexicon) && others.iter().all(|other| lexicon.absorb(&other.lexicon))) {
            return Err(Error::Option(
                "these detectors cannot be combined, since they give one kind of line different templates. \
                 Run one Template over all the lines first"
                    .into(),
            ));
        }
        self.transducer =
            first.transducer.combine(&others.iter().map(|other| &other.transducer).collect::<Vec<_>>())?;
        self.lexicon.replace(&lexicon);
        for (at, lane) in self.lanes.iter_mut().enumerate() {
            lane.rows =
                others.iter().fold(first.lanes[at].rows, |most, other| most.max(other.lanes[at].rows));
        }
        Ok(())
    }
}

/// The columns that are read after `preprocess`, other than the time.
fn own_needs(options: &Options, classifier: &dyn Classifier, mode: Mode) -> Vec<Need> {
    let label = options.label.iter().filter(|_| mode == Mode::Learn);
    let pauses = options.pause_fields();
    let names =
        options.key.iter().chain(label).chain(&options.by).chain(&pauses).map(|name| Need::text(name));
    names.chain(classifier.needs()).chain(options.end.iter().map(|end| Need::any(end))).collect()
}
