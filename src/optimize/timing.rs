//! Times builds in turns, and says how sure a gain is.
//!
//! A machine's speed drifts, so each build is compared with the plain one of the same turn. The gain is the geometric
//! mean of those ratios, with Student's interval for 95% confidence.

use std::fmt;
use std::time::Duration;

use super::workload::Run;

/// By default the timing takes about this long, within these numbers of turns.
const USUAL_LENGTH: Duration = Duration::from_secs(30);
const FEWEST_TURNS: usize = 8;
const MOST_TURNS: usize = 100;

/// How many times as fast one build is as another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gain {
    pub factor: f64,
    pub least: f64,
    pub most: f64,
}

impl Gain {
    /// Each pair has the times of the old build and of the new one. There must be at least two.
    fn of(pairs: impl Iterator<Item = (Duration, Duration)>) -> Self {
        let seconds = |time: Duration| time.as_secs_f64().max(1e-6);
        let logarithms: Vec<f64> = pairs.map(|(old, new)| (seconds(old) / seconds(new)).ln()).collect();
        let count = logarithms.len() as f64;
        let mean = logarithms.iter().sum::<f64>() / count;
        let variance = logarithms.iter().map(|logarithm| (logarithm - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = students_t(logarithms.len() - 1) * (variance / count).sqrt();
        Self { factor: mean.exp(), least: (mean - margin).exp(), most: (mean + margin).exp() }
    }
}

impl fmt::Display for Gain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} times as fast ({:.3} to {:.3})", self.factor, self.least, self.most)
    }
}

/// The value that Student's distribution exceeds with a chance of 2.5%. Past the table, a series is exact enough.
fn students_t(degrees_of_freedom: usize) -> f64 {
    const FIRST: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    let inverse = 1.0 / degrees_of_freedom as f64;
    FIRST
        .get(degrees_of_freedom - 1)
        .copied()
        .unwrap_or(1.96 + 2.372 * inverse + 2.823 * inverse.powi(2) + 2.556 * inverse.powi(3))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Faster,
    /// The workload takes as long, and less processor time. So does one that serves requests for a fixed time.
    LessBusy,
    /// The difference is within the noise.
    Unclear,
    Slower,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison {
    pub elapsed: Gain,
    pub busy: Gain,
}

impl Comparison {
    pub(super) fn of(old: &[Run], new: &[Run]) -> Self {
        let pairs = || old.iter().zip(new);
        Self {
            elapsed: Gain::of(pairs().map(|(old, new)| (old.elapsed, new.elapsed))),
            busy: Gain::of(pairs().map(|(old, new)| (old.busy, new.busy))),
        }
    }

    pub fn verdict(&self) -> Verdict {
        // A second measure is a second chance for noise, so it counts only where the time is clearly not the program's.
        let is_paced = self.busy.least > self.elapsed.most.max(1.0);
        if self.elapsed.least > 1.0 {
            Verdict::Faster
        } else if self.elapsed.most < 1.0 {
            Verdict::Slower
        } else if is_paced {
            Verdict::LessBusy
        } else {
            Verdict::Unclear
        }
    }
}

pub(super) fn usual_turns(one_run: Duration, builds: usize) -> usize {
    (USUAL_LENGTH.div_duration_f64(one_run * builds as u32) as usize).clamp(FEWEST_TURNS, MOST_TURNS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_is_that_of_the_tables() {
        for (degrees_of_freedom, expected) in [(1, 12.706), (6, 2.447), (10, 2.228), (30, 2.042), (100, 1.984)] {
            assert!((students_t(degrees_of_freedom) - expected).abs() < 0.003, "{degrees_of_freedom}");
        }
    }

    fn runs(milliseconds: [(u64, u64); 3]) -> [Run; 3] {
        milliseconds.map(|(elapsed, busy)| Run {
            elapsed: Duration::from_millis(elapsed),
            busy: Duration::from_millis(busy),
            output: 0,
        })
    }

    #[test]
    fn a_gain_is_the_geometric_mean_of_each_turns_ratio() {
        // The ratios are 1, 2 and 4, so their logarithms deviate by ln 2, and the margin is 4.303 ln 2 / √3.
        let gain = Comparison::of(&runs([(10, 1), (60, 1), (400, 1)]), &runs([(10, 1), (30, 1), (100, 1)])).elapsed;
        assert!((gain.factor - 2.0).abs() < 1e-9 && (gain.most / 2.0 - 5.596).abs() < 0.01, "{gain:?}");
    }

    #[test]
    fn only_a_difference_beyond_the_noise_counts() {
        let old = runs([(1000, 500), (2000, 510), (1500, 490)]);
        let verdict = |new| Comparison::of(&old, &runs(new)).verdict();
        assert_eq!(verdict([(900, 500), (1810, 510), (1340, 490)]), Verdict::Faster);
        assert_eq!(verdict([(1100, 500), (2210, 510), (1640, 490)]), Verdict::Slower);
        assert_eq!(verdict([(900, 450), (2100, 530), (1400, 460)]), Verdict::Unclear);
        assert_eq!(verdict([(1001, 400), (1999, 410), (1500, 390)]), Verdict::LessBusy);
    }
}
