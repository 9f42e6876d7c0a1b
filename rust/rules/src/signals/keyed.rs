//! Keeps a signal's state for each key.

use std::sync::Arc;

use arcstr::ArcStr;
use arrow_array::{Array, LargeStringArray};
use ettflow_store::latest::rules as stored;
use ettflow_values::{interrupt, shift::Shift};
use foldhash::fast::RandomState;
use hashbrown::HashSet;
use indexmap::IndexMap;

use super::{Batch, Results};
use crate::{
    columns::{Column, check_shape},
    error::{Error, ensure_stored},
    journal::{Journaled, Machine},
    value::Type,
};

pub trait Signal: Send + Sync + 'static {
    type State: Clone + Send + Sync;
    type Stored;

    fn store(state: &Self::State) -> Self::Stored;
    fn restore(stored: Self::Stored) -> Self::State;

    fn inputs(&self) -> Vec<Type>;
    fn empty(&self) -> Self::State;
    /// Whether a state that was read from a file has the shape of this signal.
    fn fits(&self, state: &Self::State) -> bool;
    fn size(state: &Self::State) -> usize;
    /// Moves any times that it holds.
    fn shift(_: &mut Self::State, _: Shift) {}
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

struct Keyed<S: Signal> {
    signal: Arc<S>,
    keys: Keys,
    states: Vec<S::State>,
}

impl<S: Signal> Keyed<S> {
    fn new(signal: S) -> Self {
        Self { signal: Arc::new(signal), keys: Keys::default(), states: Vec::new() }
    }

    fn holding(&self, keys: Keys, states: Vec<S::State>) -> Self {
        Self { signal: Arc::clone(&self.signal), keys, states }
    }

    #[inline]
    fn place(&mut self, key: &str, clock: Option<i64>) -> u32 {
        if let Some((place, _, last_seen)) = self.keys.get_full_mut(key) {
            *last_seen = clock;
            return place as u32;
        }
        self.keys.insert(key.into(), clock);
        self.states.push(self.signal.empty());
        self.states.len() as u32 - 1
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
        let mut place = |(row, key): (usize, Option<&str>)| {
            interrupt::check_at(row).map(|()| key.map_or(u32::MAX, |key| self.place(key, batch.clock)))
        };
        let places = batch.keys.as_ref().map(|keys| keys.iter().enumerate().map(&mut place).collect());
        let places = places.transpose()?;
        if places.is_none() {
            // With no clock, so that the one state is never forgotten.
            self.place("", None);
        }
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

/// A signal with a state for each key.
pub struct PerKey<S: Signal>(Journaled<Keyed<S>>);

impl<S: Signal> PerKey<S> {
    pub fn new(signal: S) -> Self {
        Self(Journaled::new(Keyed::new(signal)))
    }

    /// The rows whose keys are new, once those before them have taken the last room.
    pub fn without_room(&self, keys: &LargeStringArray, max_keys: usize) -> Vec<usize> {
        let known = &self.0.state().keys;
        let room = max_keys.saturating_sub(known.len());
        let mut new = HashSet::new();
        let mut has_room =
            |key| known.contains_key(key) || new.contains(key) || (new.len() < room && new.insert(key));
        let in_doubt = if keys.len() > room { keys.len() } else { 0 };
        (0..in_doubt).filter(|&row| keys.is_valid(row) && !has_room(keys.value(row))).collect()
    }

    /// After an error, the state is as it was. The caller has left out the rows that are [`Self::without_room`].
    pub fn apply(&mut self, batch: &Batch) -> Result<Results, Error> {
        self.0.apply(batch)
    }

    /// Takes back the latest `apply`.
    pub fn undo(&mut self) {
        self.0.undo();
    }

    /// Frees the keys last seen when the clock was before a time, and gives their number.
    pub fn forget(&mut self, before: i64) -> usize {
        let keyed = self.0.state();
        let recent = keyed
            .keys
            .iter()
            .zip(&keyed.states)
            .filter(|((_, seen), _)| seen.is_none_or(|seen| seen >= before));
        let (keys, states): (Keys, Vec<_>) =
            recent.map(|((key, seen), state)| ((key.clone(), *seen), state.clone())).unzip();
        let freed = keyed.keys.len() - keys.len();
        self.0 = Journaled::new(keyed.holding(keys, states));
        freed
    }

    pub fn shift(&mut self, shift: Shift) {
        let Keyed { keys, states, .. } = self.0.state_mut();
        keys.values_mut().flatten().for_each(|seen| shift.silence(seen));
        states.iter_mut().for_each(|state| S::shift(state, shift));
    }

    pub fn clear(&mut self) {
        self.0 = Journaled::new(self.0.state().holding(Keys::default(), Vec::new()));
    }

    pub fn keys(&self) -> usize {
        self.0.state().keys.len()
    }

    /// See [`Journaled::later`].
    pub fn store_later(&self) -> impl FnOnce() -> stored::Keyed<S::Stored> + Send + use<S> {
        let keyed = self.0.later();
        move || {
            let Keyed { keys, states, .. } = keyed();
            let keys = keys.into_iter().map(|(key, seen)| (key.to_string(), seen)).collect();
            stored::Keyed { keys, states: states.iter().map(S::store).collect() }
        }
    }

    pub fn restore(&mut self, stored::Keyed { keys, states }: stored::Keyed<S::Stored>) -> Result<(), Error> {
        let keys: Keys = keys.into_iter().map(|(key, seen)| (key.into(), seen)).collect();
        let (keyed, states) = (self.0.state(), states.into_iter().map(S::restore).collect::<Vec<_>>());
        let fits = keys.len() == states.len() && states.iter().all(|state| keyed.signal.fits(state));
        ensure_stored(fits, "a window or a model does not fit its step")?;
        self.0 = Journaled::new(keyed.holding(keys, states));
        Ok(())
    }
}
