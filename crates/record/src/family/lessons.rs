//! What earlier bursts have taught us about a process, and so which of its threads to leave alone.

use std::time::{Duration, Instant};

use crate::stop::{Effects, Exposure};

const FIRST_REST: Duration = Duration::from_millis(250);
const MOST_DOUBLINGS: u32 = 6;

#[derive(Default)]
pub struct Lessons {
    gets_ignored_signals: bool,
    makes_long_transfers: bool,
    times_woken: u32,
    resting_until: Option<Instant>,
}

impl Lessons {
    pub fn learn_from(&mut self, effects: &Effects) {
        self.gets_ignored_signals |= effects.met_ignored_signal;
        self.makes_long_transfers |= effects.met_long_transfer;
        // Where one wait was begun again, more would be. So the rest is twice as long after each.
        if effects.was_woken {
            self.resting_until = Some(Instant::now() + FIRST_REST * (1 << self.times_woken.min(MOST_DOUBLINGS)));
            self.times_woken += 1;
        }
    }

    /// Whether tracing a thread could let an ignored signal spoil a call, of that thread or of another.
    pub fn warn_against(&self, exposure: Exposure) -> bool {
        let expects_signal = match exposure {
            Exposure::Sheltered => return false,
            Exposure::MainThread => self.gets_ignored_signals,
            Exposure::Parent => true,
        };
        expects_signal && self.makes_long_transfers || self.resting_until.is_some_and(|until| Instant::now() < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_transfers_rule_out_only_the_threads_that_an_ignored_signal_is_expected_for() {
        let warnings = |lessons: &Lessons| {
            [Exposure::Sheltered, Exposure::MainThread, Exposure::Parent].map(|it| lessons.warn_against(it))
        };
        let mut lessons = Lessons::default();
        assert_eq!(warnings(&lessons), [false, false, false]);
        lessons.learn_from(&Effects { met_long_transfer: true, ..Effects::default() });
        assert_eq!(warnings(&lessons), [false, false, true]);
        lessons.learn_from(&Effects { met_ignored_signal: true, ..Effects::default() });
        assert_eq!(warnings(&lessons), [false, true, true]);
    }
}
