//! One stream's say in the watermark.

use ettflow_store::latest as stored;
use ettflow_values::shift::Shift;

use crate::spec::Duration;

options! {
    /// How long a slicer waits for one stream.
    pub struct Patience {
        /// How far behind the stream's latest event another may be.
        lateness: Duration = "0s",
        /// The silence after which it holds nothing back. With none it is always waited for.
        idle_after: Option<Duration>,
        /// Whether its times have nothing to do with the clock, as in a replay.
        recorded: bool = false,
    }
}

/// How far one stream has come.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    latest: Option<i64>,
    promised: Option<i64>,
    /// The later of those two, but on a live stream no later than the clock when it was last heard.
    pub reached: Option<i64>,
    /// The clock, when the two spans below were brought up to date.
    checked: Option<i64>,
    /// Since it was last heard or held: this makes it idle.
    silent: i64,
    /// Since it was last heard, less the time that it was held: this moves time on.
    pub quiet: i64,
}

pub struct Feed {
    pub patience: Patience,
    pub progress: Progress,
}

impl Feed {
    pub fn new(patience: Patience) -> Self {
        Self { patience, progress: Progress::default() }
    }

    pub fn is_live(&self) -> bool {
        !self.patience.recorded
    }

    pub fn is_idle(&self) -> bool {
        self.patience.idle_after.as_ref().is_some_and(|after| self.progress.silent >= after.nanos)
    }

    pub fn hear(&mut self, now: i64, latest: Option<i64>, promised: Option<i64>) {
        let (latest, promised) = (self.progress.latest.max(latest), self.progress.promised.max(promised));
        let reached = self.capped(latest.max(promised), now);
        self.progress = Progress { latest, promised, reached, checked: Some(now), silent: 0, quiet: 0 };
    }

    pub fn hold(&mut self, now: i64) {
        (self.progress.checked, self.progress.silent) = (Some(now), 0);
    }

    pub fn listen(&mut self, now: i64) {
        // Spans are summed, not taken from a starting point, so that a clock that is set back stalls nothing.
        let passed =
            self.progress.checked.replace(now).map_or(0, |checked| now.saturating_sub(checked).max(0));
        self.progress.silent = self.progress.silent.saturating_add(passed);
        self.progress.quiet = self.progress.quiet.saturating_add(passed);
    }

    /// The time that its next event would have, on a live stream that has spoken.
    pub fn present(&self, now: i64) -> Option<i64> {
        let Progress { reached, checked, quiet, .. } = self.progress;
        let present = reached?.saturating_add(quiet).saturating_add(now.saturating_sub(checked?).max(0));
        self.is_live().then_some(present)
    }

    /// How far its times were ahead of the clock, when it was last heard.
    pub fn ahead(&self) -> i64 {
        let Progress { latest, reached, .. } = self.progress;
        latest.zip(reached).map_or(0, |(latest, reached)| latest.saturating_sub(reached).max(0))
    }

    /// It holds nothing back, until it is next heard.
    pub fn pass_over(&mut self) {
        self.progress.silent = i64::MAX;
    }

    pub fn follow_clock(&mut self, step: i64) {
        self.progress.checked = self.progress.checked.map(|checked| checked.saturating_add(step));
    }

    pub fn shift(&mut self, shift: Shift) {
        let Progress { latest, promised, reached, .. } = &mut self.progress;
        [latest, promised, reached].into_iter().flatten().for_each(|time| shift.span(time));
    }

    pub fn mark(&self, now: i64) -> Option<i64> {
        // The cap comes before the lateness, or one fast device would use up the others' allowance.
        let latest = self
            .capped(self.progress.latest, now)
            .map(|latest| latest.saturating_sub(self.patience.lateness.nanos));
        latest.max(self.capped(self.progress.promised, now))
    }

    fn capped(&self, time: Option<i64>, now: i64) -> Option<i64> {
        time.map(|time| if self.is_live() { time.min(now) } else { time })
    }
}

impl From<Progress> for stored::Progress {
    fn from(Progress { latest, promised, reached, checked, silent, quiet }: Progress) -> Self {
        Self { latest, promised, reached, checked, silent, quiet }
    }
}

impl From<stored::Progress> for Progress {
    fn from(
        stored::Progress { latest, promised, reached, checked, silent, quiet }: stored::Progress,
    ) -> Self {
        Self { latest, promised, reached, checked, silent, quiet }
    }
}
