//! SenML packs (RFC 8428), whose records inherit base fields from those before them.

use ettflow_values::wording::quoted;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::payload::Fault;

const VERSION: u64 = 10;
/// Smaller times are relative to now.
const ABSOLUTE_FROM: f64 = (1 << 28) as f64;
/// Every record repeats its base name and unit, so long ones would multiply a payload's size.
const MAX_BASE: usize = 256;

#[derive(Deserialize)]
pub struct Record {
    bn: Option<String>,
    bt: Option<f64>,
    bu: Option<String>,
    bv: Option<f64>,
    bs: Option<f64>,
    bver: Option<u64>,
    n: Option<String>,
    u: Option<String>,
    v: Option<f64>,
    vs: Option<String>,
    vb: Option<bool>,
    vd: Option<String>,
    s: Option<f64>,
    t: Option<f64>,
    ut: Option<f64>,
    #[serde(flatten)]
    extensions: Map<String, Value>,
}

impl Record {
    fn is_reading(&self) -> bool {
        self.v.or(self.s).is_some() || self.vs.is_some() || self.vb.is_some() || self.vd.is_some()
    }

    /// A label that ends in an underscore must be understood, and a later version may mean anything.
    fn fault(&self) -> Option<Fault> {
        let version = self
            .bver
            .filter(|&version| version > VERSION)
            .map(|version| format!("its bver is {version}, above {VERSION}"));
        let label = self.extensions.keys().find(|label| label.ends_with('_'));
        version
            .or(label.map(|label| format!("its label {} must be understood", quoted(label))))
            .map(Fault::Unknowable)
    }
}

/// The records of an array that has SenML's fields, and others only if a base name shows that it is a pack.
pub fn parse(elements: &[&str]) -> Option<Result<Vec<Record>, Fault>> {
    // Most arrays are no pack, and their first element says so.
    elements
        .first()
        .filter(|json| ["\"n\"", "\"bn\"", "\"bt\"", "\"bver\""].iter().any(|name| json.contains(name)))?;
    let record = |json: &&str| json.starts_with('{').then(|| serde_json::from_str(json).ok()).flatten();
    let pack: Vec<Record> = elements.iter().map(record).collect::<Option<_>>()?;
    let named = pack.iter().any(|record| record.bn.is_some() || record.bver.is_some())
        || (pack.iter().any(|record| record.n.is_some())
            && pack.iter().all(|record| record.extensions.keys().all(|label| label.ends_with('_'))));
    let modest =
        pack.iter().flat_map(|record| [&record.bn, &record.bu]).flatten().all(|base| base.len() <= MAX_BASE);
    (named && modest && pack.iter().any(Record::is_reading))
        .then(|| pack.iter().find_map(Record::fault).map_or(Ok(pack), Err))
}

/// Each reading as a JSON object that stands alone, with `value` for whichever kind of value it has.
pub fn resolve(pack: Vec<Record>, arrival: i64) -> impl Iterator<Item = String> {
    let (mut bn, mut bu, mut bt, mut bv, mut bs) = (String::new(), None, 0.0, 0.0, 0.0);
    pack.into_iter().filter_map(move |mut record| {
        if let Some(name) = record.bn.take() {
            bn = name;
        }
        bu = record.bu.take().or(bu.take());
        (bt, bv, bs) = (record.bt.unwrap_or(bt), record.bv.unwrap_or(bv), record.bs.unwrap_or(bs));
        if !record.is_reading() && record.n.is_none() {
            return None;
        }
        let time = bt + record.t.unwrap_or(0.0);
        let v = record.v.map(|v| v + bv);
        let values = [json!(v), json!(record.vs), json!(record.vb), json!(record.vd)];
        let mut event = json!({
            "bn": bn,
            "n": format!("{bn}{}", record.n.unwrap_or_default()),
            "u": record.u.as_ref().or(bu.as_ref()),
            "t": if time < ABSOLUTE_FROM { time + arrival as f64 / 1e9 } else { time },
            "v": v, "vs": record.vs, "vb": record.vb, "vd": record.vd,
            "s": record.s.map(|s| s + bs),
            "ut": record.ut,
            "value": values.iter().find(|value| !value.is_null()),
        });
        event.as_object_mut()?.retain(|_, value| *value != Value::Null);
        record.extensions.append(event.as_object_mut()?);
        Some(Value::from(record.extensions).to_string())
    })
}
