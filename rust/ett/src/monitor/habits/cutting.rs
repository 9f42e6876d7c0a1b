//! What is judged as one: a whole run or, for keys that never end, a cycle or a window.

use super::{keys::Keys, lessons::Numbered};
use crate::{
    model::{Edge, LONGEST_EXCERPT},
    monitor::{
        mask::Mask,
        trail::{EDGE, STRANGER, Sym, Trail},
    },
};

/// The lengths of a cycle lie at most this share from their median, on average. At random it would be 0.7.
const MOST_IRREGULAR: f32 = 0.45;
const LEAST_CYCLES: usize = 5;
/// Kinds of device with no symbol in common each have a cycle.
const MOST_MARKERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Run,
    Cycle,
    Window,
}

impl Unit {
    pub fn name(self) -> &'static str {
        ["run", "cycle", "window"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Close {
    Whole,
    /// It has outgrown all learned ones, and has not ended.
    Overlong,
}

pub struct Cutting {
    pub unit: Unit,
    /// Coming to one of these ends a cycle.
    pub markers: Mask,
    /// A key that is first seen with one of these is taken to be at the start.
    openers: Vec<Sym>,
    /// These come once in a cycle, at its start. So a second time shows that the marker was missed.
    reopeners: Mask,
    /// A window has so many events. A cycle or run with so many changes of symbol is judged no further as a whole.
    pub longest: u16,
}

impl Cutting {
    pub fn of(sample: &Numbered, keys: &Keys) -> Self {
        let cycles = if keys.may_cycle { Cycle::all_in(sample) } else { Vec::new() };
        if let Some(period) = cycles.iter().map(|cycle| cycle.events).max() {
            return Self {
                unit: Unit::Cycle,
                markers: cycles.iter().map(|cycle| cycle.marker).collect(),
                openers: cycles.iter().filter_map(|cycle| opener_after(sample, cycle.marker, true)).collect(),
                reopeners: cycles
                    .iter()
                    .filter_map(|cycle| opener_after(sample, cycle.marker, false)?.try_into().ok())
                    .collect(),
                longest: (8 * period).clamp(64, LONGEST_EXCERPT.into()) as u16,
            };
        }
        let (unit, openers, longest) = if keys.are_endless {
            (Unit::Window, Vec::new(), (2 * sample.symbols.all().len()).clamp(16, 64))
        } else {
            let longest = sample.excerpts.iter().map(|excerpt| excerpt.events.len()).max().unwrap_or(0);
            (Unit::Run, first_symbols(sample), (4 * longest).max(256))
        };
        Self { unit, markers: Mask::default(), reopeners: Mask::default(), openers, longest: longest as u16 }
    }

    #[inline]
    pub fn is_endless(&self) -> bool {
        self.unit != Unit::Run
    }

    /// The trail of a key before its `first` event, which may be known to begin a run or a cycle.
    pub fn open(&self, first: Sym, is_start: bool) -> Trail {
        let is_whole = is_start || self.unit == Unit::Window || self.openers.contains(&first);
        let mut trail = Trail { is_whole, ..Trail::default() };
        if is_whole && !self.is_endless() {
            trail.last = [EDGE; 2];
        }
        trail
    }

    /// Whether the cycle is over before this symbol, which begins the next.
    #[inline]
    pub fn reopens(&self, trail: &Trail, symbol: Sym) -> bool {
        let is_back = |symbol| self.reopeners.has(symbol) && trail.seen.has(symbol);
        u8::try_from(symbol).is_ok_and(is_back) && !trail.is_repeat(symbol)
    }

    /// Takes the trail on by an event, and says if that is its last.
    #[inline]
    pub fn push(&self, trail: &mut Trail, symbol: Sym, gap: f32) -> Option<Close> {
        let (before, is_first) = (trail.last[1], trail.length == 0);
        trail.push(symbol, gap);
        // A jam may repeat a state for any time, and it is still the one cycle.
        if is_first || before != symbol || self.unit == Unit::Window {
            trail.length = trail.length.saturating_add(1);
        }
        // A key's first event may be a repeat, and so no arrival.
        let has_arrived = before != symbol && (before != STRANGER || !is_first || trail.is_whole);
        if has_arrived && u8::try_from(symbol).is_ok_and(|symbol| self.markers.has(symbol)) {
            return Some(Close::Whole);
        }
        (trail.length >= self.longest).then_some(if self.unit == Unit::Window {
            Close::Whole
        } else {
            Close::Overlong
        })
    }
}

/// The symbols that begin most of the runs that have them.
fn first_symbols(sample: &Numbered) -> Vec<Sym> {
    let mut tallies = vec![(0, 0, None); sample.symbols.all().len()];
    for (at, excerpt) in
        sample.excerpts.iter().enumerate().filter(|(_, excerpt)| excerpt.opening == Edge::Run)
    {
        for (place, (symbol, _)) in sample.events(excerpt).enumerate() {
            if let Some((begun, runs, latest)) = tallies.get_mut(usize::from(symbol)) {
                *begun += usize::from(place == 0);
                *runs += usize::from(latest.replace(at) != Some(at));
            }
        }
    }
    (0..)
        .zip(tallies)
        .filter(|&(_, (begun, runs, _))| begun > 0 && 2 * begun >= runs)
        .map(|(symbol, _)| symbol)
        .collect()
}

/// The symbol that nearly always follows the marker, and comes at no other time.
fn opener_after(sample: &Numbered, marker: u8, counts_repeats: bool) -> Option<Sym> {
    let (marker, mut tallies) = (Sym::from(marker), vec![(0_usize, 0); sample.symbols.all().len()]);
    for excerpt in &sample.excerpts {
        let steps = sample.events(excerpt).zip(sample.events(excerpt).skip(1));
        for ((before, _), (symbol, _)) in steps.filter(|(before, own)| counts_repeats || before.0 != own.0) {
            if let Some((after_marker, all)) = tallies.get_mut(usize::from(symbol)) {
                (*after_marker, *all) = (*after_marker + usize::from(before == marker), *all + 1);
            }
        }
    }
    let (symbol, (after_marker, all)) = (0..).zip(tallies).max_by_key(|&(_, tally)| tally)?;
    (5 * after_marker >= 4 * all && symbol != marker).then_some(symbol)
}

/// How one symbol comes round.
#[derive(Clone, Default)]
struct Returns {
    /// From each arrival at it to the next: in changes of symbol, and in events.
    lengths: Vec<(usize, usize)>,
    /// The times that it took to go on from it.
    pauses: Vec<f32>,
    /// How often it came last before a change of `by`, or was followed by the symbol that its excerpt began with.
    closings: usize,
}

struct Cycle {
    marker: u8,
    changes: usize,
    events: usize,
    irregularity: f32,
    closings: usize,
    pause: f32,
}

impl Cycle {
    fn all_in(sample: &Numbered) -> Vec<Self> {
        let (mut cycles, mut rest) = (Vec::new(), Vec::from_iter(0..sample.excerpts.len()));
        while cycles.len() < MOST_MARKERS
            && let Some(cycle) = Self::best_in(sample, &rest)
        {
            let has_marker = |at: usize| {
                sample.events(&sample.excerpts[at]).any(|(symbol, _)| symbol == Sym::from(cycle.marker))
            };
            // What is left must be long enough to have had the marker, or it is just a part of that cycle.
            rest.retain(|&at| !has_marker(at) && sample.excerpts[at].events.len() > 2 * cycle.events);
            cycles.push(cycle);
        }
        cycles
    }

    /// Of the symbols that come round about as evenly as any, one with the longest period, and of those the one
    /// that people would call the last.
    fn best_in(sample: &Numbered, excerpts: &[usize]) -> Option<Self> {
        let returns = (0..=u8::MAX).zip(Self::returns(sample, excerpts));
        let mut cycles: Vec<_> = returns.filter_map(|(marker, returns)| Self::of(marker, returns)).collect();
        let best = cycles.iter().map(|cycle| cycle.irregularity).min_by(f32::total_cmp)?;
        cycles.retain(|cycle| cycle.irregularity <= best + 0.1);
        let period = cycles.iter().map(|cycle| cycle.changes).max()?;
        cycles.retain(|cycle| 10 * cycle.changes >= 9 * period);
        let all_closings: usize = cycles.iter().map(|cycle| cycle.closings).sum();
        let is_agreed = |cycle: &Self| 2 * cycle.closings > all_closings;
        cycles.into_iter().max_by(|a, b| is_agreed(a).cmp(&is_agreed(b)).then(a.pause.total_cmp(&b.pause)))
    }

    fn of(marker: u8, Returns { mut lengths, mut pauses, closings }: Returns) -> Option<Self> {
        lengths.sort_unstable();
        let (changes, _) = *lengths.get(lengths.len() / 2).filter(|_| lengths.len() >= LEAST_CYCLES)?;
        let sum = |of: &dyn Fn(&(usize, usize)) -> usize| lengths.iter().map(of).sum::<usize>();
        let irregularity = sum(&|&(each, _)| each.abs_diff(changes)) as f32 / sum(&|&(each, _)| each) as f32;
        // Few lengths may agree by chance.
        let irregularity = irregularity + 0.5 / (lengths.len() as f32).sqrt();
        pauses.sort_unstable_by(f32::total_cmp);
        let (events, pause) =
            (sum(&|&(_, each)| each) / lengths.len(), pauses.get(pauses.len() / 2).copied());
        (irregularity <= MOST_IRREGULAR).then_some(Self {
            marker,
            changes,
            events,
            irregularity,
            closings,
            pause: pause.unwrap_or(0.0),
        })
    }

    fn returns(sample: &Numbered, excerpts: &[usize]) -> Vec<Returns> {
        let mut returns = vec![Returns::default(); sample.symbols.all().len().min(Mask::WIDTH)];
        for excerpt in excerpts.iter().map(|&at| &sample.excerpts[at]) {
            let mut arrivals: Vec<_> = sample.events(excerpt).enumerate().collect();
            arrivals.dedup_by_key(|&mut (_, (symbol, _))| symbol);
            let mut latest = [None; Mask::WIDTH];
            for (change, &(place, (symbol, _))) in arrivals.iter().enumerate() {
                let Some(own) = returns.get_mut(usize::from(symbol)) else { continue };
                let next = arrivals.get(change + 1).map(|&(_, next)| next);
                let is_last = next.is_none() && excerpt.closing == Edge::Switch;
                // A key that switches after each cycle shows no symbol twice.
                let before = latest[usize::from(symbol)].replace((change + 1, place + 1));
                if let Some((from_change, from_place)) = before.or(is_last.then_some((0, 0))) {
                    own.lengths.push((change + 1 - from_change, place + 1 - from_place));
                }
                own.pauses.extend(next.map(|(_, gap)| gap));
                let leads_to_first = next.is_some_and(|(next, _)| next == arrivals[0].1.0);
                own.closings += usize::from(is_last || (leads_to_first && excerpt.opening != Edge::Cut));
            }
        }
        returns
    }
}
