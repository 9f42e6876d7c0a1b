//! What the keys of one group are held against.

use std::sync::{Arc, OnceLock};

use super::{
    habits::Habits,
    norm::Norm,
    readiness::{self, ReadinessRow},
    review::Newcomer,
    silence,
    timing::{Gaps, Timing},
    trail::{STRANGER, Sym},
};
use crate::{
    events::Time,
    ids::SymbolId,
    model::{Model, Name, Sample},
    options::Options,
};

/// The habits of each learned group. They take a while to work out, so copies of a transducer share them.
pub type Fitted = Arc<OnceLock<Vec<Option<Arc<Habits>>>>>;

/// Without `by`, all samples are one. The first is there even if it is empty.
pub fn fit(model: &Model, options: &Options) -> Vec<Option<Arc<Habits>>> {
    let samples = &model.history.samples;
    let habits = |sample: &Sample| {
        Arc::new(Habits::of(sample.in_order(), &sample.talk, &model.symbols, options, None))
    };
    if options.by.is_none() {
        let mut whole = Sample::default();
        for sample in samples {
            whole.excerpts.extend_from_slice(&sample.excerpts);
            whole.talk.absorb(&sample.talk);
        }
        return vec![Some(habits(&whole))];
    }
    samples.iter().map(|sample| (!sample.excerpts.is_empty()).then(|| habits(sample))).collect()
}

#[derive(Clone)]
pub struct Standard {
    pub value: Name,
    pub habits: Arc<Habits>,
    /// By the model's symbol.
    numbers: Vec<Sym>,
    /// The checks that count are on.
    pub counts: bool,
    /// They are, or steps have limits, so that each key needs a trail.
    pub has_trails: bool,
    /// It is of a new value, whose events are still being kept to learn from.
    pub is_recorded: bool,
    pub timing: Timing,
    pub slow: ReadinessRow,
    pub stalled: ReadinessRow,
    /// See [`super::Finding::longest_wait`].
    pub longest_wait: Time,
    /// Its keys are devices rather than cases.
    pub keep_talking: bool,
    /// How long one of them may be silent.
    pub silence: Time,
}

impl Standard {
    /// `newcomer` is all that is known of a value that was not learned.
    pub fn of(norm: &Norm, options: &Options, value: Name, newcomer: Option<&Newcomer>) -> Self {
        let learned = norm.habits_of(&value, options);
        let elder = norm.fitted.iter().flatten().max_by_key(|habits| habits.lessons.runs);
        let habits = learned.cloned().unwrap_or_else(|| {
            let are_endless = elder.map(|elder| elder.keys.are_endless);
            newcomer.unwrap_or(&Newcomer::default()).habits(options, are_endless)
        });
        let counts = norm.counts && !habits.lessons.sample.excerpts.is_empty();
        let gaps = if options.by.is_some() { Gaps::in_sample(&habits) } else { Gaps::All };
        let mut timing = Timing::of(&norm.model, &gaps, &value, options, norm.is_wary);
        let [slow, stalled] = readiness::gate(&mut timing, &habits, options, norm.is_wary);
        // A newcomer's pauses between runs are not known, nor at first are any.
        let judges = [Some(&habits), elder.filter(|_| learned.is_none())];
        let limit = judges
            .iter()
            .flatten()
            .filter_map(|habits| silence::learned_limit(&habits.keys, &norm.model))
            .max();
        let allowed = options.limits.iter().filter_map(|limit| limit.most);
        let accepted = timing.spans.iter().map(|span| span.accepted);
        let limit = limit.map(|limit| allowed.chain(accepted).fold(limit, Time::max));
        let keep_talking = judges.iter().flatten().any(|habits| habits.keys.keep_talking);
        Self {
            numbers: norm.model.symbols.all().iter().map(|name| habits.number(name)).collect(),
            counts,
            has_trails: counts || !habits.paces.all.is_empty(),
            is_recorded: learned.is_none() && newcomer.is_none_or(Newcomer::is_growing),
            keep_talking,
            longest_wait: timing.longest_wait(&norm.model),
            silence: options.silent_after.or(limit.filter(|_| options.timed)).unwrap_or(Time::MAX),
            value,
            habits,
            timing,
            slow,
            stalled,
        }
    }

    pub fn number_of(&self, name: Option<&Name>) -> Sym {
        name.filter(|_| self.has_trails).map_or(STRANGER, |name| self.habits.number(name))
    }

    /// A newcomer may know a symbol that the model does not.
    #[inline]
    pub fn number<'a>(&self, symbol: SymbolId, name: impl FnOnce() -> &'a str) -> Sym {
        match self.numbers.get(symbol.index()) {
            Some(&number) => number,
            None if self.has_trails => self.habits.number(name()),
            None => STRANGER,
        }
    }
}
