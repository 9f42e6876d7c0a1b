//! A value of `by` that was not learned. Monitoring learns it from its first events.

use std::sync::{Arc, OnceLock};

use crate::{
    events::Time,
    ids::SymbolId,
    model::{Edge, Excerpt, LONGEST_EXCERPT, Names, Talk},
    monitor::habits::Habits,
    options::Options,
};

/// It is learned anew at so many events, and each time that they have doubled, up to the last.
const FIRST_FIT: usize = 256;
const LAST_FIT: usize = 1 << 14;
/// Until the last, it is not judged by fewer runs than this.
const LEAST_RUNS: usize = 50;

#[derive(Clone, Copy)]
pub enum Entry {
    Event { key: u32, symbol: u32, gap: f32, opening: Option<Edge> },
    End { key: u32 },
}

#[derive(Clone, Default)]
pub struct Newcomer {
    pub keys: Names,
    pub symbols: Names,
    /// Shared with copies, once it has stopped growing.
    pub log: Arc<Vec<Entry>>,
    events: usize,
    /// How many entries its habits are of.
    pub fitted: usize,
    habits: OnceLock<Arc<Habits>>,
}

impl Newcomer {
    pub fn restored(keys: Names, symbols: Names, log: Vec<Entry>, fitted: usize) -> Self {
        let events = log.iter().filter(|entry| matches!(entry, Entry::Event { .. })).count();
        Self { keys, symbols, log: log.into(), events, fitted, habits: OnceLock::new() }
    }

    pub fn events(&self) -> usize {
        self.events
    }

    pub fn is_growing(&self) -> bool {
        self.events < LAST_FIT
    }

    /// The events that it lacks to be learned anew.
    pub fn lacks(&self) -> usize {
        (self.events + 1).next_power_of_two().max(FIRST_FIT) - self.events
    }

    pub fn add(&mut self, key: &str, symbol: &str, gap: f32, opening: Option<Edge>) {
        let (key, symbol, is_due) = (self.keys.intern(key), self.symbols.intern(symbol), self.lacks() == 1);
        Arc::make_mut(&mut self.log).push(Entry::Event { key, symbol, gap, opening });
        self.events += 1;
        if is_due {
            self.refit();
        }
    }

    pub fn end(&mut self, key: &str) {
        if let Some(key) = self.keys.find(key).filter(|_| self.is_growing()) {
            Arc::make_mut(&mut self.log).push(Entry::End { key });
        }
    }

    /// Its habits are to be those of all that it has.
    pub fn refit(&mut self) {
        if self.fitted < self.log.len() {
            self.fitted = self.log.len();
            self.outdate();
        }
    }

    pub fn outdate(&mut self) {
        self.habits = OnceLock::new();
    }

    pub fn is_outdated(&self) -> bool {
        self.habits.get().is_none()
    }

    /// They are of no event while it has too few runs.
    pub fn habits(&self, options: &Options, are_endless: Option<bool>) -> Arc<Habits> {
        let fit = || {
            let of = |excerpts| Habits::of(excerpts, &Talk::default(), &self.symbols, options, are_endless);
            let habits = of(self.excerpts());
            Arc::new(if habits.lessons.runs >= LEAST_RUNS || !self.is_growing() {
                habits
            } else {
                of(Vec::new())
            })
        };
        self.habits.get_or_init(fit).clone()
    }

    fn excerpts(&self) -> Vec<Arc<Excerpt>> {
        let (mut excerpts, mut open) = (Vec::<Excerpt>::new(), vec![None::<usize>; self.keys.all().len()]);
        for &entry in &self.log[..self.fitted] {
            let (Entry::Event { key, .. } | Entry::End { key }) = entry;
            let open = &mut open[key as usize];
            let Entry::Event { symbol, gap, opening, .. } = entry else {
                if let Some(at) = open.take() {
                    (excerpts[at].closing, excerpts[at].idle) = (Edge::Run, Time::MAX);
                }
                continue;
            };
            let is_full = open.is_none_or(|at| excerpts[at].events.len() >= LONGEST_EXCERPT.into());
            if let Some(opening) = opening.or(is_full.then_some(Edge::Cut)) {
                if let Some(at) = open.replace(excerpts.len()).filter(|_| opening != Edge::Run) {
                    excerpts[at].closing = opening;
                }
                let key = self.keys.name(key).to_string();
                excerpts.push(Excerpt { key, opening, closing: Edge::Open, ..Excerpt::default() });
            }
            open.iter().for_each(|&at| excerpts[at].events.push((SymbolId(symbol), gap)));
        }
        excerpts.into_iter().map(Arc::new).collect()
    }
}
