//! The transitions that one worker's learning runs took, to be added to the model's counts.

use hashbrown::HashMap;

use crate::{
    ids::TransitionId,
    model::{Bucket, Durations, Model},
};

#[derive(Default)]
pub struct Passages(HashMap<TransitionId, Taken>);

#[derive(Default)]
struct Taken {
    count: u64,
    /// How often it was the first of its event's transitions to reach the target, which counts an event once.
    arrivals: u64,
    gaps: Durations,
}

impl Passages {
    #[inline(always)]
    pub fn add(&mut self, transition: TransitionId, gap: Option<Bucket>, is_first: bool) {
        let taken = self.0.entry(transition).or_default();
        taken.count += 1;
        taken.arrivals += u64::from(is_first);
        gap.into_iter().for_each(|gap| taken.gaps.add(gap, 1));
    }

    pub fn add_to(&self, model: &mut Model) {
        for (&transition, Taken { count, arrivals, gaps }) in &self.0 {
            let transition = &mut model.transitions[transition];
            transition.count += count;
            transition.gaps.absorb(gaps);
            model.states[transition.target].count += arrivals;
        }
    }
}
