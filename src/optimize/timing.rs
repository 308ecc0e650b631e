//! Says how sure a gain is, from runs that were taken in turns.
//!
//! A machine's speed drifts, so a build is compared with another's run of the same turn. A busy machine also spoils single
//! runs, so about a fifth of the ratios at each end is trimmed, and the gain is the geometric mean of the others. Its interval
//! for 95% confidence is Tukey and McLaughlin's.

use std::fmt;
use std::time::Duration;

use super::process::Finished;

/// A difference that is surely smaller than this counts as none.
const NEGLIGIBLE: f64 = 1.01;
/// Wild times make an interval wide even if one build wins every turn. Winning this many by this factor counts too, which
/// an equal build does less than once in 32 times.
const SWEEP: (usize, f64) = (5, 1.05);
/// Each look at the figures is another chance for noise, so stopping early takes this many times the usual margin.
const MARGINS_TO_STOP_EARLY: f64 = 1.5;

/// How many times as fast one build is as another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gain {
    /// These two are logarithms.
    mean: f64,
    margin: f64,
    /// The least and the greatest ratio of a turn.
    extremes: (f64, f64),
}

impl Gain {
    /// Each pair has the times of the old build and of the new one. There must be at least two.
    fn of(pairs: impl Iterator<Item = (Duration, Duration)>) -> Self {
        let seconds = |time: Duration| time.as_secs_f64().max(1e-6);
        let mut logarithms: Vec<f64> = pairs.map(|(old, new)| (seconds(old) / seconds(new)).ln()).collect();
        logarithms.sort_by(f64::total_cmp);
        let average = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        // Of a handful, none can be spared.
        let trimmed = logarithms.len().saturating_sub(1) / 5;
        let middle = &logarithms[trimmed..logarithms.len() - trimmed];
        // For the spread, the trimmed ratios count as the nearest that is left.
        let clamped: Vec<f64> = logarithms.iter().map(|it| it.clamp(middle[0], middle[middle.len() - 1])).collect();
        let centre = average(&clamped);
        let squares: f64 = clamped.iter().map(|logarithm| (logarithm - centre).powi(2)).sum();
        let standard_error = (squares / (middle.len() * (middle.len() - 1)) as f64).sqrt();
        let extremes = (logarithms[0].exp(), logarithms[logarithms.len() - 1].exp());
        Self { mean: average(middle), margin: students_t(middle.len() - 1) * standard_error, extremes }
    }

    pub fn factor(&self) -> f64 {
        self.mean.exp()
    }

    /// The ends of its interval, when that is this many margins wide on each side.
    fn bounds(&self, margins: f64) -> (f64, f64) {
        ((self.mean - margins * self.margin).exp(), (self.mean + margins * self.margin).exp())
    }
}

impl fmt::Display for Gain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (least, most) = self.bounds(1.0);
        write!(f, "{:.3} times as fast ({least:.3} to {most:.3})", self.factor())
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
    /// It surely takes less processor time, and seems to take no longer. So does a server whose client runs for a fixed
    /// time, and a faster program on a machine that is too busy for the clock to show it.
    LessBusy,
    /// It is slower, or gains too little to matter.
    NotFaster,
    /// The noise could hide a gain.
    Unclear,
}

impl Verdict {
    pub fn is_gain(self) -> bool {
        matches!(self, Self::Faster | Self::LessBusy)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Comparison {
    pub elapsed: Gain,
    pub busy: Gain,
    pub turns: usize,
}

impl Comparison {
    /// Goes by the turns that both builds have taken.
    pub(super) fn of(old: &[Finished], new: &[Finished]) -> Self {
        let pairs = || old.iter().zip(new);
        Self {
            elapsed: Gain::of(pairs().map(|(old, new)| (old.elapsed, new.elapsed))),
            busy: Gain::of(pairs().map(|(old, new)| (old.busy, new.busy))),
            turns: pairs().count(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        let ((turns, factor), (least, greatest)) = (SWEEP, self.elapsed.extremes);
        match self.verdict_within(1.0) {
            Verdict::Unclear if self.turns >= turns && least > factor => Verdict::Faster,
            Verdict::Unclear if self.turns >= turns && greatest * factor < 1.0 => Verdict::NotFaster,
            verdict => verdict,
        }
    }

    /// The verdict, if it is so sure that no more turns are needed.
    pub(super) fn early_verdict(&self) -> Verdict {
        self.verdict_within(MARGINS_TO_STOP_EARLY)
    }

    fn verdict_within(&self, margins: f64) -> Verdict {
        let (least, most) = self.elapsed.bounds(margins);
        let (least_by_busy, most_by_busy) = self.busy.bounds(margins);
        let is_no_slower = most >= 1.0 && self.elapsed.factor() * NEGLIGIBLE >= 1.0;
        if least > 1.0 {
            Verdict::Faster
        } else if is_no_slower && least_by_busy > NEGLIGIBLE {
            Verdict::LessBusy
        } else if most < 1.0 || (most < NEGLIGIBLE && most_by_busy < NEGLIGIBLE.powi(5)) {
            Verdict::NotFaster
        } else {
            Verdict::Unclear
        }
    }

    /// The measure that says more: the clock, unless it says nothing and processor time says something.
    pub fn gain(&self) -> Gain {
        let clearness = |gain: &Gain| gain.mean.abs() / gain.margin.max(1e-9);
        let by_busy =
            clearness(&self.elapsed) < 1.0 && (clearness(&self.busy) > 1.0 || self.busy.margin < self.elapsed.margin);
        if by_busy { self.busy } else { self.elapsed }
    }

    /// Whether the new build is ahead by enough to be chosen over one that is otherwise preferred. Half a margin is
    /// about one standard error: a wrong choice costs little here, and the winner is timed afresh.
    pub(super) fn favours_new(&self) -> bool {
        let gain = self.gain();
        gain.bounds(0.5).0 > 1.0 && gain.factor() > NEGLIGIBLE.sqrt()
    }

    pub(super) fn is_precise(&self) -> bool {
        self.gain().margin < NEGLIGIBLE.ln()
    }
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

    fn runs<const N: usize>(milliseconds: [(u64, u64); N]) -> [Finished; N] {
        milliseconds.map(|(elapsed, busy)| Finished {
            elapsed: Duration::from_millis(elapsed),
            busy: Duration::from_millis(busy),
            printed: 0,
        })
    }

    #[test]
    fn a_gain_is_the_geometric_mean_of_each_turns_ratio() {
        // The ratios are 1, 2 and 4, so their logarithms deviate by ln 2, and the margin is 4.303 ln 2 / √3.
        let gain = Comparison::of(&runs([(10, 1), (60, 1), (400, 1)]), &runs([(10, 1), (30, 1), (100, 1)])).elapsed;
        assert!((gain.factor() - 2.0).abs() < 1e-9 && (gain.bounds(1.0).1 / 2.0 - 5.596).abs() < 0.01, "{gain:?}");
    }

    #[test]
    fn only_a_difference_beyond_the_noise_counts() {
        let old = runs([(1000, 500), (2000, 510), (1500, 490)]);
        let verdict = |new| Comparison::of(&old, &runs(new)).verdict();
        assert_eq!(verdict([(900, 500), (1810, 510), (1340, 490)]), Verdict::Faster);
        assert_eq!(verdict([(1100, 500), (2210, 510), (1640, 490)]), Verdict::NotFaster);
        assert_eq!(verdict([(1001, 501), (1999, 509), (1500, 490)]), Verdict::NotFaster);
        assert_eq!(verdict([(900, 450), (2100, 530), (1400, 460)]), Verdict::Unclear);
        assert_eq!(verdict([(1001, 400), (1999, 410), (1500, 390)]), Verdict::LessBusy);
    }

    #[test]
    fn one_spoiled_run_does_not_hide_a_gain() {
        let new = runs([(900, 1), (905, 1), (5000, 1), (895, 1), (902, 1), (898, 1)]);
        assert_eq!(Comparison::of(&runs([(1000, 1); 6]), &new).verdict(), Verdict::Faster);
    }

    #[test]
    fn winning_every_turn_counts_however_wild_the_times_are() {
        let wild = runs([(1100, 1), (1100, 1), (1100, 1), (1100, 1), (90_000, 1)]);
        assert_eq!(Comparison::of(&wild, &runs([(1000, 1); 5])).verdict(), Verdict::Faster);
        assert_eq!(Comparison::of(&runs([(1000, 1); 5]), &wild).verdict(), Verdict::NotFaster);
        assert_eq!(Comparison::of(&wild[1..], &runs([(1000, 1); 4])).verdict(), Verdict::Unclear);
    }

    /// An interval for 95% confidence lies wholly above the truth once in 40 times.
    #[test]
    fn equal_builds_seldom_seem_faster() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noisy =
            || runs([(); 12].map(|()| (1000 + random.u64(..200) + 2000 * u64::from(random.u8(..10) == 0), 1)));
        let mistakes = (0..2000).filter(|_| Comparison::of(&noisy(), &noisy()).verdict().is_gain()).count();
        assert!(mistakes < 2000 / 25, "{mistakes}");
    }
}
