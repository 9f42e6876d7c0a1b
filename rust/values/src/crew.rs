//! The threads that share one large call.

use std::{
    cell::OnceCell,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::interrupt::{self, Interrupted};

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// The helpers are mostly about to finish, and waking from sleep would take longer than that.
const AWAKE_FOR: Duration = Duration::from_millis(1);

thread_local! {
    static IS_STOPPED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// How many threads a call may use: those asked for, or else `RAYON_NUM_THREADS`, or else one for each core.
pub fn threads(asked: Option<usize>) -> usize {
    let set = || std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok().filter(|&threads| threads > 0);
    asked.or_else(set).unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// The caller's thread and some helpers. Made for each call: a process-wide pool would hang in the child of a `fork`.
pub struct Crew {
    helpers: Option<ThreadPool>,
    is_stopped: Arc<AtomicBool>,
}

impl Crew {
    /// If the system has no thread to spare, the caller works alone.
    pub fn new(threads: usize) -> Self {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_stopped);
        let follow = move |_| IS_STOPPED.with(|own| _ = own.set(Arc::clone(&flag)));
        let build = || ThreadPoolBuilder::new().num_threads(threads - 1).start_handler(follow).build().ok();
        Self { helpers: (threads > 1).then(build).flatten(), is_stopped }
    }

    /// Each thread runs `work` once, and takes the next of the items whenever it is free.
    /// An interruption fails the next check in each `work`, and ends the items.
    pub fn share<I: Iterator + Send, T: Send>(
        &self,
        items: I,
        work: impl Fn(&mut dyn Iterator<Item = I::Item>) -> Result<T, Interrupted> + Sync,
    ) -> Result<Vec<T>, Interrupted> {
        let (items, (sender, receiver)) = (Mutex::new(items), mpsc::channel());
        let next = || items.lock().ok().filter(|_| !self.is_stopped.load(Relaxed))?.next();
        let work = || work(&mut std::iter::from_fn(next));
        let Some(helpers) = &self.helpers else { return Ok(vec![work()?]) };
        helpers.in_place_scope(|scope| {
            let work = &work;
            scope.spawn_broadcast(move |_, _| _ = sender.send(interrupt::asking(Some(is_stopped), work)));
            let gather = |own| {
                let mut done = vec![own];
                while let Some(theirs) = wait_for(&receiver)? {
                    done.push(theirs?);
                }
                Ok(done)
            };
            work().and_then(gather).inspect_err(|_| self.is_stopped.store(true, Relaxed))
        })
    }

    /// What `work` makes of each item, in their order.
    pub fn map<I: Iterator + Send, T: Send>(
        &self,
        items: I,
        work: impl Fn(I::Item) -> Result<T, Interrupted> + Sync,
    ) -> Result<Vec<T>, Interrupted> {
        let done = self.share(items.enumerate(), |own| {
            own.map(|(at, item)| Ok((at, work(item)?))).collect::<Result<Vec<_>, _>>()
        })?;
        let mut done = Vec::from_iter(done.into_iter().flatten());
        done.sort_unstable_by_key(|&(at, _)| at);
        Ok(done.into_iter().map(|(_, made)| made).collect())
    }
}

/// None once all helpers have ended. One that has panicked gives nothing, and the scope passes that on.
fn wait_for<T>(receiver: &Receiver<T>) -> Result<Option<T>, Interrupted> {
    let began = Instant::now();
    loop {
        interrupt::check()?;
        let patience = if began.elapsed() < AWAKE_FOR { Duration::ZERO } else { CHECK_EVERY };
        match receiver.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) => std::thread::yield_now(),
            done => return Ok(done.ok()),
        }
    }
}

fn is_stopped() -> bool {
    IS_STOPPED.with(|flag| flag.get().is_some_and(|flag| flag.load(Relaxed)))
}
