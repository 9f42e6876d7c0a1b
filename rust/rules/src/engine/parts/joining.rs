//! Makes one output and one state of those of the parts, once their traces are aligned.

use ettflow_store::latest::rules as stored;
use ettflow_values::crew::Crew;

use super::{Part, dealing::PARTS};
use crate::{
    engine::{
        Output, Rows,
        output::Picks,
        stored::{normalized, renumber, serials_of},
    },
    error::Error,
    plan::Plan,
};

/// The part and the place of each item of the parts' sorted lists, the least first.
fn merged<'a>(lists: impl Iterator<Item = &'a [u64]>) -> impl Iterator<Item = (usize, usize)> {
    let (lists, mut taken, mut heads) = (Vec::from_iter(lists), [0; PARTS], [u64::MAX; PARTS]);
    let head = |list: &[u64], at: usize| list.get(at).copied().unwrap_or(u64::MAX);
    heads.iter_mut().zip(&lists).for_each(|(first, list)| *first = head(list, 0));
    (0..lists.iter().map(|list| list.len()).sum()).map(move |_| {
        let (least, _) = heads.into_iter().enumerate().min_by_key(|&(_, head)| head).unwrap_or_default();
        taken[least] += 1;
        heads[least] = head(lists[least], taken[least]);
        (least, taken[least] - 1)
    })
}

pub fn outputs(plan: &Plan, parts: &[Part], crew: &Crew) -> Result<Output, Error> {
    let mut picks = Vec::from_iter(plan.streams.iter().map(|_| Picks::new(parts.len())));
    for (number, (part, at)) in (0..).zip(merged(parts.iter().map(|part| &part.trace.rows[..]))) {
        picks[parts[part].trace.streams[at] as usize].take(part, number);
    }
    let mut output = Output::of(plan);
    for (number, (stream, picks)) in
        plan.streams.iter().zip(picks).enumerate().filter(|(_, (_, it))| it.any())
    {
        let none = Rows::none(stream);
        let rows = parts.iter().map(|part| part.output.streams[number].as_ref().unwrap_or(&none));
        output.streams[number] = Some(picks.gather(&Vec::from_iter(rows), crew)?);
    }
    output.skipped = parts.iter().map(|part| part.output.skipped).sum();
    output.retimed = parts.iter().map(|part| part.output.retimed).sum();
    Ok(output)
}

pub fn states(plan: &Plan, mut parts: Vec<Part>) -> stored::Engine {
    let mut whole = stored::Engine {
        time: parts[0].state.time,
        serial: 0,
        partitions: plan.partitions.iter().map(|_| Vec::new()).collect(),
        queries: plan.queries.iter().map(|_| stored::Query::default()).collect(),
    };
    (0..plan.partitions.len()).for_each(|partition| join_keys(plan, partition, &mut parts, &mut whole));
    for Part { state, trace, .. } in parts {
        for (all, stored::Query { mut matcher, holds, .. }) in whole.queries.iter_mut().zip(state.queries) {
            matcher.runs.iter_mut().flat_map(serials_of).for_each(|serial| *serial = trace.aligned(*serial));
            all.matcher.captures = matcher.captures;
            all.matcher.runs.extend(matcher.runs);
            all.holds.extend(holds);
        }
    }
    // This also closes the leaps in the serial numbers, which would soon use up all there are.
    normalized(whole)
}

/// Numbers a partition's keys in the order in which they were first seen.
fn join_keys(plan: &Plan, partition: usize, parts: &mut [Part], whole: &mut stored::Engine) {
    let queries = &plan.partitions[partition];
    let order = Vec::from_iter(merged(parts.iter().map(|part| &part.trace.keys[partition][..])));
    let mut renumbered = vec![Vec::new(); parts.len()];
    for (number, (part, at)) in (0..).zip(order) {
        let state = &mut parts[part].state;
        renumbered[part].push(number);
        whole.partitions[partition].push(state.partitions[partition][at].clone());
        for &query in queries {
            whole.queries[query].scopes.extend(state.queries[query].scopes.get_mut(at).map(std::mem::take));
        }
    }
    for (part, renumbered) in parts.iter_mut().zip(renumbered) {
        queries.iter().for_each(|&query| renumber(&mut part.state.queries[query], &renumbered));
    }
}
