//! What a pattern is, and which others are one change away from it.

use crate::history::Symbol;

/// A symbol that is repeated counts once.
pub const MOST_STEPS: usize = 4;
const MOST_REPEATS: usize = 8;

/// A pattern, but for its window.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub steps: Vec<Symbol>,
    /// It must not come between the first step and the last, and is none of them.
    pub between: Option<Symbol>,
    /// It must not come for so many nanoseconds after the last step.
    pub silence: Option<(Symbol, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub shape: Shape,
    /// The most nanoseconds from the first step to the last. It is 0 where they are one.
    pub within: i64,
}

impl Pattern {
    /// The most nanoseconds from the first step to the alert.
    pub fn longest(&self) -> i64 {
        self.within + self.shape.wait()
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        let Shape { steps, between, silence } = &self.shape;
        steps.iter().copied().chain(*between).chain(silence.map(|(symbol, _)| symbol))
    }
}

impl Shape {
    pub fn of(symbol: Symbol) -> Self {
        Self { steps: vec![symbol], between: None, silence: None }
    }

    pub fn wait(&self) -> i64 {
        self.silence.map_or(0, |(_, wait)| wait)
    }

    /// Each step's symbol, with its number of repeats.
    pub fn repeated(&self) -> impl Iterator<Item = (Symbol, usize)> {
        self.steps.chunk_by(Symbol::eq).map(|same| (same[0], same.len()))
    }

    /// How much was chosen to make it, in symbols. A closing absence chooses its time too.
    pub fn parts(&self) -> f64 {
        let steps = self.repeated().count();
        let absences = self.between.map_or(0.0, |_| 1.0) + self.silence.map_or(0.0, |_| 1.5);
        steps as f64 + 0.25 * (self.steps.len() - steps) as f64 + absences
    }

    fn is_allowed(&self) -> bool {
        (1..=MOST_STEPS).contains(&self.repeated().count())
            && self.repeated().all(|(_, repeats)| repeats <= MOST_REPEATS)
            && self.between.is_none_or(|symbol| self.steps.len() > 1 && !self.steps.contains(&symbol))
    }

    fn spliced(&self, at: usize, removed: usize, added: &[Symbol]) -> Self {
        let steps = [&self.steps[..at], added, &self.steps[at + removed..]].concat();
        Self { steps, ..*self }
    }

    pub fn then_no(&self, symbol: Symbol, wait: i64) -> Self {
        Self { silence: Some((symbol, wait)), ..self.clone() }
    }

    /// With a step more or fewer, more repeats of one, or another symbol that must not come between.
    pub fn neighbours(&self, symbols: &[Symbol]) -> Vec<Self> {
        let mut near = Vec::new();
        for at in 0..=self.steps.len() {
            near.extend(symbols.iter().map(|&symbol| self.spliced(at, 0, &[symbol])));
        }
        for (at, &symbol) in self.steps.iter().enumerate() {
            // One more repeat may gain nothing where several would.
            near.extend([2, 3, 5].map(|more| self.spliced(at, 0, &vec![symbol; more])));
            near.push(self.spliced(at, 1, &[]));
        }
        let betweens = symbols.iter().copied().map(Some).chain([None]);
        near.extend(betweens.map(|between| Self { between, ..self.clone() }));
        near.push(Self { silence: None, ..self.clone() });
        near.retain(Self::is_allowed);
        near
    }
}
