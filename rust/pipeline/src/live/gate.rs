//! Admits one stream's events: gives each its time, and drops a sender's retries.

use std::borrow::Cow;

use ettflow_store::latest::checkpoint::Autumn;
use ettflow_values::{
    time::{DAY, SECOND, TimeReader, Unreadable},
    wording::{quoted, shortened},
};

use super::{
    autumn,
    census::Census,
    event::{Event, FieldReader, Gathered, events, senders},
    outputs::Outputs,
    seen::Seen,
    spec::{Clock, StreamSpec},
};
use crate::{
    Reason, Result,
    decode::{Cell, explode},
    slicer::Timed,
};

const MAX_IDS: usize = 1_000_000;
/// Clocks that were never set start at 1970, 1980 or 2000. This is 2001.
const CLOCK_IS_SET: i64 = 978_307_200 * SECOND;
/// From 1824 to 2115, so that no difference of two times, or time less a lateness, overflows.
pub const FARTHEST: i64 = 1 << 62;

/// Each way in which a live event's own time is unfit, and the words for it.
pub const BAD_CLOCKS: [(&str, &str); 3] = [
    ("missing", "have no time"),
    ("unset", "have a time before 2001, as from an unset clock or a wrong time_unit"),
    ("future", "have a time beyond max_ahead in the future, as from a fast clock or a wrong time_unit"),
];

pub struct Gate {
    pub name: String,
    pub spec: StreamSpec,
    pub seen: Seen,
    pub census: Census,
    pub autumn: Autumn,
    /// The fields that name a device, for the log.
    pub keys: Vec<String>,
    times: TimeReader,
    /// Of the ids, and then the time.
    fields: FieldReader,
    admitted: Gathered,
    duplicates: usize,
    bad_clocks: [Gathered; 3],
}

impl Gate {
    pub fn new(name: &str, spec: StreamSpec) -> Result<Self> {
        let named: Vec<_> = spec.id.iter().chain(&spec.time).cloned().collect();
        Ok(Self {
            name: name.to_owned(),
            seen: Seen::default(),
            census: Census::default(),
            autumn: Autumn::default(),
            keys: spec.topic_fields().map(String::from).chain(spec.id.clone()).collect(),
            times: spec.reader()?,
            fields: FieldReader::new(&named, Some(&spec), false),
            admitted: Gathered::default(),
            duplicates: 0,
            bad_clocks: Default::default(),
            spec,
        })
    }

    /// Here and below, `now` is on the steady clock, by which ids expire.
    pub fn open(&mut self, now: i64) {
        self.seen.trim(now.saturating_sub(self.spec.id_window.nanos), MAX_IDS);
    }

    /// Takes an event whose time is that of its arrival. One that is replayed for a source is no retry.
    pub fn admit(&mut self, mut event: Event, now: i64, replayed_for: Option<&str>, outputs: &mut Outputs) {
        self.census.count(event, &self.spec);
        let mut cells = Vec::new();
        if self.spec.time.is_some() || !self.spec.id.is_empty() {
            self.fields.read(event, &mut cells, &mut |_| ());
        }
        let sent = match self.spec.time.is_some().then(|| self.sent_time(cells.pop().flatten(), event)) {
            Some(Err(detail)) => {
                let detail = detail + &explode::advice(event.payload, self.spec.time.as_slice());
                return outputs.reject_event(&self.name, event, Reason::BadTime, &detail, replayed_for);
            }
            Some(Ok(sent)) => Some(sent),
            None => None,
        };
        if replayed_for.is_none() && self.is_retry(&cells, sent, now) {
            self.duplicates += 1;
            return;
        }
        match sent {
            None => {}
            Some(Some(sent)) if self.spec.clock == Clock::Recorded => event.time = sent,
            Some(None) => self.bad_clocks[0].push(event),
            Some(Some(..CLOCK_IS_SET)) => self.bad_clocks[1].push(event),
            Some(Some(sent)) if sent.saturating_sub(self.spec.max_ahead.nanos) > event.time => {
                self.bad_clocks[2].push(event)
            }
            Some(Some(sent)) => event.time = sent,
        }
        self.admitted.push(event);
    }

    /// The time that an event says, or why it is a dead letter. On a live stream any that can be read will do.
    fn sent_time(&mut self, cell: Option<Cell>, event: Event) -> Result<Option<i64>, String> {
        let is_live = self.spec.clock == Clock::Live;
        // A recording with no years goes on from its latest event.
        let now = self
            .autumn
            .latest
            .filter(|_| !is_live)
            .map_or(event.time, |latest| latest.saturating_add(180 * DAY));
        let written = match cell.map(|cell| (cell, cell.number())) {
            Some((_, Some(digits))) => self.times.read_number(digits).map(Some),
            Some((cell, None)) => cell.text().map_or(Ok(None), |text| self.times.read_text_at(&text, now)),
            None => Ok(None),
        };
        let place = |written| match is_live {
            true => self.times.place_near(written, event.time),
            false => {
                let sender = || senders([event].into_iter(), &self.keys, Some(&self.spec));
                Ok(autumn::settle(
                    &mut self.autumn,
                    self.times.place(written)?,
                    sender,
                    self.spec.lateness.nanos,
                ))
            }
        };
        let name = self.spec.time.as_deref().unwrap_or_default();
        let problem = match written.and_then(|written| written.map(place).transpose()) {
            Ok(time) if is_live || time.is_some_and(|time| time.abs() < FARTHEST) => return Ok(time),
            Err(Unreadable { nearest: Some(time), .. }) if is_live => return Ok(Some(time)),
            Ok(None) => {
                return Err(format!("it has no time: its field {} is missing, null or blank", quoted(name)));
            }
            Ok(Some(_)) => "is outside the years 1824 to 2115".to_owned(),
            Err(unreadable) => unreadable.problem,
        };
        let shown =
            cell.and_then(|cell| cell.number().map(shortened).or_else(|| Some(quoted(&cell.text()?))));
        Err(format!("its field {}: {} {problem}", quoted(name), shown.unwrap_or_default()))
    }

    /// An id counts with the time as it was sent, since the time that replaces a bad one differs for each retry.
    fn is_retry(&mut self, ids: &[Option<Cell>], sent: Option<Option<i64>>, now: i64) -> bool {
        if ids.is_empty() {
            return false;
        }
        let time = sent.map(|sent| Some(Cow::Owned(sent.unwrap_or(0).to_string())));
        let parts: Option<Vec<_>> = ids.iter().map(|id| id.and_then(Cell::text)).chain(time).collect();
        parts.is_some_and(|parts| !self.seen.admit(parts.iter().map(AsRef::as_ref), now))
    }

    /// That of the last event admitted, if a device's clock gave it.
    pub fn own_time(&self) -> Option<i64> {
        self.admitted.last_time().filter(|_| self.spec.is_clocked())
    }

    /// The events admitted since [`Self::open`].
    pub fn close(&mut self, is_replay: bool, outputs: &mut Outputs) -> Timed {
        let admitted = std::mem::take(&mut self.admitted).finish();
        outputs.count(&["events", &self.name], if is_replay { 0 } else { admitted.times.len() });
        if !self.spec.id.is_empty() {
            outputs.count(&["duplicates", &self.name], std::mem::take(&mut self.duplicates));
        }
        for ((reason, words), gathered) in
            BAD_CLOCKS.iter().zip(&mut self.bad_clocks).filter(|(_, gathered)| !gathered.is_empty())
        {
            let faulty = std::mem::take(gathered).finish();
            let (name, count, senders) =
                (&self.name, faulty.times.len(), senders(events(&faulty), &self.keys, Some(&self.spec)));
            outputs.count(&["bad_clock", name, reason], count);
            outputs.warn(
                reason,
                name,
                format!(
                    "stream {name}: {count} events from {senders} {words}, and take their time of arrival"
                ),
            );
        }
        admitted
    }
}
