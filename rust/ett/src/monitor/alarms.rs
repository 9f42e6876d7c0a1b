//! When to look at silent keys, so that a call costs nothing for those with nothing due.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    inspector::{FINAL_MEMORY, Inspector, MonitoredRun, RunSlot},
    notice::Observed,
};
use crate::{events::Time, keys::Lane};

/// A time, and the hash of a key, which takes a third of the key's own room.
pub type Alarm = (Time, u64);
type Queue = BinaryHeap<Reverse<Alarm>>;

#[derive(Clone, Default)]
pub struct Alarms {
    /// An alarm may be early, and is then set anew. One whose time is not its run's `alarm` is stale.
    /// `None` until it is needed, when the runs' own alarms make it.
    by_time: Option<Queue>,
    /// Until the lane has handled this many events, no key can be over for their number alone.
    by_count: u64,
}

impl Alarms {
    pub fn set_all(lane: &mut Lane<MonitoredRun>, mut inspector: Inspector) -> Self {
        lane.revise(|slot| {
            slot.run.alarm = Time::MAX;
            inspector.set_alarm(slot);
        });
        Self::default()
    }

    /// Notices the stalls, silences and decays that are due by the lane's clock, and gives all that `inspector` has.
    /// It has just handled this many `events`.
    pub fn ring(
        &mut self,
        lane: &mut Lane<MonitoredRun>,
        mut inspector: Inspector,
        events: usize,
    ) -> Observed {
        let (clock, clocks) = (lane.clock, lane.clocks());
        let ring_for = |slot: &mut RunSlot, inspector: &mut Inspector| {
            if slot.run.alarm < clock.now {
                slot.run.alarm = Time::MAX;
                inspector.look_at(slot, &clocks);
            }
        };
        if 2 * events > lane.len() {
            // After so many events, looking at every key costs less than keeping the queue.
            self.by_time = None;
            lane.revise(|slot| ring_for(slot, &mut inspector));
        } else {
            let queue = self.by_time.get_or_insert_with(|| {
                let armed = lane.slots().filter(|slot| slot.run.alarm < Time::MAX);
                armed.map(|slot| Reverse((slot.run.alarm, slot.key.tag.hash()))).collect()
            });
            queue.extend(inspector.observed.alarms.drain(..).map(Reverse));
            while queue.peek().is_some_and(|Reverse((time, _))| *time < clock.now) {
                let Some(Reverse((_, hash))) = queue.pop() else { break };
                lane.revise_hashed(hash, |slot| ring_for(slot, &mut inspector));
            }
        }
        let rules = inspector.rules;
        let lifetime = rules.decay.stream_events.saturating_add(1);
        if clock.handled >= self.by_count && (lifetime < u64::MAX || rules.has_final_symbols()) {
            self.by_count = clock.handled + lifetime.min(FINAL_MEMORY);
            lane.revise(|slot| {
                inspector.look_at(slot, &clocks);
                let deaths = slot.tokens.iter().map(|token| token.sequence.saturating_add(lifetime));
                self.by_count = deaths.filter(|&death| death > clock.handled).fold(self.by_count, u64::min);
            });
        }
        self.by_time.take_if(|mostly_stale| mostly_stale.len() > 2 * lane.len() + 1024);
        if let Some(queue) = &mut self.by_time {
            queue.extend(inspector.observed.alarms.drain(..).map(Reverse));
        }
        inspector.finish().sorted_by(|subject| subject.when)
    }
}
