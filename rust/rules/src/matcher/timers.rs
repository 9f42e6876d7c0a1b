//! The deadlines of absences and of `within`, in the order that they fall.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use ettflow_values::shift::Shift;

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
/// out with the others once they could be three quarters of all.
#[derive(Debug, Clone, Default)]
pub struct Timers {
    /// Those started in the order that they fall, as all are in a query with one duration.
    queue: VecDeque<Timer>,
    /// The rest.
    heap: BinaryHeap<Reverse<Timer>>,
    sweep_at: usize,
}

impl Timers {
    #[inline(always)]
    pub fn start(&mut self, timer: Timer, runs: &Runs) {
        if self.queue.len() + self.heap.len() >= self.sweep_at {
            self.sweep(runs);
        }
        if self.queue.back().is_none_or(|last| *last <= timer) {
            self.queue.push_back(timer);
        } else {
            self.heap.push(Reverse(timer));
        }
    }

    pub fn shift(&mut self, shift: Shift) {
        self.queue.extend(self.heap.drain().map(|Reverse(timer)| timer));
        for Timer { due, is_absence, .. } in &mut self.queue {
            if *is_absence { shift.silence(due) } else { shift.span(due) }
        }
        self.queue.make_contiguous().sort_unstable();
    }

    #[cold]
    fn sweep(&mut self, runs: &Runs) {
        const SMALLEST_SWEEP: usize = 1024;
        self.queue.retain(|timer| timer.is_live(runs));
        self.heap.retain(|Reverse(timer)| timer.is_live(runs));
        self.sweep_at = (4 * (self.queue.len() + self.heap.len())).max(SMALLEST_SWEEP);
    }

    #[inline(always)]
    fn first(&self) -> Option<&Timer> {
        match self.heap.peek() {
            Some(Reverse(other)) if self.queue.front().is_none_or(|queued| other < queued) => Some(other),
            _ => self.queue.front(),
        }
    }

    /// No live timer is due before this.
    #[inline(always)]
    pub fn earliest(&self) -> i64 {
        self.first().map_or(i64::MAX, |timer| timer.due)
    }

    /// The first live timer that is due by `time`.
    pub fn first_due(&mut self, time: i64, runs: &Runs) -> Option<Timer> {
        loop {
            let timer = *self.first()?;
            if timer.is_live(runs) {
                return (timer.due <= time).then_some(timer);
            }
            self.pop();
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Timer> {
        if self.heap.is_empty() || self.first() == self.queue.front() {
            self.queue.pop_front()
        } else {
            self.heap.pop().map(|Reverse(timer)| timer)
        }
    }
}
