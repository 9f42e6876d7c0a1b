//! Keys whose events come behind the lane's clock, as from a device whose own clock is slow.
//!
//! By the lane's clock such a key would stall and decay right after each event. So its time is the lane's,
//! less what its latest event lay behind.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Clock, Lane, Slot};
use crate::events::Time;

#[derive(Clone, Copy)]
pub struct Lag {
    /// The start of the event that came behind. The lag holds until its key has a later one.
    pub start: Time,
    pub by: Time,
}

/// Apart from the slots, so that keys that are on time pay nothing.
pub type Lags = Arc<HashMap<String, Lag>>;

/// The clock of each key of a lane.
pub struct Clocks {
    pub lane: Clock,
    lags: Lags,
}

impl Clocks {
    pub fn lag<R>(&self, slot: &Slot<R>) -> Time {
        if self.lags.is_empty() {
            return 0;
        }
        self.lags.get(&slot.key.text()).filter(|lag| slot.last_start <= lag.start).map_or(0, |lag| lag.by)
    }

    pub fn of<R>(&self, slot: &Slot<R>) -> Clock {
        let lag = self.lag(slot);
        let own = |time: Time| time.saturating_sub(lag).max(time.min(slot.last_start));
        Clock { now: own(self.lane.now), last_event: own(self.lane.last_event), ..self.lane }
    }
}

impl<R: Clone> Lane<R> {
    pub fn clocks(&self) -> Clocks {
        Clocks { lane: self.clock, lags: self.lags.clone() }
    }

    /// The lags that still hold, in no fixed order.
    pub fn lags(&self) -> impl Iterator<Item = (&str, Lag)> {
        let lags = self.lags.iter().map(|(key, &lag)| (key.as_str(), lag));
        lags.filter(|&(key, lag)| self.get(key).is_some_and(|slot| slot.last_start <= lag.start))
    }

    pub fn add_lags(&mut self, lags: &[(&str, Lag)]) {
        if self.lags.len() > 2 * self.len() + 1024 {
            self.lags = Arc::new(self.lags().map(|(key, lag)| (key.into(), lag)).collect());
        }
        for &(key, lag) in lags {
            Arc::make_mut(&mut self.lags).insert(key.into(), lag);
        }
    }
}
