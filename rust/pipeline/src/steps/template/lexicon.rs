//! The templates of a model, which all its copies of a step share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use ettflow_store::{latest as stored, open};

use super::learner::Learner;
use crate::{Later, Result};

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Learner>>);

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, Learner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each learner under the column that its step makes, so that a model may read its lines from another.
#[derive(Default)]
pub struct Lexicon(BTreeMap<String, Shared>);

impl Lexicon {
    pub fn learner(&mut self, name: &str) -> Shared {
        self.0.entry(name.to_owned()).or_default().clone()
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(|learner| learner.lock().len() == 0)
    }

    pub fn save(&self) -> Later<Vec<u8>> {
        let learners = self.0.iter().map(|(name, learner)| (name.clone(), learner.lock().clone()));
        let learners: Vec<_> = learners.filter(|(_, learner)| learner.len() > 0).collect();
        Box::new(|| {
            let columns = learners.into_iter().map(|(name, learner)| (name, learner.store())).collect();
            Ok(stored::Templates { columns }.into_bytes()?)
        })
    }

    pub fn open(saved: &[u8]) -> Result<Self> {
        let learner = |(name, templates)| Ok((name, Shared(Arc::new(Learner::restore(templates)?.into()))));
        open::templates(saved)?.columns.into_iter().map(learner).collect::<Result<_>>().map(Self)
    }

    /// Holds another's templates instead, in the learners that steps already share.
    pub fn replace(&mut self, other: &Self) {
        self.0.values().for_each(|learner| learner.lock().truncate(0));
        for (name, theirs) in &other.0 {
            let theirs = theirs.lock().clone();
            *self.learner(name).lock() = theirs;
        }
    }

    /// Learns another's templates after its own, and says whether they all keep their symbols.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let mut agrees = true;
        for (name, theirs) in &other.0 {
            agrees &= self.learner(name).lock().absorb(&theirs.lock());
        }
        agrees
    }
}
