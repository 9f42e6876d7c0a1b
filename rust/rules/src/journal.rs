//! Makes a call on a state all or nothing, at no cost to each event.
//!
//! Beside the live state lie an earlier copy and the inputs since. To take a call back, those before it
//! are applied to the copy again. A new copy is made only when the inputs outweigh the last one, so over
//! time a call pays in proportion to its input, however large the state is.

use std::sync::Arc;

use ettflow_values::interrupt;

use crate::error::Error;

/// A state that the same inputs always change in the same way.
pub trait Machine: Clone + Send + Sync + 'static {
    type Input: Send + Sync;
    type Output;

    /// Refuses, before anything changes, an input that is plainly wrong.
    fn check(&self, input: &Self::Input) -> Result<(), Error>;
    /// Takes an input that passed `check`. After an error, the state may be anything.
    fn apply(&mut self, input: &Self::Input) -> Result<Self::Output, Error>;
    /// Roughly the number of things that a clone copies.
    fn size(&self) -> usize;
    fn rows(input: &Self::Input) -> usize;
    /// A copy to keep, that shares no memory with the caller.
    fn detached(input: &Self::Input) -> Self::Input;
}

pub struct Journaled<M: Machine> {
    live: M,
    earlier: Option<Arc<M>>,
    /// Applied to `earlier`, the first `settled` give the state before the latest call.
    inputs: Vec<Arc<M::Input>>,
    settled: usize,
    /// The weight of inputs that may still be kept. None when the next call needs a new copy.
    room: Option<usize>,
}

/// What keeping an input costs beside its rows, in rows.
const INPUT_OVERHEAD: usize = 16;

impl<M: Machine> Journaled<M> {
    pub fn new(live: M) -> Self {
        Self { live, earlier: None, inputs: Vec::new(), settled: 0, room: None }
    }

    pub fn state(&self) -> &M {
        &self.live
    }

    /// After an error, the state is as it was.
    pub fn apply(&mut self, input: &M::Input) -> Result<M::Output, Error> {
        self.live.check(input)?;
        let room = self.room.unwrap_or_else(|| {
            // The old copy goes first, so that there are never three.
            drop(self.earlier.take());
            self.earlier = Some(Arc::new(self.live.clone()));
            self.inputs.clear();
            self.live.size()
        });
        self.settled = self.inputs.len();
        let output = self.live.apply(input).and_then(|output| Ok(interrupt::check().map(|()| output)?));
        let output = output.inspect_err(|_| self.undo())?;
        self.room = room.checked_sub(M::rows(input) + INPUT_OVERHEAD);
        if self.room.is_some() {
            self.inputs.push(Arc::new(M::detached(input)));
        }
        Ok(output)
    }

    /// The state, for a change that is no input. It cannot be taken back, and nor can the calls before it.
    pub fn state_mut(&mut self) -> &mut M {
        (self.earlier, self.room) = (None, None);
        &mut self.live
    }

    /// Takes back the latest call that changed the state. A second `undo` does nothing.
    pub fn undo(&mut self) {
        if let Some(earlier) = self.earlier.take() {
            *self = Self::new(replayed(earlier, &self.inputs[..self.settled]));
        }
    }

    /// The state as it is now, for another thread to work out from the earlier copy while this one goes on.
    pub fn later(&self) -> impl FnOnce() -> M + Send + use<M> {
        let (earlier, inputs) = match (&self.earlier, self.room) {
            (Some(earlier), Some(_)) => (Arc::clone(earlier), self.inputs.clone()),
            _ => (Arc::new(self.live.clone()), Vec::new()),
        };
        move || replayed(earlier, &inputs)
    }
}

fn replayed<M: Machine>(earlier: Arc<M>, inputs: &[Arc<M::Input>]) -> M {
    let mut state = Arc::unwrap_or_clone(earlier);
    for input in inputs {
        let repeated = interrupt::asking(None, || state.apply(input));
        debug_assert!(repeated.is_ok(), "an input that was taken once is taken again");
    }
    state
}
