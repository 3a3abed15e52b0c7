//! Runs Welch's t-test, which compares the means of two samples whose variances may differ.

use statrs::distribution::{ContinuousCDF, StudentsT};

#[derive(Clone, Copy, Debug)]
pub struct Welch {
    /// The second mean minus the first.
    pub difference: f64,
    standard_error: f64,
    distribution: StudentsT,
}

/// A lower bound for the variance of one side. A few runs can agree by luck, which would make any
/// difference look certain.
#[derive(Clone, Copy, Default)]
pub struct Floor {
    pub variance: f64,
    /// Whether this variance outweighs all other noise. It then counts as known and not as
    /// estimated from the few runs, which gives the test more degrees of freedom.
    pub dominates: bool,
}

/// The degrees of freedom of a known variance: enough for a nearly normal distribution.
const KNOWN_VARIANCE_FREEDOM: f64 = 100.0;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl Welch {
    /// Compares the means of the two sides. `None` unless each has at least two values.
    pub fn test(sides: [&[f64]; 2], floors: [Floor; 2]) -> Option<Self> {
        if sides.iter().any(|side| side.len() < 2) {
            return None;
        }
        // For each side, the variance of its mean and its degrees of freedom.
        let [first, second] = [0, 1].map(|side| {
            let (values, count) = (sides[side], sides[side].len() as f64);
            let squares: f64 = values.iter().map(|value| (value - mean(values)).powi(2)).sum();
            let (seen, floor) = (squares / (count - 1.0), floors[side]);
            let is_known = floor.dominates && seen <= floor.variance;
            (
                seen.max(floor.variance) / count,
                if is_known { KNOWN_VARIANCE_FREEDOM } else { count - 1.0 },
            )
        });
        let variance = first.0 + second.0;
        let freedom = variance.powi(2) / (first.0.powi(2) / first.1 + second.0.powi(2) / second.1);
        Some(Self {
            difference: mean(sides[1]) - mean(sides[0]),
            standard_error: variance.sqrt(),
            distribution: StudentsT::new(0.0, 1.0, freedom).ok()?,
        })
    }

    /// The two-sided p-value.
    pub fn p_value(&self) -> f64 {
        2.0 * self.distribution.sf((self.difference / self.standard_error).abs())
    }

    /// The confidence interval of the difference, which misses the true one with probability
    /// `alpha`.
    pub fn interval(&self, alpha: f64) -> [f64; 2] {
        let margin = self.distribution.inverse_cdf(1.0 - alpha / 2.0) * self.standard_error;
        [self.difference - margin, self.difference + margin]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_scipy() {
        let test = Welch::test(
            [&[590.0, 561.0, 634.0, 577.0], &[753.0, 690.0, 802.0, 741.0, 779.0]],
            [Floor::default(); 2],
        )
        .unwrap();
        assert!((test.p_value() - 0.000305119298).abs() < 1e-9);
        assert!((test.interval(0.05)[0] - 104.316754).abs() < 1e-4);
    }
}
