//! The two-sided Student-t test.

use std::{f64::consts::SQRT_2, sync::OnceLock};

use statrs::function::{beta::checked_beta_reg, erf::erfc};

#[derive(Debug)]
pub struct StudentTest {
    /// The greatest p-value that is significant.
    level: f64,
    /// The critical t for 2ⁱ degrees of freedom. It falls as they rise, so two of these settle most
    /// tests with no p-value.
    critical: [OnceLock<f64>; 65],
}

impl StudentTest {
    pub fn new(confidence: f64) -> Self {
        Self { level: 1.0 - confidence, critical: std::array::from_fn(|_| OnceLock::new()) }
    }

    /// `freedom` is at least 1.
    pub fn is_significant(&self, t: f64, freedom: u64) -> bool {
        let (t, power) = (t.abs(), freedom.ilog2() as usize);
        t >= self.critical(power) || t >= self.critical(power + 1) && p_value(t, freedom as f64) <= self.level
    }

    fn critical(&self, power: usize) -> f64 {
        *self.critical[power].get_or_init(|| {
            let freedom = 2f64.powi(power as i32);
            let (mut low, mut high) = (1e-20, 1e20);
            for _ in 0..64 {
                let middle = f64::sqrt(low * high);
                if p_value(middle, freedom) > self.level { low = middle } else { high = middle }
            }
            high
        })
    }
}

fn p_value(t: f64, freedom: f64) -> f64 {
    // From here on the incomplete beta function converges slowly, and Wallace's normal
    // approximation is within 1e-8 of it.
    const NEARLY_NORMAL: f64 = 4096.0;
    if freedom >= NEARLY_NORMAL {
        return erfc(((freedom - 0.5) * (t * t / freedom).ln_1p()).sqrt() / SQRT_2);
    }
    checked_beta_reg(freedom / 2.0, 0.5, freedom / (freedom + t * t)).unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_turns_at_the_tabled_critical_values() {
        let table = [
            (1, 12.706205),
            (2, 4.302653),
            (7, 2.364624),
            (100, 1.983972),
            (5000, 1.960439),
            (1 << 40, 1.959964),
        ];
        let test = StudentTest::new(0.95);
        for (freedom, critical) in table {
            assert!(test.is_significant(-critical - 1e-6, freedom), "{freedom}");
            assert!(!test.is_significant(critical - 1e-6, freedom), "{freedom}");
        }
    }
}
