//! Notices a step whose time moves for good, though each time may be within its bounds.

use super::habits::Pace;

/// A step has moved once it is this much later, or earlier, than it ever was for a stretch of the history.
const BEYOND_WANDER: f32 = 0.25;
pub const LEAST_MOVE: f32 = 0.75;
/// The most that one time adds to the evidence, or takes from it.
const MOST_AT_ONCE: f32 = 0.75;

/// The evidence that all keys need together. One key needs more, so that a move of all is told as one.
pub const FOR_ALL_KEYS: f32 = 8.0;
pub const FOR_ONE_KEY: f32 = 12.0;

/// A cumulative sum of lateness, whose sign is the direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Creep {
    pub evidence: f32,
    pub is_on: bool,
}

impl Creep {
    /// One that is not on, from tenths of evidence.
    pub fn unpacked(tenths: i8) -> Self {
        Self { evidence: f32::from(tenths) / 10.0, is_on: false }
    }

    pub fn packed(self) -> i8 {
        (self.evidence * 10.0 + 0.5_f32.copysign(self.evidence)) as i8
    }

    /// Adds one time. It is on once the evidence is as great as `needed`.
    #[inline]
    pub fn add(&mut self, pace: &Pace, lateness: f32, needed: f32) {
        let direction = if self.evidence == 0.0 { lateness } else { self.evidence }.signum();
        let mark = (pace.wander[usize::from(direction > 0.0)] + BEYOND_WANDER).max(LEAST_MOVE);
        // Once on, it stays on until the step is well on its way back.
        let mark = if self.is_on { mark / 2.0 } else { mark };
        let more = (direction * lateness - mark).clamp(-MOST_AT_ONCE, MOST_AT_ONCE);
        let evidence = (self.evidence.abs() + more).clamp(0.0, needed);
        self.evidence = if evidence > 0.0 { direction * evidence } else { 0.0 };
        self.is_on = evidence >= needed || (self.is_on && evidence > 0.0);
    }
}
