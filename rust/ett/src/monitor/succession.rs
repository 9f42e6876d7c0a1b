//! One model takes the watch over from another, and no key goes unwatched meanwhile.

use std::{collections::BTreeSet, sync::Arc};

use ettflow_values::time::Calendar;

use super::{
    Watch,
    inspector::{MonitoredRun, RunSlot, Voice},
    notice::Observed,
};
use crate::{
    events::Time,
    ids::{StateId, SymbolId},
    model::SymbolSet,
    report::Report,
    run::RunRules,
    token::{self, Token},
    transducer::Transducer,
};

impl Transducer {
    /// As [`Self::reset_tokens`], but the devices that learning has heard are expected to go on talking.
    /// Their silence counts from `since` at the earliest: one that was over by then is part of the history.
    pub fn begin_monitoring(&mut self, since: Time) {
        let (clock, value_of) =
            (self.learning.clock, |group: u16| self.model.history.values.name(group.into()).clone());
        let heard =
            self.learning.slots().filter(|slot| !slot.run.is_paused).map(|slot| {
                (slot.key.text(), slot.last_start, slot.run.heard, value_of(slot.run.tape.group))
            });
        let mut heard: Vec<_> = heard.collect();
        heard.sort_unstable();
        self.reset_tokens();
        self.monitoring.clock.advance(clock.last_event);
        for (key, time, last_row, value) in heard {
            let group = self.review.add_value(&value);
            self.monitoring.visit(&key, |slot| {
                (slot.last_start, slot.run.heard, slot.run.group) = (time, last_row.max(since), group);
                slot.tokens.push(Token::outside(time, time, 0));
            });
        }
        self.inspect_silent_runs(None, &mut Report::default(), |lane, _, inspector| {
            lane.revise(|slot| {
                let is_expected = inspector.silence_due(slot) < Time::MAX;
                slot.tokens.retain(|_| is_expected);
            });
            Observed::default()
        });
    }

    /// Goes on with the keys that `earlier` monitors, each in the state of its latest symbol. If the two differ
    /// only in what was accepted, their runs are judged on and their changes stay muted.
    pub fn succeed(&mut self, earlier: &Self, has_same_history: bool) {
        self.reset_tokens();
        if has_same_history {
            self.review = earlier.review.clone();
        }
        let norm = self.take_watch(&RunRules::new(&self.options, &self.model)).norm;
        let groups: Vec<_> =
            earlier.review.values.all().iter().map(|value| self.review.add_value(value)).collect();
        let symbol = |old: SymbolId| self.model.symbols.find(earlier.model.symbol_name(old)).map(SymbolId);
        let state = |old: StateId| {
            let merged = norm.state_with(symbol(earlier.model.states.get(old.index())?.symbol)?, None)?;
            Some(norm.oldest_state[merged])
        };
        self.monitoring = earlier.monitoring.clone();
        self.monitoring.revise(|slot| {
            let Some(last) = token::latest(&slot.tokens).next().copied() else { return };
            let seen: SymbolSet = slot.run.progress.seen.iter().filter_map(symbol).collect();
            (slot.run.progress.seen, slot.run.group) = (seen, groups[usize::from(slot.run.group)]);
            if !has_same_history {
                join_afresh(slot);
            }
            if last.state.is_state() {
                let placed = state(last.state).map(|state| Token { state, origin: StateId::DROPPED, ..last });
                slot.tokens =
                    [placed.unwrap_or(Token::outside(last.started, last.ended, last.sequence))].into();
            }
        });
    }

    /// Has the stall or the silence of these keys found anew, if they are at this symbol.
    pub fn recall_stops(&mut self, symbol: &str, is_chosen: impl Fn(&str) -> bool) {
        self.monitoring.revise(|slot| {
            let is_there =
                token::latest(&slot.tokens).any(|token| self.model.state_name(token.state) == Some(symbol));
            if is_there && slot.run.voice != Voice::Paused && slot.key.with_text(&is_chosen) {
                (slot.run.stalls, slot.run.voice) = (0, Voice::Talking);
            }
        });
        self.outdate_norm();
    }

    /// Whether it would find a key that stops.
    pub fn watches_for_stops(&self) -> bool {
        self.readiness(0).iter().any(|row| ["stalled", "silent"].contains(&row.name) && row.is_active())
    }

    /// The states in which a machine is never found stalled, since the history has shown machines resting there.
    pub fn resting_states(&self) -> Vec<&str> {
        let Some(Watch { norm, .. }) = &self.watch else { return Vec::new() };
        let of_devices = norm.standards.iter().filter(|standard| standard.keep_talking);
        let states = of_devices.flat_map(|standard| standard.timing.patience.iter().zip(&norm.model.states));
        let resting = states.filter(|(patience, state)| patience.rests && state.count > 0);
        BTreeSet::from_iter(resting.map(|(_, state)| norm.model.symbol_name(state.symbol)))
            .into_iter()
            .collect()
    }

    pub fn working_hours(&self) -> Option<Arc<Calendar>> {
        self.options.hours.clone()
    }

    /// With all that users have said to `other`.
    pub fn ruled_as(mut self, other: &Self) -> Self {
        self.model.rulings = other.model.rulings.clone();
        self.model.key_rulings = other.model.key_rulings.clone();
        self.outdate_norm();
        self
    }
}

/// The run goes on, but what it did so far is judged no further.
pub(super) fn join_afresh(slot: &mut RunSlot) {
    let MonitoredRun { trail, joined, creep, events, .. } = &mut slot.run;
    (*trail, *joined, *creep) = (Default::default(), *events > 0, 0);
}
