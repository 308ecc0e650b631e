//! Gives each burst the weight of the processor time that it stands for.
//!
//! The overhead is a share of elapsed time, so bursts lie further apart, in ticks, while the program is busier. Left at
//! that, a quiet phase would count as much as a busy one of the same length:
//!
//! ```text
//!                         ticks a second   bursts a second   ticks a burst   weight
//! the first phase                    100                10              10        1
//! a busier one                       300                10              30        3
//! ```
//!
//! Readers of branch samples heed no weights, so a weight is given by writing samples more or less than once.

use super::average::Average;

/// The usual spacing is at first that of this many bursts.
const FIRST_BURSTS: u32 = 64;
/// After those it follows the actual spacing over about this many bursts, so that steady work comes to weigh 1.
const MEMORY: f64 = 2048.0;
/// No weight is further from 1 than this factor. That bounds both the samples that are repeated and those left out.
const MOST: f64 = 4.0;

#[derive(Default)]
pub struct Weights {
    first_spacings: Average,
    bursts: u32,
    /// This is the logarithm of the spacing that weighs 1.
    usual: f64,
}

impl Weights {
    /// The weight of a burst that comes this much ticked time after the one before.
    pub fn weigh(&mut self, seconds: f64) -> f64 {
        self.ratio_to_usual(seconds.max(1e-6)).clamp(1.0 / MOST, MOST)
    }

    /// Takes in one burst's value, which is above 0.
    pub fn ratio_to_usual(&mut self, value: f64) -> f64 {
        let spacing = value.ln();
        self.bursts = self.bursts.saturating_add(1);
        if self.bursts <= FIRST_BURSTS {
            self.first_spacings.add(spacing);
            self.usual = self.first_spacings.mean().unwrap_or(spacing);
        } else {
            self.usual += (spacing - self.usual) / MEMORY;
        }
        (spacing - self.usual).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busier_phase_weighs_more_until_it_has_become_the_usual() {
        let mut weights = Weights::default();
        for _ in 0..100 {
            assert!((weights.weigh(10.0) - 1.0).abs() < 1e-9);
        }
        assert!((weights.weigh(30.0) - 3.0).abs() < 0.01);
        assert_eq!(weights.weigh(1000.0), MOST);
        let much_later = std::iter::repeat_with(|| weights.weigh(30.0)).nth(10_000).unwrap();
        assert!((much_later - 1.0).abs() < 0.01);
    }
}
