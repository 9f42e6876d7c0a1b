//! Takes a monitored run through a planned stop.

use super::{
    inspector::{Inspector, RunSlot, Voice},
    notice::{Notice, When},
    succession::join_afresh,
};
use crate::{
    events::Event,
    token::{self, Token},
};

/// After a pause a run goes on as it was only by a step that one in so many took from its state.
const USUAL: u64 = 20;

impl Inspector<'_> {
    /// Comes before an event that has a stop behind it, or begins one. Returns whether it is a step of the run.
    #[cold]
    pub fn pass_stop(&mut self, slot: &mut RunSlot, event: &Event, when: When) -> bool {
        if event.is_paused && !slot.tokens.is_empty() {
            self.notice_waits(slot, event.start);
        }
        let Some(last) = token::latest(&slot.tokens).next().copied() else { return !event.is_paused };
        let (clock, was) = (self.clock(slot), slot.run.voice);
        clock.settle(&mut slot.tokens, [&mut slot.run.progress.since, &mut slot.last_start], event.start);
        // What is left of a step's time once a stop is taken out may well be too little.
        slot.run.trail.is_hurried = true;
        if event.is_paused {
            if slot.run.stalls > 0 || was == Voice::Silent {
                // That wait has been told of, and is over.
                (slot.run.progress.since, slot.run.stalls) = (event.start, 0);
                slot.tokens.iter_mut().for_each(|token| token.ended = token.ended.max(event.start));
            }
            (slot.last_start, slot.run.heard, slot.run.voice) = (event.start, event.start, Voice::Paused);
            return false;
        }
        if was != Voice::Paused {
            return true;
        }
        slot.run.voice = Voice::Talking;
        let (model, state) = (&self.norm.model, self.state_of(slot));
        if !state.is_state() {
            return true;
        }
        let taken =
            model.exits(state, event.symbol).iter().map(|exit| model.transitions[exit.transition].count);
        if taken.sum::<u64>() * USUAL >= model.states[state].count.max(1) {
            return true;
        }
        if model.states[state].symbol == event.symbol {
            (slot.last_start, slot.run.heard) = (event.start, event.start);
            self.set_alarm(slot);
            return false;
        }
        // A machine may come back from a repair anywhere in its cycle.
        self.notice(slot, when, Notice::Break);
        join_afresh(slot);
        slot.tokens = [Token::outside(last.started, event.start, last.sequence)].into();
        true
    }
}
