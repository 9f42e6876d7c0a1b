//! The part of the day that an event falls in, by the clocks of a zone.

use ettflow_values::time::{Zone, minute_of_day};
use indexmap::IndexMap;
use serde_json::json;

use super::Classifier;
use crate::{
    Error, Pass, Result,
    hook::Hooks,
    spec::{Builds, Setting, wrong},
    steps::Need,
    table::{Table, Texts},
};

options! {
    pub struct Options {
        timezone: String,
        starts: IndexMap<String, String> = (json!({"day": "06:00", "night": "22:00"})),
        time: Option<String>,
    }
}

struct TimeOfDay {
    zone: Zone,
    time: Option<String>,
    /// The minute at which each part begins, rising.
    starts: Vec<i64>,
    names: Texts,
}

impl Builds<Box<dyn Classifier>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Classifier>> {
        let parts = self.starts.iter().map(|(name, start)| Some((minute_of_day(start)?, &**name)));
        let mut parts: Vec<_> = parts.collect::<Option<_>>().unwrap_or_default();
        parts.sort_unstable();
        if parts.is_empty() || !parts.is_sorted_by(|a, b| a.0 < b.0) {
            let expected = r#"a different time for each name, as in {"day": "06:00", "night": "22:00"}"#;
            return Err(wrong("starts", expected, &self.starts.write()));
        }
        Ok(Box::new(TimeOfDay {
            zone: Zone::new(&self.timezone).map_err(Error::Option)?,
            time: self.time,
            starts: parts.iter().map(|&(start, _)| start).collect(),
            names: parts.iter().map(|&(_, name)| Some(name)).collect(),
        }))
    }
}

impl Classifier for TimeOfDay {
    fn classify(&self, table: &Table, pass: &mut Pass) -> Result<Texts> {
        let part = |time| {
            let minute = self.zone.minute_of_day(time);
            // Before the first start, yesterday's last part goes on.
            self.starts.iter().rposition(|&start| start <= minute).unwrap_or(self.starts.len() - 1) as i32
        };
        Ok(Texts::coded(
            pass.times_of(table, self.time.as_deref(), &self.zone.name)?.unary(part),
            self.names.clone(),
        ))
    }

    fn needs(&self) -> Vec<Need> {
        self.time.iter().map(|time| Need::any(time)).collect()
    }
}
