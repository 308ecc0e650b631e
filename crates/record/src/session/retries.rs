//! Makes up for bursts that were missed because their thread went to sleep or ended first.
//!
//! Threads that run briefly are missed more often than others, and would get less than their share. So a missed burst
//! is owed to the thread's [`Peers`]: the next tick of one gets it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::family::Peers;
use crate::ids::Task;

/// A burst is given up after this many misses.
const MOST_MISSES: u32 = 8;
/// It is also given up if no peer runs for this long.
const LIFETIME: Duration = Duration::from_secs(2);
const MOST_OWED: usize = 64;

/// The right to take a burst of one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub task: Task,
    pub peers: Peers,
    /// The burst has been missed this often before.
    pub misses: u32,
    /// This is how often each of its samples is to be written, on average.
    pub weight: f64,
}

#[derive(Default)]
pub struct Retries {
    /// These are oldest first.
    owed: VecDeque<Owed>,
    /// This is the weight of the bursts that were given up.
    pub lost_weight: f64,
}

struct Owed {
    turn: Turn,
    expiry: Instant,
}

impl Retries {
    pub fn add_miss(&mut self, turn: Turn) {
        self.put_off(Turn { misses: turn.misses + 1, ..turn });
    }

    pub fn put_off(&mut self, turn: Turn) {
        if turn.misses < MOST_MISSES && self.owed.len() < MOST_OWED {
            self.owed.push_back(Owed { turn, expiry: Instant::now() + LIFETIME });
        } else {
            self.lost_weight += turn.weight;
        }
    }

    pub fn are_waiting(&mut self) -> bool {
        while let Some(expired) = self.owed.pop_front_if(|owed| owed.expiry < Instant::now()) {
            self.lost_weight += expired.turn.weight;
        }
        !self.owed.is_empty()
    }

    /// Takes a turn that is owed to a peer of the thread which has just ticked.
    pub fn take_turn(&mut self, task: Task, peers: Peers) -> Option<Turn> {
        let index = self.owed.iter().position(|owed| owed.turn.peers == peers)?;
        self.owed.remove(index).map(|owed| Turn { task, ..owed.turn })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Pid;

    #[test]
    fn a_missed_burst_goes_to_a_peer_once_and_is_booked_when_it_is_given_up() {
        let [one, other] = [11, 12].map(|pid| Task::main_thread(Pid(pid)));
        let peers = Peers::Processes { parent: Pid(10), program: (1, 2) };
        let turn = Turn { task: one, peers, misses: 0, weight: 2.0 };
        let mut retries = Retries::default();
        retries.add_miss(turn);
        assert_eq!(retries.take_turn(other, Peers::Processes { parent: Pid(10), program: (1, 3) }), None);
        assert_eq!(retries.take_turn(other, peers), Some(Turn { task: other, misses: 1, ..turn }));
        assert_eq!(retries.take_turn(other, peers), None);

        retries.add_miss(Turn { misses: MOST_MISSES - 1, ..turn });
        assert!(!retries.are_waiting());
        assert_eq!(retries.lost_weight, 2.0);
    }
}
