use ettflow_values::{interrupt, shift::Shift};

use crate::{
    detect::Recent,
    error::Error,
    events::Time,
    keys::Lane,
    learn::{Fate, LearningRun, record_fate},
    model::Model,
    monitor::{Fitted, MonitoredRun, Review, Watch},
    options::Options,
    report::Report,
    reshape::Sharing,
    stops::{self, WorkClock},
    tape,
    token::Tokens,
};

/// So many events take the better part of a second.
const LONG_CALL: usize = 1 << 22;

/// A model with its live tokens. A method that fails leaves it as it was.
#[derive(Clone, Default)]
pub struct Transducer {
    pub(crate) options: Options,
    pub(crate) model: Model,
    pub(crate) sharing: Sharing,
    pub(crate) learning: Lane<LearningRun>,
    pub(crate) detection: Lane<Recent>,
    pub(crate) monitoring: Lane<MonitoredRun>,
    /// The latest events were learned. Only then does time passing say anything about learning's runs.
    pub(crate) is_learning: bool,
    pub(crate) review: Review,
    /// Derived from the model when monitoring first needs them.
    pub(crate) fitted: Fitted,
    pub(crate) watch: Option<Watch>,
}

impl Transducer {
    pub fn new(options: Options) -> Self {
        Self::default().configured(options)
    }

    /// The same model and tokens, under other options.
    pub fn configured(mut self, options: Options) -> Self {
        // A final symbol ends a monitored run even if it was never learned.
        options.final_symbols.iter().for_each(|name| _ = self.model.symbols.intern(name));
        let most_noise = options.detection_decay().key_events;
        self.detection.revise(|slot| slot.tokens.retain(|token| token.noise <= most_noise));
        if !options.fit_alike(&self.options) {
            self.outdate_habits();
            self.review.groups.iter_mut().flat_map(|group| &mut group.newcomer).for_each(|it| it.outdate());
        }
        Self { options, watch: None, ..self }
    }

    /// Whether its model has no state.
    pub fn is_empty(&self) -> bool {
        self.model.states.is_empty()
    }

    /// The names that `detect` can give.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.model.outputs.all().iter().map(|name| &**name)
    }

    /// Whether it has learned a symbol, be it only of a new value of `by`.
    pub fn has_symbol(&self, name: &str) -> bool {
        let newcomers = self.review.groups.iter().flat_map(|group| &group.newcomer);
        newcomers.map(|it| &it.symbols).chain([&self.model.symbols]).any(|names| names.find(name).is_some())
    }

    /// Keys that hold memory, in all lanes. A dead one counts until it is swept.
    pub fn live_keys(&self) -> usize {
        self.learning.len() + self.detection.len() + self.monitoring.len()
    }

    /// Lets time pass with no event.
    pub fn advance(&mut self, time: Time) -> Result<Report, Error> {
        if self.is_learning {
            self.outdate_habits();
            let Self { model, learning, options, .. } = self;
            let clock = WorkClock::of(options);
            learning.clock.advance(time);
            learning.tidy(&options.run_decay(), usize::MAX, |slot| {
                record_fate(model, slot, Fate::Over, &clock)
            })?;
        }
        self.detection.clock.advance(time);
        self.detection.tidy(&self.options.detection_decay(), usize::MAX, |_| ())?;
        let mut report = Report::default();
        self.advance_monitoring(time, None, &mut report);
        Ok(report)
    }

    /// Ends every learning and monitored run, as if the last slice had been complete.
    pub fn end_runs(&mut self) -> Report {
        let mut report = Report::default();
        self.end_monitored_runs(&mut report);
        self.end_learning_runs();
        report
    }

    /// Frees the keys whose last event started before `time`, without ending their runs. Returns how many.
    pub fn forget(&mut self, time: Time) -> usize {
        fn forget_in<R: Clone>(lane: &mut Lane<R>, time: Time) {
            lane.revise(|slot| {
                if slot.last_start < time {
                    slot.tokens = Tokens::new();
                }
            });
        }
        let before = self.live_keys();
        self.drop_learning_runs(Fate::Unfinished, |last_start| last_start < time);
        forget_in(&mut self.detection, time);
        forget_in(&mut self.monitoring, time);
        self.review.retain_keys(&self.monitoring);
        before - self.live_keys()
    }

    /// Moves the times of all keys.
    pub fn shift(&mut self, shift: Shift) {
        if let Some(beyond) = WorkClock::of(&self.options).beyond(shift, self.learning.clock.now) {
            self.learning.revise(|slot| {
                let by = beyond(slot.last_start);
                slot.run.progress.since = slot.run.progress.since.saturating_add(by);
                slot.run.heard = slot.run.heard.saturating_add(beyond(slot.run.heard));
                stops::move_on(slot, by);
            });
        }
        self.learning.shift(shift, Shift::silence, |run| {
            [&mut run.progress.since, &mut run.heard].into_iter().for_each(|time| shift.silence(time));
        });
        self.detection.shift(shift, Shift::span, |_| ());
        self.shift_monitoring(shift);
    }

    /// Drops every token, so that the next events may have any times.
    pub fn reset_tokens(&mut self) {
        self.drop_learning_runs(Fate::Unfinished, |_| true);
        (self.learning, self.detection, self.monitoring, self.watch) = Default::default();
        self.review.reset();
    }

    /// Frees now the dead keys that would be freed later. After it, the state depends on the events alone,
    /// not on how they were sliced.
    pub fn sweep(&mut self) {
        let Self { model, learning, detection, options, .. } = self;
        let clock = WorkClock::of(options);
        learning.sweep(&options.run_decay(), |slot| record_fate(model, slot, Fate::Over, &clock));
        tape::trim(&mut model.history, learning);
        detection.sweep(&options.detection_decay(), |_| ());
    }

    /// Whether so many events could bring it to a limit.
    pub fn is_near_a_limit(&self, events: usize, is_learning: bool) -> bool {
        let keys = self.learning.len().max(self.detection.len()).max(self.monitoring.len());
        keys + events > self.options.max_keys
            || (is_learning && self.model.states.len() + events > self.options.max_states)
    }

    /// Whether any activity has a token for the key.
    pub fn knows(&self, key: &str) -> bool {
        self.learning.get(key).is_some()
            || self.detection.get(key).is_some()
            || self.monitoring.get(key).is_some()
    }

    /// Runs a `change` for so many events, and takes it back if it fails. Only a call that could fail pays for
    /// the copy. It can be interrupted where the copy costs little beside it, or where it is long.
    pub(crate) fn all_or_nothing<T>(
        &mut self,
        events: usize,
        may_fail: bool,
        change: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let copied = 4 * self.live_keys() + self.model.states.len() + interrupt::ROWS_BETWEEN_CHECKS;
        let may_stop = interrupt::is_possible() && events >= copied.min(LONG_CALL);
        interrupt::check()?;
        if !may_stop && (!may_fail || self.options.sheds_load) {
            return interrupt::asking(None, || change(self));
        }
        let before = self.clone();
        let changed = change(self).and_then(|changed| Ok(interrupt::check().map(|()| changed)?));
        changed.inspect_err(|_| *self = before)
    }

    /// Comes before any change to the states or transitions.
    pub(crate) fn begin_change(&mut self) {
        self.outdate_norm();
        if self.model.projected {
            self.model.unproject();
            self.detection.revise(|slot| slot.tokens.retain(|token| !token.in_child));
        }
    }

    pub(crate) fn outdate_norm(&mut self) {
        self.watch = None;
    }

    /// Comes with any change to the history.
    pub(crate) fn outdate_habits(&mut self) {
        (self.watch, self.fitted) = Default::default();
    }
}
