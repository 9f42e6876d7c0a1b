use std::{hash::BuildHasher, sync::LazyLock};

use foldhash::fast::RandomState;

/// Keys come from the network, so their hashes must not be predictable.
static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);

const LONGEST_INLINE: usize = 15;
const HASHED: u64 = u64::MAX;

/// A text in two words: a short one itself, with its length in the last byte, or a long one's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(u64, u64);

impl Tag {
    #[inline(always)]
    pub fn of(text: &str) -> Self {
        let bytes = text.as_bytes();
        let len = bytes.len();
        let length_byte = (len as u64) << 56;
        if len > LONGEST_INLINE {
            return Self(SEED.hash_one(bytes), HASHED);
        }
        // Two loads that overlap are much quicker than a copy of variable length.
        if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let rest = (u64::from_le_bytes(tail) >> 8) >> (8 * (LONGEST_INLINE - len));
            return Self(u64::from_le_bytes(head), rest | length_byte);
        }
        if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let word = |half| u64::from(u32::from_le_bytes(half));
            return Self(word(head) | (word(tail) << (8 * (len - 4))), length_byte);
        }
        Self(bytes.iter().rfold(0, |word, &byte| (word << 8) | u64::from(byte)), length_byte)
    }

    /// Whether equal tags mean equal texts.
    #[inline]
    pub fn is_exact(self) -> bool {
        self.1 != HASHED
    }

    #[inline]
    pub fn hash(self) -> u64 {
        SEED.hash_one((self.0, self.1))
    }
}

/// An owned key, which takes no allocation unless it is long.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub tag: Tag,
    /// Boxed twice to take one word in every slot.
    long: Option<Box<Box<str>>>,
}

impl Key {
    #[inline]
    pub fn new<'a>(tag: Tag, text: impl FnOnce() -> &'a str) -> Self {
        Self { tag, long: (!tag.is_exact()).then(|| Box::new(text().into())) }
    }

    #[inline]
    pub fn is<'a>(&self, tag: Tag, text: impl FnOnce() -> &'a str) -> bool {
        self.tag == tag && self.long.as_ref().is_none_or(|long| ***long == *text())
    }

    /// The key with this text.
    pub fn of(text: &str) -> Self {
        Self::new(Tag::of(text), || text)
    }

    pub fn text(&self) -> String {
        self.with_text(str::to_owned)
    }

    pub fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        if let Some(long) = &self.long {
            return read(long);
        }
        let bytes = (u128::from(self.tag.0) | (u128::from(self.tag.1) << 64)).to_le_bytes();
        read(str::from_utf8(&bytes[..usize::from(bytes[LONGEST_INLINE])]).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_any_length_keeps_its_text() {
        let text = "ab\0defghijklmnopqrstuvwxyz";
        for len in 0..text.len() {
            let key = Key::new(Tag::of(&text[..len]), || &text[..len]);
            assert_eq!(key.text(), text[..len]);
            assert!(!key.is(Tag::of(&text[..=len]), || &text[..=len]));
        }
    }
}
