//! Finds parts that several owners have alike, without comparing owners in pairs.
//!
//! Transitions are hashed by the look of their two ends. All those in one bucket are seeds of the same
//! part, and grow together: by each neighbour that all of them have, and then, split by the commonest
//! neighbour that only some have, in smaller groups.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::compress::Owner;
use crate::{
    ids::{OutputId, StateId, SymbolId, TransitionId, numbered},
    model::{Model, Transition},
};

/// An owner that repeats itself could seed one bucket without end, at a cost in the square of its size.
const MOST_SEEDS_OF_AN_OWNER: usize = 8;

/// One owner's copy of a part. Copies have their states and transitions in the same order.
pub struct Found {
    pub owner: Owner,
    pub states: Vec<StateId>,
    pub transitions: Vec<TransitionId>,
}

/// All that must be equal of two states for them to extend their parts alike.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Look<'a> {
    symbol: SymbolId,
    outputs: &'a [OutputId],
    /// Sorted.
    links: SmallVec<[Link<'a>; 1]>,
}

/// A transition between a state and the part: the position of its other end (for a loop, the greatest),
/// whether it leaves the state, and its outputs.
type Link<'a> = (usize, bool, &'a [OutputId]);

/// A transition as seen from one end. Growth visits every member in turn, so each visit must touch little memory.
#[derive(Clone, Copy)]
struct Edge<'a> {
    id: TransitionId,
    other: StateId,
    leaves: bool,
    outputs: &'a [OutputId],
}

impl<'a> Edge<'a> {
    fn of(model: &'a Model, state: StateId, id: TransitionId) -> Self {
        let Transition { source, target, ref outputs, .. } = model.transitions[id];
        Self { id, other: if source == state { target } else { source }, leaves: source == state, outputs }
    }
}

/// States next to a part, in order of their look. Of those that look alike, the oldest comes last.
type Neighbours<'a> = SmallVec<[(Look<'a>, SmallVec<[StateId; 2]>); 1]>;

/// A copy that is growing.
struct Member {
    owner: Owner,
    states: Vec<StateId>,
    positions: HashMap<StateId, u32>,
}

/// Members whose first `size` states are alike.
struct Candidate {
    size: usize,
    members: Vec<usize>,
}

pub struct Search<'a> {
    model: &'a Model,
    owners: Vec<Option<Owner>>,
    /// By state: the usable transitions that touch it.
    touching: Vec<SmallVec<[Edge<'a>; 2]>>,
    usable: Vec<bool>,
    /// The fewest states that a part must have, for each owner.
    least_size: HashMap<Owner, usize>,
    /// Owners that have given up a part. They are searched again in the next pass.
    spent: HashSet<Owner>,
    /// By transition: the bucket whose growth last took it in.
    covered_by: Vec<Option<usize>>,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Model, owners: Vec<Option<Owner>>, usable: Vec<bool>, ratio: f64) -> Self {
        let mut touching = vec![SmallVec::new(); model.states.len()];
        for (id, transition) in numbered::<TransitionId, _>(&model.transitions).filter(|&(id, _)| usable[id])
        {
            touching[transition.source].push(Edge::of(model, transition.source, id));
            if transition.target != transition.source {
                touching[transition.target].push(Edge::of(model, transition.target, id));
            }
        }
        let mut least_size = HashMap::default();
        owners.iter().flatten().for_each(|&owner| *least_size.entry(owner).or_insert(0) += 1);
        // The slack keeps a share such as 0.7 of 10 from rounding up to 8.
        least_size
            .values_mut()
            .for_each(|size| *size = ((*size as f64 * ratio - 1e-9).ceil() as usize).max(2));
        let covered_by = vec![None; model.transitions.len()];
        Self { model, owners, touching, usable, least_size, spent: HashSet::default(), covered_by }
    }

    /// Parts with no owner in common.
    pub fn run(mut self) -> Vec<Vec<Found>> {
        let mut parts = Vec::new();
        for (number, mut bucket) in self.buckets().into_iter().enumerate() {
            bucket.retain(|(owner, _)| !self.spent.contains(owner));
            let cover = bucket.first().and_then(|&(_, seed)| self.covered_by[seed]);
            // Seeds that all lie in what one bucket grew would only grow it again.
            if cover.is_some() && bucket.iter().all(|&(_, seed)| self.covered_by[seed] == cover) {
                continue;
            }
            let mut members: Vec<_> = bucket.iter().map(|&(owner, seed)| self.seed(owner, seed)).collect();
            let mut candidates = self.grow(&mut members);
            candidates.sort_by_key(|candidate| {
                Reverse(self.owners_in(&members, &candidate.members).saturating_sub(1) * candidate.size)
            });
            parts.extend(candidates.iter().filter_map(|candidate| self.claim(&members, candidate)));
            for member in &members {
                for transition in self.copy(member, member.states.len()).transitions {
                    self.covered_by[transition] = Some(number);
                }
            }
        }
        parts
    }

    /// Seeds that look alike and have two owners or more, fullest bucket first.
    fn buckets(&self) -> Vec<Vec<(Owner, TransitionId)>> {
        let mut buckets: HashMap<_, Vec<_>> = HashMap::default();
        for (id, transition) in numbered::<TransitionId, _>(&self.model.transitions) {
            if self.usable[id]
                && transition.source != transition.target
                && let Some(owner) = self.owners[transition.target]
            {
                let first = self.look(transition.source, &[], |_| None);
                let second = self.look(transition.target, &[transition.source], |_| Some(0));
                buckets.entry((first, second)).or_default().push((owner, id));
            }
        }
        let mut buckets: Vec<Vec<_>> = buckets
            .into_values()
            .map(|mut seeds| {
                seeds.sort_unstable();
                seeds
                    .chunk_by(|a, b| a.0 == b.0)
                    .flat_map(|of_owner| of_owner.iter().take(MOST_SEEDS_OF_AN_OWNER))
                    .copied()
                    .collect()
            })
            .filter(|seeds: &Vec<_>| seeds.iter().any(|seed| seed.0 != seeds[0].0))
            .collect();
        buckets.sort_unstable_by_key(|seeds| (Reverse(seeds.len()), seeds[0]));
        buckets
    }

    fn seed(&self, owner: Owner, seed: TransitionId) -> Member {
        let states = vec![self.model.transitions[seed].source, self.model.transitions[seed].target];
        Member { owner, positions: states.iter().copied().zip(0..).collect(), states }
    }

    fn grow(&self, members: &mut [Member]) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        let mut groups = VecDeque::from([(0..members.len()).collect::<Vec<_>>()]);
        while let Some(group) = groups.pop_front() {
            if self.owners_in(members, &group) < 2 {
                continue;
            }
            self.grow_as_one(members, &group);
            let size = members[group[0]].states.len();
            groups.extend(self.split(members, &group));
            let large_enough =
                group.into_iter().filter(|&member| self.least_size[&members[member].owner] <= size);
            candidates.push(Candidate { size, members: large_enough.collect() });
        }
        candidates
    }

    /// Adds every neighbour that all the members have.
    fn grow_as_one(&self, members: &mut [Member], group: &[usize]) {
        let mut at = 0;
        while at < members[group[0]].states.len() {
            let mut choices: Vec<_> =
                group.iter().map(|&member| self.neighbours(&members[member], at..at + 1)).collect();
            let looks: Vec<_> = choices[0].iter().map(|(look, _)| look.clone()).collect();
            for look in looks {
                let take = |choices: &mut Neighbours<'a>| {
                    let at = choices.binary_search_by(|(other, _)| other.cmp(&look)).ok()?;
                    choices[at].1.pop()
                };
                while let Some(next) = choices.iter_mut().map(take).collect::<Option<Vec<_>>>() {
                    // The neighbours added just before may have made these differ.
                    let mut fresh = group
                        .iter()
                        .zip(&next)
                        .map(|(&member, &state)| self.look_from(&members[member], state));
                    let first = fresh.next();
                    if fresh.all(|other| Some(other) == first) {
                        group.iter().zip(next).for_each(|(&member, state)| members[member].add(state));
                    }
                }
            }
            at += 1;
        }
    }

    /// Gives each member the neighbour that most others have too, and groups the members by it.
    fn split(&self, members: &mut [Member], group: &[usize]) -> Vec<Vec<usize>> {
        let choices: Vec<_> = group
            .iter()
            .map(|&member| self.neighbours(&members[member], 0..members[member].states.len()))
            .collect();
        let mut support: HashMap<&Look, usize> = HashMap::default();
        choices.iter().flatten().for_each(|(look, _)| *support.entry(look).or_default() += 1);
        let mut groups: BTreeMap<&Look, Vec<usize>> = BTreeMap::new();
        for (&member, choices) in group.iter().zip(&choices) {
            let best =
                choices.iter().filter(|(look, _)| support[look] > 1).max_by_key(|(look, _)| support[look]);
            if let Some((look, states)) = best {
                members[member].add(states[0]);
                groups.entry(look).or_default().push(member);
            }
        }
        groups.into_values().collect()
    }

    /// The states next to those at `positions` that the member does not have yet, by their look.
    fn neighbours(&self, member: &Member, positions: std::ops::Range<usize>) -> Neighbours<'a> {
        let ends =
            member.states[positions].iter().flat_map(|&state| &self.touching[state]).map(|edge| edge.other);
        let mut states: SmallVec<[_; 4]> = ends.filter(|&state| member.position(state).is_none()).collect();
        states.sort_unstable_by_key(|&state| Reverse(state));
        states.dedup();
        let with_look = |state| (self.look_from(member, state), SmallVec::from_slice(&[state]));
        let mut by_look: Neighbours = states.into_iter().map(with_look).collect();
        by_look.sort_by(|(a, _), (b, _)| a.cmp(b));
        by_look.dedup_by(|(look, state), (kept, states)| {
            let is_alike = look == kept;
            states.extend(is_alike.then(|| state[0]));
            is_alike
        });
        by_look
    }

    fn look_from(&self, member: &Member, state: StateId) -> Look<'a> {
        self.look(state, &member.states, |other| member.position(other))
    }

    fn look(
        &self,
        state: StateId,
        part: &[StateId],
        position: impl Fn(StateId) -> Option<usize>,
    ) -> Look<'a> {
        let (row, links) = (&self.model.states[state], self.links(state, part, position));
        Look {
            symbol: row.symbol,
            outputs: &row.outputs,
            links: links.into_iter().map(|(link, _)| link).collect(),
        }
    }

    /// Sorted. `position` finds a state in a list that begins with `part`.
    fn links(
        &self,
        state: StateId,
        part: &[StateId],
        position: impl Fn(StateId) -> Option<usize>,
    ) -> SmallVec<[(Link<'a>, TransitionId); 2]> {
        let link = |Edge { id, other, leaves, outputs }: Edge<'a>| {
            let at = if other == state {
                usize::MAX
            } else {
                position(other).filter(|&at| part.get(at) == Some(&other))?
            };
            Some(((at, leaves, outputs), id))
        };
        // From the smaller side, or a hub would cost its degree for each of its neighbours.
        let mut links: SmallVec<_> = if self.touching[state].len() <= 2 * part.len() {
            self.touching[state].iter().copied().filter_map(link).collect()
        } else {
            let ends =
                part.iter().flat_map(|&other| [(state, other), (other, state)]).chain([(state, state)]);
            let ids = ends.filter_map(|(source, target)| self.model.transition_between(source, target));
            ids.filter(|&id| self.usable[id]).filter_map(|id| link(Edge::of(self.model, state, id))).collect()
        };
        links.sort_unstable();
        links
    }

    /// Members keep the order of their seeds, so those of one owner are adjacent.
    fn owners_in(&self, members: &[Member], group: &[usize]) -> usize {
        group.chunk_by(|&a, &b| members[a].owner == members[b].owner).count()
    }

    /// The candidate's copies in owners that are still free, if there are two or more.
    fn claim(&mut self, members: &[Member], candidate: &Candidate) -> Option<Vec<Found>> {
        let mut free: Vec<_> = candidate.members.iter().map(|&member| &members[member]).collect();
        free.retain(|member| !self.spent.contains(&member.owner));
        free.dedup_by_key(|member| member.owner);
        if free.len() < 2 {
            return None;
        }
        self.spent.extend(free.iter().map(|member| member.owner));
        Some(free.into_iter().map(|member| self.copy(member, candidate.size)).collect())
    }

    fn copy(&self, member: &Member, size: usize) -> Found {
        let states = member.states[..size].to_vec();
        let transitions = states.iter().enumerate().flat_map(|(at, &state)| {
            let links = self.links(state, &states[..at], |other| member.position(other));
            links.into_iter().map(|(_, id)| id)
        });
        Found { owner: member.owner, transitions: transitions.collect(), states }
    }
}

impl Member {
    fn add(&mut self, state: StateId) {
        self.positions.insert(state, self.states.len() as u32);
        self.states.push(state);
    }

    fn position(&self, state: StateId) -> Option<usize> {
        self.positions.get(&state).map(|&at| at as usize)
    }
}
