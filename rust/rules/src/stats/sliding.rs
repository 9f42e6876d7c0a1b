//! The summary of a queue, kept without ever subtracting.
//!
//! Subtracting what leaves a window lets rounding errors build up for ever, and one huge value spoils
//! all later results. Here a total is always made from the items now in the window, by the method of
//! two stacks, at the cost of three merges for each item, however long the window is.

use std::collections::VecDeque;

/// What is known of a set of values. The default is the empty set.
pub trait Summary: Clone + Default {
    /// Becomes the summary of both sets.
    fn absorb(&mut self, other: &Self);
}

#[derive(Debug, Clone, Default)]
pub struct Sliding<S> {
    /// Oldest first. Each of the first `front` is the summary of itself and the rest of those.
    pub(super) items: VecDeque<S>,
    pub(super) front: usize,
    /// The summary of all other items.
    pub(super) back: S,
}

impl<S: Summary> Sliding<S> {
    #[inline]
    pub fn push(&mut self, item: S) {
        self.back.absorb(&item);
        self.items.push_back(item);
    }

    /// Adds an item that will never leave, and so need not be stored. Not to be mixed with `pop`.
    #[inline]
    pub fn push_for_good(&mut self, item: &S) {
        self.back.absorb(item);
    }

    #[inline]
    pub fn pop(&mut self) {
        if self.front == 0 {
            self.turn();
        }
        self.items.pop_front();
        self.front = self.front.saturating_sub(1);
    }

    fn turn(&mut self) {
        let mut later = S::default();
        for item in self.items.iter_mut().rev() {
            later.absorb(item);
            item.clone_from(&later);
        }
        (self.front, self.back) = (self.items.len(), S::default());
    }

    #[inline]
    pub fn total(&self) -> S {
        let Some(oldest) = self.items.front().filter(|_| self.front > 0) else { return self.back.clone() };
        let mut total = oldest.clone();
        total.absorb(&self.back);
        total
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn summaries(&self) -> impl Iterator<Item = &S> {
        self.items.iter().chain([&self.back])
    }
}
