//! A matcher's runs as they are saved. Its indexes and timers are rebuilt from them.

use ettflow_store::latest::rules as stored;

use super::{Capture, Clock, Matcher, Operands, Pattern, Pick, Run, moves::Mover};
use crate::error::{Error, ensure_stored};

impl Matcher {
    pub fn store(&self, pattern: &Pattern) -> stored::Matcher {
        let store = |(id, run): (_, &Run)| {
            let Run { key, step, is_replaced, pending, open, owed, begun, arrived, .. } = *run;
            let first_event = run.first_operand.map(|operand| (operand, run.started));
            let (at, wait) = (&pattern.steps[usize::from(step)], |operand| self.runs.wait(id, operand));
            let cells = self.runs.cells(id).iter().map(Into::into).collect();
            let counts = (0..=at.operands.last()).map(|operand| wait(operand).count).collect();
            let timers =
                (pending & at.timed).iter().map(wait).map(|wait| (wait.deadline, wait.serial)).collect();
            stored::Run {
                key,
                step,
                is_replaced,
                pending: pending.0,
                open: open.0,
                owed,
                begun,
                arrived,
                first_event,
                cells,
                counts,
                timers,
            }
        };
        stored::Matcher { captures: captures(pattern), runs: self.runs.waiting().map(store).collect() }
    }

    pub fn restore(
        pattern: &Pattern,
        mut clock: Clock,
        keys: usize,
        stored: stored::Matcher,
    ) -> Result<Self, Error> {
        ensure_stored(stored.captures == captures(pattern), "its partial matches are of another query")?;
        let mut matcher = Matcher::new(pattern);
        matcher.add_seats(pattern, keys);
        for stored in stored.runs {
            ensure_stored(fits(&stored, pattern, clock, keys), "a partial match does not fit its query")?;
            let stored::Run {
                key, step, is_replaced, pending, open, owed, begun, arrived, first_event, ..
            } = stored;
            let (pending, open) = (Operands(pending), Operands(open));
            let (first_operand, started) = first_event.unzip();
            let (started, listed) = (started.unwrap_or_default(), Operands::NONE);
            let run = Run {
                key,
                step,
                is_replaced,
                pending,
                open,
                listed,
                owed,
                begun,
                arrived,
                first_operand,
                started,
            };
            let id = matcher.runs.add(run);
            matcher.partial += usize::from(begun > 0);
            matcher
                .runs
                .cells_mut(id)
                .iter_mut()
                .zip(stored.cells)
                .for_each(|(cell, value)| *cell = value.into());
            matcher.runs.count_cells(id);
            for (operand, count) in stored.counts.into_iter().enumerate() {
                matcher.runs.wait_mut(id, operand).count = count;
            }
            let timed = pending & pattern.steps[usize::from(step)].timed;
            for (operand, timer) in timed.iter().zip(stored.timers) {
                let wait = matcher.runs.wait_mut(id, operand);
                (wait.deadline, wait.serial) = timer;
            }
            let mut mover = Mover::new(&mut matcher, pattern, &mut clock);
            timed.iter().for_each(|operand| mover.schedule_silence(id, operand));
            mover.start_expiry(id);
            mover.settle(id);
        }
        Ok(matcher)
    }
}

fn captures(pattern: &Pattern) -> Vec<stored::Capture> {
    let store = |&Capture { operand, pick, field }: &Capture| {
        let pick = match pick {
            Pick::FromFirst(number) => stored::Pick::FromFirst(number),
            Pick::FromLast(number) => stored::Pick::FromLast(number),
            Pick::All => stored::Pick::All,
        };
        stored::Capture { operand: operand as u64, pick, field: field as u64 }
    };
    pattern.captures.iter().map(store).collect()
}

fn fits(run: &stored::Run, pattern: &Pattern, clock: Clock, keys: usize) -> bool {
    let Some(step) = pattern.steps.get(usize::from(run.step)) else { return false };
    let (pending, open) = (Operands(run.pending), Operands(run.open));
    let mut serials = run.timers.iter().map(|&(_, serial)| serial).chain([run.begun, run.arrived]);
    (run.key as usize) < keys
        && !pending.is_empty()
        && (pending - step.operands).is_empty()
        && (open - pattern.before(run.step.into())).is_empty()
        && run.first_event.is_none_or(|(operand, _)| usize::from(operand) < run.counts.len() && run.begun > 0)
        && run.cells.len() == pattern.captures.len()
        && run.counts.len() == step.operands.last() + 1
        && run.timers.len() == (pending & step.timed).iter().count()
        && serials.all(|serial| serial <= clock.serial)
}
