//! All that least squares needs to know of a set of points.
//!
//! Sums of squares and products lose half of a double's digits, which a long trend with little noise
//! cannot spare. So this keeps their Cholesky factor, updated by Givens rotations, as a QR decomposition does.

use smallvec::{SmallVec, smallvec};

use super::sliding::Summary;

pub type Vector = SmallVec<[f64; 4]>;

/// A point has `width` coordinates: the regressors, then y.
#[derive(Debug, Clone, Default)]
pub struct Scatter {
    pub(super) count: u64,
    pub(super) width: usize,
    /// Rows of `width`: one of the points; the mean, as an offset from that point; and the upper
    /// triangular R whose RᵀR holds the sums of products about the mean.
    pub(super) cells: SmallVec<[f64; 8]>,
}

impl Scatter {
    pub fn of(regressors: &[f64], y: f64) -> Self {
        let width = regressors.len() + 1;
        let mut cells: SmallVec<_> = smallvec![0.0; width * (width + 2)];
        cells[..width - 1].copy_from_slice(regressors);
        cells[width - 1] = y;
        Self { count: 1, width, cells }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn has_regressors(&self, regressors: usize) -> bool {
        let width = regressors + 1;
        self.count == 0 || self.width == width && self.cells.len() == width * (width + 2)
    }

    /// How far `value` lies from the mean of a coordinate.
    pub fn centered(&self, coordinate: usize, value: f64) -> f64 {
        (value - self.cells[coordinate]) - self.cells[self.width + coordinate]
    }

    fn r(&self, row: usize, column: usize) -> f64 {
        self.cells[(2 + row) * self.width + column]
    }

    /// Roughly the root of a coordinate's sum of squares about its mean.
    pub fn spread(&self, coordinate: usize) -> f64 {
        (0..=coordinate).map(|row| self.r(row, coordinate).abs()).sum()
    }

    /// The root of the sum of squared residuals.
    pub fn residual(&self) -> f64 {
        self.r(self.width - 1, self.width - 1)
    }

    /// None if a regressor is constant, or follows from the others to within rounding.
    pub fn slopes(&self) -> Option<Vector> {
        let y = self.width - 1;
        let mut slopes: Vector = smallvec![0.0; y];
        for at in (0..y).rev() {
            let size = self.centered(at, 0.0).abs() * (self.count as f64).sqrt();
            if self.r(at, at) <= 1e-10 * self.spread(at) + 2.0 * f64::EPSILON * size {
                return None;
            }
            let explained: f64 = (at + 1..y).map(|later| self.r(at, later) * slopes[later]).sum();
            slopes[at] = (self.r(at, y) - explained) / self.r(at, at);
        }
        Some(slopes)
    }

    /// vᵀ(XᵀX)⁻¹v for the centered regressors: the variance of `direction` · slopes, for unit noise.
    pub fn variance_along(&self, direction: impl Fn(usize) -> f64) -> f64 {
        let mut solved = Vector::new();
        for at in 0..self.width - 1 {
            let known: f64 = solved.iter().enumerate().map(|(row, value)| self.r(row, at) * value).sum();
            solved.push((direction(at) - known) / self.r(at, at));
        }
        solved.iter().map(|value| value * value).sum()
    }

    /// Adds the products of `row` with itself to RᵀR.
    fn rotate_in(&mut self, mut row: Vector) {
        let rows = self.cells[2 * self.width..].chunks_exact_mut(self.width);
        for (at, upper) in rows.enumerate() {
            let length = (upper[at] * upper[at] + row[at] * row[at]).sqrt();
            if row[at] == 0.0 || length == 0.0 {
                continue;
            }
            let (cos, sin) = (upper[at] / length, row[at] / length);
            upper[at] = length;
            for (above, below) in upper[at + 1..].iter_mut().zip(&mut row[at + 1..]) {
                (*above, *below) = (cos * *above + sin * *below, cos * *below - sin * *above);
            }
        }
    }
}

impl Summary for Scatter {
    fn absorb(&mut self, other: &Self) {
        if self.count == 0 {
            return self.clone_from(other);
        }
        if other.count == 0 {
            return;
        }
        let width = self.width;
        let share = other.count as f64 / (self.count as f64 + other.count as f64);
        let weight = (self.count as f64 * share).sqrt();
        let mut between = Vector::new();
        for at in 0..width {
            let gap = self.centered(at, other.cells[at]) + other.cells[width + at];
            self.cells[width + at] += gap * share;
            between.push(gap * weight);
        }
        self.rotate_in(between);
        if other.count > 1 {
            other.cells[2 * width..].chunks_exact(width).for_each(|row| self.rotate_in(row.into()));
        }
        self.count = self.count.saturating_add(other.count);
    }
}
