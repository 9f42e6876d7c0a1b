//! Keeps a signal's state for each key.

use std::sync::Arc;

use arcstr::ArcStr;
use arrow_array::Array;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Batch, Results, Step};
use crate::{
    columns::{Column, check_shape},
    error::{Error, ensure_stored},
    journal::{Journaled, Machine},
    value::Type,
};

pub trait Signal: Send + Sync {
    type State: Clone + Serialize + DeserializeOwned + Send + Sync;

    fn inputs(&self) -> Vec<Type>;
    fn empty(&self) -> Self::State;
    /// Whether a state that was read from a file has the shape of this signal.
    fn fits(&self, state: &Self::State) -> bool;
    fn size(state: &Self::State) -> usize;
    /// The columns have the types of `inputs`.
    fn run(&self, states: &mut [Self::State], slots: &Slots, columns: &[Column]) -> Result<Results, Error>;
}

/// The place of each row's state.
pub struct Slots {
    pub rows: usize,
    /// None where every row has the first. `u32::MAX` for a row with no key.
    places: Option<Vec<u32>>,
}

impl Slots {
    #[inline]
    pub fn state<'a, S>(&self, states: &'a mut [S], row: usize) -> Option<&'a mut S> {
        states.get_mut(self.places.as_ref().map_or(0, |places| places[row] as usize))
    }
}

/// Each key, in the order of the states, with the clock when it was last seen.
type Keys = IndexMap<ArcStr, Option<i64>, RandomState>;

/// A new layout is a new variant, so that old files stay readable.
#[derive(Serialize, Deserialize)]
enum Versioned<K, S> {
    V1(K, S),
}

pub struct Keyed<S: Signal> {
    signal: Arc<S>,
    max_keys: u32,
    keys: Keys,
    states: Vec<S::State>,
}

impl<S: Signal> Keyed<S> {
    pub fn new(signal: S, max_keys: u32) -> Self {
        Self { signal: Arc::new(signal), max_keys, keys: Keys::default(), states: Vec::new() }
    }

    fn holding(&self, keys: Keys, states: Vec<S::State>) -> Self {
        Self { signal: Arc::clone(&self.signal), max_keys: self.max_keys, keys, states }
    }

    #[inline]
    fn place(&mut self, key: &str, clock: Option<i64>) -> Result<u32, Error> {
        if let Some((place, _, last_seen)) = self.keys.get_full_mut(key) {
            *last_seen = clock;
            return Ok(place as u32);
        }
        if self.keys.len() >= self.max_keys as usize {
            let limit = self.max_keys;
            return Err(Error::Limit(format!(
                "the step has more than max_keys={limit} keys: raise it, or forget silent keys"
            )));
        }
        self.keys.insert(key.into(), clock);
        self.states.push(self.signal.empty());
        Ok(self.states.len() as u32 - 1)
    }
}

impl<S: Signal> Clone for Keyed<S> {
    fn clone(&self) -> Self {
        self.holding(self.keys.clone(), self.states.clone())
    }
}

impl<S: Signal> Machine for Keyed<S> {
    type Input = Batch;
    type Output = Results;

    fn check(&self, batch: &Batch) -> Result<(), Error> {
        if batch.keys.as_ref().is_some_and(|keys| keys.len() != batch.rows) {
            return Err(Error::Data("the keys are not as many as the rows".to_owned()));
        }
        check_shape(&batch.columns, self.signal.inputs().iter(), batch.rows)
    }

    fn apply(&mut self, batch: &Batch) -> Result<Results, Error> {
        let places = match &batch.keys {
            // With no clock, so that the one state is never forgotten.
            None => self.place("", None).map(|_| None)?,
            Some(keys) => {
                let places =
                    keys.iter().map(|key| key.map_or(Ok(u32::MAX), |key| self.place(key, batch.clock)));
                Some(places.collect::<Result<_, _>>()?)
            }
        };
        self.signal.run(&mut self.states, &Slots { rows: batch.rows, places }, &batch.columns)
    }

    fn size(&self) -> usize {
        self.states.iter().map(S::size).sum()
    }

    fn rows(batch: &Batch) -> usize {
        batch.rows
    }

    fn detached(batch: &Batch) -> Batch {
        let keys = batch.keys.as_ref().map(|keys| keys.iter().collect());
        Batch { keys, columns: batch.columns.iter().map(Column::detached).collect(), ..*batch }
    }
}

impl<S: Signal> Step for Journaled<Keyed<S>> {
    fn apply(&mut self, batch: &Batch) -> Result<Results, Error> {
        Journaled::apply(self, batch)
    }

    fn undo(&mut self) {
        Journaled::undo(self);
    }

    fn forget(&mut self, before: i64) -> usize {
        let keyed = self.state();
        let recent = keyed
            .keys
            .iter()
            .zip(&keyed.states)
            .filter(|((_, seen), _)| seen.is_none_or(|seen| seen >= before));
        let (keys, states): (Keys, Vec<_>) =
            recent.map(|((key, seen), state)| ((key.clone(), *seen), state.clone())).unzip();
        let freed = keyed.keys.len() - keys.len();
        *self = Self::new(keyed.holding(keys, states));
        freed
    }

    fn keys(&self) -> usize {
        self.state().keys.len()
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        Ok(ettflow_store::encode(&Versioned::V1(&self.state().keys, &self.state().states))?)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let Versioned::<Keys, Vec<S::State>>::V1(keys, states) = ettflow_store::decode(snapshot)?;
        let keyed = self.state();
        let fits = keys.len() == states.len() && states.iter().all(|state| keyed.signal.fits(state));
        ensure_stored(fits, "a window or a model does not fit its step")?;
        *self = Self::new(keyed.holding(keys, states));
        Ok(())
    }
}
