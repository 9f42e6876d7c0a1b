//! InfluxDB's line protocol.

use ettflow_values::time::iso;
use influxdb_line_protocol::{FieldValue, parse_lines};

use super::{TIME, payload::Fault};
use crate::spec::{Json, Object};

/// A line's time, measurement, fields and tags, side by side. A comment has none.
pub fn event(line: &str, arrival: Option<i64>) -> Result<Option<String>, Fault> {
    let parsed = parse_lines(line).next().transpose().map_err(|error| Fault::NotInflux(error.to_string()))?;
    let Some(point) = parsed else { return Ok(None) };
    let mut event = Object::new();
    event.insert(TIME.into(), point.timestamp.map(nanos).or(arrival).map(iso).into());
    event.insert("measurement".into(), point.series.measurement.as_str().into());
    let mut add = |name: &str, value: Json| {
        let free = if event.contains_key(name) { format!("{name}_1") } else { name.to_owned() };
        event.insert(free, value);
    };
    for (name, value) in &point.field_set {
        add(
            name.as_str(),
            match value {
                FieldValue::I64(integer) => (*integer).into(),
                FieldValue::U64(integer) => (*integer).into(),
                FieldValue::F64(float) => (*float).into(),
                FieldValue::String(text) => text.as_str().into(),
                FieldValue::Boolean(flag) => (*flag).into(),
            },
        );
    }
    for (name, value) in point.series.tag_set.iter().flatten() {
        add(name.as_str(), value.as_str().into());
    }
    Ok(Some(Json::from(event).to_string()))
}

/// A line does not say whether it counts seconds, nanoseconds or a unit between. Its size does: it is of the
/// largest unit that keeps it before the year 2262.
fn nanos(mut count: i64) -> i64 {
    for _ in 0..3 {
        count *= if count.unsigned_abs() < i64::MAX as u64 / 1000 { 1000 } else { 1 };
    }
    count
}
