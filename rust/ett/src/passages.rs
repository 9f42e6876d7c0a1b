//! The transitions that one worker's learning runs took, to be added to the model's counts.

use crate::{
    ids::TransitionId,
    model::{Bucket, Durations, Model},
};

#[derive(Default)]
pub struct Passages {
    /// By transition, its place in `taken`, from 1. So adding up costs nothing for the others.
    places: Vec<u32>,
    taken: Vec<Taken>,
}

struct Taken {
    transition: TransitionId,
    count: u64,
    /// How often another transition of the same event had reached its target, which counts an event once.
    second: u64,
    gaps: Durations,
}

impl Passages {
    #[inline(always)]
    pub fn add(&mut self, transition: TransitionId, gap: Option<Bucket>, is_first: bool) {
        let place = match self.places.get(transition.index()) {
            Some(&place @ 1..) => place,
            _ => self.make_place(transition),
        };
        let taken = &mut self.taken[place as usize - 1];
        taken.count += 1;
        taken.second += u64::from(!is_first);
        gap.into_iter().for_each(|gap| taken.gaps.add(gap, 1));
    }

    #[cold]
    fn make_place(&mut self, transition: TransitionId) -> u32 {
        self.places.resize(self.places.len().max(transition.index() + 1), 0);
        self.taken.push(Taken { transition, count: 0, second: 0, gaps: Durations::default() });
        self.places[transition] = self.taken.len() as u32;
        self.places[transition]
    }

    pub fn add_to(&self, model: &mut Model) {
        for Taken { transition, count, second, gaps } in &self.taken {
            let transition = &mut model.transitions[*transition];
            transition.count += count;
            transition.gaps.absorb(gaps);
            model.states[transition.target].count += count - second;
        }
    }
}
