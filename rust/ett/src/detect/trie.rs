//! The quick way for the commonest detection: taught sequences or prefix trees, with no noise allowed.
//!
//! There a key's tokens follow from its last few symbols, so an Aho-Corasick automaton can stand in for all
//! of them at one look-up an event. For the length of a call, a key is *folded*: it holds one token, whose
//! state is a node of the trie, and the starts of its last few events.

use std::collections::BTreeMap;

use crate::{
    events::{Event, Time},
    ids::{StateId, SymbolId},
    keys::Slot,
    model::{Exit, Model},
    options::Decay,
    report::{Notes, Outcome},
    tally::Tally,
    token::Token,
};

/// Past this, the table would not stay in a cache.
const MOST_CELLS: usize = 1 << 22;
/// Every folded key holds this many times at most.
const MOST_DEPTH: usize = 64;
pub const ROOT: usize = 0;

/// For a folded key, when its last events started, newest first. Between calls, no key is folded.
pub type Recent = Option<Box<[Time]>>;

/// A path from an entry, spelled in symbols.
struct Node {
    depth: usize,
    /// Its last transition, in every machine that has the path.
    exits: Vec<Exit>,
    /// The longest proper suffix of the path that is a path too.
    suffix: usize,
    /// It or a suffix gives an output.
    has_outputs: bool,
}

pub struct Trie {
    /// Shallowest first.
    nodes: Vec<Node>,
    /// By node and then by symbol. The last symbol stands for all unknown ones.
    next: Vec<u32>,
    width: usize,
    /// By state; the root for one that cannot be reached.
    node_of: Vec<usize>,
}

impl Trie {
    /// `None` unless the model is a forest of short paths, and `events` are enough to repay the work.
    pub fn compile(model: &Model, decay: &Decay, threshold: u64, events: usize) -> Option<Self> {
        let width = model.symbols.all().len() + 1;
        let is_worthwhile = (model.states.len() + 1).saturating_mul(width) <= events.min(MOST_CELLS);
        if !is_worthwhile
            || decay.key_events > 0
            || model.projected
            || model.states.iter().any(|state| state.ways_in > 1)
        {
            return None;
        }
        let root = Node { depth: 0, exits: Vec::new(), suffix: ROOT, has_outputs: false };
        let mut trie =
            Self { nodes: vec![root], next: Vec::new(), width, node_of: vec![ROOT; model.states.len()] };
        let mut at = ROOT;
        while at < trie.nodes.len() {
            trie.add_children(model, at, threshold);
            at += 1;
        }
        (trie.depth() <= MOST_DEPTH).then_some(trie)
    }

    fn add_children(&mut self, model: &Model, parent: usize, threshold: u64) {
        let row = parent * self.width;
        let ways = if parent == ROOT {
            self.next.resize(self.width, ROOT as u32);
            model.ways_out(StateId::ENTRY)
        } else {
            let fallback = self.nodes[parent].suffix * self.width;
            self.next.extend_from_within(fallback..fallback + self.width);
            self.nodes[parent].exits.iter().flat_map(|exit| model.ways_out(exit.target)).collect()
        };
        let mut by_symbol: BTreeMap<SymbolId, Vec<Exit>> = BTreeMap::new();
        for exit in ways.into_iter().filter(|exit| model.support(exit) >= threshold) {
            by_symbol.entry(exit.symbol).or_default().push(exit);
        }
        for (symbol, exits) in by_symbol {
            let child = self.nodes.len();
            let suffix = std::mem::replace(&mut self.next[row + symbol.index()], child as u32) as usize;
            exits.iter().for_each(|exit| self.node_of[exit.target] = child);
            let has_outputs = self.nodes[suffix].has_outputs
                || exits.iter().any(|exit| model.outputs_of(exit).next().is_some());
            self.nodes.push(Node { depth: self.nodes[parent].depth + 1, exits, suffix, has_outputs });
        }
    }

    fn depth(&self) -> usize {
        self.nodes.last().map_or(0, |node| node.depth)
    }

    /// The transitions that bring a key to `node`, each with how many events ago its run entered.
    fn taken(&self, node: usize) -> impl Iterator<Item = (&Exit, usize)> {
        let suffixes = std::iter::successors(Some(&self.nodes[node]), |node| Some(&self.nodes[node.suffix]));
        suffixes
            .take_while(|node| node.depth > 0)
            .flat_map(|node| node.exits.iter().map(|exit| (exit, node.depth - 1)))
    }

    /// Handles an event for which the key's tokens are all alive and ready, counting the visit to its node.
    /// Returns false, changing nothing, if the trie cannot stand in for those tokens.
    pub fn step(
        &self,
        model: &Model,
        slot: &mut Slot<Recent>,
        event: &Event,
        notes: &mut Notes,
        visits: &mut [u32],
    ) -> bool {
        let from = match slot.tokens.first() {
            None => ROOT,
            Some(token) if slot.run.is_some() => token.state.index(),
            Some(_) => match self.fold(slot) {
                Some(node) => node,
                None => return false,
            },
        };
        let to = self.next(from, event.symbol);
        slot.tokens.clear();
        if to == ROOT {
            notes.outcome(event, Outcome::Unmatched);
            return true;
        }
        let recent = slot.run.get_or_insert_with(|| vec![0; self.depth()].into());
        slot.tokens.push(self.arrive(model, to, recent, event, notes, visits));
        true
    }

    #[inline(always)]
    pub fn next(&self, node: usize, symbol: SymbolId) -> usize {
        self.next[node * self.width + symbol.index().min(self.width - 1)] as usize
    }

    /// Gives the token of a folded key that has come to a node other than the root.
    #[inline(always)]
    pub fn arrive(
        &self,
        model: &Model,
        to: usize,
        recent: &mut [Time],
        event: &Event,
        notes: &mut Notes,
        visits: &mut [u32],
    ) -> Token {
        recent.iter_mut().fold(event.start, |newer, start| std::mem::replace(start, newer));
        visits[to] += 1;
        let node = &self.nodes[to];
        if node.depth == 1 {
            notes.outcome(event, Outcome::Entered);
        }
        if node.has_outputs {
            self.taken(to).for_each(|(exit, ago)| notes.outputs(model, event, exit, recent[ago]));
        }
        Token::placed(event, to.into(), StateId::ENTRY, event.start)
    }

    /// The node that stands for the key's tokens. There is none if they date from another model or threshold.
    #[cold]
    fn fold(&self, slot: &mut Slot<Recent>) -> Option<usize> {
        let deepest = slot.tokens.iter().map(|token| self.node_of[token.state]).max()?;
        let mut expected: Vec<_> = self.taken(deepest).map(|(exit, ago)| (exit.target, ago)).collect();
        expected.sort_unstable();
        slot.tokens.sort_by_key(Token::place);
        if !expected.iter().map(|&(state, _)| state).eq(slot.tokens.iter().map(|token| token.state)) {
            return None;
        }
        let mut recent = vec![0; self.depth()];
        expected.iter().zip(&slot.tokens).for_each(|(&(_, ago), token)| recent[ago] = token.started);
        if expected.iter().zip(&slot.tokens).any(|(&(_, ago), token)| recent[ago] != token.started) {
            return None;
        }
        slot.run = Some(recent.into());
        slot.tokens = Default::default();
        Some(deepest)
    }

    /// Gives a folded key its real tokens.
    pub fn unfold(&self, model: &Model, slot: &mut Slot<Recent>) {
        let Some((recent, folded)) = slot.run.take().and_then(|recent| Some((recent, slot.tokens.pop()?)))
        else {
            return;
        };
        slot.tokens.reserve_exact(self.taken(folded.state.index()).count());
        slot.tokens.extend(self.taken(folded.state.index()).map(|(exit, ago)| Token {
            state: exit.target,
            origin: model.transitions[exit.transition].source,
            started: recent[ago],
            ..folded
        }));
    }

    pub fn no_visits(&self) -> Vec<u32> {
        vec![0; self.nodes.len()]
    }

    pub fn count_hits(&self, mut visits: Vec<u32>, tally: &mut Tally) {
        for (at, node) in self.nodes.iter().enumerate().skip(1).rev() {
            visits[node.suffix] += if node.suffix == ROOT { 0 } else { visits[at] };
            node.exits.iter().for_each(|exit| tally.add(exit.transition, visits[at]));
        }
    }
}
