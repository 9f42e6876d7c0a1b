//! Which events are in a window.

use std::collections::VecDeque;

use ettflow_values::shift::Shift;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The events less than so many nanoseconds before the newest.
    Time(i64),
    /// So many of the newest events.
    Length(u64),
}

/// The time of each event in a window, oldest first, with whatever its owner notes of it.
#[derive(Debug, Clone, Default)]
pub struct Window<T> {
    pub events: VecDeque<(i64, T)>,
}

impl<T> Window<T> {
    /// Adds an event, and hands over the notes of those that it pushes out.
    #[inline]
    pub fn admit(&mut self, extent: Extent, time: i64, note: T, mut leave: impl FnMut(T)) {
        while let Some(&(oldest, _)) = self.events.front()
            && match extent {
                Extent::Time(duration) => time.saturating_sub(oldest) >= duration,
                Extent::Length(length) => self.events.len() as u64 >= length,
            }
            && let Some((_, note)) = self.events.pop_front()
        {
            leave(note);
        }
        self.events.push_back((time, note));
    }

    #[inline]
    pub fn newest(&mut self) -> Option<&mut (i64, T)> {
        self.events.back_mut()
    }

    pub fn shift(&mut self, shift: Shift) {
        self.events.iter_mut().for_each(|(time, _)| shift.span(time));
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }
}
