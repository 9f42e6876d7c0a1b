//! What is legal in a configuration, but leaves the daemon quieter than its user expects.

use serde_json::json;

use super::{Pipeline, census::nearest, matching::Matching};
use crate::spec::Json;

impl Pipeline {
    /// What can never alert.
    pub fn dead_ends(&self) -> Vec<String> {
        let watchers = || self.detections.values().map(|detection| &detection.watcher);
        let mut found: Vec<_> = watchers().filter_map(|watcher| watcher.dead_end()).collect();
        let has_rules = self.matchings.values().any(|Matching { matcher, .. }| !matcher.outputs().is_empty());
        if !has_rules && watchers().all(|watcher| watcher.only_learns()) {
            found.push(match self.detections.is_empty() {
                true => "there is no detector and no rule with an output, so nothing can alert".into(),
                false => r#"every detector has mode = "learn", so nothing can alert. With learn_for, it goes on to monitor"#.into(),
            });
        }
        found
    }

    /// What is likely to hurt.
    pub fn warnings(&self) -> Vec<String> {
        let is_read = |stream: &&String| self.inlets().any(|inlet| inlet.inputs.contains_key(*stream));
        let unread = self.gates.keys().filter(|stream| !is_read(stream));
        let mut warnings: Vec<_> =
            unread.map(|stream| format!("streams.{stream}: no detector or rule reads it")).collect();
        for (name, Matching { matcher, .. }) in &self.matchings {
            let own = &matcher.rules.engine().plan().warnings;
            warnings.extend(own.iter().map(|warning| format!("rules.{name}: {warning}")));
        }
        warnings.extend(self.detections.values().filter_map(|detection| detection.watcher.warning()));
        warnings
    }

    /// The fields that the configuration names and no event has carried, though events have come.
    pub fn missing_fields(&self) -> Json {
        let mut missing = Vec::new();
        let mut add = |place: String, field: &str, seen: &mut dyn Iterator<Item = &str>| {
            missing.push(json!({"section": place, "field": field, "nearest": nearest(field, seen)}));
        };
        for (name, gate) in self.gates.iter().filter(|(_, gate)| gate.census.has_events()) {
            for path in gate.spec.own_fields().filter_map(|field| gate.census.awaits(field)) {
                add(format!("streams.{name}"), path, &mut gate.census.seen());
            }
        }
        let rules = self.matchings.values().map(|matching| ("rules", &matching.inlet, Vec::new()));
        let detectors =
            self.detections.values().map(|it| ("detectors", &it.inlet, it.produced_fields(&self.matchings)));
        for (group, inlet, produced) in rules.chain(detectors) {
            let named: indexmap::IndexSet<_> =
                inlet.inputs.values().flat_map(|input| input.named()).collect();
            // Of several streams, each may bring its own fields.
            for field in named
                .into_iter()
                .filter(|field| ettflow_values::field::find(field, produced.iter().copied()).is_empty())
            {
                let inputs = inlet.inputs.iter().filter(|(_, input)| input.named().contains(field));
                let gates: Vec<_> = inputs.filter_map(|(stream, _)| self.gates.get(stream)).collect();
                let is_told = gates
                    .iter()
                    .any(|gate| gate.census.has_events() && gate.spec.own_fields().any(|own| own == field));
                let is_awaited = gates.iter().all(|gate| gate.census.awaits(field).is_some());
                if is_awaited
                    && !is_told
                    && (gates.is_empty() || gates.iter().any(|gate| gate.census.has_events()))
                {
                    let mut seen =
                        gates.iter().flat_map(|gate| gate.census.seen()).chain(produced.iter().copied());
                    add(format!("{group}.{}", inlet.name), field, &mut seen);
                }
            }
        }
        missing.into()
    }
}
