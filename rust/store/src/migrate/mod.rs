//! From format version 1 to 2.
//!
//! Version 1 spelled a key or a symbol in several ways, such as `1.0`, `True` and `RUN `. Each takes the name
//! that its events now get, so that what matched goes on matching.

mod checkpoint;
mod detector;
mod rules;
mod steps;

use std::collections::BTreeMap;

use ettflow_values::joined::Shape;

pub use self::{
    checkpoint::checkpoint,
    detector::detector,
    rules::rules,
    steps::{latest, signal},
};

/// Gives rows the new names of their keys, in order. Of rows that are now one key, the last seen stays, and
/// one whose key is now missing goes. With no `shape` there is no key, and the only row has an empty one.
fn rekeyed<R, T: Ord>(
    mut rows: Vec<R>,
    shape: Option<&Shape>,
    key: fn(&mut R) -> &mut String,
    seen: impl FnMut(&R) -> T,
) -> Vec<R> {
    let Some(shape) = shape else { return rows };
    rows.sort_by_key(seen);
    let renamed = rows.into_iter().filter_map(|mut row| {
        let name = shape.name(key(&mut row))?;
        key(&mut row).clone_from(&name);
        Some((name, row))
    });
    renamed.collect::<BTreeMap<_, _>>().into_values().collect()
}
