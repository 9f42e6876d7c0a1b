//! Runs one file of rules over its streams.

use ettflow_rules::{self as engine, Field, Output, Type};
use ettflow_store::latest::checkpoint as stored;
use ettflow_values::{
    shift::Shift,
    time::SECOND,
    wording::{grouped, listed, quoted},
};
use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::{
    Host, Moment,
    alarms::{Alarms, Arrival, Cause},
    event::{Event, Gathered},
    inlet::{Inlet, Target},
    input::{Input, Wanted},
    outputs::{Alert, Outputs},
    spec::{RulesSpec, StreamSpec},
    typing::Typing,
};
use crate::{
    Error, Later, Pass, Result,
    rules::{Given, Options, Rules, TIME_COLUMN, decoded, needs_of, table_of},
    slicer::{Patience, Slices, Timed},
    spec::{Duration, Json, Name, Object, Setting},
    table::Streams,
};

/// The output of the alerts that say that matches were lost.
const OVERFLOW: &str = "overflow";
/// Those come at most this often, each with the number lost since the last.
const OVERFLOW_EVERY: i64 = 60 * SECOND;
const MIN_BURST: u64 = 500_000;
const MAX_MESSAGE: usize = 500;

pub struct Matching {
    pub inlet: Inlet,
    pub matcher: Matcher,
}

/// Rules with what the daemon adds to them.
pub struct Matcher {
    name: String,
    pub rules: Rules,
    /// Those of the present turn, which detectors may read.
    results: Vec<Output>,
    pub alarms: Alarms,
    /// The column that names the key of a row that is of no partition.
    key: Option<String>,
    unreported: IndexMap<String, u64>,
    reported_at: Option<i64>,
}

impl Matching {
    /// With `is_exact` the earlier rules go on, whatever their file holds by now.
    pub fn new(
        name: &str,
        spec: &RulesSpec,
        streams: &IndexMap<String, StreamSpec>,
        host: &dyn Host,
        ((mut source, earlier), is_exact): ((stored::Source, stored::Matching), bool),
        outputs: &mut Outputs,
    ) -> Result<Self> {
        let before =
            (!earlier.rules.is_empty()).then(|| Rules::load(&earlier.rules, &Object::new())).transpose()?;
        let rules = match before {
            Some(before) if is_exact => before,
            _ => edited(name, spec, host, before, outputs)?,
        };
        let read: IndexMap<_, _> = rules
            .streams()
            .filter(|(_, stream)| stream.is_input())
            .map(|(_, stream)| (&stream.name, stream))
            .collect();
        if let Some(missing) = read.keys().find(|name| !streams.contains_key(**name)) {
            return Err(Error::Option(format!(
                "{} reads {}, which needs a section [streams.{missing}]",
                spec.file,
                quoted(missing)
            )));
        }
        let own = || streams.iter().filter(|(name, _)| read.contains_key(name));
        let needs = read.values().flat_map(|stream| rules.steps.needs(stream));
        let text: Vec<_> = needs.filter(|need| need.is_text).map(|need| need.name).collect();
        let text = text.iter().map(String::as_str).chain(own().flat_map(|(_, stream)| stream.text_fields()));
        let typing = Typing::new(host, text);
        let mut inputs = Vec::new();
        for (name, stream) in own() {
            let wanted = Wanted {
                steps: rules.steps.spec(name).steps,
                needs: needs_of(read[name]),
                has_hook: false,
                only_changes: false,
                pause_fields: Vec::new(),
                end: None,
            };
            inputs.push((
                name.clone(),
                Input::new(
                    name,
                    Some(stream),
                    wanted,
                    &typing,
                    source.inputs.remove(name).unwrap_or_default(),
                )?,
                None,
            ));
        }
        let names = inputs.iter().flat_map(|(_, input, _)| input.chain.names_read()).collect();
        let field_types = typing.finish(names, std::mem::take(&mut source.field_types));
        let (unreported, reported_at) = (earlier.unreported.into_iter().collect(), earlier.reported_at);
        let inlet = Inlet::new(name, inputs, (field_types, host), &spec.forget_after, &source)?;
        let (alarms, key) = (Alarms::new(name, spec.policy(), earlier.alarms), spec.key.clone());
        let matcher = Matcher {
            name: name.to_owned(),
            rules,
            results: Vec::new(),
            alarms,
            key,
            unreported,
            reported_at,
        };
        matcher.check()?;
        Ok(Self { inlet, matcher })
    }

    pub fn turn(&mut self, arrived: &Slices, moment: &Moment, outputs: &mut Outputs) -> Result<()> {
        let matcher = &mut self.matcher;
        matcher.results.clear();
        let step = self.inlet.begin(moment);
        self.inlet.turn(matcher, arrived, (moment, step), outputs)?;
        if !matcher.unreported.is_empty()
            && matcher.reported_at.is_none_or(|then| moment.steady() - then >= OVERFLOW_EVERY)
        {
            for (what, count) in std::mem::take(&mut matcher.unreported) {
                matcher.overflow(
                    &format!("{} {what}", grouped(count)),
                    count,
                    self.inlet.slicer.watermark().unwrap_or(0),
                    outputs,
                );
            }
            matcher.reported_at = Some(moment.steady());
        }
        Ok(())
    }

    pub fn summary(&self) -> Json {
        json!({"type": "rules", "outputs": self.matcher.alert_outputs(), "streams": self.inlet.inputs.keys().collect::<Vec<_>>()})
    }

    pub fn save(&self) -> Result<Later<(stored::Source, stored::Matching)>> {
        let (source, rules, reported_at) =
            (self.inlet.save()?, self.matcher.rules.save()?, self.matcher.reported_at);
        let unreported = self.matcher.unreported.clone().into_iter().collect();
        let alarms = self.matcher.alarms.store();
        Ok(Box::new(move || {
            Ok((source()?, stored::Matching { rules: rules()?, unreported, reported_at, alarms }))
        }))
    }
}

/// The rules in the file, with the state of each query that is unchanged.
fn edited(
    name: &str,
    spec: &RulesSpec,
    host: &dyn Host,
    before: Option<Rules>,
    outputs: &mut Outputs,
) -> Result<Rules> {
    let (matches, keys) = (spec.max_partial_matches.0, spec.max_keys.0);
    let burst = MIN_BURST.max(4 * matches);
    let options = json!({"max_partial_matches": matches, "max_keys": keys, "max_burst": burst, "overflow": "drop", "late": "retime"});
    let file = host.read(&spec.file)?;
    let rules = decoded(&file).and_then(|text| Rules::new(text, Options::read(&options, "it")?));
    let mut rules = rules.map_err(|error| error.within(&spec.file))?;
    if let Some(before) = before {
        let kept =
            Some(rules.adopt(&before)?.join(", ")).filter(|kept| !kept.is_empty()).unwrap_or("none".into());
        if rules.text != before.text {
            outputs.inform(format!("rules {name} have changed. These queries keep their state: {kept}"));
        }
    }
    Ok(rules)
}

impl Matcher {
    pub fn partial_matches(&self) -> usize {
        self.rules.engine().partial_matches().iter().sum()
    }

    pub fn outputs(&self) -> Vec<&engine::Stream> {
        self.rules.streams().map(|(_, stream)| stream).filter(|stream| stream.is_output).collect()
    }

    fn alert_outputs(&self) -> Vec<&str> {
        self.outputs().into_iter().map(|stream| &*stream.name).chain([OVERFLOW]).collect()
    }

    fn check(&self) -> Result<()> {
        let columns =
            || self.outputs().into_iter().flat_map(|stream| &stream.fields).map(|field| &*field.name);
        if let Some(key) = self.key.as_ref().filter(|key| !columns().any(|column| column == *key)) {
            let (key, columns) = (quoted(key), listed(IndexSet::<_>::from_iter(columns())));
            return Err(Error::Option(format!(
                "its key {key} is none of the columns that it selects: {columns}"
            )));
        }
        let is_paired = |stream: &&engine::Stream| self.alarms.policy.cleared_by.contains_key(&stream.name);
        let fields = self.outputs().into_iter().filter(is_paired).flat_map(|stream| &stream.fields);
        let has_keys = self.key.is_some() || self.rules.engine().plan().has_partitions();
        if let Some(text) = fields.into_iter().find(|field| field.ty == Type::String && !has_keys) {
            let example = quoted(&text.name);
            return Err(Error::Option(format!(
                "with cleared_by, give the column that is its key, such as {example}, or one device would clear the alarm of all"
            )));
        }
        self.alarms.policy.check(&self.alert_outputs())
    }

    fn report(&mut self, result: Output, outputs: &mut Outputs) {
        let mut found = Vec::new();
        for (number, stream) in self.rules.streams().filter(|(_, stream)| stream.is_output) {
            if let Some(Some(rows)) = result.streams.get(number) {
                let keys = rows.keys();
                let made = rows
                    .order()
                    .values()
                    .iter()
                    .zip(&keys)
                    .zip(selected(stream, rows))
                    .map(|((&order, key), row)| (order, key.map(String::from), stream, row))
                    .collect::<Vec<_>>();
                found.extend(made);
            }
        }
        found.sort_by_key(|&(order, ..)| order);
        for (_, key, stream, (time, data)) in found {
            let shown = |(name, value): (&String, &Json)| {
                format!("{name} = {}", value.as_str().map_or_else(|| value.to_string(), String::from))
            };
            let message =
                format!("{}: {}", stream.name, data.iter().map(shown).collect::<Vec<_>>().join(", "));
            let message = &message.chars().take(MAX_MESSAGE).collect::<String>();
            let key = key.or_else(|| Name::read(data.get(self.key.as_ref()?)?, "key").ok()?.plain());
            // With no key, its texts are what tells one device's row from another's.
            let texts =
                || data.values().filter(|value| value.is_string()).cloned().collect::<Json>().to_string();
            let (about, key, output) = (key.clone().unwrap_or_else(texts), key.as_deref(), &*stream.name);
            if self.alarms.admits(Arrival { key, output, time, cools: (Some(&about), Some(output)) }, outputs)
            {
                let alert = Alert { kind: "rule", key, time, output, message, data: data.into() };
                self.alarms.alert(alert, Cause::Passing, outputs);
            }
        }
        self.count_losses(&result, outputs);
        self.results.push(result);
    }

    fn count_losses(&mut self, result: &Output, outputs: &mut Outputs) {
        outputs.count(&["skipped_events", &self.name], result.skipped + result.turned_away);
        for (query, &count) in
            self.rules.engine().plan().queries.iter().zip(&result.dropped).filter(|(_, count)| **count > 0)
        {
            outputs.count(&["partial_matches_dropped", &self.name], count);
            let what =
                format!("partial matches of {}, the oldest, were dropped at max_partial_matches", query.name);
            *self.unreported.entry(what).or_default() += count as u64;
        }
        if result.turned_away > 0 {
            *self.unreported.entry("events of new keys were left out at max_keys".into()).or_default() +=
                result.turned_away as u64;
        }
    }

    fn overflow(&mut self, message: &str, count: u64, time: i64, outputs: &mut Outputs) {
        outputs.warn(OVERFLOW, &self.name, format!("rules {}: {message}", self.name));
        let alert =
            Alert { kind: "rule", key: None, time, output: OVERFLOW, message, data: json!({"count": count}) };
        self.alarms.alert(alert, Cause::Passing, outputs);
    }
}

/// The time and the fields of each row that a stream got.
fn selected(stream: &engine::Stream, rows: &engine::Rows) -> impl Iterator<Item = (i64, Object)> + use<> {
    let mut table = table_of(stream, rows);
    table.columns.pop();
    rows.times().to_vec().into_iter().enumerate().map(move |(row, time)| (time, table.json_row(row)))
}

impl Target for Matcher {
    fn process(&mut self, streams: Streams, pass: &mut Pass, outputs: &mut Outputs) -> Result<()> {
        let given =
            streams.into_iter().map(|(stream, table)| Given { stream, table, time: TIME_COLUMN.into() });
        let result = self.rules.process_shaped(given.collect(), pass)?;
        self.report(result, outputs);
        Ok(())
    }

    fn advance(&mut self, watermark: i64, outputs: &mut Outputs) -> Result<()> {
        match self.rules.advance(watermark) {
            Ok(result) => self.report(result, outputs),
            // No later time could ever be reached either.
            Err(Error::Limit(_)) => {
                outputs.count(&["partial_matches_dropped", &self.name], self.partial_matches());
                self.overflow(
                    "time jumped over too many timers, so the rules start afresh",
                    self.partial_matches() as u64,
                    watermark,
                    outputs,
                );
                self.rules = Rules::new(&self.rules.text, self.rules.options.clone())?;
                self.rules.advance(watermark)?;
            }
            Err(other) => return Err(other),
        }
        self.alarms.advance(watermark, outputs);
        Ok(())
    }

    fn shift(&mut self, shift: Shift) {
        self.rules.shift(shift);
        self.alarms.shift(shift);
    }

    fn forget(&mut self, before: i64, _: &mut Outputs) -> Result<usize> {
        self.rules.forget(before)
    }
}

/// A stream that rules produce, by the numbers of the rules and of the stream in them.
pub struct Produced {
    pub rules: usize,
    stream: usize,
}

impl Produced {
    /// By a name such as "rules.Stream" or, if no other rules have one, "Stream".
    pub fn named(
        name: &str,
        streams: &IndexMap<String, StreamSpec>,
        matchings: &IndexMap<String, Matching>,
    ) -> Result<Self> {
        let (mut all, mut found) = (Vec::from_iter(streams.keys().cloned()), Vec::new());
        for (rules, (rules_name, matching)) in matchings.iter().enumerate() {
            for (stream, described) in
                matching.matcher.rules.streams().filter(|(_, stream)| !stream.is_input())
            {
                let full = format!("{rules_name}.{}", described.name);
                found.extend(
                    (name == full || name == described.name).then(|| (full.clone(), Self { rules, stream })),
                );
                all.push(full);
            }
        }
        if found.len() > 1 {
            let full: Vec<_> = found.into_iter().map(|(full, _)| full).collect();
            return Err(Error::Option(format!(
                "several rules produce {}: write {}",
                quoted(name),
                full.join(" or ")
            )));
        }
        let unknown = || {
            Error::Option(format!("there is no stream {}. The streams are {}", quoted(name), all.join(", ")))
        };
        found.pop().map(|(_, produced)| produced).ok_or_else(unknown)
    }

    fn described<'a>(&self, matchings: &'a IndexMap<String, Matching>) -> &'a engine::Stream {
        &matchings[self.rules].matcher.rules.engine().plan().streams[self.stream]
    }

    pub fn fields<'a>(&self, matchings: &'a IndexMap<String, Matching>) -> &'a [Field] {
        &self.described(matchings).fields
    }

    /// A detector is promised the rules' watermark, and waits as long as they do.
    pub fn patience(&self, matchings: &IndexMap<String, Matching>) -> Patience {
        let specs = matchings[self.rules].inlet.inputs.values().filter_map(|input| input.spec.as_ref());
        let idle_after = Some(Duration::of(specs.map(StreamSpec::idle_after).max().unwrap_or(0)));
        Patience { lateness: Duration::of(0), idle_after, recorded: true }
    }

    /// The rows that the present turn put in it. Each says its time, so that it can be replayed as a dead letter.
    pub fn events(&self, matchings: &IndexMap<String, Matching>) -> Option<Timed> {
        let mut gathered = Gathered::default();
        for rows in matchings[self.rules]
            .matcher
            .results
            .iter()
            .filter_map(|result| result.streams.get(self.stream)?.as_ref())
        {
            let table = table_of(self.described(matchings), rows);
            for (row, &time) in rows.times().iter().enumerate() {
                gathered.push(Event {
                    payload: &Json::from(table.json_row(row)).to_string(),
                    topic: "",
                    time,
                });
            }
        }
        (!gathered.is_empty()).then(|| gathered.finish())
    }
}
