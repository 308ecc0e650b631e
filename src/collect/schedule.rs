//! Starts a round at a random moment in each period, until a signal says to stop.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// A round that has yet to start its recorder cannot pass a request to stop on to it, so the request is repeated.
const REPETITION: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub period: Duration,
    /// This is no longer than the period.
    pub duration: Duration,
}

impl Schedule {
    /// When the round of the first period that is not over after `elapsed` should start, and when that period ends.
    fn next_round(self, elapsed: Duration, random: &mut fastrand::Rng) -> (Duration, Duration) {
        let period_start = elapsed - Duration::from_nanos((elapsed.as_nanos() % self.period.as_nanos()) as u64);
        (period_start + (self.period - self.duration).mul_f64(random.f64()), period_start + self.period)
    }
}

/// Runs `round` once in each period, and tells `ended` how it went. A round that is under way at the end is cut short.
pub(crate) fn keep_running(schedule: Schedule, round: &mut Command, mut ended: impl FnMut(io::Result<ExitStatus>)) {
    let mut signals = Signals::take();
    // The round and its recorder can then be told to stop together.
    round.process_group(0);
    let start = Instant::now();
    let mut random = fastrand::Rng::new();
    let mut last_period_end = Duration::ZERO;
    loop {
        let (moment, period_end) = schedule.next_round(start.elapsed().max(last_period_end), &mut random);
        last_period_end = period_end;
        signals.wait(Duration::ZERO);
        while !signals.is_told_to_stop && start.elapsed() < moment {
            signals.wait(moment.saturating_sub(start.elapsed()));
        }
        if signals.is_told_to_stop {
            return;
        }
        let outcome = run_to_its_end(round, &mut signals);
        if !signals.is_told_to_stop {
            ended(outcome);
        }
    }
}

fn run_to_its_end(round: &mut Command, signals: &mut Signals) -> io::Result<ExitStatus> {
    let mut child = round.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if signals.is_told_to_stop {
            // SAFETY: the call takes no pointer, and the group is our child's until that has been waited for.
            unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGTERM) };
        }
        signals.wait(REPETITION);
    }
}

/// The signals that end the collector, and that of a round's end. They stay blocked for good.
struct Signals {
    set: libc::sigset_t,
    is_told_to_stop: bool,
}

impl Signals {
    fn take() -> Self {
        // SAFETY: all zeroes is an empty set, and each pointer is to a live value.
        unsafe {
            let mut set = std::mem::zeroed();
            // An ignored `SIGCHLD` would discard the rounds' statuses.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD] {
                libc::sigaddset(&mut set, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            Self { set, is_told_to_stop: false }
        }
    }

    /// Returns after a signal, or after `timeout`.
    fn wait(&mut self, timeout: Duration) {
        let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
        // SAFETY: both pointers are to live values, and the signal's details are not asked for.
        let signal = unsafe { libc::sigtimedwait(&self.set, std::ptr::null_mut(), &timeout) };
        self.is_told_to_stop |= signal == libc::SIGINT || signal == libc::SIGTERM;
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
