//! What regressions and windows share: a state for each key, and columns of results.

use arrow_array::LargeStringArray;
use ettflow_rules::{
    self as rules,
    signals::{Batch, PerKey, Signal},
};
use ettflow_store::{latest as stored, open};
use ettflow_values::shift::Shift;
use serde::{Serialize, de::DeserializeOwned};

use super::{Memory, Need, Uses, shape_of};
use crate::{
    Error, Later, Pass, Result,
    spec::{Json, Names, Object, Whole},
    table::{Column, Table},
};

pub type MaxKeys = Whole<1, 1_000_000_000>;

pub struct Signals<S: Signal> {
    kind: &'static str,
    key: Names,
    max_keys: usize,
    /// The options that the state depends on.
    shape: Object,
    results: Vec<String>,
    states: PerKey<S>,
    can_undo: bool,
}

impl<S: Signal> Signals<S> {
    pub fn new(
        kind: &'static str,
        signal: S,
        key: Names,
        max_keys: MaxKeys,
        shape: Json,
        results: Vec<String>,
    ) -> Self {
        let (shape, states) = (shape.as_object().cloned().unwrap_or_default(), PerKey::new(signal));
        Self { kind, key, max_keys: max_keys.size(), shape, results, states, can_undo: false }
    }

    pub fn uses(&self, reads: impl IntoIterator<Item = Need>) -> Uses {
        Uses { makes: self.results.clone(), ..Uses::keyed(&self.key, reads) }
    }

    /// Reads the rows' keys, and notes those that there is no room for. It comes after all other reading.
    pub fn keys(&mut self, table: &Table, pass: &mut Pass) -> Result<Option<LargeStringArray>> {
        self.can_undo = false;
        let keys = table.keys(&self.key, pass)?.map(|keys| keys.large()).transpose()?;
        if let Some(keys) = keys.as_ref().filter(|_| !pass.is_tentative()) {
            let max_keys = pass.max_keys(self.max_keys);
            pass.no_room(self.states.without_room(keys, max_keys), self.kind, max_keys)?;
        }
        Ok(keys)
    }

    /// The rows that give a result, with it.
    pub fn extend(
        &mut self,
        mut table: Table,
        keys: Option<LargeStringArray>,
        columns: Vec<rules::Column>,
        pass: &Pass,
    ) -> Result<Table> {
        if pass.is_rehearsal() {
            self.results.iter().for_each(|name| table.put(Column::nulls(&**name, table.len())));
            return Ok(table);
        }
        let results = self
            .states
            .apply(&Batch { rows: table.len(), keys, columns, clock: pass.clock })
            .map_err(|error| match error {
                rules::Error::Late { row, time, reached, .. } => {
                    Error::behind(table.origins.get(row).map_or(row, |origin| origin as usize), time, reached)
                }
                other => other.into(),
            })?;
        table = table.filter(results.kept).inspect_err(|_| self.states.undo())?;
        self.results
            .iter()
            .zip(results.columns)
            .for_each(|(name, values)| table.put(Column::new(&**name, values)));
        self.can_undo = true;
        Ok(table)
    }
}

impl<S: Signal<Stored: Serialize + DeserializeOwned>> Memory for Signals<S> {
    fn undo(&mut self) {
        if std::mem::take(&mut self.can_undo) {
            self.states.undo();
        }
    }

    fn forget(&mut self, before: i64) -> usize {
        self.states.forget(before)
    }

    fn shift(&mut self, shift: Shift) {
        self.states.shift(shift);
    }

    fn clear(&mut self) {
        self.states.clear();
    }

    fn live_keys(&self) -> usize {
        self.states.keys()
    }

    fn save(&self) -> Result<Later<Vec<u8>>> {
        let (kind, shape, keyed) = (self.kind, self.shape.clone(), self.states.store_later());
        Ok(Box::new(move || Ok(stored::Signal { shape, keyed: keyed() }.into_bytes(kind)?)))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let stored::Signal { shape, keyed } = open::signal(saved, self.kind, shape_of(&self.key).as_ref())?;
        if shape != self.shape {
            let [then, now] = [shape, self.shape.clone()].map(Json::Object);
            return Err(Error::Stored(format!("it is the state of a step with {then}, not {now}")));
        }
        Ok(self.states.restore(keyed)?)
    }
}
