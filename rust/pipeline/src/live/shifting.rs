//! Applies to an inlet what its timekeeper finds, and bounds the wait for a stream whose clock is behind.

use ettflow_values::{
    shift::{Cause, Shift},
    time::SECOND,
    wording::duration,
};

use super::{
    Moment,
    inlet::{Inlet, Target},
    outputs::Outputs,
    timekeeping::Pace,
};
use crate::{
    Result,
    slicer::{Slices, Timed},
};

/// How often the log names a stream that holds up others.
const NAMED_EVERY: i64 = 60 * SECOND;

impl Inlet {
    /// What has arrived, if the times of some of it can be bettered.
    pub(super) fn dated(&self, arrived: &Slices, moment: &Moment) -> Option<Slices> {
        let is_backlog = self.pace() == Pace::Mixed && moment.is_catching_up;
        let dated = |(stream, rows): &(String, Timed)| {
            let better = match self.is_clocked(stream) {
                true => self.timekeeper.caught_up(rows, &self.slicer, moment.now),
                false if is_backlog && !moment.hears(stream) => {
                    self.timekeeper.dated(rows, &self.slicer, moment)
                }
                false => None,
            };
            (stream.clone(), better.unwrap_or_else(|| rows.clone()))
        };
        (is_backlog || self.timekeeper.state.followed > 0).then(|| arrived.iter().map(dated).collect())
    }

    /// Takes out what was not time passing, before new events come in. Says whether time of arrival goes on.
    pub(super) fn keep_time(
        &mut self,
        target: &mut dyn Target,
        arrived: &Slices,
        (moment, step): (&Moment, i64),
        outputs: &mut Outputs,
    ) -> Result<bool> {
        let own: Vec<_> = arrived.iter().filter(|(stream, _)| self.inputs.contains_key(stream)).collect();
        let heard = self.inputs.keys().filter(|stream| moment.hears(stream)).count();
        let is_running = heard == self.inputs.len() || (!own.is_empty() && self.pace() != Pace::Mixed);
        let times = || own.iter().flat_map(|(_, rows)| &rows.times).copied();
        match self.pace() {
            Pace::Mixed => {
                self.shift(target, Shift { by: step, cause: Cause::Stepped }, outputs)?;
                self.timekeeper.look_for_backlog(&self.slicer, &Vec::from_iter(times()), moment.now);
            }
            Pace::Arrival => {
                let next = times().fold(moment.now, i64::min);
                self.shift(target, Shift { by: step, cause: Cause::Stepped }, outputs)?;
                if is_running {
                    // While some streams are heard, the times of their events are real.
                    let cause =
                        if (1..self.inputs.len()).contains(&heard) { Cause::Unheard } else { Cause::Paused };
                    let room = self.slicer.watermark().map_or(0, |watermark| next.saturating_sub(watermark));
                    let pause = self.timekeeper.pause(room, cause);
                    self.shift(target, pause, outputs)?;
                }
            }
            Pace::Devices { max_ahead } => {
                let is_in_doubt =
                    step != 0 || self.timekeeper.state.unfollowed != 0 || self.timekeeper.state.deaf != 0;
                if is_in_doubt {
                    let times = Vec::from_iter(times());
                    let followed =
                        self.timekeeper.followed(step, &self.slicer, &times, moment.now, max_ahead);
                    self.shift(target, followed, outputs)?;
                    self.timekeeper.look_for_backlog(&self.slicer, &times, moment.now);
                }
            }
            Pace::Recorded | Pace::Derived => self.timekeeper.state.deaf = 0,
        }
        Ok(is_running)
    }

    /// Moves all the times that it and its target hold.
    pub fn shift(&mut self, target: &mut dyn Target, shift: Shift, outputs: &mut Outputs) -> Result<()> {
        if shift.by == 0 {
            return Ok(());
        }
        if shift.cause == Cause::Paused {
            // What waits came before the pause, and keeps its time.
            self.release_to(self.slicer.last_time(), target, outputs)?;
        }
        self.slicer.shift(shift);
        self.timekeeper.shift(shift);
        self.inputs.values_mut().for_each(|input| input.chain.shift(shift));
        self.forgot_at.iter_mut().for_each(|time| shift.silence(time));
        target.shift(shift);
        self.shifts.push(shift);
        Ok(())
    }

    /// A stream whose clock is behind holds up the others by no more than its `max_behind`, and the log names it.
    pub(super) fn pass_over_laggards(&mut self, moment: &Moment, outputs: &mut Outputs) -> Result<()> {
        for (stream, input) in self.inputs.iter().filter(|(stream, _)| moment.hears(stream)) {
            let Some((spec, lag)) = input.spec.as_ref().zip(self.slicer.lag(stream, moment.now)) else {
                continue;
            };
            let is_too_far = lag > spec.max_behind.nanos;
            if is_too_far {
                self.slicer.pass_over(stream)?;
            }
            let is_due = self.named_at.get(stream).is_none_or(|&then| moment.steady() - then >= NAMED_EVERY);
            if is_due && (is_too_far || lag > spec.idle_after()) {
                self.named_at.insert(stream.clone(), moment.steady());
                let (name, lag) = (&self.name, duration(lag as f64));
                let outcome = if is_too_far {
                    "which is past its max_behind, so it is not waited for and its events are late"
                } else {
                    "and holds them up by as much"
                };
                let text = format!(
                    "{name}: the times of stream {stream} are {lag} behind the other streams', {outcome}"
                );
                outputs.warn("behind", stream, text);
            }
        }
        Ok(())
    }
}
