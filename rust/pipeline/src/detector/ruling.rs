//! What users say of monitoring: the rows that they accept or reject, and the limits that they set.

use ettflow_ett::{Acceptance, Fact, Kind};
use ettflow_values::wording::quoted;

use super::{Detector, options::Limit};
use crate::{
    Error, Result,
    spec::{Declared, Json, Name, Object, Setting, Whole, wrong},
};

choice!(impl Kind {
    "unexpected" => Unexpected, "rare" => Rare, "slow" => Slow, "stalled" => Stalled, "incomplete" => Incomplete,
    "order" => Order, "count" => Count, "fast" => Fast, "silent" => Silent, "changed" => Changed
});

options! {
    /// The columns that say what happened, of a finding, a change or a suspect.
    struct Row {
        kind: Option<Kind>,
        symbol: Option<Name>,
        state: Option<Whole<0, { u32::MAX as u64 }>>,
        after: Option<Name>,
        /// In seconds.
        gap: Option<f64>,
        seen: Option<Vec<Name>>,
        fact: Option<String>,
        by: Option<Name>,
        /// Only a row of `readiness` has it.
        check: Option<String>,
    }
}

/// The column `fact`: a JSON list that has each fact as a list of words. It is text, to survive a CSV file.
pub fn write_facts(facts: &[Fact]) -> Option<String> {
    let words: Vec<_> = facts.iter().map(Fact::words).collect();
    (!facts.is_empty()).then(|| serde_json::json!(words).to_string())
}

fn read_facts(text: &str) -> Result<Vec<Fact>> {
    let words: Option<Vec<Vec<String>>> = serde_json::from_str(text).ok();
    let facts = words.and_then(|words| words.iter().map(|words| Fact::from_words(words)).collect());
    facts.ok_or_else(|| wrong("fact", "just as the finding had it", &text.into()))
}

impl Detector {
    /// Teaches the model that what a row tells of was normal, for all keys or for its own.
    pub fn accept(&mut self, row: &Object, is_for_key: bool) -> Result<()> {
        let own_key = || {
            let key = self.key(&Name::read(row.get("key").unwrap_or(&Json::Null), "key")?);
            let lacks = || Error::Option("to be accepted for its key, a row needs a `key`".into());
            Some(key).filter(|key| !key.is_empty()).ok_or_else(lacks)
        };
        let key = (is_for_key && !self.options.key.is_empty()).then(own_key).transpose()?;
        Ok(self.transducer.accept(&Acceptance { key, ..self.acceptance(row)? })?)
    }

    /// Has it reported every time, and never muted.
    pub fn reject(&mut self, row: &Object) -> Result<()> {
        Ok(self.transducer.reject(&self.acceptance(row)?)?)
    }

    /// The option `limits` with this one in place of any for its step. One with no bound takes that away.
    pub fn limits_with(&self, limit: Limit) -> Result<Vec<Limit>> {
        let step = |limit: &Limit| {
            Ok::<_, Error>([self.symbol(&limit.after, "after")?, self.symbol(&limit.symbol, "symbol")?])
        };
        let own = step(&limit)?;
        if let Some(unknown) = own.iter().find(|symbol| !self.transducer.has_symbol(symbol)) {
            return Err(Error::Option(format!("the model has no symbol {}", quoted(unknown))));
        }
        let others = self.options.limits.iter().filter(|other| step(other).is_ok_and(|other| other != own));
        let is_bounded = limit.limit.is_some() || limit.least.is_some();
        Ok(others.cloned().chain(is_bounded.then_some(limit)).collect())
    }

    fn acceptance(&self, row: &Object) -> Result<Acceptance> {
        let mut row = row.clone();
        row.retain(|column, _| Row::names().contains(&column.as_str()));
        let (row, shape) = (Row::read(&row.into(), "a finding")?, self.classifier.shape());
        if row.kind.is_some() && row.symbol.is_none() && row.fact.is_none() {
            return Err(Error::Option("a finding needs its symbol".into()));
        }
        let symbol = |name: &Option<Name>| shape.name(&name.as_ref()?.0);
        Ok(Acceptance {
            kind: row.kind,
            key: None,
            facts: row
                .fact
                .as_deref()
                .filter(|text| !text.is_empty())
                .map(read_facts)
                .transpose()?
                .unwrap_or_default(),
            value: row
                .by
                .as_ref()
                .and_then(Name::plain)
                .filter(|_| self.options.by.is_some())
                .unwrap_or_default(),
            is_change: row.kind.map_or(row.check.is_none(), |kind| kind == Kind::Changed),
            // A run that has met no known symbol is in no state, and its findings have none.
            symbol: symbol(&row.symbol).unwrap_or_default(),
            state: row.state.map(|state| state.0 as u32),
            after: symbol(&row.after),
            gap: row.gap.map(|gap| (gap * 1e9) as i64),
            seen: row.seen.iter().flatten().filter_map(|seen| shape.name(&seen.0)).collect(),
        })
    }
}
