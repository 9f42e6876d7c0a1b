//! A state that one call at a time may change, and calls that Ctrl-C stops.

use std::{
    cell::{Cell, RefCell},
    panic::resume_unwind,
    sync::{
        RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError, TryLockResult,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use ettflow_values::interrupt;
use pyo3::prelude::*;

use crate::errors::{Error, Outcome};

/// Asking needs Python's lock, for which a busy thread makes us wait. It gets one part in so many of the time.
const WORK_PER_ASKING: u32 = 1000;
const LONGEST_UNASKED: Duration = Duration::from_millis(200);

thread_local! {
    static NEXT_ASKING: Cell<Option<Instant>> = const { Cell::new(None) };
    /// What a signal's handler raised, while the call is taken back.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub struct Held<T>(RwLock<T>);

impl<T: Send + Sync> Held<T> {
    pub fn new(state: T) -> Self {
        Self(RwLock::new(state))
    }

    pub fn get(&self) -> Outcome<RwLockReadGuard<'_, T>> {
        unless_busy(self.0.try_read())
    }

    pub fn get_mut(&self) -> Outcome<RwLockWriteGuard<'_, T>> {
        unless_busy(self.0.try_write())
    }

    /// Here and below, Python's other threads run meanwhile.
    pub fn read<R: Send>(&self, py: Python, work: impl FnOnce(&T) -> R + Send) -> Outcome<R> {
        py.detach(|| Ok(work(&*self.get()?)))
    }

    pub fn change<R: Send>(&self, py: Python, work: impl FnOnce(&mut T) -> R + Send) -> Outcome<R> {
        py.detach(|| Ok(work(&mut *self.get_mut()?)))
    }

    /// For work that checks for an interruption, and leaves the state as it was if it fails.
    pub fn attempt<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut T) -> ettflow_pipeline::Result<R> + Send,
    ) -> Outcome<R> {
        let outcome = self.change(py, |state| interrupt::asking(Some(is_signalled), || work(state)))?;
        RAISED.take().map_or_else(|| Ok(outcome?), |raised| Err(raised.into()))
    }
}

fn unless_busy<G>(locked: TryLockResult<G>) -> Outcome<G> {
    match locked {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(Error::new_err(
            "it is in use by another call that has not returned. Give each thread its own copy, or take turns \
             with a lock",
        )
        .into()),
    }
}

fn is_signalled() -> bool {
    let began = Instant::now();
    if NEXT_ASKING.get().is_some_and(|next| began < next) {
        return false;
    }
    let raised = Python::attach(|py| py.check_signals()).err();
    NEXT_ASKING.set(Some(began + (began.elapsed() * WORK_PER_ASKING).min(LONGEST_UNASKED)));
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

/// For work with no checks of its own. At an interruption its thread is left to end by itself.
pub fn on_a_copy<T: Clone + Send + 'static>(
    state: &mut T,
    work: impl FnOnce(&mut T) + Send + 'static,
) -> ettflow_pipeline::Result<()> {
    let (mut copy, (sender, receiver)) = (state.clone(), mpsc::channel());
    let working = thread::Builder::new().spawn(move || {
        work(&mut copy);
        _ = sender.send(copy);
    });
    let working = working
        .map_err(|error| ettflow_pipeline::Error::Limit(format!("no thread can be started: {error}")))?;
    loop {
        let received = receiver.recv_timeout(LONGEST_UNASKED);
        interrupt::check()?;
        match received {
            Ok(changed) => {
                *state = changed;
                return Ok(());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return working.join().or_else(|panic| resume_unwind(panic));
            }
        }
    }
}
