use crate::{ids::TransitionId, model::Model};

/// One worker's hits, kept apart from the model so that workers share nothing that changes.
pub struct Tally {
    hits: Vec<u32>,
    /// The transitions with any, so that adding up costs nothing for the others.
    taken: Vec<TransitionId>,
}

impl Tally {
    pub fn new(model: &Model) -> Self {
        Self { hits: vec![0; model.transitions.len()], taken: Vec::new() }
    }

    #[inline]
    pub fn hit(&mut self, transition: TransitionId) {
        self.add(transition, 1);
    }

    #[inline]
    pub fn add(&mut self, transition: TransitionId, more: u32) {
        let hits = &mut self.hits[transition];
        if *hits == 0 && more > 0 {
            self.taken.push(transition);
        }
        *hits += more;
    }

    pub fn add_to(&self, model: &mut Model, renumber: impl Fn(TransitionId) -> TransitionId) {
        for &transition in &self.taken {
            model.transitions[renumber(transition)].hits += u64::from(self.hits[transition]);
        }
    }
}
