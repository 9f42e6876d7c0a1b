//! The deadlines of absences and of `within`, in a heap.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::runs::{RunId, Runs};

/// The time reached, and a counter that orders what happens at one time. All queries share one.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub now: i64,
    pub serial: u64,
}

impl Clock {
    /// Never 0.
    #[inline]
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

/// Ordered as they fire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    /// It fires once the time reached is this or later.
    pub due: i64,
    /// An expiry is due just after the last time that still matches, so it precedes an absence due then.
    pub is_absence: bool,
    /// When it was started. An expiry has its run's `begun`.
    pub serial: u64,
    pub run: RunId,
    pub operand: u8,
}

impl Timer {
    #[inline]
    fn is_live(&self, runs: &Runs) -> bool {
        let (run, operand) = (&runs[self.run], usize::from(self.operand));
        if self.is_absence {
            run.pending.contains(operand) && runs.wait(self.run, operand).serial == self.serial
        } else {
            run.begun == self.serial
        }
    }
}

/// A timer is not removed when its run moves on or dies. It is passed over when it comes up, or swept
/// out with the others once they could be half of the heap.
#[derive(Debug, Clone, Default)]
pub struct Timers {
    heap: BinaryHeap<Reverse<Timer>>,
    sweep_at: usize,
}

impl Timers {
    #[inline]
    pub fn start(&mut self, timer: Timer, runs: &Runs) {
        const SMALLEST_SWEEP: usize = 64;
        if self.heap.len() >= self.sweep_at {
            self.heap.retain(|Reverse(timer)| timer.is_live(runs));
            self.sweep_at = (2 * self.heap.len()).max(SMALLEST_SWEEP);
        }
        self.heap.push(Reverse(timer));
    }

    /// No live timer is due before this.
    #[inline]
    pub fn earliest(&self) -> i64 {
        self.heap.peek().map_or(i64::MAX, |Reverse(timer)| timer.due)
    }

    /// The first live timer that is due by `time`.
    pub fn first_due(&mut self, time: i64, runs: &Runs) -> Option<Timer> {
        loop {
            let Reverse(timer) = *self.heap.peek().filter(|Reverse(timer)| timer.due <= time)?;
            if timer.is_live(runs) {
                return Some(timer);
            }
            self.heap.pop();
        }
    }

    pub fn pop(&mut self) -> Option<Timer> {
        self.heap.pop().map(|Reverse(timer)| timer)
    }
}
