//! Matches a shape as the rules would: from every first step, the first later event of each further one.

use rayon::{ThreadPool, prelude::*};

use crate::{History, history::Symbol, pattern::Shape};

const BLOCK: usize = u32::BITS as usize;
/// Each takes a quarter of a byte for every event.
const MOST_SYMBOLS_HELD: usize = 100;

/// Finds the next event of one symbol in constant time. For each block of events it has a bit for those
/// of the symbol, and the first such event after the block.
struct Successors(Vec<(u32, u32)>);

impl Successors {
    fn new(symbols: &[Symbol], wanted: Symbol) -> Self {
        let mut next = symbols.len() as u32;
        let mut blocks = vec![(0, next); symbols.len() / BLOCK + 1];
        for (at, block) in symbols.chunks(BLOCK).enumerate().rev() {
            let bits = block
                .iter()
                .enumerate()
                .fold(0, |bits, (bit, &symbol)| bits | u32::from(symbol == wanted) << bit);
            blocks[at] = (bits, next);
            if bits != 0 {
                next = (at * BLOCK) as u32 + bits.trailing_zeros();
            }
        }
        Self(blocks)
    }

    /// It may be of a later key, or be "no event".
    #[inline(always)]
    fn after(&self, event: u32) -> u32 {
        let (bits, next) = self.0[event as usize / BLOCK];
        let later = bits >> (event % BLOCK as u32) >> 1;
        std::hint::select_unpredictable(later == 0, next, event + 1 + later.trailing_zeros())
    }
}

pub struct Matcher<'a> {
    pub history: &'a History<'a>,
    /// By symbol. Only those given to [`Self::prepare`] are sure to have any blocks.
    successors: Vec<Successors>,
}

impl<'a> Matcher<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, successors: history.commonest.iter().map(|_| Successors(Vec::new())).collect() }
    }

    /// Lets the shapes that follow name these symbols, beside that of their first step.
    pub fn prepare(&mut self, wanted: &[Symbol], pool: &ThreadPool) {
        let is_full = self.successors.iter().filter(|held| !held.0.is_empty()).count() > MOST_SYMBOLS_HELD;
        let refresh = |(symbol, held): (usize, &mut Successors)| match wanted.contains(&(symbol as Symbol)) {
            true if held.0.is_empty() => *held = Successors::new(&self.history.symbols, symbol as Symbol),
            false if is_full => held.0 = Vec::new(),
            _ => {}
        };
        pool.install(|| self.successors.par_iter_mut().enumerate().for_each(refresh));
    }

    /// Tries some events of the first step, in order. Gives the last event of each match, never an earlier
    /// one than before, and the nanoseconds that its steps took.
    pub fn matches(&self, shape: &Shape, starts: &[u32], within: i64) -> Vec<(u32, i64)> {
        let History { times, keys, end, .. } = self.history;
        let of = |symbol: Symbol| &self.successors[symbol as usize];
        let mut lasts = starts.to_vec();
        for step in shape.steps[1..].iter().map(|&symbol| of(symbol)) {
            lasts.iter_mut().for_each(|event| *event = step.after(*event));
        }
        let between = shape.between.map(of);
        let matches = sifted(starts.iter().zip(lasts).map(|(&start, last)| {
            let taken = times[last as usize].saturating_sub(times[start as usize]);
            let is_unbroken = between.is_none_or(|other| other.after(start) > last);
            ((last, taken), (keys[last as usize] == keys[start as usize]) & (taken <= within) & is_unbroken)
        }));
        let Some((symbol, wait)) = shape.silence else { return matches };
        sifted(matches.into_iter().map(|(last, taken)| {
            let (next, due) = (of(symbol).after(last) as usize, times[last as usize].saturating_add(wait));
            // Nobody knows what came after the history ends.
            ((last, taken), (due <= *end) & ((keys[next] != keys[last as usize]) | (times[next] >= due)))
        }))
    }
}

/// The items that are marked to stay. It has no branch, since which they are cannot be foreseen.
#[inline(always)]
pub fn sifted<T: Copy + Default>(items: impl ExactSizeIterator<Item = (T, bool)>) -> Vec<T> {
    let (mut kept, mut count) = (vec![T::default(); items.len()], 0);
    for (item, stays) in items {
        kept[count] = item;
        count += usize::from(stays);
    }
    kept.truncate(count);
    kept
}
