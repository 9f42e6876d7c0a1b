//! Learns how often keys talk. As in monitoring, a row that never became an event counts.

use crate::{
    events::{Event, Time},
    groups::Group,
    keys::Slot,
    learn::LearningRun,
    model::{Bucket, History, Talk},
    monitor::Heard,
    run::RunRules,
    transducer::Transducer,
};

/// What one worker has heard.
#[derive(Default)]
pub struct Listener<'a> {
    heard: Option<&'a Heard>,
    /// By group.
    talks: Vec<Talk>,
}

impl<'a> Listener<'a> {
    pub fn new(heard: Option<&'a Heard>) -> Self {
        Self { heard, talks: Vec::new() }
    }

    /// Comes before the event changes the slot. A second time, it does nothing.
    pub fn hear_event(&mut self, rules: &RunRules, slot: &mut Slot<LearningRun>, event: &Event) {
        let last = self.hear_rows(rules, slot, event.start, event.sequence);
        if rules.decay.spares_any(&slot.tokens, event.start, event.sequence) {
            self.count(rules, slot, last, event.start, false);
            slot.run.heard = last.max(event.start);
        } else {
            slot.run.heard = event.start;
        }
    }

    /// Whether some rows never became events.
    #[inline(always)]
    pub fn has_rows(&self) -> bool {
        self.heard.is_some()
    }

    /// As [`Self::hear_event`], for a live run with no such row, and no stop since it was last heard.
    #[inline(always)]
    pub fn hear_next(&mut self, rules: &RunRules, run: &mut LearningRun, event: &Event) {
        self.add(rules, run.tape.group, event.start.saturating_sub(run.heard), false);
        run.heard = run.heard.max(event.start);
    }

    /// Goes through the rows of a live run that lie before `until`, and gives the time at which it was last heard.
    pub fn hear_rows(
        &mut self,
        rules: &RunRules,
        slot: &Slot<LearningRun>,
        until: Time,
        sequence: u64,
    ) -> Time {
        let mut last = slot.run.heard;
        if let Some(times) = self.heard.and_then(|heard| slot.key.with_text(|key| heard.get(key))) {
            let unread = &times[times.partition_point(|&time| time <= last)..];
            let is_in_run = |time| time < until && rules.decay.spares_any(&slot.tokens, time, sequence);
            for &time in unread.iter().take_while(|&&time| is_in_run(time)) {
                self.count(rules, slot, std::mem::replace(&mut last, time), time, true);
            }
        }
        last
    }

    fn count(&mut self, rules: &RunRules, slot: &Slot<LearningRun>, from: Time, to: Time, is_dropped: bool) {
        let gap = rules.clock.for_key(slot, slot.run.is_paused, 0).waited(from, to);
        self.add(rules, slot.run.tape.group, gap, is_dropped);
    }

    #[inline(always)]
    fn add(&mut self, rules: &RunRules, group: Group, gap: Time, is_dropped: bool) {
        if gap > 0 && rules.clock.is_timed {
            let group = usize::from(group);
            if group >= self.talks.len() {
                self.talks.resize_with(group + 1, Talk::default);
            }
            self.talks[group].gaps.add(Bucket::of(gap), 1);
            self.talks[group].has_dropped_rows |= is_dropped;
        }
    }

    pub fn add_to(&self, history: &mut History) {
        if !history.is_lost {
            history.samples.iter_mut().zip(&self.talks).for_each(|(sample, talk)| sample.talk.absorb(talk));
        }
    }
}

impl Transducer {
    /// Learns from the rows that came after their keys' latest events.
    pub fn overhear(&mut self, heard: &Heard) {
        self.outdate_habits();
        let (rules, mut listener) = (&RunRules::new(&self.options, &self.model), Listener::new(Some(heard)));
        let sequence = self.learning.clock.handled + 1;
        for key in heard.keys() {
            self.learning
                .visit(key, |slot| slot.run.heard = listener.hear_rows(rules, slot, Time::MAX, sequence));
        }
        listener.add_to(&mut self.model.history);
    }
}
