//! A type for each kind of id. An id is an index into its table, where older rows come first.

use std::ops::{Index, IndexMut};

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl<T> Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, id: $name) -> &T {
                &self[id.index()]
            }
        }

        impl<T> IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.index()]
            }
        }
    )*};
}

ids!(MachineId, OutputId, StateId, SymbolId, TransitionId);

impl SymbolId {
    /// A symbol that the model has not met.
    pub const UNKNOWN: Self = Self(u32::MAX);
}

impl StateId {
    /// A machine's entry, where a transition or a token comes from no state.
    pub const ENTRY: Self = Self(u32::MAX - 1);
    /// The origin of a token whose origins were all dropped from the model.
    pub const DROPPED: Self = Self(u32::MAX);

    pub fn is_state(self) -> bool {
        self < Self::ENTRY
    }

    /// Follows a renumbering, which leaves the two markers as they are.
    pub fn through(self, renumber: impl FnOnce(Self) -> Self) -> Self {
        if self.is_state() { renumber(self) } else { self }
    }
}

/// The rows of a table, with their ids.
pub fn numbered<I: From<usize>, T>(table: &[T]) -> impl Iterator<Item = (I, &T)> {
    table.iter().enumerate().map(|(index, row)| (I::from(index), row))
}
