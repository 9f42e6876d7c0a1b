use std::sync::Arc;

use hashbrown::HashTable;

use crate::keys::Tag;

/// Texts numbered in order of arrival.
#[derive(Clone, Default)]
pub struct Names {
    names: Vec<Arc<str>>,
    index: HashTable<(Tag, u32)>,
}

impl Names {
    #[inline(always)]
    pub fn find(&self, name: &str) -> Option<u32> {
        self.find_tagged(Tag::of(name), || name)
    }

    #[inline(always)]
    pub fn find_tagged<'a>(&self, tag: Tag, name: impl Fn() -> &'a str) -> Option<u32> {
        let is_it =
            |&(other, id): &(Tag, u32)| other == tag && (tag.is_exact() || **self.name(id) == *name());
        self.index.find(tag.hash(), is_it).map(|&(_, id)| id)
    }

    pub fn intern(&mut self, name: &str) -> u32 {
        self.find(name).unwrap_or_else(|| {
            let (tag, id) = (Tag::of(name), self.names.len() as u32);
            self.names.push(name.into());
            self.index.insert_unique(tag.hash(), (tag, id), |(tag, _)| tag.hash());
            id
        })
    }

    pub fn name(&self, id: u32) -> &Arc<str> {
        &self.names[id as usize]
    }

    pub fn all(&self) -> &[Arc<str>] {
        &self.names
    }
}
