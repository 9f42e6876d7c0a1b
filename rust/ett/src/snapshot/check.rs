//! Every id and count that is read is checked, since a checksum says nothing of who wrote the data.

use crate::{error::Error, model::Names};

pub type Result<T> = std::result::Result<T, Error>;

/// Far above any real count, and low enough for sums of counts to be safe.
const GREATEST_COUNT: u64 = 1 << 56;

pub fn require(condition: bool, otherwise: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Corrupted(otherwise)) }
}

pub fn id<I: From<usize>>(stored: impl TryInto<usize>, len: usize) -> Result<I> {
    let index = stored.try_into().ok().filter(|&index| index < len);
    index.map(I::from).ok_or(Error::Corrupted("an id is out of range"))
}

pub fn count(stored: u64) -> Result<u64> {
    require(stored <= GREATEST_COUNT, "a count is out of range").map(|()| stored)
}

pub fn names(stored: &[String]) -> Result<Names> {
    let mut names = Names::default();
    stored.iter().for_each(|name| _ = names.intern(name));
    require(names.all().len() == stored.len(), "a name is listed twice").map(|()| names)
}
