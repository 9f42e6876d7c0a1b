//! Keeps steps of the clock, and the times when nobody was listening, from counting as time that has passed.
//!
//! Events and alerts keep the times that the clock shows. Instead, the times that are held in a state are shifted.
//! With times of arrival that is certain. Devices' own times have to show whether they leapt too.

use ettflow_store::latest::checkpoint::{self as stored, Outage};
use ettflow_values::{
    shift::{Cause, Shift},
    time::SECOND,
};

use super::{
    moment::Moment,
    spec::{Clock, StreamSpec},
};
use crate::slicer::{Slicer, Timed};

/// Devices' clocks differ by more than this, so that a smaller step cannot be told from their noise.
const LEAST_STEP: i64 = SECOND;
/// A time that lags by a step is this near to the present, once that is added.
const NEAR: i64 = 10 * SECOND;
/// How long the next part of a backlog is waited for.
const BACKLOG_LULL: i64 = SECOND;

/// A hole in a backlog is a fifth of the outage, or so many times as long as its ordinary gaps.
const HOLE_OVER_GAP: i64 = 4;
const MOST_HOLES: usize = 5;

/// What the time of a detector or a set of rules goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// The gateway's clock.
    Arrival,
    /// That for some streams, and devices' clocks for others.
    Mixed,
    /// Devices' clocks, which may be ahead of the gateway's by so much.
    Devices {
        max_ahead: i64,
    },
    Recorded,
    /// It reads only what rules produce, and shifts when they do.
    Derived,
}

pub struct Timekeeper {
    pub pace: Pace,
    has_topics: bool,
    pub state: stored::Timekeeping,
}

impl Timekeeper {
    pub fn new(streams: &[&StreamSpec], state: stored::Timekeeping) -> Self {
        let pace = match streams.iter().map(|stream| stream.max_ahead.nanos).max() {
            None => Pace::Derived,
            _ if streams.iter().any(|stream| stream.clock == Clock::Recorded) => Pace::Recorded,
            _ if streams.iter().all(|stream| stream.time.is_none()) => Pace::Arrival,
            _ if streams.iter().any(|stream| stream.time.is_none()) => Pace::Mixed,
            Some(max_ahead) => Pace::Devices { max_ahead },
        };
        Self { pace, has_topics: streams.iter().any(|stream| !stream.topics.is_empty()), state }
    }

    /// Takes note of what has lapsed since the last turn, and gives the clock's step.
    pub fn begin(&mut self, moment: &Moment, hears_any: bool) -> i64 {
        let (now, then) = (moment.lapses, self.state.lapses.replace(moment.lapses).unwrap_or(moment.lapses));
        let passed = self.state.steady.replace(moment.steady()).map_or(0, |then| moment.steady() - then);
        let deaf = match (self.has_topics, hears_any || moment.is_catching_up) {
            (false, _) => now.away - then.away,
            (true, true) => now.cut_off - then.cut_off,
            // The broker may be there, and refuse its topics.
            (true, false) => now.away - then.away + passed,
        };
        if self.state.outage.is_none() {
            self.state.deaf = self.state.deaf.saturating_add(deaf);
        }
        now.stepped.saturating_sub(then.stepped)
    }

    /// With times of arrival, the deaf time so far. There is `room` for so much before the next event.
    pub fn pause(&mut self, room: i64, cause: Cause) -> Shift {
        Shift { by: std::mem::take(&mut self.state.deaf).min(room).max(0), cause }
    }

    /// With devices' times, the part of the clock's steps that these new `times` have taken too.
    pub fn followed(&mut self, step: i64, slicer: &Slicer, times: &[i64], now: i64, max_ahead: i64) -> Shift {
        let (state, shift) = (&mut self.state, |by| Shift { by, cause: Cause::Stepped });
        let pending = std::mem::take(&mut state.unfollowed).saturating_add(step);
        let Some(present) = slicer.expected(now) else { return shift(0) };
        let behind = now.saturating_sub(present);
        if step < 0 && behind < -max_ahead {
            // No event can have so late a time any more.
            return shift(if behind < step / 2 { step.min(behind) } else { behind });
        }
        if pending.abs() < LEAST_STEP || behind.saturating_mul(pending.signum()) < pending.abs() / 2 {
            return shift(0);
        }
        let mut leaps = times.iter().map(|time| time.saturating_sub(present));
        let is_the_step = |leap: &i64| {
            [0, state.deaf]
                .iter()
                .any(|deaf| leap.saturating_sub(*deaf).abs_diff(pending) < pending.unsigned_abs() / 4)
        };
        // A backlog reaches the same time, but by degrees.
        let is_after_outage = state.deaf > 0 || state.outage.is_some();
        let leap = if pending < 0 {
            leaps.max().filter(is_the_step)
        } else if is_after_outage {
            leaps.min().filter(is_the_step)
        } else {
            leaps.find(is_the_step)
        };
        state.unfollowed = if leap.is_some() { 0 } else { pending };
        shift(leap.map_or(0, |leap| leap.min(pending)))
    }

    /// With devices' times, looks at new `times` for what was sent while nobody was listening.
    pub fn look_for_backlog(&mut self, slicer: &Slicer, times: &[i64], now: i64) {
        let stored::Timekeeping { deaf, outage, .. } = &mut self.state;
        let Some(since) = slicer.present(now) else { return *deaf = 0 };
        let in_order = || times.iter().copied().filter(|&time| Some(time) >= slicer.watermark());
        if *deaf <= 0 || in_order().next().is_none() {
            return;
        }
        let outage = outage.get_or_insert(Outage { since, backlog: None });
        let ended = outage.since.saturating_add(*deaf - *deaf / 5);
        // A backlog gains on the clock. A device whose clock stood still through the outage does not.
        let gains = |&time: &i64| {
            outage.backlog.is_none_or(|(then, at)| time.saturating_sub(then) / 2 > now.saturating_sub(at))
        };
        if let Some(latest) = in_order().filter(|&time| time < ended).max().filter(gains) {
            outage.backlog = Some((latest, now));
        }
    }

    /// Devices do not all follow a step at once. The times of those that lag by it are brought up.
    pub fn caught_up(&self, rows: &Timed, slicer: &Slicer, now: i64) -> Option<Timed> {
        let (step, watermark, present) = (self.state.followed, slicer.watermark()?, slicer.present(now)?);
        let lags = |time: i64| {
            time < watermark && time.saturating_add(step).abs_diff(present) < (step / 4).min(NEAR) as u64
        };
        rows.times.iter().any(|&time| lags(time)).then(|| {
            let times =
                rows.times.iter().map(|&time| if lags(time) { time.saturating_add(step) } else { time });
            Timed { table: rows.table.clone(), times: times.collect() }
        })
    }

    /// A broker keeps its backlog in order. So an event with no time was sent just after the last that has one.
    pub fn dated(&self, rows: &Timed, slicer: &Slicer, moment: &Moment) -> Option<Timed> {
        let first = *rows.times.first().filter(|_| self.state.deaf > 0)?;
        let reached =
            slicer.waiting_times().filter(|&time| time < first - SECOND).chain(slicer.watermark()).max()?;
        let sent = |arrival: &i64| {
            let before = moment.landmarks.partition_point(|(at, _)| at < arrival);
            moment.landmarks[..before]
                .last()
                .map_or(reached, |&(_, time)| time.max(reached))
                .saturating_add(1)
        };
        Some(Timed { table: rows.table.clone(), times: rows.times.iter().map(sent).collect() })
    }

    /// Whether events from the time of an outage are still coming in.
    pub fn has_backlog(&self, now: i64) -> bool {
        // What a shorter one leaves is in sooner than it could be waited for.
        let backlog =
            self.state.outage.and_then(|outage| outage.backlog).filter(|_| self.state.deaf >= BACKLOG_LULL);
        backlog.is_some_and(|(_, at)| now.abs_diff(at) < BACKLOG_LULL as u64)
    }

    /// Ends an outage, given the times that wait. Notes each hole in them: the broker may have
    /// kept all that was sent, nothing, or a part. What they do not reach is left for later events to show.
    pub fn end_outage(&mut self, slicer: &Slicer) {
        let Some(Outage { since, .. }) = self.state.outage.take() else { return };
        let (deaf, start) =
            (self.state.deaf, slicer.watermark().map_or(since, |watermark| watermark.max(since)));
        let mut times: Vec<i64> =
            slicer.waiting_times().filter(|&time| time > start).chain([start]).collect();
        times.sort_unstable();
        let ended = since.saturating_add(deaf);
        self.state.deaf = times.last().map_or(0, |&last| ended.saturating_sub(last).max(0));
        let within = times.windows(2).filter(|pair| pair[0] < ended);
        let mut gaps: Vec<(i64, i64)> = within.map(|pair| (pair[1].min(ended) - pair[0], pair[0])).collect();
        gaps.sort_unstable_by(|one, other| other.cmp(one));
        let is_last_hole = |at: usize| {
            gaps[at].0 >= deaf / 5 || gaps.get(at + 1).is_some_and(|next| gaps[at].0 / HOLE_OVER_GAP > next.0)
        };
        let holes = (0..gaps.len().min(MOST_HOLES)).rfind(|&at| is_last_hole(at)).map_or(0, |last| last + 1);
        self.state.holes.extend(gaps[..holes].iter().map(|&(length, start)| (start, length)));
        self.state.holes.sort_unstable();
    }

    /// Lets what is left of an outage count for nobody: with its last hole or, if it has none, by the shift given.
    pub fn write_off(&mut self) -> Shift {
        let mut rest = self.pause(i64::MAX, Cause::Unheard);
        if let Some((_, length)) = self.state.holes.last_mut() {
            *length = length.saturating_add(std::mem::take(&mut rest.by));
        }
        rest
    }

    /// The holes that start by this time, each with its start. Until then, slow clocks may still send earlier events.
    pub fn take_holes(&mut self, time: Option<i64>) -> Vec<(i64, Shift)> {
        let reached = self.state.holes.extract_if(.., |&mut (start, _)| Some(start) <= time);
        reached.map(|(start, by)| (start, Shift { by, cause: Cause::Unheard })).collect()
    }

    pub fn shift(&mut self, shift: Shift) {
        if shift.cause == Cause::Stepped && shift.by.abs() >= LEAST_STEP && self.pace != Pace::Arrival {
            self.state.followed = self.state.followed.saturating_add(shift.by).max(0);
        }
        self.state.outage.iter_mut().for_each(|outage| shift.record(&mut outage.since));
        self.state.holes.iter_mut().for_each(|(start, _)| shift.record(start));
    }
}
