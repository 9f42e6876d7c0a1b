//! A slice of events as the caller has it, and in the order in which it is handled.

use std::{borrow::Cow, ops::Range};

use ettflow_values::interrupt;

use crate::{
    error::Error,
    groups::Group,
    ids::SymbolId,
    keys::{Lag, Lane, Tag},
    monitor::When,
    options::{Decay, Late},
    report::{Outcome, Report},
};

/// Nanoseconds, since the epoch or between two times.
pub type Time = i64;

/// A column of text. A null reads as the empty text.
pub trait Texts: Send + Sync {
    fn get(&self, row: usize) -> &str;

    /// Many at once, so that the layout is asked for only once. `rows` has the row at each position, if they differ.
    fn tags(&self, positions: Range<usize>, rows: Option<&[u32]>, tags: &mut Vec<Tag>) {
        tags.clear();
        match rows {
            Some(rows) => tags.extend(rows[positions].iter().map(|&row| Tag::of(self.get(row as usize)))),
            None => tags.extend(positions.map(|row| Tag::of(self.get(row)))),
        }
    }
}

impl<T: AsRef<str> + Send + Sync> Texts for Vec<T> {
    fn get(&self, row: usize) -> &str {
        self[row].as_ref()
    }
}

/// Columns of one length.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    pub keys: &'a dyn Texts,
    pub symbols: &'a dyn Texts,
    pub starts: &'a [Time],
    /// None is before its start.
    pub ends: Option<&'a [Time]>,
    pub labels: Option<&'a dyn Texts>,
    /// Those of `by`.
    pub values: Option<&'a dyn Texts>,
    /// The rows that pause their key until its next event, and are no step of its run.
    pub pauses: Option<&'a [bool]>,
    /// Rows to leave out.
    pub skipped: &'a [u32],
}

/// One event on its way through the model.
#[derive(Clone, Copy)]
pub struct Event {
    pub symbol: SymbolId,
    pub group: Group,
    /// Its place in the slice's order.
    pub position: u32,
    /// Its number among all the events of its lane, from 1.
    pub sequence: u64,
    pub start: Time,
    pub end: Time,
    pub is_paused: bool,
    /// All the time since its key's previous event lay in a stop.
    pub is_untimed: bool,
}

/// The events that will be handled, by position: in order of start time, and of row where those tie.
pub struct Slice<'a> {
    events: Events<'a>,
    starts: Cow<'a, [Time]>,
    /// The row at each position; `None` where they are the same.
    rows: Option<Vec<u32>>,
    /// How many events the lane had handled before this slice.
    handled_before: u64,
    /// The events that keep their times though the lane is past them. Only [`Late::Retime`] expects such.
    pub lags: Vec<(&'a str, Lag)>,
    /// By position. Empty where all are in the first.
    pub groups: Vec<Group>,
}

impl<'a> Slice<'a> {
    /// Orders `events` and settles what is late, changing nothing in `lane`.
    pub fn admit<R: Clone>(
        events: Events<'a>,
        lane: &Lane<R>,
        decay: Decay,
        late: Late,
    ) -> Result<(Self, Report), Error> {
        let count = u32::try_from(events.starts.len())
            .map_err(|_| Error::Argument(format!("one call takes at most {} rows", u32::MAX)))?;
        let mut report = Report { outcomes: vec![Outcome::Advanced; count as usize], ..Report::default() };
        for &row in events.skipped {
            report.outcomes[row as usize] = Outcome::Skipped;
        }
        let mut slice = Self {
            events,
            starts: events.starts.into(),
            rows: None,
            handled_before: lane.clock.handled,
            lags: Vec::new(),
            groups: Vec::new(),
        };
        if !events.skipped.is_empty() || !events.starts.is_sorted() {
            slice.order(&report.outcomes)?;
        }
        if slice.settle_late(lane, decay, late, &mut report)? {
            slice.order(&report.outcomes)?;
        }
        Ok((slice, report))
    }

    fn order(&mut self, outcomes: &[Outcome]) -> Result<(), Error> {
        let mut timed: Vec<_> = (0u32..)
            .zip(self.starts.iter().zip(outcomes))
            .filter(|(_, (_, outcome))| !matches!(outcome, Outcome::Skipped | Outcome::Late))
            .map(|(row, (&start, _))| (start, row))
            .collect();
        interrupt::sort(&mut timed)?;
        self.rows = Some(timed.into_iter().map(|(_, row)| row).collect());
        Ok(())
    }

    /// Returns whether any event was late. Once a key has an event in order, so are its later ones,
    /// and so the lane as it stands can judge them all.
    fn settle_late<R: Clone>(
        &mut self,
        lane: &Lane<R>,
        decay: Decay,
        late: Late,
        report: &mut Report,
    ) -> Result<bool, Error> {
        let reached = lane.clock.reached;
        let (mut late_rows, mut lags) = (Vec::new(), Vec::new());
        for position in (0..self.len()).take_while(|&position| self.start(position) < reached) {
            interrupt::check_at(position)?;
            let (row, start, key) = (self.row(position), self.start(position), self.key(position));
            let sequence = self.sequence(position - late_rows.len());
            let ahead = lane
                .get(key)
                .filter(|slot| start < slot.last_start && decay.spares_any(&slot.tokens, start, sequence));
            match (ahead, late) {
                (Some(slot), Late::Raise) => {
                    return Err(Error::Late { row, key: key.into(), previous: slot.last_start });
                }
                (Some(_), _) => late_rows.push(row),
                (None, Late::Retime) => lags.push((key, Lag { start, by: reached.saturating_sub(start) })),
                (None, _) => {}
            }
        }
        self.lags = lags;
        for &row in &late_rows {
            if late == Late::Retime {
                self.starts.to_mut()[row] = reached;
                report.retimed.push((row as u32, reached));
            } else {
                report.outcomes[row] = Outcome::Late;
            }
        }
        Ok(!late_rows.is_empty())
    }

    pub fn len(&self) -> usize {
        self.rows.as_ref().map_or(self.starts.len(), Vec::len)
    }

    #[inline]
    pub fn row(&self, position: usize) -> usize {
        self.rows.as_ref().map_or(position, |rows| rows[position] as usize)
    }

    #[inline]
    pub fn key(&self, position: usize) -> &'a str {
        self.events.keys.get(self.row(position))
    }

    #[inline]
    pub fn symbol(&self, position: usize) -> &'a str {
        self.events.symbols.get(self.row(position))
    }

    /// Those of the keys and of the symbols.
    pub fn tags(&self, positions: Range<usize>, keys: &mut Vec<Tag>, symbols: &mut Vec<Tag>) {
        self.events.keys.tags(positions.clone(), self.rows.as_deref(), keys);
        self.events.symbols.tags(positions, self.rows.as_deref(), symbols);
    }

    pub fn label(&self, position: usize) -> Option<&'a str> {
        Some(self.events.labels?.get(self.row(position))).filter(|label| !label.is_empty())
    }

    pub fn value(&self, position: usize) -> &'a str {
        self.events.values.map_or("", |values| values.get(self.row(position)))
    }

    #[inline]
    pub fn group_of(&self, position: usize) -> Group {
        self.groups.get(position).copied().unwrap_or(0)
    }

    #[inline]
    pub fn is_retimed(&self, position: usize) -> bool {
        matches!(&self.starts, Cow::Owned(_))
            && self.start(position) != self.events.starts[self.row(position)]
    }

    pub fn when(&self, event: &Event) -> When {
        When::of_event(event.start, event.sequence, self.row(event.position as usize) as u32)
    }

    pub fn has_values(&self) -> bool {
        self.events.values.is_some()
    }

    pub fn has_ends(&self) -> bool {
        self.events.ends.is_some()
    }

    pub fn has_pauses(&self) -> bool {
        self.events.pauses.is_some()
    }

    pub fn has_labels(&self) -> bool {
        self.events.labels.is_some()
    }

    #[inline]
    pub fn start(&self, position: usize) -> Time {
        self.starts[self.row(position)]
    }

    #[inline]
    pub fn sequence(&self, position: usize) -> u64 {
        self.handled_before + position as u64 + 1
    }

    /// When the lane's event with this number starts, if it is one of this slice.
    pub fn start_of(&self, sequence: u64) -> Option<Time> {
        let position = usize::try_from(sequence.checked_sub(self.handled_before + 1)?).ok()?;
        (position < self.len()).then(|| self.start(position))
    }

    #[inline]
    pub fn event(&self, position: usize, symbol: SymbolId, start: Time) -> Event {
        let end = self.events.ends.map_or(start, |ends| ends[self.row(position)].max(start));
        let (group, sequence) = (self.group_of(position), self.sequence(position));
        let is_paused = self.events.pauses.is_some_and(|pauses| pauses[self.row(position)]);
        Event { symbol, group, position: position as u32, sequence, start, end, is_paused, is_untimed: false }
    }
}
