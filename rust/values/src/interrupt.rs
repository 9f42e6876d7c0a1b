//! Lets the caller stop a long call, as at Ctrl-C. Long loops ask here, on the thread that made the call.

use std::cell::Cell;

/// Says whether to stop. It must be quick.
pub type Ask = fn() -> bool;

/// How many rows a loop may take between two checks.
pub const ROWS_BETWEEN_CHECKS: usize = 1024;
/// Sorting this many takes a fraction of a second.
const SORTED_AT_ONCE: usize = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interrupted;

thread_local! {
    static ASK: Cell<Option<Ask>> = const { Cell::new(None) };
}

/// Runs `work`, whose checks go to `ask`. With none, nothing stops it.
pub fn asking<T>(ask: Option<Ask>, work: impl FnOnce() -> T) -> T {
    let outer = ASK.replace(ask);
    let outcome = work();
    ASK.set(outer);
    outcome
}

pub fn is_possible() -> bool {
    ASK.get().is_some()
}

/// It fails once at most, so that taking the call back is never stopped in its turn.
pub fn check() -> Result<(), Interrupted> {
    if ASK.get().is_some_and(|ask| ask()) {
        ASK.set(None);
        return Err(Interrupted);
    }
    Ok(())
}

/// A [`check`] for a loop, which calls it with each row's number.
#[inline(always)]
pub fn check_at(row: usize) -> Result<(), Interrupted> {
    if row % ROWS_BETWEEN_CHECKS == ROWS_BETWEEN_CHECKS - 1 { check() } else { Ok(()) }
}

/// An unstable sort, in pieces with checks between them.
pub fn sort<T: Ord>(items: &mut [T]) -> Result<(), Interrupted> {
    check()?;
    if items.len() <= SORTED_AT_ONCE {
        items.sort_unstable();
        return Ok(());
    }
    let (before, _, after) = items.select_nth_unstable(items.len() / 2);
    sort(before).and_then(|()| sort(after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_stopped_once_and_only_where_it_asks() {
        let checks = asking(Some(|| true), || [asking(None, check), check(), check()]);
        assert_eq!((checks, check()), ([Ok(()), Err(Interrupted), Ok(())], Ok(())));
    }

    #[test]
    fn a_sort_in_pieces_is_a_sort() {
        let mut items: Vec<u32> = (0..SORTED_AT_ONCE as u32 + 9).rev().collect();
        assert!(sort(&mut items).is_ok() && items.is_sorted());
    }
}
