//! Where a running detector comes from: its model file and its section, or the checkpoint before.

use ettflow_store::{
    latest::{self, checkpoint as stored},
    open,
};
use sha2::{Digest, Sha256};

use super::{
    Host,
    spec::{DetectorSpec, StreamSpec},
};
use crate::{
    Error, Result,
    detector::{Detector, Options},
    hook::Hooks,
    limits,
    spec::{Json, Object, Setting},
    steps::SYMBOL,
};

/// A detector in a checkpoint.
pub struct Earlier {
    /// None if it no longer makes sense.
    pub spec: Option<DetectorSpec>,
    pub state: stored::Detection,
    /// Whether to go on just as it was, whatever its model file holds by now.
    pub is_exact: bool,
}

pub struct Origin {
    pub options: Options,
    pub model_file: Option<stored::Digest>,
    /// What the detector starts from.
    model: Option<latest::Detector>,
    /// Whether that is the earlier detector.
    pub goes_on: bool,
}

fn digest(prefix: &str, file: &[u8]) -> stored::Digest {
    stored::Digest {
        prefix: prefix.to_owned(),
        sha256: format!("{:x}", Sha256::new().chain_update(prefix).chain_update(file).finalize()),
    }
}

impl Origin {
    pub fn new(
        spec: &DetectorSpec,
        streams: &[&StreamSpec],
        host: &dyn Host,
        earlier: Option<&Earlier>,
    ) -> Result<Self> {
        let overrides = overrides(spec, streams);
        if let Some(Earlier { state, is_exact: true, .. }) = earlier {
            let model = open::detector(&state.detector)?;
            let options = Options::loaded(&model.header.options, &overrides)?;
            return Ok(Self {
                options,
                model_file: state.model_file.clone(),
                model: Some(model),
                goes_on: true,
            });
        }
        let file =
            spec.running.model.as_ref().map(|name| host.read(name).map(|file| (name, file))).transpose()?;
        let (mut options, model) = match &file {
            Some((name, file)) => from_file(file, overrides, streams)
                .map_err(|error| error.within(format!("cannot load {name}")))?,
            None => (from_section(overrides, streams)?, None),
        };
        if !spec.overrides.contains_key("max_keys") {
            options.max_keys.0 = limits::keys_on_a_gateway(options.max_keys.0);
        }
        if !spec.overrides.contains_key("max_states") && options.max_states.0 == limits::STATES {
            options.max_states.0 = limits::GATEWAY_STATES;
        }
        let file = file.map(|(_, file)| file);
        let fresh =
            Self { options, model_file: file.as_ref().map(|file| digest("", file)), model, goes_on: false };
        let Some(Earlier { spec: Some(then), state, .. }) = earlier else { return Ok(fresh) };
        let has_same_file =
            file.zip(state.model_file.as_ref()).map(|(file, then)| digest(&then.prefix, &file) == *then);
        if !spec.defines_same_model(then)
            || !has_same_file.unwrap_or(fresh.model_file.is_none() && state.model_file.is_none())
        {
            return Ok(fresh);
        }
        let mut model = open::detector(&state.detector)?;
        if then.running.classifier != spec.running.classifier {
            Detector::drop_classifier(&mut model);
        }
        Ok(Self { model: Some(model), goes_on: true, ..fresh })
    }

    pub fn build(self, spec: &DetectorSpec, hooks: &dyn Hooks) -> Result<Detector> {
        let mut detector = Detector::new(self.options, hooks, true)?;
        self.model.map_or(Ok(()), |model| detector.restore(model))?;
        if !self.goes_on {
            detector.reset_tokens();
            spec.running
                .teach
                .iter()
                .try_for_each(|lesson| detector.teach(&lesson.sequence, &lesson.output))?;
        }
        Ok(detector)
    }
}

fn overrides(spec: &DetectorSpec, streams: &[&StreamSpec]) -> Object {
    let mut overrides = spec.overrides.clone();
    overrides.insert("late".into(), "retime".into());
    // The section's steps are not the model's, and keep their state when learning ends.
    if spec.running.preprocess.is_some() {
        overrides.insert("preprocess".into(), Json::Null);
    }
    if let Some(classifier) = &spec.running.classifier {
        overrides.insert("symbol".into(), classifier.write());
    } else if streams.iter().any(|stream| stream.classifier.is_some()) {
        overrides.entry("symbol").or_insert(SYMBOL.into());
    }
    overrides
}

fn time_of(streams: &[&StreamSpec]) -> Json {
    streams.iter().find_map(|stream| stream.time.as_deref()).unwrap_or("time").into()
}

fn from_file(
    file: &[u8],
    mut overrides: Object,
    streams: &[&StreamSpec],
) -> Result<(Options, Option<latest::Detector>)> {
    let model = open::detector(file)?;
    if model.header.options.get("time").is_none_or(Json::is_null) {
        overrides.entry("time").or_insert(time_of(streams));
    }
    Ok((Options::loaded(&model.header.options, &overrides)?, Some(model)))
}

fn from_section(mut given: Object, streams: &[&StreamSpec]) -> Result<Options> {
    if !given.contains_key("symbol") {
        return Err(Error::Option(
            "give a model, or a symbol or a classifier to start with an empty one".into(),
        ));
    }
    given.entry("time").or_insert(time_of(streams));
    for (stream, name) in streams
        .first()
        .into_iter()
        .flat_map(|first| ["time_unit", "time_format", "timezone"].map(|name| (first, name)))
    {
        given.entry(name).or_insert(stream.write()[name].take());
    }
    Options::read(&given.into(), "it")
}
