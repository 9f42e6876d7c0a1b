//! Sparkplug B: an event for each metric, and for each death. Births say what aliases stand for.

mod wire;

use std::collections::BTreeMap;

use ettflow_store::latest::checkpoint::{Born, Node};
use ettflow_values::time::{SECOND, iso};
use prost::Message;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use self::wire::{Metric, Payload, Template};
use super::{
    TIME,
    payload::{Fault, MAX_BYTES, MAX_DEPTH, MAX_EVENTS, Part},
};
use crate::{limits::LONGEST_NAME, spec::Json};

/// The field that is false where a birth repeats a metric's latest value.
pub const CHANGED: &str = "changed";
const BIRTH: &str = "birth";
const DEATH: &str = "death";
const SESSION: &str = "bdSeq";
const CONTROLS: [&str; 2] = ["Node Control/", "Device Control/"];
/// Of the metrics, devices and nodes that a stream knows.
const MOST_KNOWN: usize = 500_000;
const ASK_EVERY: i64 = 60 * SECOND;
/// Of nodes, in that time.
const MOST_ASKED: usize = 1000;
const MILLISECOND: i64 = SECOND / 1000;

#[derive(Default)]
pub struct Sparkplug {
    /// By group and node.
    nodes: BTreeMap<(String, String), Node>,
    known: usize,
    /// When each topic of commands was last due a request for a rebirth.
    asked: BTreeMap<String, i64>,
    /// The topic and the payload of each request that is due.
    pub requests: Vec<(String, Vec<u8>)>,
}

/// Who sent a message. A node's own has no device.
#[derive(Clone, Copy)]
struct Sender<'a> {
    group: &'a str,
    node: &'a str,
    device: &'a str,
}

/// A metric that has a value of its own, under its whole name.
struct Reading {
    name: String,
    metric: Metric,
}

impl Sparkplug {
    pub fn restore(nodes: BTreeMap<(String, String), Node>) -> Self {
        Self {
            known: nodes.values().flat_map(|node| node.devices.values()).map(size).sum(),
            nodes,
            ..Self::default()
        }
    }

    pub fn store(&self) -> BTreeMap<(String, String), Node> {
        self.nodes.clone()
    }

    pub fn split(
        &mut self,
        topic: &str,
        bytes: &[u8],
        (arrival, is_live): (i64, bool),
        visit: &mut impl FnMut(Part),
    ) -> Result<(), Fault> {
        let Some((kind, sender)) = addressed(topic)? else { return Ok(()) };
        // Some nodes' wills are text.
        let mut payload = match Payload::decode(bytes) {
            Err(_) if kind == "DEATH" => Payload::default(),
            decoded => decoded?,
        };
        if payload.metrics.is_empty() && payload.body.is_some() {
            return Err(Fault::NotSparkplug("it has a body and no metrics, as a compressed one has".into()));
        }
        let id = (sender.group.to_owned(), sender.node.to_owned());
        let born =
            self.nodes.get(&id).and_then(|node| node.devices.get(sender.device)).filter(|_| kind == "DATA");
        let (mut found, mut unknown) = (Found { overhead: topic.len(), ..Found::default() }, Vec::new());
        for encoded in std::mem::take(&mut payload.metrics) {
            let before = found.readings.len();
            match found.add("", Metric::decode(&*encoded)?, born, 0) {
                Err(Fault::NoBirth) => {
                    found.readings.truncate(before);
                    unknown.push(encoded);
                }
                added => added?,
            }
        }
        let latest = self.nodes.get(&id).and_then(|node| node.latest);
        let now = if is_live { Some((arrival / MILLISECOND) as u64) } else { latest };
        let events = match kind {
            // A will's own time is that of the connection's start.
            "DEATH" if sender.device.is_empty() => self.deaths(sender, session_of(&found.readings), now),
            "DEATH" => self.deaths(sender, None, payload.timestamp.or(now)),
            _ => self.readings(sender, found, kind == "BIRTH", payload.timestamp.or(now))?,
        };
        events.iter().for_each(|event| visit(Part::Event(event)));
        if !unknown.is_empty() {
            self.ask_for_rebirth(sender, arrival);
            visit(Part::Bad(&Payload { metrics: unknown, ..payload }.encode_to_vec(), Fault::NoBirth));
        }
        Ok(())
    }

    fn readings(
        &mut self,
        sender: Sender,
        found: Found,
        is_birth: bool,
        sent: Option<u64>,
    ) -> Result<Vec<String>, Fault> {
        let id = (sender.group.to_owned(), sender.node.to_owned());
        let before = self.nodes.get(&id).and_then(|node| node.devices.get(sender.device)).map_or(0, size);
        let after = if is_birth { 1 + found.readings.len() + found.aliases.len() } else { before.max(1) };
        if self.known - before + after > MOST_KNOWN {
            return Err(Fault::TooManyMetrics(MOST_KNOWN));
        }
        let node = self.nodes.entry(id).or_default();
        // What is replayed does not tell a metric's latest value.
        let is_fresh = sent >= node.latest;
        node.latest = if is_birth { sent } else { node.latest.max(sent) };
        if is_birth && sender.device.is_empty() {
            node.session = session_of(&found.readings);
            // Its aliases may mean something else from now on.
            for device in node.devices.values_mut() {
                self.known -= std::mem::take(&mut device.aliases).len();
            }
        }
        let is_new = !node.devices.contains_key(sender.device);
        let born = node.devices.entry(sender.device.to_owned()).or_default();
        self.known -= if is_new { 0 } else { size(born) };
        let mut earlier = BTreeMap::new();
        if is_birth {
            (earlier, born.aliases) = (std::mem::take(&mut born.metrics), found.aliases);
        }
        let is_back = std::mem::take(&mut born.is_dead);
        let mut events = Vec::from_iter(is_back.then(|| sender.passage(BIRTH, sent)));
        for Reading { name, metric } in
            found.readings.into_iter().filter(|reading| !is_protocol(&reading.name))
        {
            let known = born.metrics.get(&name).map_or(0, |&(datatype, _)| datatype);
            let datatype = if metric.datatype == 0 { known } else { metric.datatype };
            let value = metric.value(datatype);
            let digest = xxh3_64(value.to_string().as_bytes());
            let mut event = sender.event(&name, value, metric.timestamp.filter(|&time| time > 0).or(sent));
            event[BIRTH] = is_birth.into();
            event[CHANGED] = earlier.get(&name).is_none_or(|&(_, latest)| latest != digest).into();
            event["historical"] = metric.is_historical.into();
            events.push(event.to_string());
            if is_birth || (born.metrics.contains_key(&name) && is_fresh && !metric.is_historical) {
                born.metrics.insert(name, (datatype, digest));
            }
        }
        self.known += size(born);
        Ok(events)
    }

    /// A node takes its devices with it. A will of an earlier connection says nothing.
    fn deaths(&mut self, sender: Sender, session: Option<u64>, time: Option<u64>) -> Vec<String> {
        let is_node = sender.device.is_empty();
        let node = self.nodes.get_mut(&(sender.group.to_owned(), sender.node.to_owned()));
        let Some(node) = node.filter(|node| is_node || node.devices.contains_key(sender.device)) else {
            return vec![sender.passage(DEATH, time)];
        };
        if node.session.zip(session).is_some_and(|(born, died)| born != died) {
            return Vec::new();
        }
        let (is_alone, mut events) = (node.devices.len() == 1, Vec::new());
        for (device, born) in
            node.devices.iter_mut().filter(|(device, _)| is_node || *device == sender.device)
        {
            let is_only_a_gateway = device.is_empty() && born.metrics.is_empty() && !is_alone;
            if !is_only_a_gateway && !std::mem::replace(&mut born.is_dead, true) {
                events.push(Sender { device, ..sender }.passage(DEATH, time));
            }
        }
        events
    }

    fn ask_for_rebirth(&mut self, Sender { group, node, .. }: Sender, now: i64) {
        self.asked.retain(|_, asked| now.abs_diff(*asked) < ASK_EVERY as u64);
        let topic = format!("spBv1.0/{group}/NCMD/{node}");
        if self.asked.len() < MOST_ASKED && !self.asked.contains_key(&topic) {
            self.asked.insert(topic.clone(), now);
            self.requests.push((topic, wire::rebirth((now / MILLISECOND) as u64)));
        }
    }
}

impl Sender<'_> {
    fn event(self, name: &str, value: Json, time: Option<u64>) -> Json {
        let device = Some(self.device).filter(|device| !device.is_empty());
        let sender = device.map_or_else(|| self.node.to_owned(), |device| format!("{}/{device}", self.node));
        json!({
            "group": self.group, "node": self.node, "device": device, "sender": sender, "name": name, "value": value,
            TIME: time.map(iso_of), BIRTH: false, DEATH: false, CHANGED: true, "historical": false,
        })
    }

    /// A death, or the birth that ends one.
    fn passage(self, kind: &str, time: Option<u64>) -> String {
        let mut event = self.event(kind, kind.into(), time);
        event[kind] = true.into();
        event.to_string()
    }
}

/// What the metrics of one message come to.
#[derive(Default)]
struct Found {
    readings: Vec<Reading>,
    aliases: BTreeMap<u64, String>,
    bytes: usize,
    /// The bytes that each event repeats.
    overhead: usize,
}

impl Found {
    /// The members of a template are named as in a folder.
    fn add(
        &mut self,
        folder: &str,
        mut metric: Metric,
        born: Option<&Born>,
        depth: usize,
    ) -> Result<(), Fault> {
        let name = match &*metric.name {
            "" => born.and_then(|born| born.aliases.get(&metric.alias?)).ok_or(Fault::NoBirth)?.clone(),
            own => format!("{folder}{own}"),
        };
        if metric.may_be_negative() && !born.is_some_and(|born| born.metrics.contains_key(&name)) {
            return Err(Fault::NoBirth);
        }
        self.bytes += name.len() + self.overhead;
        match () {
            () if depth == MAX_DEPTH => return Err(Fault::TooDeep(MAX_DEPTH)),
            () if self.readings.len() == MAX_EVENTS => return Err(Fault::TooMany),
            () if self.bytes > MAX_BYTES => return Err(Fault::TooWordy),
            () if name.len() > LONGEST_NAME => {
                return Err(Fault::NotSparkplug(format!("a metric's name has over {LONGEST_NAME} bytes")));
            }
            () => self.aliases.extend(metric.alias.map(|alias| (alias, name.clone()))),
        }
        let Some(template) = metric.template.take() else {
            self.readings.push(Reading { name, metric });
            return Ok(());
        };
        let template = Template::decode(&*template)?;
        for member in template.metrics.iter().filter(|_| !template.is_definition) {
            let mut member = Metric::decode(&**member)?;
            member.timestamp = member.timestamp.or(metric.timestamp);
            member.is_historical |= metric.is_historical;
            self.add(&format!("{name}/"), member, born, depth + 1)?;
        }
        Ok(())
    }
}

/// A message's kind, without the N or D, and its sender. Commands and the states of hosts are no events.
fn addressed(topic: &str) -> Result<Option<(&str, Sender<'_>)>, Fault> {
    let (kind, sender) = match *topic.split('/').collect::<Vec<_>>() {
        [_, "STATE", _] | ["STATE", _] | [_, _, "NCMD" | "DCMD", ..] => return Ok(None),
        [_, group, kind @ ("NBIRTH" | "NDATA" | "NDEATH"), node] => {
            (kind, Sender { group, node, device: "" })
        }
        [_, group, kind @ ("DBIRTH" | "DDATA" | "DDEATH"), node, device] => {
            (kind, Sender { group, node, device })
        }
        _ => {
            return Err(Fault::NotSparkplug(
                "it needs an MQTT topic such as spBv1.0/GROUP/DDATA/NODE/DEVICE".into(),
            ));
        }
    };
    Ok(Some((&kind[1..], sender)))
}

fn is_protocol(name: &str) -> bool {
    name == SESSION || CONTROLS.iter().any(|folder| name.starts_with(folder))
}

fn session_of(readings: &[Reading]) -> Option<u64> {
    readings.iter().find(|reading| reading.name == SESSION)?.metric.bits()
}

fn size(born: &Born) -> usize {
    1 + born.metrics.len() + born.aliases.len()
}

fn iso_of(milliseconds: u64) -> String {
    iso((milliseconds as i64).saturating_mul(MILLISECOND))
}
