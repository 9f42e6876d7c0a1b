//! Tight steps whose time has moved, for all keys of a group or for one.

use std::collections::BTreeMap;

use ettflow_values::{shift::Shift, wording::duration};

use super::changes::{ChangeRow, is_due_for_recall};
use crate::{
    events::Time,
    keys::Key,
    model::Fact,
    monitor::{
        creep::{Creep, FOR_ALL_KEYS, FOR_ONE_KEY, LEAST_MOVE},
        habits::{Habits, Pace},
        notice::Beat,
        standard::Standard,
        wording,
    },
};

/// The weight of the latest time in the level.
const SMOOTHING: f32 = 0.25;
/// It is recalled once its time has moved by this factor again.
const FURTHER: f32 = 1.5;
/// For each step.
const MOST_KEYS: usize = 1024;

#[derive(Clone, Default)]
pub struct Drift {
    pub creep: Creep,
    /// The lateness that it has of late.
    pub level: f32,
    /// The share of its latest times that were disturbed.
    pub disturbance: f32,
    pub times: u64,
    /// With which key, and when, it was announced. One that something else explains never is.
    pub told: Option<(Key, Time)>,
    /// Its level when it was last told of.
    pub told_level: f32,
}

/// What one more time has made of a drift.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    Began,
    GoesOn,
    Ended,
}

impl Drift {
    #[inline]
    fn add(&mut self, pace: &Pace, Beat { lateness, is_disturbed, .. }: Beat, needed: f32) -> Option<News> {
        let (was, disturbance) = (self.creep, f32::from(is_disturbed));
        self.creep.add(pace, lateness, needed);
        if was.evidence == 0.0 {
            *self = Self { creep: self.creep, level: lateness, disturbance, ..Self::default() };
        }
        self.level += SMOOTHING * (lateness - self.level);
        self.disturbance += SMOOTHING * (disturbance - self.disturbance);
        self.times += 1;
        match (was.is_on, self.creep.is_on) {
            (false, false) => None,
            (false, true) => Some(News::Began),
            // What has explained it may no longer.
            (true, true) if self.told.is_none() => {
                let holds = self.creep.evidence.abs() >= needed && self.level.abs() >= LEAST_MOVE;
                (holds && self.times.is_multiple_of(16)).then_some(News::Began)
            }
            (true, true) => {
                let has_grown =
                    pace.log_ratio(self.level).abs() > pace.log_ratio(self.told_level).abs() + FURTHER.ln();
                let is_due = has_grown || is_due_for_recall(self.times);
                is_due.then(|| self.told_level = self.level).map(|()| News::GoesOn)
            }
            (true, false) => Some(News::Ended),
        }
    }

    /// Whether a missing or added step is the cause, which is told in its own right.
    pub fn is_disturbed(&self) -> bool {
        self.disturbance > SMOOTHING
    }

    pub fn is_late(&self) -> bool {
        self.creep.evidence > 0.0
    }

    pub fn fact(&self, habits: &Habits, pace: &Pace) -> Fact {
        habits.timing_fact(pace, if self.creep.is_on { self.is_late() } else { self.level > 0.0 })
    }

    pub fn gap(&self, habits: &Habits, pace: &Pace) -> Time {
        habits.paces.gap_at(pace, self.level) as Time
    }

    /// Such as "open after press takes about 11 s, and used to take 9.0 s (+22%)".
    pub fn statement(&self, habits: &Habits, pace: &Pace) -> String {
        let (now, before) = (self.gap(habits, pace) as f64, f64::from(pace.median));
        let (step, percent) =
            (wording::step_of(&self.fact(habits, pace).symbols), 100.0 * (now / before.max(1.0) - 1.0));
        format!(
            "{step} takes about {}, and used to take {} ({percent:+.0}%)",
            duration(now),
            duration(before)
        )
    }
}

#[derive(Clone, Default)]
pub struct OfStep {
    pub all: Drift,
    /// Only those that are on.
    pub own: BTreeMap<Key, Drift>,
}

/// By pace.
#[derive(Clone, Default)]
pub struct Drifts(pub Vec<OfStep>);

impl Drifts {
    pub fn make_room(&mut self, paces: usize) {
        self.0.resize_with(paces, OfStep::default);
    }

    /// Adds one time, to its key's drift if that has its own. With any news, it says which, and gives a copy.
    #[inline]
    pub fn add(&mut self, beat: Beat, pace: &Pace, key: impl Fn() -> Key) -> Option<(News, Drift)> {
        let step = &mut self.0[usize::from(beat.pace)];
        if !step.own.is_empty()
            && let Some(own) = step.own.get_mut(&key())
        {
            let news = own.add(pace, beat, FOR_ONE_KEY).map(|news| (news, own.clone()));
            if !own.creep.is_on {
                step.own.remove(&key());
            }
            return news;
        }
        let news = step.all.add(pace, beat, FOR_ALL_KEYS)?;
        let told = if news == News::Ended { step.all.told.take() } else { step.all.told.clone() };
        Some((news, Drift { told, ..step.all.clone() }))
    }

    /// A key has found that its own time has moved. Gives the drift, if that is news.
    pub fn add_own(&mut self, key: &Key, creep: Creep, beat: Beat) -> Option<Drift> {
        let (id, level, disturbance) = (beat.pace, beat.lateness, beat.is_disturbed.into());
        let is_known = self.of(id, key).is_some_and(|known| known.is_late() == (creep.evidence > 0.0));
        let own = &mut self.0[usize::from(id)].own;
        let drift = Drift { creep, level, disturbance, times: FOR_ONE_KEY as u64, ..Drift::default() };
        (!is_known && own.len() < MOST_KEYS).then(|| own.entry(key.clone()).insert_entry(drift).get().clone())
    }

    /// The one that is on for this key.
    pub fn of(&self, id: u16, key: &Key) -> Option<&Drift> {
        let step = &self.0[usize::from(id)];
        step.own.get(key).or(Some(&step.all)).filter(|drift| drift.creep.is_on)
    }

    pub fn tell(&mut self, id: u16, key: &Key, time: Time) {
        let step = &mut self.0[usize::from(id)];
        let drift = step.own.get_mut(key).unwrap_or(&mut step.all);
        (drift.told, drift.told_level) = (Some((key.clone(), time)), drift.level);
    }

    pub fn forget(&mut self, key: &Key) {
        self.0.iter_mut().for_each(|step| _ = step.own.remove(key));
    }

    pub fn retain_keys(&mut self, is_live: impl Fn(&Key) -> bool) {
        self.0.iter_mut().for_each(|step| step.own.retain(|key, _| is_live(key)));
    }

    /// Tells no more of the drifts that this fact is about.
    pub fn settle(&mut self, fact: &Fact, habits: &Habits) {
        for (step, pace) in self.0.iter_mut().zip(&habits.paces.all) {
            let drifts = step.own.values_mut().chain([&mut step.all]);
            drifts.filter(|drift| drift.fact(habits, pace) == *fact).for_each(|drift| drift.told = None);
        }
    }

    /// Those that are on for this key, with their paces.
    pub fn on<'a>(&'a self, key: &'a Key, habits: &'a Habits) -> impl Iterator<Item = (&'a Pace, &'a Drift)> {
        (0..).zip(&habits.paces.all).filter_map(|(id, pace)| Some((pace, self.of(id, key)?)))
    }

    pub fn shift(&mut self, shift: Shift) {
        let drifts = self.0.iter_mut().flat_map(|step| step.own.values_mut().chain([&mut step.all]));
        drifts.flat_map(|drift| &mut drift.told).for_each(|(_, since)| shift.record(since));
    }

    /// Each with its pace, and its key if it is of one.
    pub fn all(&self) -> impl Iterator<Item = (u16, Option<&Key>, &Drift)> {
        (0..=u16::MAX).zip(&self.0).flat_map(|(id, step)| {
            let own = step.own.iter().map(move |(key, drift)| (id, Some(key), drift));
            std::iter::once((id, None, &step.all)).chain(own)
        })
    }

    pub fn rows<'a>(
        &'a self,
        Standard { habits, value, .. }: &'a Standard,
    ) -> impl Iterator<Item = ChangeRow> {
        self.all().filter_map(move |(id, key, drift)| {
            let pace = &habits.paces.all[usize::from(id)];
            Some(ChangeRow {
                since: drift.told.as_ref()?.1,
                key: key.map(Key::text),
                value: value.clone(),
                runs: drift.times,
                message: drift.statement(habits, pace),
                facts: vec![drift.fact(habits, pace)],
                gap: Some(drift.gap(habits, pace)),
            })
        })
    }
}
