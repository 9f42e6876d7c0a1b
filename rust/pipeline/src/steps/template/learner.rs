//! Groups lines into templates, after Drain (He et al., ICWS 2017).
//!
//! As there, a line is compared word by word with the templates of its length and first word. Unlike there,
//! a template stays as its first line made it, and a line joins the oldest that is near enough, not the
//! nearest. So nothing that is learned later can move a line to another template.

use std::sync::Arc;

use ettflow_store::latest as stored;
use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::masking::{Masked, Role};
use crate::{
    Error, Result,
    limits::{LONGEST_NAME, TEMPLATES, TEMPLATES_COMPARED},
};

#[derive(Clone, Default)]
pub struct Learner {
    /// Oldest first.
    templates: Vec<Arc<Masked>>,
    /// The places of those that share a [`group_of`].
    groups: HashMap<u64, Vec<usize>>,
}

impl Learner {
    pub fn len(&self) -> usize {
        self.templates.len()
    }

    /// Where there is no room for a new template, a line's own masked text is its symbol.
    pub fn symbol<'a>(&'a mut self, line: &'a Masked) -> &'a str {
        if let Some(at) = self.find(line) {
            return &self.templates[at].text;
        }
        self.add(line);
        &line.text
    }

    fn find(&self, line: &Masked) -> Option<usize> {
        self.groups.get(&group_of(line))?.iter().copied().find(|&at| is_near(&self.templates[at], line))
    }

    fn add(&mut self, line: &Masked) {
        if self.templates.len() < TEMPLATES {
            let group = self.groups.entry(group_of(line)).or_default();
            if group.len() < TEMPLATES_COMPARED {
                group.push(self.templates.len());
                self.templates.push(Arc::new(line.clone()));
            }
        }
    }

    /// Drops all but the oldest templates.
    pub fn truncate(&mut self, kept: usize) {
        for template in self.templates.drain(kept.min(self.templates.len())..) {
            let key = group_of(&template);
            if self.groups.get_mut(&key).is_some_and(|group| group.pop().is_some() && group.is_empty()) {
                self.groups.remove(&key);
            }
        }
    }

    /// Learns another's templates after its own, and says whether they all keep their symbols.
    pub fn absorb(&mut self, other: &Self) -> bool {
        other.templates.iter().filter(|template| self.symbol(template) != template.text).count() == 0
    }

    pub fn store(&self) -> Vec<stored::Template> {
        let template =
            |line: &Arc<Masked>| stored::Template { symbol: line.text.clone(), words: line.words.clone() };
        self.templates.iter().map(template).collect()
    }

    pub fn restore(templates: Vec<stored::Template>) -> Result<Self> {
        let mut learner = Self::default();
        for stored::Template { symbol, words } in templates {
            let is_inside = |&(start, end): &(u16, u16)| symbol.get(start.into()..end.into()).is_some();
            if symbol.len().max(words.len()) > LONGEST_NAME || !words.iter().all(is_inside) {
                return Err(Error::corrupted("a template is out of range"));
            }
            learner.add(&Masked { text: symbol, words });
        }
        Ok(learner)
    }
}

/// A hash of a line's number of words, and of the first that is not masked.
pub fn group_of(line: &Masked) -> u64 {
    let first = (0..line.words.len()).find_map(|at| line.word(at));
    xxh3_64_with_seed(first.unwrap_or_default(), line.words.len() as u64)
}

/// Whether the words that two lines share make up for those in which they differ.
fn is_near(template: &Masked, line: &Masked) -> bool {
    if template == line {
        return true;
    }
    let (count, mut balance) = (line.words.len(), 0);
    if template.words.len() != count {
        return false;
    }
    for at in 0..count {
        balance += match (template.word(at), line.word(at)) {
            (None, None) => 0,
            (ours, theirs) if ours == theirs => 1,
            _ => match (template.role(at), line.role(at)) {
                (Role::Outcome, _) | (_, Role::Outcome) => return false,
                (Role::Name | Role::Mask, Role::Name | Role::Mask) => -2,
                (Role::Mask, _) | (_, Role::Mask) => -3,
                _ => -10,
            },
        };
        // Not even if all the rest were shared.
        if balance + ((count - at - 1) as isize) < 0 {
            return false;
        }
    }
    true
}
