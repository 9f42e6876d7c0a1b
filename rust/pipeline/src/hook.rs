//! Users' own code, which the caller runs for us.

use std::sync::Arc;

use crate::{Error, Result, table::Streams};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// From the named streams to any data.
    Join,
    /// From one table to any data.
    Step,
    /// From one table to a symbol for each row, as a table of one column.
    Classifier,
    /// Likewise, to a truth value.
    Condition,
}

pub trait Hook: Send + Sync {
    fn call(&self, role: Role, given: Streams) -> Result<Streams>;
    /// Whether it keeps a state, which the next two give and take.
    fn has_state(&self) -> bool;
    fn snapshot(&self) -> Result<Vec<u8>>;
    fn restore(&self, state: &[u8]) -> Result<()>;
}

/// Finds the hook that a spec names as `{"hook": name}`.
pub trait Hooks {
    fn load(&self, name: &str) -> Result<Arc<dyn Hook>>;
}

/// For a spec that must name none.
pub struct NoHooks;

impl Hooks for NoHooks {
    fn load(&self, _: &str) -> Result<Arc<dyn Hook>> {
        Err(Error::Option("it takes columns and Bins: let an earlier step add the callable's column".into()))
    }
}
