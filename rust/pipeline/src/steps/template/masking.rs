//! A line with what varies in it masked.

use std::ops::Range;

use super::{
    vocabulary::{introduces_outcome, is_name, is_outcome, is_unit},
    words::{is_bracket, next_word, spaced, start_of},
};
use crate::limits::LONGEST_NAME;

const MASK: &str = "<*>";
/// Ends a line that was too long for a symbol.
const CUT: &str = "...";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Mask,
    Name,
    Plain,
    Outcome,
}

/// Its text fits a symbol.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Masked {
    pub text: String,
    /// The start and end of each. Masks with no word between them count as one.
    pub words: Vec<(u16, u16)>,
}

impl Masked {
    /// None for a mask.
    #[inline]
    pub fn word(&self, at: usize) -> Option<&[u8]> {
        let (start, end) = self.words[at];
        Some(&self.text.as_bytes()[start.into()..end.into()]).filter(|word| *word != MASK.as_bytes())
    }

    pub fn role(&self, at: usize) -> Role {
        let (start, end) = self.words[at];
        let (start_before, end_before) = at.checked_sub(1).map_or((0, 0), |before| self.words[before]);
        let text = |start: u16, end: u16| self.text.get(start.into()..end.into()).unwrap_or_default();
        let (before, gap) = (text(start_before, end_before), text(end_before, start));
        match text(start, end) {
            MASK => Role::Mask,
            word if is_outcome(word) || introduces_outcome(before, gap) => Role::Outcome,
            word if is_name(word, before, gap) => Role::Name,
            _ => Role::Plain,
        }
    }

    /// Becomes the masked form of a line. That of a blank one has no text.
    pub fn read(&mut self, line: &str) {
        self.text.clear();
        self.words.clear();
        let (line, mut before, mut follows_mask) = (&*spaced(line), 0..0, false);
        // The line is copied in stretches, from one mask to the next.
        let mut copied = 0;
        while let Some((place, varies)) = next_word(line, before.end) {
            let start = self.text.len() + place.start - copied;
            if start > LONGEST_NAME {
                break;
            }
            let is_masked = varies || is_given_away(line, &place, &before, follows_mask);
            if !(is_masked && follows_mask) {
                let length = if is_masked { MASK.len() } else { place.len() };
                self.words.push((start as u16, (start + length) as u16));
            }
            if is_masked {
                let stretch = &line[copied..place.start];
                if !follows_mask || stretch.bytes().any(is_bracket) {
                    self.text.push_str(stretch);
                    self.text.push_str(MASK);
                }
                copied = place.end;
            }
            (before, follows_mask) = (place, is_masked);
        }
        self.text.push_str(&line[copied..]);
        if self.text.len() > LONGEST_NAME {
            self.cut();
        }
    }

    fn cut(&mut self) {
        let end = start_of(&self.text, LONGEST_NAME - CUT.len()).len();
        self.text.truncate(end);
        self.text.push_str(CUT);
        self.words.retain(|&(start, _)| usize::from(start) < end);
        if let Some((_, last_end)) = self.words.last_mut() {
            *last_end = (end as u16).min(*last_end);
        }
    }
}

/// Whether the word before shows that this one varies: it is the unit of a number, or the name of a user.
#[inline]
fn is_given_away(line: &str, word: &Range<usize>, before: &Range<usize>, follows_mask: bool) -> bool {
    let bytes = line.as_bytes();
    match follows_mask {
        _ if bytes[before.end..word.start] != *b" " => false,
        true => is_unit(&line[word.clone()]),
        false => bytes[before.clone()].eq_ignore_ascii_case(b"user") && !is_outcome(&line[word.clone()]),
    }
}
