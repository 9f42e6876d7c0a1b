//! A detector's options. The library, the commands, the daemon and model files all take them from here.

use ettflow_ett::{self as ett, Late, Ties};
use ettflow_values::joined::Shape;

use super::stops::{Hours, Pause};
use crate::{
    Error, Result,
    classify::Symbol,
    spec::{Declared, Duration, Name, Names, Object, Whole, wrong},
    steps::Preprocess,
};

choice!(impl Ties { "sequential" => Sequential, "concurrent" => Concurrent });
choice!(impl Late { "raise" => Raise, "skip" => Skip, "retime" => Retime });

options! {
    /// docs/api.md says what each means.
    pub struct Options {
        symbol: Symbol,
        key: Names = null,
        time: Option<String>,
        end: Option<String>,
        label: Option<String>,
        decay: Option<Decay>,
        reuse_states: Option<bool>,
        ties: Ties = "sequential",
        late: Late = "raise",
        preprocess: Preprocess = null,
        time_unit: String = "s",
        time_format: Option<String>,
        timezone: String = "UTC",
        r#final: Vec<Name> = [],
        false_alarms: f64 = 0.01,
        vetted: bool = false,
        by: Option<String>,
        silent_after: Option<Duration>,
        limits: Vec<Limit> = [],
        working_hours: Option<Hours>,
        pause_when: Vec<Pause> = [],
        max_states: Whole<1, { i32::MAX as u64 }> = (crate::limits::STATES),
        max_keys: Whole<1> = (crate::limits::KEYS),
        threads: Option<Whole<1>>,
    }
}

options! {
    pub struct Decay {
        key_events: Option<Whole<0, { u32::MAX as u64 }>>,
        stream_events: Option<Whole>,
        time: Option<Duration>,
    }
}

options! {
    pub struct Limit {
        after: Name,
        symbol: Name,
        limit: Option<Duration>,
        least: Option<Duration>,
    }
}

impl Limit {
    fn for_engine(&self, symbols: &Shape) -> Result<ett::Limit> {
        let [least, most] = [&self.least, &self.limit].map(|bound| Some(bound.as_ref()?.nanos));
        if least > most.or(least) {
            return Err(Error::Option("the least that a step may take is longer than its limit".into()));
        }
        if least.or(most).is_none() {
            return Err(Error::Option("each of limits needs a limit, a least, or both".into()));
        }
        let (after, symbol) = (self.after.shaped(symbols, "limits")?, self.symbol.shaped(symbols, "limits")?);
        Ok(ett::Limit { after, symbol, least, most })
    }
}

impl Decay {
    pub fn limits(&self) -> ett::Decay {
        let never = ett::Decay::NEVER;
        ett::Decay {
            key_events: self.key_events.map_or(never.key_events, |count| count.0 as u32),
            stream_events: self.stream_events.map_or(never.stream_events, |count| count.0),
            time: self.time.as_ref().map_or(never.time, |time| time.nanos),
        }
    }
}

impl Options {
    pub(super) fn for_engine(&self, symbols: &Shape, sheds_load: bool) -> Result<ett::Options> {
        if self.time.is_none()
            && (self.end.is_some() || self.decay.as_ref().is_some_and(|decay| decay.time.is_some()))
        {
            return Err(Error::Option("an end column and a decay by time each need a time column".into()));
        }
        if self.time.is_none()
            && (self.silent_after.is_some() || !self.limits.is_empty() || self.working_hours.is_some())
        {
            return Err(Error::Option(
                "silent_after, limits and working_hours each need a time column".into(),
            ));
        }
        if self.silent_after.as_ref().is_some_and(|after| after.nanos <= 0) {
            return Err(Error::Option("silent_after must be longer than no time".into()));
        }
        if !(self.false_alarms > 0.0 && self.false_alarms <= 0.5) {
            return Err(wrong(
                "false_alarms",
                "a share above 0 and up to 0.5, such as 0.01",
                &self.false_alarms.into(),
            ));
        }
        Ok(ett::Options {
            false_alarms: self.false_alarms,
            vetted: self.vetted,
            by: self.by.clone(),
            silent_after: self.silent_after.as_ref().map(|after| after.nanos),
            limits: self.limits.iter().map(|limit| limit.for_engine(symbols)).collect::<Result<_>>()?,
            hours: self.working_hours.as_ref().map(Hours::calendar).transpose()?,
            decay: self.decay.as_ref().map(Decay::limits),
            reuse_states: self.reuses_states(),
            ties: self.ties,
            late: self.late,
            timed: self.time.is_some(),
            final_symbols: self
                .r#final
                .iter()
                .map(|name| name.shaped(symbols, "final"))
                .collect::<Result<_>>()?,
            max_states: self.max_states.size(),
            max_keys: self.max_keys.size(),
            sheds_load,
            threads: self.threads.map(Whole::size),
            takes_shortcuts: true,
        })
    }

    pub fn pause_fields(&self) -> Vec<String> {
        self.pause_when.iter().filter_map(Pause::field).cloned().collect()
    }

    pub(super) fn reuses_states(&self) -> bool {
        self.reuse_states.unwrap_or(self.label.is_none())
    }

    /// A file holds no code, so an option with a hook is left out.
    pub fn stored(&self) -> Object {
        let mut all = self.to_object();
        all.retain(|name, _| !self.hooked().any(|hooked| hooked == name));
        all
    }

    fn hooked(&self) -> impl Iterator<Item = &'static str> {
        let holders = [("symbol", self.symbol.holds_hook()), ("preprocess", self.preprocess.holds_hook())];
        holders.into_iter().filter_map(|(name, holds)| holds.then_some(name))
    }

    /// Those of a file, with some replaced. What held code must be among those.
    pub fn loaded(stored: &Object, overrides: &Object) -> Result<Self> {
        let is_missing = |name: &&str| !stored.contains_key(*name) && !overrides.contains_key(*name);
        let missing: Vec<_> = ["symbol", "preprocess"].into_iter().filter(is_missing).collect();
        if !missing.is_empty() {
            return Err(Error::Option(format!(
                "this detector's {} held Python code, which a model file never does. Pass it again: ettflow.load(path, {}=...)",
                missing.join(" and "),
                missing.join("=..., ")
            )));
        }
        let options = Self::from_stored(stored, overrides)?;
        if options.hooked().any(|name| !overrides.contains_key(name)) {
            return Err(Error::corrupted("it names code to run"));
        }
        Ok(options)
    }
}
