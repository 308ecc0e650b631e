//! Puts a round at a random moment in each period.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub period: Duration,
    /// This is no longer than the period.
    pub duration: Duration,
}

impl Schedule {
    /// When the round of the first period that is not over after `elapsed` should start, and when that period ends.
    pub(super) fn next_round(self, elapsed: Duration, random: &mut fastrand::Rng) -> (Duration, Duration) {
        let period_start = elapsed - Duration::from_nanos((elapsed.as_nanos() % self.period.as_nanos()) as u64);
        (period_start + (self.period - self.duration).mul_f64(random.f64()), period_start + self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_may_start_wherever_it_ends_within_its_period() {
        let seconds = Duration::from_secs;
        let schedule = Schedule { period: seconds(600), duration: seconds(100) };
        let mut random = fastrand::Rng::with_seed(1);
        let mut by_hundred = [0; 5];
        for _ in 0..5000 {
            let (moment, period_end) = schedule.next_round(seconds(1234), &mut random);
            assert_eq!(period_end, seconds(1800));
            by_hundred[(moment - seconds(1200)).as_secs() as usize / 100] += 1;
        }
        assert!(by_hundred.iter().all(|count| (900..1100).contains(count)), "{by_hundred:?}");
    }
}
