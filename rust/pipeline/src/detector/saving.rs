//! A detector to and from its stored form.

use std::collections::BTreeMap;

use ettflow_ett::{Late, Transducer};
use ettflow_store::latest as stored;

use super::{Detector, Mode, Options};
use crate::{
    Error, Later, Result,
    spec::{Declared, Object, Setting},
    steps::Lexicon,
};

const CLASSIFIER: &str = "classifier";
const TEMPLATES: &str = "templates";
/// Far above any real count, and low enough to add to.
const MOST_ROWS: u64 = 1 << 62;

impl Detector {
    /// Equal states give equal files.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (header, states) = (self.header(), self.save_states()?()?);
        Ok(stored::Detector { header, states, transducer: self.transducer.snapshot() }.into_bytes()?)
    }

    /// For a checkpoint.
    pub fn save(&self) -> Result<Later<Vec<u8>>> {
        let (header, states, transducer) = (self.header(), self.save_states()?, self.transducer.clone());
        Ok(Box::new(move || {
            Ok(stored::Detector { header, states: states()?, transducer: transducer.into_streamed() }
                .into_bytes()?)
        }))
    }

    /// Without the dead keys, which depend on how the events were sliced.
    pub fn save_swept(&self) -> Result<stored::Detector> {
        let mut transducer = self.transducer.clone();
        transducer.sweep();
        Ok(stored::Detector {
            header: self.header(),
            states: self.save_states()?()?,
            transducer: transducer.snapshot(),
        })
    }

    /// The model alone, for the library: with no tokens, nothing of steps but templates, and the default `late`.
    pub fn save_model(&self) -> Result<stored::Detector> {
        let (header, mut transducer) = (self.portable_header(), self.transducer.clone());
        transducer.reset_tokens();
        let hook = self.classifier.hook().filter(|hook| hook.has_state());
        let states = hook
            .map(|hook| Ok((CLASSIFIER.to_owned(), hook.snapshot()?)))
            .into_iter()
            .chain(self.save_templates())
            .collect::<Result<_>>()?;
        Ok(stored::Detector { header, states, transducer: transducer.snapshot() })
    }

    /// A file of another transducer with the same options.
    pub(crate) fn file_of(&self, transducer: Transducer) -> Later<Vec<u8>> {
        let (header, templates) = (self.portable_header(), self.save_templates());
        Box::new(|| {
            let states = templates.collect::<Result<_>>()?;
            Ok(stored::Detector { header, states, transducer: transducer.into_streamed() }.into_bytes()?)
        })
    }

    /// That of a stored detector, under this one's options.
    pub(crate) fn transducer_of(&self, stored: stored::transducer::Transducer) -> Result<Transducer> {
        let mut transducer = Transducer::from_snapshot(stored, self.for_engine.clone())?;
        // Only a migrated model has the empty symbol, which no event has now.
        transducer.bypass("");
        Ok(transducer)
    }

    fn portable_header(&self) -> stored::DetectorHeader {
        let mut header = self.header();
        header.options.insert("late".into(), Late::Raise.write());
        header
    }

    fn header(&self) -> stored::DetectorHeader {
        let [learn, detect, monitor] = self.lanes.each_ref().map(|lane| lane.rows);
        stored::DetectorHeader {
            options: self.options.stored(),
            rows: stored::Rows { learn, detect, monitor },
        }
    }

    /// Their section, if there are any. It is encoded only once it is taken.
    fn save_templates(&self) -> impl Iterator<Item = Result<(String, Vec<u8>)>> + use<> {
        let later = (!self.lexicon.is_empty()).then(|| self.lexicon.save());
        later.into_iter().map(|later| Ok((TEMPLATES.to_owned(), later()?)))
    }

    pub(crate) fn lexicon_of(states: &BTreeMap<String, Vec<u8>>) -> Result<Lexicon> {
        states.get(TEMPLATES).map_or_else(|| Ok(Lexicon::default()), |saved| Lexicon::open(saved))
    }

    /// Those of steps and hooks.
    fn save_states(&self) -> Result<Later<BTreeMap<String, Vec<u8>>>> {
        let chains = Mode::ALL.into_iter().filter(|&mode| !self.chain(mode).is_empty());
        let chains = chains
            .map(|mode| Ok((mode.name(), self.chain(mode).save_whole()?)))
            .collect::<Result<Vec<_>>>()?;
        let hook =
            self.classifier.hook().filter(|hook| hook.has_state()).map(|hook| hook.snapshot()).transpose()?;
        let templates = self.save_templates();
        Ok(Box::new(move || {
            let chains = chains.into_iter().map(|(mode, state)| Ok((mode.to_owned(), state()?)));
            chains.chain(hook.map(|state| Ok((CLASSIFIER.to_owned(), state)))).chain(templates).collect()
        }))
    }

    /// Goes on from a stored detector, under this one's options.
    pub fn restore(
        &mut self,
        stored::Detector { header, transducer, states }: stored::Detector,
    ) -> Result<()> {
        self.transducer = self.transducer_of(transducer)?;
        self.restore_around(&header, &states)
    }

    /// Goes on from where another is, under this one's options.
    pub fn take_over(&mut self, other: &Self) -> Result<()> {
        self.transducer = other.transducer.clone().configured(self.for_engine.clone());
        self.restore_around(&other.header(), &other.save_states()?()?)
    }

    /// Takes on what lies outside the transducer, but for the state of steps or times that are no longer the same.
    fn restore_around(
        &mut self,
        header: &stored::DetectorHeader,
        states: &BTreeMap<String, Vec<u8>>,
    ) -> Result<()> {
        let stored::Rows { learn, detect, monitor } = header.rows;
        if learn.max(detect).max(monitor) > MOST_ROWS {
            return Err(Error::corrupted("a count is out of range"));
        }
        self.lexicon.replace(&Self::lexicon_of(states)?);
        let paused_by =
            Options::from_stored(&header.options, &[("symbol".into(), "".into())].into_iter().collect());
        let has_same_steps = self.options.agree_with(&header.options, "preprocess")
            && paused_by.is_ok_and(|theirs| theirs.pause_fields() == self.options.pause_fields());
        for ((lane, mode), rows) in self.lanes.iter_mut().zip(Mode::ALL).zip([learn, detect, monitor]) {
            lane.rows = rows;
            if let Some(state) = states.get(mode.name()).filter(|_| has_same_steps) {
                lane.chain.restore_whole(state)?;
            }
        }
        if let Some((hook, state)) =
            self.classifier.hook().filter(|hook| hook.has_state()).zip(states.get(CLASSIFIER))
        {
            hook.restore(state)?;
        }
        if header.options.get("time").is_some_and(|time| time.is_null()) != self.options.time.is_none() {
            self.transducer.reset_tokens();
        }
        Ok(())
    }

    /// Leaves out of a stored detector the state of its classifier, which means nothing to another.
    pub(crate) fn drop_classifier(stored: &mut stored::Detector) {
        stored.states.remove(CLASSIFIER);
    }

    /// Whether the tokens of a stored detector would mean the same in this one.
    pub fn continues(&self, stored: &stored::Detector) -> Result<bool> {
        let theirs = self.transducer_of(stored.transducer.clone())?;
        let agrees = |name| self.options.agree_with(&stored.header.options, name);
        Ok(["symbol", "key", "preprocess"].into_iter().all(agrees) && theirs.has_model_of(&self.transducer))
    }

    /// An option by which the keys or the symbols of a stored detector are not this one's.
    pub(crate) fn reads_otherwise(&self, stored: &stored::Detector) -> Option<&'static str> {
        let differs = |name: &&str| {
            let is_unset =
                *name == "by" && self.options.by.is_none() && !stored.header.options.contains_key("by");
            !is_unset && !self.options.agree_with(&stored.header.options, name)
        };
        ["key", "symbol", "by"].into_iter().find(differs)
    }
}

impl Options {
    /// Whether a stored option is the same, however it was spelled. Two that held code are.
    fn agree_with(&self, stored: &Object, name: &str) -> bool {
        let theirs = stored.get(name).map(|value| Self::respell(name, value).unwrap_or_default());
        theirs.as_ref() == self.stored().get(name)
    }
}
