//! The lags of keys, which few transducers have, and which are stored beside the snapshot.

use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    keys::{Lag, Lane},
    transducer::Transducer,
};

/// For learning, detection and monitoring: each key, its event's start, and how far that lay behind.
#[derive(Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredLags([Vec<(String, i64, i64)>; 3]);

impl Transducer {
    /// `None` if no key lags.
    pub fn lags(&self) -> Option<StoredLags> {
        fn of<R>(lane: &Lane<R>) -> Vec<(String, i64, i64)> {
            let mut lags: Vec<_> = lane.lags().map(|(key, lag)| (key.into(), lag.start, lag.by)).collect();
            lags.sort_unstable();
            lags
        }
        let stored = StoredLags([of(&self.learning), of(&self.detection), of(&self.monitoring)]);
        (stored != StoredLags::default()).then_some(stored)
    }

    pub fn restore_lags(&mut self, stored: &StoredLags) -> Result<(), Error> {
        if stored.0.iter().flatten().any(|&(.., by)| by < 0) {
            return Err(Error::Corrupted("a lag is negative"));
        }
        let [learning, detection, monitoring] = stored.0.each_ref().map(|lags| {
            lags.iter().map(|&(ref key, start, by)| (key.as_str(), Lag { start, by })).collect::<Vec<_>>()
        });
        self.learning.add_lags(&learning);
        self.detection.add_lags(&detection);
        self.monitoring.add_lags(&monitoring);
        Ok(())
    }
}
