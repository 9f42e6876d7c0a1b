//! The limits on how long each step may take, as users see them.

use super::{habits::Pace, norm::Norm, standard::Standard};
use crate::{
    events::Time,
    model::{Fact, Name, Ruling, Shape},
    transducer::Transducer,
};

/// Times are in nanoseconds.
pub struct TimingRow {
    pub after: Name,
    pub symbol: Name,
    /// From 1, if the symbol's occurrences in a run are timed apart. The third stands for all later ones.
    pub occurrence: Option<u8>,
    pub count: u64,
    pub median: f64,
    /// `None` where there is no such limit.
    pub least: Option<f64>,
    pub limit: Option<f64>,
    pub value: Name,
}

impl Transducer {
    /// A row for each tight step, and for each other that was timed from the event before it.
    pub fn timings(&self) -> Vec<TimingRow> {
        self.with_standards(|norm, standards| {
            let of_group = |standard| {
                let mut rows = tight(standard);
                let loose = loose(norm, standard).filter(|_| self.options.timed);
                for row in loose {
                    let step = |row: &TimingRow| [row.after.clone(), row.symbol.clone()];
                    rows.extend((!rows.iter().any(|known| step(known) == step(&row))).then_some(row));
                }
                rows.iter_mut().for_each(|row| row.apply_rulings(norm));
                rows.sort_by(|a, b| {
                    (&a.after, &a.symbol, a.occurrence).cmp(&(&b.after, &b.symbol, b.occurrence))
                });
                rows
            };
            standards.iter().flat_map(of_group).collect()
        })
    }
}

fn tight(Standard { habits, value, .. }: &Standard) -> Vec<TimingRow> {
    let paces = &habits.paces.all;
    let row = |pace: &Pace| TimingRow {
        after: habits.name(pace.after),
        symbol: habits.name(pace.symbol),
        occurrence: Some(pace.occurrence).filter(|&own| {
            own > 0 && paces.iter().any(|other| other.symbol == pace.symbol && other.occurrence > 1)
        }),
        count: pace.count as u64,
        median: rounded(pace.median),
        least: Some(rounded(pace.bounds[0])).filter(|&least| least > 0.0),
        limit: Some(rounded(pace.bounds[1])).filter(|&limit| limit < Time::MAX as f64),
        value: value.clone(),
    };
    paces.iter().filter(|pace| pace.is_set() || pace.uses > 0).map(row).collect()
}

/// To the digits that it has, so that a minute reads as 60 s.
fn rounded(nanos: f32) -> f64 {
    format!("{nanos:.5e}").parse().unwrap_or(nanos.into())
}

fn loose(norm: &Norm, standard: &Standard) -> impl Iterator<Item = TimingRow> {
    let steps = norm.model.transitions.iter().zip(&standard.timing.spans).filter(|(_, span)| span.count > 0);
    steps.filter_map(|(transition, span)| {
        Some(TimingRow {
            after: norm.model.state_name(transition.source)?.into(),
            symbol: norm.model.state_name(transition.target)?.into(),
            occurrence: None,
            count: span.count,
            median: span.median.unwrap_or(0.0),
            least: None,
            limit: (span.limit < Time::MAX).then_some(span.limit as f64),
            value: standard.value.clone(),
        })
    })
}

impl TimingRow {
    fn apply_rulings(&mut self, norm: &Norm) {
        let bound = |shape| {
            let fact = Fact::new(shape, [self.after.clone(), self.symbol.clone()]);
            let Ruling::Bound(bound) = norm.model.ruling(&self.value, &fact)? else { return None };
            Some(bound as f64)
        };
        let (least, limit) = (bound(Shape::Early), bound(Shape::Late));
        self.least = self.least.map(|own| own.min(least.unwrap_or(own)));
        self.limit = self.limit.map(|own| own.max(limit.unwrap_or(own)));
    }
}
