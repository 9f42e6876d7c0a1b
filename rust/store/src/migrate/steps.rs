use ettflow_values::joined::Shape;

use super::rekeyed;
use crate::{v1, v2};

pub fn latest(mut state: v1::files::Latest, key: Option<&Shape>, symbols: &[Shape]) -> v2::Latest {
    for (value, shape) in state.entries.iter_mut().flat_map(|held| held.values.iter_mut().zip(symbols)) {
        *value = value.as_deref().and_then(|symbol| shape.name(symbol));
    }
    let entries = rekeyed(state.entries, key, |held| &mut held.key, |held| held.seen);
    v2::Latest { types: state.types, entries }
}

pub fn signal<S>(mut state: v1::files::Signal<S>, key: Option<&Shape>) -> v2::Signal<S> {
    let v1::rules::Keyed { keys, states } = state.keyed;
    let rows =
        rekeyed(keys.into_iter().zip(states).collect(), key, |((key, _), _)| key, |((_, seen), _)| *seen);
    let (keys, states) = rows.into_iter().unzip();
    state.keyed = v2::rules::Keyed { keys, states };
    state
}
