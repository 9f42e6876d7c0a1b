use std::collections::BTreeMap;

use ettflow_values::{joined::Shape, text};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::detector::{key_shape, step};
use crate::{
    Error, File, Options,
    encoding::decode,
    open,
    v1::{
        checkpoint::{Checkpoint as Old, Trace as OldTrace},
        files::DetectorHeader,
    },
    v2::checkpoint::{
        Alarms, Alerted, Checkpoint, Detection, Digest, Input, Lapses, Learning, Matching, Part, Source,
        State, Timekeeping, Trace, Trails,
    },
};

type Sections = BTreeMap<String, Options>;

/// Version 1 stored the configuration as it was written. Its defaults of that time are filled in here.
pub fn checkpoint(mut old: Old) -> Result<Checkpoint, Error> {
    let mut plan: BTreeMap<String, Value> = old.data("plan")?;
    let mut sections = |group: &str| -> Result<Sections, Error> {
        serde_json::from_value(plan.remove(group).unwrap_or(json!({}))).map_err(Error::corrupted)
    };
    let (mut streams, mut rules, mut detectors) =
        (sections("streams")?, sections("rules")?, sections("detectors")?);
    let mut state = State { counts: counts(&old)?, ..State::default() };
    for name in streams.keys() {
        state.seen.insert(name.clone(), decode(&old.section(&format!("streams/{name}/seen"))?)?);
    }
    for (name, options) in &mut rules {
        let path = format!("rules/{name}");
        fill(options, json!({"max_partial_matches": 200_000, "max_keys": 1_000_000, "forget_after": "30d"}));
        state
            .rules
            .insert(name.clone(), (source(&mut old, &path, &mut streams)?, matching(&mut old, &path)?));
    }
    for (name, options) in &mut detectors {
        let path = format!("detectors/{name}");
        fill(options, json!({"mode": "detect", "threshold": 0, "rare_below": 0, "forget_after": "30d"}));
        let parts = (source(&mut old, &path, &mut streams)?, detection(&mut old, &path, options)?);
        state.detectors.insert(name.clone(), parts);
    }
    for options in streams.values_mut() {
        fill(options, json!({"clock": "live", "lateness": "1s", "max_ahead": "1m", "id_window": "1h"}));
        // Its turns are replayed as they went, and it waited for a slow stream without end.
        fill(options, json!({"time_unit": "s", "timezone": "UTC", "max_behind": "36500d"}));
    }
    let spec = [("streams", streams), ("rules", rules), ("detectors", detectors)];
    Ok(Checkpoint { spec: spec.into_iter().map(|(group, all)| (group.into(), json!(all))).collect(), state })
}

fn fill(options: &mut Options, defaults: Value) {
    for (name, default) in defaults.as_object().into_iter().flatten() {
        options.entry(name).or_insert_with(|| default.clone());
    }
}

fn counts(old: &Old) -> Result<Vec<(Vec<String>, u64)>, Error> {
    let count = |row: Vec<Value>| {
        let (count, names) = row.split_last()?;
        Some((
            names.iter().map(|name| name.as_str().map(String::from)).collect::<Option<_>>()?,
            count.as_u64()?,
        ))
    };
    Ok(old.data::<Vec<Vec<Value>>>("counts")?.into_iter().filter_map(count).collect())
}

fn source(old: &mut Old, path: &str, streams: &mut Sections) -> Result<Source, Error> {
    let mut inputs = BTreeMap::new();
    for (name, options) in streams {
        let other_fields = old.data(&format!("streams/{name}/others"))?;
        let chain = chain(old, &format!("{path}/streams/{name}"), options)?;
        inputs.insert(name.clone(), Input { other_fields, chain });
    }
    // Fields are now read from the payload once an event has waited, and no longer before.
    let mut slicer = open::slicer(&old.section(&format!("{path}/slicer"))?)?;
    for (_, rows) in &mut slicer.runs {
        let kept = ["_payload", "_topic", ""].map(|name| rows.schema().index_of(name));
        let kept: Result<Vec<_>, _> = kept.into_iter().collect();
        *rows = kept.and_then(|kept| rows.project(&kept)).map_err(Error::corrupted)?;
    }
    let forgot_at = old.data(&format!("{path}/forgot_at"))?;
    let timekeeping = Timekeeping { lapses: Some(Lapses::default()), ..Timekeeping::default() };
    Ok(Source { slicer: slicer.into_bytes()?, forgot_at, inputs, timekeeping, ..Source::default() })
}

/// The steps as they were built, with their lookup tables written out, also replace those in `section`.
fn chain(old: &mut Old, path: &str, section: &mut Options) -> Result<Vec<Part>, Error> {
    let mut codes: Vec<Value> = old.data(&format!("{path}/codes"))?;
    codes.iter_mut().for_each(step);
    if let Some(Value::Array(steps)) = section.get_mut("preprocess") {
        steps.iter_mut().zip(&codes).for_each(|(step, built)| step.clone_from(built));
    }
    let parts = codes.iter().enumerate().filter_map(|(place, code)| {
        let options = match (code, &code["classifier"]) {
            (Value::String(hook), _) => json!({"hook": hook}),
            (_, Value::String(hook)) => json!({"classifier": {"hook": hook}}),
            _ => code.clone(),
        };
        let state = old.section(&format!("{path}/{place}")).ok().filter(|state| !state.is_empty())?;
        Some(Part { options: options.to_string(), state })
    });
    Ok(parts.collect())
}

fn matching(old: &mut Old, path: &str) -> Result<Matching, Error> {
    Ok(Matching {
        rules: old.section(&format!("{path}/rules"))?,
        unreported: old.data::<BTreeMap<_, _>>(&format!("{path}/unreported"))?.into_iter().collect(),
        reported_at: old.data(&format!("{path}/reported_at"))?,
        ..Matching::default()
    })
}

fn detection(old: &mut Old, path: &str, options: &mut Options) -> Result<Detection, Error> {
    let at = |name: &str| format!("{path}/{name}");
    let detector = old.section(&at("detector"))?;
    let key = key_shape(&File::open(&detector)?.header_as::<DetectorHeader>()?.options);
    let digest = Digest { prefix: defining(options), sha256: old.data(&at("origin"))? };
    Ok(Detection {
        detector,
        model_file: options.contains_key("model").then_some(digest),
        chain: chain(old, &at("chain"), options)?,
        trails: trails(decode(&old.section(&at("trails"))?)?),
        alarms: Alarms { alerted: alerted(old.data(&at("alerted_at"))?, key.as_ref()), ..Alarms::default() },
        promised: old.data(&at("promised"))?,
        mode: old.data(&at("mode"))?,
        learning: Learning {
            since: old.data(&at("learning_since"))?,
            first_heard: old.data(&at("first_heard"))?,
            reached: old.data(&at("learned_to"))?,
            is_over: old.data(&at("learned"))?,
        },
        ..Detection::default()
    })
}

/// Each subject was the JSON of a key, and for a sequence its output.
fn alerted(subjects: Options, shape: Option<&Shape>) -> Vec<Alerted> {
    let one = |(subject, time): (String, Value)| {
        let subject: Value = serde_json::from_str(&subject).ok()?;
        let key = subject[0].as_str().and_then(|key| shape?.name(key));
        Some(Alerted {
            key,
            output: subject[1].as_str().and_then(text::name).map(String::from),
            time: time.as_i64()?,
        })
    };
    subjects.into_iter().filter_map(one).collect()
}

/// What version 1 hashed before a model file: the options that define a detector, as Python writes JSON.
fn defining(options: &Options) -> String {
    let mut defining = json!({"key": null, "label": null, "reuse_states": null, "symbol": null, "teach": []});
    for (name, value) in defining.as_object_mut().into_iter().flatten() {
        *value = options.get(name).unwrap_or(value).clone();
    }
    python_json(&defining)
}

/// As `json.dumps(value, sort_keys=True)`.
fn python_json(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(python_json).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let sorted = members.iter().collect::<BTreeMap<_, _>>().into_iter();
            let member = |(name, value)| format!("{}: {}", python_json(&json!(name)), python_json(value));
            format!("{{{}}}", sorted.map(member).collect::<Vec<_>>().join(", "))
        }
        Value::Number(number) if number.is_f64() => {
            let float = format!("{:?}", number.as_f64().unwrap_or_default());
            let exponent =
                float.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
            exponent.map_or(float.clone(), |(digits, power)| format!("{digits}e{power:+03}"))
        }
        _ => {
            let ascii = |unit: u16| {
                if unit < 0x7f { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") }
            };
            value.to_string().encode_utf16().map(ascii).collect()
        }
    }
}

fn trails(old: Vec<OldTrace>) -> Trails {
    let mut symbols = IndexSet::new();
    let events = old.into_iter().map(|old| Trace {
        key: old.key,
        symbol: symbols.insert_full(old.symbol).0 as u32,
        time: old.time,
    });
    let events = events.collect();
    Trails { symbols: symbols.into_iter().collect(), events }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_written_as_python_does() {
        let value = json!({"b": [1e-7, 80.0, 1e16, 3], "a": "Kü\"😀\n"});
        assert_eq!(python_json(&value), r#"{"a": "K\u00fc\"\ud83d\ude00\n", "b": [1e-07, 80.0, 1e+16, 3]}"#);
    }
}
