//! The steps that rules name with `@step`, which turn a stream's events into its fields.

use ettflow_rules::{Plan, Stream, Type};
use ettflow_values::{time::TimeReader, wording::quoted};
use indexmap::IndexMap;

use super::Given;
use crate::{
    Error, Later, Pass, Result,
    hook::NoHooks,
    spec::{Json, Setting},
    steps::{Chain, Need, Preprocess},
};

/// For each stream that has any. The daemon leaves these idle, since it has a chain for each stream anyway.
pub struct Steps(IndexMap<String, (Preprocess, Chain)>);

/// What the rules read of a stream, after its steps.
pub fn needs_of(stream: &Stream) -> Vec<Need> {
    let fields = stream.fields.iter();
    fields.map(|field| Need { name: field.name.clone(), is_text: field.ty == Type::String }).collect()
}

impl Steps {
    pub fn new(plan: &Plan) -> Result<Self> {
        let build = |stream: &Stream| {
            let parsed = stream.steps.iter().map(|step| serde_json::from_str::<Json>(step));
            let parsed = parsed.collect::<Result<_, _>>();
            let parsed = parsed.map_err(|error| Error::Rule(format!("it is not JSON: {error}")))?;
            let spec = Preprocess::read(&parsed, "it")?;
            let chain = Chain::new(&spec, None, &NoHooks)?.followed_by(needs_of(stream));
            Ok((stream.name.clone(), (spec, chain)))
        };
        let placed = |stream: &Stream| {
            build(stream)
                .map_err(|error: Error| Error::Rule(format!("a @step of {}: {error}", quoted(&stream.name))))
        };
        plan.streams
            .iter()
            .filter(|stream| !stream.steps.is_empty())
            .map(placed)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn spec(&self, stream: &str) -> Preprocess {
        self.0.get(stream).map(|(spec, _)| spec.clone()).unwrap_or_default()
    }

    /// What a stream's events must bring.
    pub fn needs(&self, stream: &Stream) -> Vec<Need> {
        match self.0.get(&stream.name) {
            Some((_, chain)) => chain.needs(needs_of(stream), false),
            None => needs_of(stream),
        }
    }

    pub fn writes(&self, stream: &str) -> Vec<String> {
        self.0.get(stream).map(|(_, chain)| chain.writes()).unwrap_or_default()
    }

    pub fn apply(&mut self, mut given: Given, reader: &TimeReader, pass: &mut Pass) -> Result<Given> {
        if let Some((_, chain)) = self.0.get_mut(&given.stream) {
            chain.set_clock(&given.time, reader);
            given.table = chain.apply(vec![(String::new(), given.table)], pass)?;
        }
        Ok(given)
    }

    /// Takes back the latest [`Self::apply`] for a stream.
    pub fn undo(&mut self, stream: &str) {
        self.0.get_mut(stream).into_iter().for_each(|(_, chain)| chain.undo());
    }

    pub fn forget(&mut self, before: i64) -> usize {
        self.0.values_mut().map(|(_, chain)| chain.forget(before)).sum()
    }

    /// Each step goes on from one of the same stream and options, if `earlier` has it.
    pub fn adopt(&mut self, earlier: &Self) -> Result<()> {
        for (stream, (_, chain)) in &mut self.0 {
            if let Some((_, theirs)) = earlier.0.get(stream) {
                chain.adopt(theirs.save()?()?)?;
            }
        }
        Ok(())
    }

    pub fn save(&self) -> Result<Later<Vec<Vec<u8>>>> {
        let chains = self.0.values().map(|(_, chain)| chain.save_whole()).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(|| chains.into_iter().map(|chain| chain()).collect()))
    }

    pub fn restore(&mut self, saved: &[Vec<u8>]) -> Result<()> {
        if saved.len() != self.0.len() {
            return Err(Error::corrupted("its steps are of other rules"));
        }
        self.0.values_mut().zip(saved).try_for_each(|((_, chain), saved)| chain.restore_whole(saved))
    }
}
