//! Runs one detector over its streams.

use std::collections::BTreeMap;

use ettflow_rules::Type;
use ettflow_store::latest::checkpoint as stored;
use indexmap::IndexMap;

use super::{
    Host, Moment,
    inlet::Inlet,
    input::Input,
    matching::{Matching, Produced},
    origin::{Earlier, Origin},
    outputs::Outputs,
    spec::{DetectorSpec, StreamSpec},
    timekeeping::Pace,
    typing::Typing,
    watcher::Watcher,
};
use crate::{Later, Result, detector::Mode, slicer::Slices};

pub struct Detection {
    pub inlet: Inlet,
    pub watcher: Watcher,
    /// The streams that it reads from rules, under its own names for them.
    derived: Vec<(String, Produced)>,
    /// The watermark of the rules behind each of those.
    promised: BTreeMap<String, i64>,
    model_file: Option<stored::Digest>,
}

impl Detection {
    pub fn new(
        name: &str,
        spec: &DetectorSpec,
        (streams, matchings): (&IndexMap<String, StreamSpec>, &IndexMap<String, Matching>),
        host: &dyn Host,
        (mut source, earlier): (stored::Source, Option<Earlier>),
        outputs: &mut Outputs,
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
        let promised = earlier.as_ref().map(|earlier| earlier.state.promised.clone()).unwrap_or_default();
        earlier.map_or(Ok(()), |earlier| watcher.take_on(earlier, goes_on, outputs))?;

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
        watcher.is_clocked = !matches!(inlet.pace(), Pace::Recorded | Pace::Derived);
        inlet.keys = watcher.detector.options.key.to_vec();
        Ok(Self { inlet, watcher, derived, promised, model_file })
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
        let (source, watcher) = (self.inlet.save()?, self.watcher.save()?);
        let (model_file, promised) = (self.model_file.clone(), self.promised.clone());
        Ok(Box::new(|| Ok((source()?, stored::Detection { model_file, promised, ..watcher()? }))))
    }

    /// Those of the streams that it reads from rules.
    pub fn produced_fields<'a>(&self, matchings: &'a IndexMap<String, Matching>) -> Vec<&'a str> {
        let fields = self.derived.iter().flat_map(|(_, produced)| produced.fields(matchings));
        fields.map(|field| &*field.name).collect()
    }
}
