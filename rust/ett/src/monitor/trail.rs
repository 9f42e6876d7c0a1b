//! What the checks know of a key's present run, cycle or window. It has a bounded size.

use smallvec::SmallVec;

use super::{checks::Oddity, mask::Mask};

/// A symbol as one norm numbers it. Those below 256 are its commonest.
pub type Sym = u16;
/// The start or the end of a run.
pub const EDGE: Sym = Sym::MAX - 1;
/// A symbol that the norm lacks, or one that was not seen.
pub const STRANGER: Sym = Sym::MAX;

/// How many recent symbols an event can be timed from.
pub const RECENT: usize = 6;

#[derive(Clone)]
pub struct Trail {
    pub seen: Mask,
    /// Those that came more than once, with how often.
    pub repeats: SmallVec<[(u8, u8); 8]>,
    /// The latest two, in order.
    pub last: [Sym; 2],
    /// The latest first, without repeats and strangers, and how long before the latest event each began.
    pub recent: [Sym; RECENT],
    pub ages: [f32; RECENT],
    /// For each measure, the greatest oddity so far, while they add up to nothing.
    pub held: Option<Box<SmallVec<[Oddity; 2]>>>,
    /// As [`super::habits::Cutting`] counts it.
    pub length: u16,
    /// It was seen from its start.
    pub is_whole: bool,
    /// The changes of symbol since a step was odd, and the cycles since the review was told of anything.
    pub since_odd: u8,
    pub calm: u8,
    /// Its times cannot be believed, until one is not early.
    pub is_hurried: bool,
}

impl Default for Trail {
    fn default() -> Self {
        Self {
            seen: Mask::default(),
            repeats: SmallVec::new(),
            last: [STRANGER; 2],
            recent: [STRANGER; RECENT],
            ages: [0.0; RECENT],
            held: None,
            length: 0,
            is_whole: false,
            since_odd: u8::MAX,
            calm: u8::MAX,
            is_hurried: false,
        }
    }
}

impl Trail {
    /// The symbol, if it is among the commonest and this is its first time in a whole run.
    #[inline]
    pub fn first_of(&self, symbol: Sym) -> Option<u8> {
        u8::try_from(symbol).ok().filter(|&symbol| self.is_whole && !self.seen.has(symbol))
    }

    #[inline]
    pub fn count(&self, symbol: u8) -> u8 {
        if !self.seen.has(symbol) {
            return 0;
        }
        self.repeats.iter().find(|&&(other, _)| other == symbol).map_or(1, |&(_, count)| count)
    }

    #[inline]
    pub fn is_repeat(&self, symbol: Sym) -> bool {
        symbol == self.last[1]
    }

    /// Goes on with an event that starts `gap` nanoseconds after the last.
    #[inline]
    pub fn push(&mut self, symbol: Sym, gap: f32) {
        if let Ok(symbol) = u8::try_from(symbol) {
            if !self.seen.has(symbol) {
                self.seen.insert(symbol);
            } else if let Some((_, count)) = self.repeats.iter_mut().find(|(other, _)| *other == symbol) {
                *count = count.saturating_add(1);
            } else {
                self.repeats.push((symbol, 2));
            }
        }
        self.ages.iter_mut().for_each(|age| *age += gap);
        // A key that joins in mid-run may have been in its first state for a while.
        let is_joining = self.length == 0 && !self.is_whole && self.last[1] == STRANGER;
        if symbol != STRANGER && !self.is_repeat(symbol) && !is_joining {
            self.recent.copy_within(..RECENT - 1, 1);
            self.ages.copy_within(..RECENT - 1, 1);
            (self.recent[0], self.ages[0]) = (symbol, 0.0);
        }
        self.last = [self.last[1], symbol];
    }

    /// Begins the next cycle or window. Steps and times run on into it.
    pub fn restart(&mut self, is_whole: bool) {
        (self.seen, self.length, self.is_whole) = (Mask::default(), 0, is_whole);
        self.repeats.clear();
        self.held = None;
    }

    /// Takes on another norm's numbers.
    pub fn renumber(&mut self, new: impl Fn(Sym) -> Sym) {
        let common = |symbol: u8| u8::try_from(new(symbol.into())).ok();
        self.seen = self.seen.iter().filter_map(common).collect();
        self.repeats =
            self.repeats.iter().filter_map(|&(symbol, count)| Some((common(symbol)?, count))).collect();
        self.last = self.last.map(|symbol| if symbol == EDGE { EDGE } else { new(symbol) });
        self.recent = self.recent.map(&new);
        self.held = None;
    }
}
