//! Shares a look at every row of a large column among threads, as the transducer shares its own work.

use std::thread;

use ettflow_values::crew;

/// Fewer rows take less time than starting a thread.
const LEAST_ROWS: usize = 1 << 18;

/// How many of so many rows each thread takes, with at most `threads`, or else as many as the transducer has.
pub(super) fn rows_each(rows: usize, threads: Option<usize>) -> usize {
    if rows <= LEAST_ROWS { LEAST_ROWS } else { rows.div_ceil(crew::threads(threads)).max(LEAST_ROWS) }
}

/// Whether `holds` for all pieces. The first is this thread's own.
pub(super) fn all<T: Send>(mut pieces: impl Iterator<Item = T>, holds: impl Fn(T) -> bool + Sync) -> bool {
    thread::scope(|scope| {
        let (own, holds) = (pieces.next(), &holds);
        let others: Vec<_> = pieces.map(|piece| scope.spawn(move || holds(piece))).collect();
        own.is_none_or(holds) && others.into_iter().all(|other| other.join().unwrap_or(false))
    })
}
