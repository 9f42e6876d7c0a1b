//! What a configuration says of the alarms of one detector or set of rules.

use ettflow_values::wording::{listed, quoted};
use indexmap::IndexMap;

use crate::{
    Error, Result,
    spec::{Duration, Json, Setting, wrong},
};

/// The outputs that tell of a key that has stopped. They make one alarm.
pub const STOPS: [&str; 2] = ["stalled", "silent"];
const DEFAULT: &str = "default";

/// From the least.
const SEVERITIES: [&str; 3] = ["info", "warning", "critical"];
const WARNING: Severity = Severity(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Severity(usize);

impl Setting for Severity {
    fn read(given: &Json, name: &str) -> Result<Self> {
        let place = SEVERITIES.iter().position(|word| given == word);
        place.map(Self).ok_or_else(|| wrong(name, format!("one of {}", listed(SEVERITIES)), given))
    }

    fn write(&self) -> Json {
        SEVERITIES[self.0].into()
    }
}

/// One for all outputs, or a table of some, in which `default` stands for the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct Severities(IndexMap<String, Severity>);

impl Setting for Severities {
    fn read(given: &Json, name: &str) -> Result<Self> {
        match given {
            Json::Object(_) => IndexMap::read(given, name).map(Self),
            _ => Ok(Self([(DEFAULT.into(), Severity::read(given, name)?)].into())),
        }
    }

    fn write(&self) -> Json {
        self.0.write()
    }
}

#[derive(Clone)]
pub struct Policy {
    pub severity: Severities,
    pub clear_after: Duration,
    /// For an output, those that clear its alarm.
    pub cleared_by: IndexMap<String, Vec<String>>,
    pub cooldown: Duration,
}

impl Policy {
    /// The outputs of a stop share the higher of their severities.
    pub fn severity(&self, output: &str, is_stop: bool) -> &'static str {
        let names = if is_stop { &STOPS[..] } else { &[output] };
        let own = names.iter().filter_map(|name| self.severity.0.get(*name)).max();
        SEVERITIES[own.or(self.severity.0.get(DEFAULT)).unwrap_or(&WARNING).0]
    }

    /// The outputs whose alarms this one clears.
    pub fn cleared(&self, by: &str) -> Vec<String> {
        let cleared =
            self.cleared_by.iter().filter(|(_, clearing)| clearing.iter().any(|output| output == by));
        cleared.map(|(output, _)| output.clone()).collect()
    }

    /// For a detector that monitors. Its findings tell of what is wrong, so none of them means that all is well.
    pub fn check_for_findings(&self) -> Result<()> {
        match self.cleared_by.is_empty() {
            true => Ok(()),
            false => Err(Error::Option(
                "cleared_by is for taught sequences and rules: no finding says that all is well".into(),
            )),
        }
    }

    /// A mistyped output would leave an alarm at the wrong severity, or standing for good.
    pub fn check(&self, outputs: &[&str]) -> Result<()> {
        let rated = self.severity.0.keys().filter(|name| *name != DEFAULT).map(|name| ("severity", name));
        let paired = self.cleared_by.iter().flat_map(|(output, by)| by.iter().chain([output]));
        let mut named = rated.chain(paired.map(|name| ("cleared_by", name)));
        if let Some((option, name)) = named.find(|(_, name)| !outputs.contains(&name.as_str())) {
            let (name, outputs) = (quoted(name), listed(outputs.iter().copied()));
            return Err(Error::Option(format!(
                "{option} names {name}, which is none of its outputs: {outputs}"
            )));
        }
        match self.cleared_by.iter().find(|(output, by)| by.is_empty() || by.contains(output)) {
            Some((output, _)) => {
                Err(Error::Option(format!("cleared_by must name another output for {}", quoted(output))))
            }
            None => Ok(()),
        }
    }
}
