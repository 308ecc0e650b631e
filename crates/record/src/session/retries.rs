//! Makes up for bursts that were missed because their thread went to sleep or ended first.
//!
//! Threads that run briefly are missed more often than others, and would get less than their share. So a missed burst
//! is owed to the thread's *peers*: the next tick of one gets it. A main thread has no peer but itself, and all other
//! threads of a process are peers, as in a pool.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::ids::Task;

/// A burst is given up after this many misses.
const MOST_MISSES: u32 = 8;
/// It is also given up if no peer runs for this long.
const LIFETIME: Duration = Duration::from_millis(500);
const MOST_OWED: usize = 64;

/// The right to take a burst of one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub task: Task,
    /// The burst has been missed this often before.
    pub misses: u32,
    /// This is how often each of its samples is to be written, on average.
    pub weight: f64,
}

#[derive(Default)]
pub struct Retries {
    /// These are oldest first.
    owed: VecDeque<Owed>,
}

struct Owed {
    missed: Turn,
    expiry: Instant,
}

impl Retries {
    pub fn add_miss(&mut self, turn: Turn) {
        let missed = Turn { misses: turn.misses + 1, ..turn };
        if missed.misses < MOST_MISSES && self.owed.len() < MOST_OWED {
            self.owed.push_back(Owed { missed, expiry: Instant::now() + LIFETIME });
        }
    }

    pub fn are_waiting(&mut self) -> bool {
        while self.owed.pop_front_if(|owed| owed.expiry < Instant::now()).is_some() {}
        !self.owed.is_empty()
    }

    /// Takes a turn that is owed to a peer of the thread which has just ticked.
    pub fn take_turn(&mut self, task: Task) -> Option<Turn> {
        let is_peer = |other: Task| other.pid == task.pid && other.is_main_thread() == task.is_main_thread();
        let index = self.owed.iter().position(|owed| is_peer(owed.missed.task))?;
        self.owed.remove(index).map(|owed| Turn { task, ..owed.missed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::{Pid, Tid};

    #[test]
    fn a_workers_missed_burst_goes_to_another_worker_of_its_process_once() {
        let task = |pid, tid| Task { pid: Pid(pid), tid: Tid(tid) };
        let mut retries = Retries::default();
        retries.add_miss(Turn { task: task(10, 11), misses: 0, weight: 2.0 });
        assert_eq!(retries.take_turn(task(10, 10)), None);
        assert_eq!(retries.take_turn(task(20, 21)), None);
        assert_eq!(retries.take_turn(task(10, 12)), Some(Turn { task: task(10, 12), misses: 1, weight: 2.0 }));
        assert_eq!(retries.take_turn(task(10, 12)), None);
    }
}
