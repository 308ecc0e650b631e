//! Watches the family by polling `/proc`, which it does not notice.
//!
//! A *round* looks at every thread once, and a thread that is runnable then gives a tick. So each thread's ticks follow
//! the time for which it runs, however many others sleep.

use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::{Change, Finding, Watching, is_ours};
use crate::ids::{Pid, Task, Tid};
use crate::linux::clock;
use crate::linux::procfs::{self, Stat, State};

/// A round takes at least this many tick periods. The recorder has to wake up for it, which a tick does not need.
const PERIODS_PER_ROUND: u32 = 4;

/// A process has ended if its main thread is found dead this many times in a row.
const READS_OF_A_MAIN_THREAD: usize = 8;

pub struct Poller {
    watching: Watching,
    /// This has each thread as it was last seen.
    threads: HashMap<Task, Stat>,
    /// These threads have yet to be looked at in this round.
    unvisited: Vec<Task>,
    round_cost: Duration,
    next_round: Instant,
    newest_thread: Option<Tid>,
}

impl Poller {
    pub fn new(roots: &[Pid], watching: Watching, findings: &mut Vec<Finding>) -> Self {
        let mut poller = Self {
            watching,
            threads: HashMap::default(),
            unvisited: Vec::new(),
            round_cost: Duration::ZERO,
            next_round: Instant::now(),
            newest_thread: None,
        };
        poller.follow(roots.to_vec(), findings);
        poller
    }

    pub fn next_poll(&self) -> Instant {
        self.next_round
    }

    /// Goes on with the round up to its next tick, which must be acted on while the thread still runs.
    pub fn poll(&mut self, findings: &mut Vec<Finding>) {
        if Instant::now() < self.next_round {
            return;
        }
        let start = clock::own_processor_time();
        if self.unvisited.is_empty() {
            self.begin_round(findings);
        }
        while let Some(task) = self.unvisited.pop() {
            if self.visit(task, findings) == Some(State::Runnable) {
                findings.push(Finding::Tick(task));
                break;
            }
        }
        self.round_cost += clock::own_processor_time() - start;
        if self.unvisited.is_empty() {
            let affordable = std::mem::take(&mut self.round_cost).div_f64(self.watching.polling_share.max(1e-4));
            let interval = affordable.max(self.watching.tick_period * PERIODS_PER_ROUND);
            self.next_round = Instant::now() + interval.mul_f64(0.5 + fastrand::f64());
        }
    }

    fn begin_round(&mut self, findings: &mut Vec<Finding>) {
        let newest_thread = procfs::newest_thread();
        if newest_thread.is_none() || newest_thread != self.newest_thread {
            self.newest_thread = newest_thread;
            let processes: HashSet<Pid> = self.threads.keys().map(|task| task.pid).collect();
            self.follow(processes.into_iter().collect(), findings);
        }
        self.unvisited.extend(self.threads.keys());
        fastrand::shuffle(&mut self.unvisited);
    }

    /// Takes in the unknown threads of these processes and of all their descendants.
    pub fn follow(&mut self, mut processes: Vec<Pid>, findings: &mut Vec<Finding>) {
        while let Some(pid) = processes.pop() {
            for task in procfs::threads(pid).filter(|task| !is_ours(task.pid)) {
                if let Entry::Vacant(place) = self.threads.entry(task) {
                    let Some(stat) = stat_if_process_lives(task) else { continue };
                    findings.push(Finding::Running(task, place.insert(stat).clone()));
                }
                let children = procfs::children(task).unwrap_or_default();
                processes.extend(
                    children.into_iter().filter(|&child| !self.threads.contains_key(&Task::main_thread(child))),
                );
            }
        }
    }

    /// Tells of what has changed in a thread, and returns its state.
    fn visit(&mut self, task: Task, findings: &mut Vec<Finding>) -> Option<State> {
        let before = self.threads.remove(&task)?;
        let Some(mut now) = stat_if_process_lives(task).filter(|now| now.start_time == before.start_time) else {
            findings.push(Finding::Change(Change::Ended { task, parent: before.parent }));
            return None;
        };
        now.image = now.image.or(before.image);
        if task.is_main_thread() && now.image != before.image {
            findings.push(Finding::Change(Change::Executed { task, name: now.name.clone() }));
        } else if now.name != before.name {
            findings.push(Finding::Change(Change::Named { task, name: now.name.clone() }));
        }
        let state = now.state;
        self.threads.insert(task, now);
        Some(state)
    }
}

/// A main thread that has ended stands for its process while other threads live.
fn stat_if_process_lives(task: Task) -> Option<Stat> {
    let is_alive = |stat: &Stat| stat.state != State::Dead || (task.is_main_thread() && stat.threads_in_process > 1);
    // Another thread's `exec` replaces the main thread, and a read at that moment still finds the old one, dead and alone.
    // On a busy machine the next read can meet the next `exec`.
    let reads = if task.is_main_thread() { READS_OF_A_MAIN_THREAD } else { 1 };
    (0..reads).find_map(|_| procfs::stat(task).filter(is_alive))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const EXEC_FROM_A_THREAD_FOR_EVER: &str = r#"
        #include <pthread.h>
        #include <unistd.h>
        static void *again(void *name) { execl(name, name, NULL); return NULL; }
        int main(int count, char **words) { pthread_t thread; pthread_create(&thread, NULL, again, words[0]); pause(); }
    "#;

    #[test]
    fn a_process_is_not_lost_while_its_main_thread_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let [source, program] = ["again.c", "again"].map(|name| directory.path().join(name));
        std::fs::write(&source, EXEC_FROM_A_THREAD_FOR_EVER).unwrap();
        assert!(Command::new("cc").arg(source).args(["-pthread", "-o"]).arg(&program).status().unwrap().success());
        let mut child = Command::new(program).spawn().unwrap();
        let main_thread = Task::main_thread(Pid(child.id() as i32));
        let was_lost = (0..150_000).any(|_| stat_if_process_lives(main_thread).is_none());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!was_lost);
    }
}
