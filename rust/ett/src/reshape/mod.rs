//! Operations on a whole model. Live tokens follow their states through each.

mod bypass;
mod combine;
mod compress;
mod grouping;
mod isomorphism;
mod project;

pub use self::{
    compress::{Call, Child, Sharing},
    grouping::Grouping,
};
use crate::{
    ids::{StateId, numbered},
    keys::Lane,
    token,
    transducer::Transducer,
};

impl Transducer {
    /// Makes corresponding states of different machines one.
    pub fn merge(&mut self) {
        self.begin_change();
        self.regroup(Grouping::for_merge(&self.model));
        self.model.merged = true;
    }

    /// Replaces the model, which has no projected child, with its groups.
    fn regroup(&mut self, grouping: Grouping) {
        let (model, renumbered) = grouping.apply(&self.model);
        self.model = model;
        self.sharing = Sharing::default();
        if numbered(&renumbered.states).all(|(old, new): (StateId, _)| old == *new) {
            return;
        }
        move_tokens(&mut self.learning, &renumbered.states);
        move_tokens(&mut self.detection, &renumbered.states);
        move_tokens(&mut self.monitoring, &renumbered.states);
    }
}

fn move_tokens<R: Clone>(lane: &mut Lane<R>, new_state: &[StateId]) {
    let moved = |state: StateId| state.through(|state| new_state[state.index()]);
    let mut tokens = Vec::new();
    lane.revise(|slot| {
        for token in slot.tokens.drain(..).filter(|token| moved(token.state) != StateId::DROPPED) {
            tokens.push(token::Token { state: moved(token.state), origin: moved(token.origin), ..token });
        }
        token::unite(&mut tokens);
        slot.tokens.extend(tokens.drain(..));
    });
}
