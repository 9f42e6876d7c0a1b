//! Deals units out to three folds, so that none holds a copy of what is in another.

use crate::{
    History,
    ladder::WINDOWS_PER_WARNING,
    units::{Kind, Unit},
};

pub const FOLDS: u8 = 3;
/// With fewer keys that have the label, each of those is held out by time, in so many stretches.
const LEAST_KEYS_HELD_OUT: usize = 2 * FOLDS as usize;
const STRETCHES: usize = 30;
/// Labels are one moment if chance would bring so many together in fewer than this share of histories.
const TOO_MANY_FOR_CHANCE: f64 = 0.05;

/// Says whether any key is in more than one fold.
pub fn assign(units: &mut [Unit], history: &History, before: Option<i64>) -> bool {
    let has_label = |units: &[Unit]| units.iter().any(|unit| unit.kind == Kind::Labelled);
    let keys: Vec<_> = units.chunk_by_mut(|a, b| a.key == b.key).collect();
    let are_few = before.is_some() && keys.iter().filter(|key| has_label(key)).count() < LEAST_KEYS_HELD_OUT;
    let stretches = keys.into_iter().flat_map(|key| {
        let stretches = if are_few && has_label(key) { STRETCHES } else { 1 };
        key.chunks_mut(key.len().div_ceil(stretches))
    });
    deal(stretches.collect());
    let Some(before) = before else { return false };
    let mut labelled: Vec<_> = units.iter_mut().filter(|unit| unit.kind == Kind::Labelled).collect();
    mark_clusters(&mut labelled, before.saturating_mul(WINDOWS_PER_WARNING));
    labelled.sort_by_key(|unit| unit.due);
    let span = history.end.saturating_sub(history.times.iter().copied().min().unwrap_or(0));
    let mut are_shared = false;
    for width in [before / 60, before] {
        are_shared |= share_moments(&mut labelled, width, span);
    }
    are_few || are_shared
}

/// Each fold gets about as many labels.
fn deal(mut groups: Vec<&mut [Unit]>) {
    groups.sort_by_cached_key(|group| {
        let labels = group.iter().filter(|unit| unit.kind == Kind::Labelled).count();
        // Keys may be named by a cycle of three, such as that of the shifts.
        (labels, scattered(group[0].key.into()))
    });
    for (group, fold) in groups.into_iter().zip((0..FOLDS).cycle()) {
        group.iter_mut().for_each(|unit| unit.fold = fold);
    }
}

/// The same events may lead to all of a key's labels within a pattern's reach, so only the first is evidence.
fn mark_clusters(labelled: &mut [&mut Unit], reach: i64) {
    let mut first = None;
    for unit in labelled {
        unit.is_echo =
            first.is_some_and(|(key, due)| key == unit.key && unit.due.saturating_sub(due) < reach);
        if !unit.is_echo {
            first = Some((unit.key, unit.due));
        }
    }
}

/// When a whole plant stops, other keys have seen the same hours, and are no test of what came before. Such a
/// moment lies in one fold, and is evidence once. The units are in order of time. It says whether there was any.
fn share_moments(labelled: &mut [&mut Unit], width: i64, span: i64) -> bool {
    let (count, mut moments, mut rest) = (labelled.len() as f64, 0, labelled);
    let expected = count * width as f64 / (span as f64).max(1.0);
    while let Some(first) = rest.first().map(|unit| unit.due) {
        let near = rest.partition_point(|unit| unit.due.saturating_sub(first) <= width);
        // Chernoff's bound for the Poisson chance of so many more.
        let more = (near - 1) as f64;
        let is_moment = more > expected
            && more * (1.0 + (expected / more).ln()) - expected < (TOO_MANY_FOR_CHANCE / count).ln();
        let moment;
        (moment, rest) = rest.split_at_mut(if is_moment { near } else { 1 });
        if is_moment {
            // The one that stands for them keeps its fold, where its key's controls are.
            let turn = (moments % usize::from(FOLDS)) as u8;
            let chosen =
                (0..near).min_by_key(|&at| (moment[at].is_echo, moment[at].fold != turn)).unwrap_or(0);
            let fold = moment[chosen].fold;
            for (at, unit) in moment.iter_mut().enumerate() {
                (unit.fold, unit.is_echo) = (fold, unit.is_echo || at != chosen);
            }
            moments += 1;
        }
    }
    moments > 0
}

/// A fixed order that looks like none.
pub fn scattered(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}
