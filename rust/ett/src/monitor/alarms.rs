//! When to look at silent keys, so that a call costs nothing for those with nothing due.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::inspector::{FINAL_MEMORY, Inspector, MonitoredRun};
use crate::{
    events::Time,
    keys::{Key, Lane},
    report::Report,
};

#[derive(Clone, Default)]
pub struct Alarms {
    /// An alarm may be early, and is then set anew. One whose time is not its run's `alarm` is stale.
    by_time: BinaryHeap<Reverse<(Time, Key)>>,
    /// Until the lane has handled this many events, no key can be over for their number alone.
    by_count: u64,
}

impl Alarms {
    pub fn set_all(lane: &mut Lane<MonitoredRun>, mut inspector: Inspector) -> Self {
        lane.revise(|slot| {
            slot.run.alarm = Time::MAX;
            inspector.set_alarm(slot);
        });
        Self { by_time: inspector.observed.alarms.into_iter().map(Reverse).collect(), by_count: 0 }
    }

    /// Notices the stalls and decays that are due by the lane's clock, and reports all that `inspector` has.
    pub fn ring(&mut self, lane: &mut Lane<MonitoredRun>, mut inspector: Inspector, report: &mut Report) {
        let (clock, clocks) = (lane.clock, lane.clocks());
        self.by_time.extend(inspector.observed.alarms.drain(..).map(Reverse));
        while self.by_time.peek().is_some_and(|Reverse((time, _))| *time < clock.now) {
            let Some(Reverse((time, key))) = self.by_time.pop() else { break };
            lane.visit(&key.text(), |slot| {
                if slot.run.alarm == time {
                    slot.run.alarm = Time::MAX;
                    inspector.look_at(slot, &clocks);
                }
            });
        }
        let (norm, rules) = (inspector.norm, inspector.rules);
        let lifetime = rules.decay.stream_events.saturating_add(1);
        if clock.handled >= self.by_count && (lifetime < u64::MAX || rules.has_final_symbols()) {
            self.by_count = clock.handled + lifetime.min(FINAL_MEMORY);
            lane.revise(|slot| {
                inspector.look_at(slot, &clocks);
                let deaths = slot.tokens.iter().map(|token| token.sequence.saturating_add(lifetime));
                self.by_count = deaths.filter(|&death| death > clock.handled).fold(self.by_count, u64::min);
            });
        }
        self.by_time.extend(inspector.observed.alarms.drain(..).map(Reverse));
        inspector.observed.add_to(report);
        if self.by_time.len() > 2 * lane.len() + 1024 {
            *self = Self::set_all(lane, Inspector::new(norm, rules, None));
        }
    }
}
