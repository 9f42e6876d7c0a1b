//! Records the learning runs that are drawn for the history's sample.

use crate::{
    events::{Event, Time},
    groups::Group,
    keys::{Lane, Slot},
    learn::LearningRun,
    model::{Edge, Excerpt, History, LONGEST_EXCERPT},
    stops::UNTIMED,
};

/// Most excerpts are dropped before they outgrow this many events.
const FIRST_ROOM: usize = 16;
/// With no event, an excerpt takes the memory of this many.
const EMPTY_EXCERPT: usize = 16 + FIRST_ROOM;

/// Where a run is. A long one is sampled in pieces.
#[derive(Clone, Copy, Default)]
pub struct Tape {
    /// The events of this piece, and the pieces before it.
    pub length: u16,
    pub piece: u16,
    pub group: Group,
}

impl Tape {
    /// Whether the event belongs to the same piece.
    #[inline(always)]
    pub fn goes_on_with(self, event: &Event) -> bool {
        !self.length.is_multiple_of(LONGEST_EXCERPT) && self.group == event.group
    }
}

/// The run's excerpt, as it is if it ends here.
pub fn closed(slot: &Slot<LearningRun>, closing: Edge, idle: Time) -> Option<Excerpt> {
    Some(Excerpt { key: slot.key.text(), closing, idle, ..Excerpt::clone(slot.run.excerpt.as_ref()?) })
}

/// What one worker has recorded.
#[derive(Default)]
pub struct Recordings {
    pub closed: Vec<(Group, Excerpt)>,
    pub events: usize,
}

impl Recordings {
    /// Comes before the slot's `last_start` moves on to the event.
    #[inline(always)]
    pub fn record(&mut self, slot: &mut Slot<LearningRun>, event: &Event) {
        let tape = &mut slot.run.tape;
        tape.length += 1;
        if let Some(excerpt) = &mut slot.run.excerpt {
            let is_first = tape.length == 1 && excerpt.opening == Edge::Run;
            let gap = if is_first { 0 } else { event.start.saturating_sub(slot.last_start).max(0) };
            excerpt.events.push((event.symbol, if event.is_untimed { UNTIMED } else { gap as f32 }));
            self.events += 1;
        }
    }

    pub fn begin_piece(&mut self, history: &History, slot: &mut Slot<LearningRun>, event: &Event) {
        let tape = slot.run.tape;
        let (edge, piece) = match tape.length {
            0 => (Edge::Run, 0),
            _ if tape.group != event.group => (Edge::Switch, tape.piece.wrapping_add(1)),
            _ => (Edge::Cut, tape.piece.wrapping_add(1)),
        };
        self.closed.extend(closed(slot, edge, 0).map(|excerpt| (tape.group, excerpt)));
        let rank = slot.key.with_text(|key| Excerpt::rank_of(key, event.start, piece));
        let drawn = || {
            let events = Vec::with_capacity(FIRST_ROOM);
            Box::new(Excerpt { rank, start: event.start, opening: edge, events, ..Excerpt::default() })
        };
        let excerpt = history.wants(event.group, rank).then(drawn);
        self.events += if excerpt.is_some() { EMPTY_EXCERPT } else { 0 };
        (slot.run.excerpt, slot.run.tape) = (excerpt, Tape { length: 0, piece, group: event.group });
    }
}

/// Cuts the samples down to their size, and stops the tapes that no longer have a place in them.
pub fn trim(history: &mut History, lane: &mut Lane<LearningRun>) {
    let stop_tape = cut_down(history, lane);
    lane.revise(stop_tape);
}

/// The first half of [`trim`], which gives the second, to be shown each slot.
pub fn cut_down<'h>(
    history: &'h mut History,
    lane: &Lane<LearningRun>,
) -> impl Fn(&mut Slot<LearningRun>) + use<'h> {
    history.trim(lane.slots().filter_map(|slot| Some((slot.run.tape.group, &**slot.run.excerpt.as_ref()?))));
    |Slot { run, .. }| _ = run.excerpt.take_if(|excerpt| !history.wants(run.tape.group, excerpt.rank))
}
