//! Decides which of the recorder's signals the command has yet to get.
//!
//! A signal for the whole job, such as Ctrl-C, reaches the command by itself, and one for the recorder alone does not.
//! Nothing in a signal says which it is. But the tracing process is part of the job too, so it is a witness:
//!
//! ```text
//!                        supervisor   tracing process   command
//! kill -HUP SUPERVISOR     gets it                                  it is passed on
//! kill -HUP -GROUP         gets it        gets it       gets it     it is not
//! ```

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::linux::signals::{Arrival, Request};

/// A service manager signals the processes of a unit one after another, so the witness gets this long.
const DELAY: Duration = Duration::from_millis(20);
/// A signal that the supervisor has not told of by then was for the tracing process alone.
const MEMORY: Duration = Duration::from_secs(1);

/// Both lists are oldest first.
#[derive(Default)]
pub struct Forwarding {
    relayed: VecDeque<(Instant, Arrival)>,
    witnessed: VecDeque<(Instant, Arrival)>,
}

/// A signal that the supervisor has got.
#[derive(Debug, PartialEq)]
pub struct Due {
    pub arrival: Arrival,
    pub was_for_whole_job: bool,
}

impl Forwarding {
    pub fn add_relayed(&mut self, arrival: Arrival, now: Instant) {
        self.relayed.push_back((now, arrival));
    }

    pub fn add_witnessed(&mut self, arrival: Arrival, now: Instant) {
        self.witnessed.push_back((now, arrival));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.relayed.front().map(|&(time, _)| time + DELAY)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Due> {
        while self.witnessed.pop_front_if(|(time, _)| *time + MEMORY < now).is_some() {}
        let (_, arrival) = self.relayed.pop_front_if(|(time, _)| *time + DELAY <= now)?;
        let witness = self.witnessed.iter().position(|&(_, seen)| seen == arrival);
        let was_for_whole_job = witness.and_then(|index| self.witnessed.remove(index)).is_some();
        if !was_for_whole_job {
            // Passing this one on undoes those, so they have to be passed on after it.
            self.witnessed.retain(|&(_, seen)| !are_opposites(seen, arrival));
        }
        Some(Due { arrival, was_for_whole_job })
    }
}

/// Of two such signals, the kernel removes the earlier one if the witness has yet to read it.
fn are_opposites(one: Arrival, other: Arrival) -> bool {
    use Request::{Resume, Suspend};
    matches!((one.request(), other.request()), (Suspend, Resume) | (Resume, Suspend))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(sender: i32, signal: i32) -> Arrival {
        Arrival { signal, sender, value: None }
    }

    fn passed_on(relayed: &[Arrival], witnessed: &[Arrival], after: Duration) -> Vec<Arrival> {
        let start = Instant::now();
        let mut forwarding = Forwarding::default();
        witnessed.iter().for_each(|&arrival| forwarding.add_witnessed(arrival, start));
        relayed.iter().for_each(|&arrival| forwarding.add_relayed(arrival, start + after));
        assert_eq!(forwarding.take_due(start + after), None);
        let due = std::iter::from_fn(|| forwarding.take_due(start + after + DELAY));
        due.filter(|due| !due.was_for_whole_job).map(|due| due.arrival).collect()
    }

    #[test]
    fn a_witnessed_signal_stands_for_one_of_the_same_sender() {
        let [hup, other_hup] = [from(7, libc::SIGHUP), from(8, libc::SIGHUP)];
        assert_eq!(passed_on(&[other_hup, hup, hup], &[hup], Duration::ZERO), [other_hup, hup]);
        assert_eq!(passed_on(&[hup], &[hup], MEMORY), [hup]);
    }

    #[test]
    fn a_job_that_was_continued_at_once_is_not_left_suspended() {
        let [suspend, resume] = [from(7, libc::SIGTSTP), from(7, libc::SIGCONT)];
        assert_eq!(passed_on(&[suspend, resume], &[resume], Duration::ZERO), [suspend, resume]);
        assert_eq!(passed_on(&[suspend, resume], &[suspend, resume], Duration::ZERO), []);
    }
}
