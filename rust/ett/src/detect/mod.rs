//! Detection: every machine looks for its sequences in every key's events.

mod trie;
mod walker;

pub use self::trie::Recent;
use self::{trie::Trie, walker::Detecting};
use crate::{
    error::Error,
    events::{Events, Slice},
    keys::Router,
    report::Report,
    transducer::Transducer,
};

impl Transducer {
    /// Finds learned sequences, treating transitions counted fewer than `threshold` times as absent.
    pub fn detect(&mut self, events: Events, threshold: u64) -> Result<Report, Error> {
        let decay = self.options.detection_decay();
        let (slice, mut report) = Slice::admit(events, &self.detection, decay, self.options.late)?;
        let may_fail = self.detection.may_outgrow(&slice, self.options.max_keys);
        self.all_or_nothing(
            slice.len(),
            may_fail,
            |Self { model, detection, options, is_learning, .. }| {
                *is_learning = false;
                detection.add_lags(&slice.lags);
                // Unfolding looks at every key, so those count against the gain.
                let trie =
                    Trie::compile(model, &decay, threshold, slice.len().saturating_sub(detection.len()))
                        .filter(|_| options.takes_shortcuts);
                let mut router = Router::new(&slice, options, may_fail);
                for round in router.rounds() {
                    if router.door.is_some_and(|limit| detection.is_worth_sweeping(&decay, limit)) {
                        detection.sweep(&decay, |_| ());
                    }
                    let new_walker = || Detecting::new(model, decay, options.ties, threshold, trie.as_ref());
                    let walkers = router.run(detection, model, round.clone(), &mut report, new_walker)?;
                    let (notes, tallies): (Vec<_>, Vec<_>) =
                        walkers.into_iter().map(Detecting::finish).unzip();
                    tallies.iter().for_each(|tally| tally.add_to(model, |same| same));
                    report.collect(notes, &slice, model);
                    detection.clock.pass(&slice, round.end, round.len());
                    detection.tidy(&decay, options.fatal_keys(), |_| ())?;
                }
                if let Some(trie) = trie {
                    router.revise(detection, |slot| trie.unfold(model, slot))?;
                }
                Ok(report)
            },
        )
    }
}
