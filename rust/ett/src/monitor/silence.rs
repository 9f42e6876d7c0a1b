//! Keys that stop talking.

use ettflow_values::wording;
use hashbrown::HashMap;

use super::{
    finding::{self, Kind},
    habits::Keys,
    inspector::{Inspector, RunSlot, Voice, after},
    notice::{Notice, When},
    timing::{self, LEAST_GAPS},
};
use crate::{
    events::Time,
    ids::StateId,
    keys::Clocks,
    model::{Durations, Fact, Model, Shape},
    token,
};

/// The learned limit is this many times the longest gap, and at least a second.
const MARGIN: f64 = 3.0;
const LEAST_LIMIT: Time = 1_000_000_000;
/// A stall has said much the same, so silence then takes this many times as long to be news.
const AFTER_A_STALL: Time = 5;

/// By key, the times of its rows in order. Those that never became events still show that it was talking.
pub type Heard = HashMap<String, Vec<Time>>;

pub fn learned_limit(keys: &Keys, model: &Model) -> Option<Time> {
    let limit = || {
        // The repeats of other keys do not make an outage of the night of one that speaks only when it changes.
        let longest = timing::longest_but_strays_among(&keys.gaps, keys.event_gaps);
        let longest = if keys.has_dropped_rows { longest } else { longest.max(longest_unsampled(model)) };
        timing::whole_microseconds(((MARGIN * longest) as Time).max(LEAST_LIMIT))
    };
    (keys.keep_talking && keys.gaps.total() >= LEAST_GAPS).then(limit)
}

/// A sample of a long history may have missed every night. The graph has them, but its gaps out of a state
/// that repeats are no silences.
fn longest_unsampled(model: &Model) -> f64 {
    let mut gaps = Durations::default();
    if model.history.samples.iter().any(|sample| sample.cutoff < u64::MAX) {
        for step in model.transitions.iter().filter(|step| step.source.is_state()) {
            let repeats = model.exits(step.source, model.states[step.source].symbol);
            if repeats.is_empty() || repeats.iter().any(|repeat| repeat.target == step.target) {
                gaps.absorb(&step.gaps);
            }
        }
    }
    timing::longest_but_strays(&gaps)
}

impl Inspector<'_> {
    /// Until then the key is not silent, whatever its state and its stops.
    #[inline]
    pub fn earliest_silence(&self, slot: &RunSlot) -> Time {
        after(slot.run.heard, self.norm.standard(slot).silence)
    }

    /// The last moment at which the key is not silent.
    #[inline]
    pub fn silence_due(&self, slot: &RunSlot) -> Time {
        let (norm, standard) = (self.norm, self.norm.standard(slot));
        if standard.silence == Time::MAX || slot.run.voice != Voice::Talking {
            return Time::MAX;
        }
        let due = self.clock(slot).due(slot.run.heard, standard.silence);
        if !standard.keep_talking && self.may_be_over(slot) {
            Time::MAX
        } else if norm.is_silence_set || (slot.run.stalls == 0 && self.stall_due(slot) > due) {
            due
        } else if norm.is_wary {
            self.clock(slot).due(slot.run.heard, standard.silence.saturating_mul(AFTER_A_STALL))
        } else {
            Time::MAX
        }
    }

    /// Whether it may be a case that has simply ended. A key that has come back for another run is none.
    fn may_be_over(&self, slot: &RunSlot) -> bool {
        let patience = &self.norm.standard(slot).timing.patience;
        let rests = |state: StateId| state.is_state() && patience[self.norm.merged_state[state]].rests;
        slot.run.runs < 2
            && (slot.run.is_between_runs() || token::latest(&slot.tokens).any(|token| rests(token.state)))
    }

    /// Goes through the key's silences up to `now`.
    #[inline]
    pub fn notice_silence(&mut self, slot: &mut RunSlot, now: Time) {
        if let Some(heard) = self.heard {
            let times = slot.key.with_text(|key| heard.get(key)).map_or(&[][..], Vec::as_slice);
            let unread = &times[times.partition_point(|&time| time <= slot.run.heard)..];
            for &time in unread.iter().take_while(|&&time| time <= now) {
                self.report_silence(slot, time);
                slot.run.heard = time;
                if slot.run.voice == Voice::Silent {
                    slot.run.voice = Voice::Talking;
                }
            }
        }
        self.report_silence(slot, now);
    }

    /// Takes in the rest of what was heard of a key.
    pub fn hear_out(&mut self, slot: &mut RunSlot, clocks: &Clocks) {
        if !slot.tokens.is_empty() {
            self.look_at(slot, clocks);
        }
    }

    fn report_silence(&mut self, slot: &mut RunSlot, now: Time) {
        let due = self.silence_due(slot);
        if due < now {
            self.report_silent(slot, Kind::Silent, due, self.clock(slot).waited(slot.run.heard, due));
        }
    }

    /// The key had not been heard for `gap` by the time `due`.
    #[cold]
    pub fn report_silent(&mut self, slot: &mut RunSlot, kind: Kind, due: Time, gap: Time) {
        let (state, gaps) = (self.state_of(slot), &self.norm.standard(slot).habits.keys.gaps);
        let name = self.norm.model.state_name(state);
        let last = name.map(|name| format!(" after {name}")).unwrap_or_default();
        let usual =
            timing::median(gaps).map(|gap| format!("; it usually reports every {}", wording::duration(gap)));
        let message =
            format!("silent for over {}{last}{}", wording::duration(gap as f64), usual.unwrap_or_default());
        let mut finding = self.finding(slot, kind, When::by_clock(due), state, &message);
        (finding.gap, finding.score) = (Some(gap), finding::surprise_at_new(gaps.total()));
        finding.facts = vec![Fact::new(Shape::Silent, [name.unwrap_or_default()])];
        slot.run.voice = Voice::Silent;
        self.notice(slot, When::by_clock(due), Notice::Found(finding));
    }
}
