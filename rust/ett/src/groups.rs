//! The option `by`: each event is in the group of its value.

use foldhash::HashMap;

use crate::{error::Error, events::Slice, model::Names};

pub type Group = u16;

pub const MOST_GROUPS: usize = 1024;
/// Monitoring may meet as many again that were not learned. Each set has no value, and the others.
pub const MOST_STORED_GROUPS: usize = 2 * (MOST_GROUPS + 2);
/// Where a call may not fail, the values past the limit are one group.
const OTHERS: &str = "(others)";

/// The first group is that of no value, which without `by` has every event.
pub fn first_values() -> Names {
    let mut values = Names::default();
    values.intern("");
    values
}

impl<'a> Slice<'a> {
    /// Puts each event in its group, and gives the values that must be added to `known`, in order.
    /// An event with no value has its key's previous one, which before this slice was `earlier`.
    /// There is always room for a value that was `learned`.
    pub fn group(
        &mut self,
        known: &Names,
        learned: &Names,
        earlier: impl Fn(&str) -> Option<Group>,
        may_fail: bool,
    ) -> Result<Names, Error> {
        let mut new = Names::default();
        if !self.has_values() {
            return Ok(new);
        }
        let has_gaps = (0..self.len()).any(|position| self.value(position).is_empty());
        let (mut latest, mut groups) = (HashMap::default(), Vec::with_capacity(self.len()));
        let first_new = known.all().len() as u32;
        for position in 0..self.len() {
            ettflow_values::interrupt::check_at(position)?;
            let find = |value, new: &Names| known.find(value).or_else(|| Some(first_new + new.find(value)?));
            let (key, value) = (self.key(position), self.value(position));
            let group = match find(value, &new) {
                _ if value.is_empty() => {
                    latest.get(key).copied().or_else(|| earlier(key)).unwrap_or(0).into()
                }
                Some(group) => group,
                None if known.all().len() + new.all().len() <= MOST_GROUPS
                    || learned.find(value).is_some() =>
                {
                    first_new + new.intern(value)
                }
                None if may_fail => return Err(Error::TooManyGroups { value: value.into() }),
                None => find(OTHERS, &new).unwrap_or_else(|| first_new + new.intern(OTHERS)),
            } as Group;
            if has_gaps {
                latest.insert(key, group);
            }
            groups.push(group);
        }
        self.groups = groups;
        Ok(new)
    }
}
