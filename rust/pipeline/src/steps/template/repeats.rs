//! Spares the work on a line that differs from a recent one in its digits alone, as most do.

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use crate::limits::LONGEST_LINE;

const MOST_REMEMBERED: usize = 1 << 14;

#[derive(Default)]
pub struct Repeats {
    codes: HashMap<u128, i32>,
    zeroed: Vec<u8>,
}

impl Repeats {
    /// The code of such a line, or else a `new` one. Masking treats all digits alike, so the symbol is the same.
    pub fn code(&mut self, line: &str, new: impl FnOnce() -> i32) -> i32 {
        if line.len() > LONGEST_LINE {
            return new();
        }
        if self.codes.len() == MOST_REMEMBERED {
            self.codes.clear();
        }
        self.zeroed.clear();
        self.zeroed
            .extend(line.as_bytes().iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }));
        *self.codes.entry(xxh3_128(&self.zeroed)).or_insert_with(new)
    }
}
