//! Windows and regressions to and from their stored forms.

use ettflow_store::latest::rules as stored;

use super::{
    aggregate::{Accumulator, Extreme, Moments, Tally},
    regression::{Fit, Model},
    scatter::Scatter,
    sliding::Sliding,
};

fn store<L, S>(live: &Sliding<L>, item: impl Fn(&L) -> S) -> stored::Sliding<S> {
    stored::Sliding {
        items: live.items.iter().map(&item).collect(),
        front: live.front as u64,
        back: item(&live.back),
    }
}

fn restore<L, S>(
    stored::Sliding { items, front, back }: stored::Sliding<S>,
    item: impl Fn(S) -> L,
) -> Sliding<L> {
    let front = front.min(items.len() as u64) as usize;
    Sliding { items: items.into_iter().map(&item).collect(), front, back: item(back) }
}

impl From<&Accumulator> for stored::Accumulator {
    fn from(accumulator: &Accumulator) -> Self {
        let moments = |&Moments { count, sum, pivot, deviations, squares }: &_| stored::Moments {
            count,
            sum,
            pivot,
            deviations,
            squares,
        };
        match accumulator {
            Accumulator::Tally(live) => {
                Self::Tally(store(live, |&Tally { count, sum }| stored::Tally { count, sum }))
            }
            Accumulator::Moments(live) => Self::Moments(store(live, moments)),
            Accumulator::Least(live) => Self::Least(store(live, |Extreme(value)| value.into())),
            Accumulator::Greatest(live) => Self::Greatest(store(live, |Extreme(value)| value.into())),
            Accumulator::Items(items) => Self::Items(items.iter().map(Into::into).collect()),
        }
    }
}

impl From<stored::Accumulator> for Accumulator {
    fn from(accumulator: stored::Accumulator) -> Self {
        use stored::Accumulator as Stored;
        let moments = |stored::Moments { count, sum, pivot, deviations, squares }| Moments {
            count,
            sum,
            pivot,
            deviations,
            squares,
        };
        match accumulator {
            Stored::Tally(all) => {
                Self::Tally(restore(all, |stored::Tally { count, sum }| Tally { count, sum }))
            }
            Stored::Moments(all) => Self::Moments(restore(all, moments)),
            Stored::Least(all) => Self::Least(restore(all, |value| Extreme(value.into()))),
            Stored::Greatest(all) => Self::Greatest(restore(all, |value| Extreme(value.into()))),
            Stored::Items(items) => Self::Items(items.into_iter().map(Into::into).collect()),
        }
    }
}

impl From<&Model> for stored::Model {
    fn from(Model { blocks, filling, since_fit, fit }: &Model) -> Self {
        let scatter = |live: &Scatter| stored::Scatter {
            count: live.count,
            width: live.width as u64,
            cells: live.cells.to_vec(),
        };
        let fit = fit.as_ref().map(|Fit { points, slopes, stderr, betas }| stored::Fit {
            points: scatter(points),
            slopes: slopes.to_vec(),
            stderr: *stderr,
            betas: betas.to_vec(),
        });
        Self { blocks: store(blocks, scatter), filling: scatter(filling), since_fit: *since_fit, fit }
    }
}

impl From<stored::Model> for Model {
    fn from(stored::Model { blocks, filling, since_fit, fit }: stored::Model) -> Self {
        let scatter = |stored::Scatter { count, width, cells }| Scatter {
            count,
            width: width as usize,
            cells: cells.into(),
        };
        let fit = fit.map(|stored::Fit { points, slopes, stderr, betas }| Fit {
            points: scatter(points),
            slopes: slopes.into(),
            stderr,
            betas: betas.into(),
        });
        Self { blocks: restore(blocks, scatter), filling: scatter(filling), since_fit, fit }
    }
}
