//! Follows the threads and descendants of the recorded process by polling `/proc`, which they do not notice.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::procfs::{self, Image, Stat, State};
use crate::ids::{Pid, Task};

/// A thread that showed no activity in this many surveys is dormant.
const PATIENCE: u32 = 8;
/// Dormant threads are polled in turn, this many in a survey, so that large idle pools cost little.
const DORMANT_POLLS: usize = 32;

#[derive(Debug)]
pub enum Event {
    Started { task: Task, parent: Pid },
    /// A thread was first seen, or renamed. With `exec`, its process has a new address space.
    Named { task: Task, name: Vec<u8>, exec: bool },
    Ended { task: Task, parent: Pid },
    ProcessEnded(Pid),
}

struct Thread {
    task: Task,
    latest: Stat,
    quiet_surveys: u32,
}

#[derive(Default)]
struct Process {
    threads: foldhash::HashSet<Task>,
    image: Option<Image>,
}

#[derive(Default)]
pub struct Family {
    processes: HashMap<Pid, Process>,
    lively: Vec<Thread>,
    dormant: VecDeque<Thread>,
    /// What has happened since the owner last drained this.
    pub events: Vec<Event>,
}

impl Family {
    pub fn of(root: Pid) -> Self {
        let mut family = Self::default();
        family.adopt_all(vec![root]);
        family
    }

    pub fn is_extinct(&self) -> bool {
        self.processes.is_empty()
    }

    /// Catches up with the family and returns the threads that could be running, with their state.
    pub fn survey(&mut self) -> impl Iterator<Item = (Task, &Stat)> {
        let mut due = std::mem::take(&mut self.lively);
        due.extend(self.dormant.drain(..DORMANT_POLLS.min(self.dormant.len())));
        let mut changed = Vec::new();
        for thread in due {
            self.poll(thread, &mut changed);
        }
        changed.sort_unstable();
        changed.dedup();
        self.adopt_all(changed);
        let states = self.lively.iter().map(|thread| (thread.task, &thread.latest));
        states.filter(|(_, stat)| stat.state == State::Runnable)
    }

    /// Adds to `changed` the processes that may have threads which we do not know.
    fn poll(&mut self, mut thread: Thread, changed: &mut Vec<Pid>) {
        let task = thread.task;
        let is_same = |stat: &Stat| stat.start_time == thread.latest.start_time;
        let Some(stat) = stat_if_alive(task).filter(is_same) else {
            changed.extend(self.forget(&thread));
            return;
        };
        let changed_before = changed.len();
        let process = self.processes.entry(task.pid).or_default();
        if stat.threads_in_process != process.threads.len() {
            changed.push(task.pid);
        }
        let exec = stat.image.is_some() && std::mem::replace(&mut process.image, stat.image) != stat.image;
        if exec || stat.name != thread.latest.name {
            self.events.push(Event::Named { task, name: stat.name.clone(), exec });
        }
        changed.extend(self.unknown_children(task));

        let has_run = stat.state == State::Runnable || stat.cpu_ticks != thread.latest.cpu_ticks;
        let is_active = has_run || changed.len() > changed_before;
        thread.quiet_surveys = if is_active { 0 } else { thread.quiet_surveys.saturating_add(1) };
        thread.latest = stat;
        if thread.quiet_surveys < PATIENCE { self.lively.push(thread) } else { self.dormant.push_back(thread) }
    }

    /// Returns the thread's process if that has other threads.
    fn forget(&mut self, thread: &Thread) -> Option<Pid> {
        let task = thread.task;
        self.events.push(Event::Ended { task, parent: thread.latest.parent });
        let threads = &mut self.processes.get_mut(&task.pid)?.threads;
        threads.remove(&task);
        if !threads.is_empty() {
            return Some(task.pid);
        }
        self.processes.remove(&task.pid);
        self.events.push(Event::ProcessEnded(task.pid));
        None
    }

    fn unknown_children(&self, task: Task) -> impl Iterator<Item = Pid> {
        procfs::children(task).into_iter().flatten().filter(|child| !self.processes.contains_key(child))
    }

    /// Takes in every generation at once, since many processes end before the next survey.
    fn adopt_all(&mut self, mut processes: Vec<Pid>) {
        while let Some(pid) = processes.pop() {
            for task in procfs::threads(pid) {
                let is_known = self.processes.get(&pid).is_some_and(|process| process.threads.contains(&task));
                if !is_known && let Some(stat) = stat_if_alive(task) {
                    self.adopt(task, stat);
                    processes.extend(self.unknown_children(task));
                }
            }
        }
    }

    fn adopt(&mut self, task: Task, stat: Stat) {
        let is_new_process = !self.processes.contains_key(&task.pid);
        let process = self.processes.entry(task.pid).or_insert_with(|| Process { image: stat.image, ..Process::default() });
        process.threads.insert(task);
        self.events.push(Event::Started { task, parent: if is_new_process { stat.parent } else { task.pid } });
        let exec = is_new_process && !stat.forked_without_exec;
        self.events.push(Event::Named { task, name: stat.name.clone(), exec });
        self.lively.push(Thread { task, latest: stat, quiet_surveys: 0 });
    }
}

/// A main thread that has ended stands for its process while other threads live.
fn stat_if_alive(task: Task) -> Option<Stat> {
    let is_alive = |stat: &Stat| stat.state != State::Dead || (task.is_main_thread() && stat.threads_in_process > 1);
    let read = || procfs::stat(task).filter(is_alive);
    // Another thread's `exec` replaces the main thread, and a read at that moment still finds the old one, dead and alone.
    read().or_else(|| task.is_main_thread().then(read)?)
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
        let mut family = Family::of(Pid(child.id() as i32));
        let was_lost = (0..150_000).any(|_| {
            let _ = family.survey();
            family.is_extinct()
        });
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!was_lost);
    }
}
