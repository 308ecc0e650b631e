//! Follows the recorded processes, their threads and their descendants, and learns which threads use the processor.
//!
//! Perf events report all that as it happens ([`reports`]). Where they are forbidden, `/proc` is polled ([`polling`]).

mod polling;
mod reports;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::ids::{Pid, Task, Tid};
use crate::linux::procfs::{self, Stat, State};
use crate::linux::signals::SignalSet;
use crate::space::{AddressSpace, Generation};
use crate::stop::Effects;
use polling::Poller;
use reports::Reports;

/// A change in the family, which a recording tells of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// For a new thread of a process, `parent` is that process.
    Started {
        task: Task,
        parent: Pid,
    },
    /// A thread was first seen, or renamed.
    Named {
        task: Task,
        name: Vec<u8>,
    },
    /// A process runs a new program, with a new address space.
    Executed {
        task: Task,
        name: Vec<u8>,
    },
    Ended {
        task: Task,
        parent: Pid,
    },
    ProcessEnded(Pid),
}

/// What a watcher of the family finds.
enum Finding {
    Change(Change),
    /// A thread was using the processor. Each *tick* stands for about the same amount of processor time.
    Tick(Task),
    MappedCode(Pid),
    /// Some findings were dropped.
    Gap,
}

/// All that has happened since it was last asked for.
#[derive(Default)]
pub struct News {
    pub changes: Vec<Change>,
    pub ticks: u32,
    /// The thread of the last tick.
    pub latest: Option<Task>,
}

enum Watcher {
    Reports(Reports),
    Polling(Poller),
}

pub struct Family {
    watcher: Watcher,
    /// This is why `/proc` is polled although perf events are allowed.
    pub failure_of_reports: Option<std::io::Error>,
    processes: HashMap<Pid, Process>,
    news: News,
}

#[derive(Default)]
pub struct Process {
    threads: HashMap<Tid, Thread>,
    generation: u64,
    pub space: Arc<Mutex<AddressSpace>>,
}

/// What earlier bursts have taught us about a thread.
#[derive(Default)]
pub struct Thread {
    /// These are all the signals that it was ever seen to block. It is `None` before its first burst.
    pub blocked: Option<SignalSet>,
    was_disturbed: bool,
    times_woken: u32,
    left_alone_until: Option<Instant>,
}

impl Thread {
    pub fn may_be_traced(&self) -> bool {
        !self.was_disturbed && self.left_alone_until.is_none_or(|until| Instant::now() >= until)
    }

    /// Where one ignored signal has come, more will. So the thread is left alone for twice as long after each.
    pub fn learn_from(&mut self, effects: &Effects) {
        const FIRST_REST: Duration = Duration::from_millis(250);
        const MOST_DOUBLINGS: u32 = 6;
        self.blocked = Some(effects.blocked);
        self.was_disturbed |= effects.was_disturbed;
        if effects.was_woken {
            self.left_alone_until = Some(Instant::now() + FIRST_REST * (1 << self.times_woken.min(MOST_DOUBLINGS)));
            self.times_woken += 1;
        }
    }
}

/// How to watch the family.
#[derive(Clone, Copy)]
pub struct Watching {
    pub may_use_perf_events: bool,
    /// The processor time from tick to tick.
    pub tick_period: Duration,
    /// The share of the time that polling may take.
    pub polling_share: f64,
}

impl Family {
    pub fn of(roots: &[Pid], watching: Watching) -> Self {
        let mut findings = Vec::new();
        let reports = watching.may_use_perf_events.then(|| Reports::open(roots, watching.tick_period, &mut findings));
        let (watcher, failure_of_reports) = match reports {
            Some(Ok(reports)) => (Watcher::Reports(reports), None),
            failed => {
                findings.clear();
                (Watcher::Polling(Poller::new(roots, watching, &mut findings)), failed.and_then(Result::err))
            }
        };
        let mut family = Self { watcher, failure_of_reports, processes: HashMap::default(), news: News::default() };
        family.absorb(findings);
        family
    }

    /// Follows one more process, which has become our child.
    pub fn adopt(&mut self, orphan: Pid) {
        if let Watcher::Polling(poller) = &mut self.watcher
            && !self.processes.contains_key(&orphan)
        {
            let mut findings = Vec::new();
            poller.follow(vec![orphan], &mut findings);
            self.absorb(findings);
        }
    }

    pub fn is_polled(&self) -> bool {
        matches!(self.watcher, Watcher::Polling(_))
    }

    pub fn take_news(&mut self) -> News {
        let mut findings = Vec::new();
        match &mut self.watcher {
            Watcher::Reports(reports) => reports.collect(&mut findings),
            Watcher::Polling(poller) => poller.poll(&mut findings),
        }
        self.absorb(findings);
        std::mem::take(&mut self.news)
    }

    /// The descriptors that become readable at a tick.
    pub fn tick_descriptors(&self) -> std::io::Result<Vec<OwnedFd>> {
        match &self.watcher {
            Watcher::Reports(reports) => reports.descriptors(),
            Watcher::Polling(_) => Ok(Vec::new()),
        }
    }

    /// When [`Self::take_news`] has polling to do.
    pub fn next_poll(&self) -> Option<Instant> {
        match &self.watcher {
            Watcher::Reports(_) => None,
            Watcher::Polling(poller) => Some(poller.next_poll()),
        }
    }

    /// The process's generation as of now.
    pub fn generation(&mut self, pid: Pid) -> Generation {
        let Watcher::Reports(reports) = &mut self.watcher else { return None };
        let mut findings = Vec::new();
        reports.collect(&mut findings);
        self.absorb(findings);
        self.processes.get(&pid).map(|process| process.generation)
    }

    pub fn processes(&self) -> impl Iterator<Item = Pid> {
        self.processes.keys().copied()
    }

    pub fn process(&mut self, pid: Pid) -> Option<&mut Process> {
        self.processes.get_mut(&pid)
    }

    pub fn thread(&mut self, task: Task) -> Option<&mut Thread> {
        self.process(task.pid)?.threads.get_mut(&task.tid)
    }

    fn absorb(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            match finding {
                Finding::Change(change) => self.apply(change),
                Finding::Tick(task) => {
                    // The report of its start may have been dropped.
                    self.processes.entry(task.pid).or_default().threads.entry(task.tid).or_default();
                    self.news.ticks += 1;
                    self.news.latest = Some(task);
                }
                Finding::MappedCode(pid) => self.process(pid).into_iter().for_each(|process| process.generation += 1),
                Finding::Gap => {
                    for (&pid, process) in &mut self.processes {
                        process.generation += 1;
                        process.threads.retain(|&tid, _| living_stat(Task { pid, tid }).is_some());
                    }
                    let ended = self.processes.extract_if(|_, process| process.threads.is_empty());
                    self.news.changes.extend(ended.map(|(pid, _)| Change::ProcessEnded(pid)));
                }
            }
        }
    }

    fn apply(&mut self, change: Change) {
        let mut ended_process = None;
        match change {
            Change::Started { task, .. } => {
                self.processes.entry(task.pid).or_default().threads.insert(task.tid, Thread::default());
            }
            Change::Executed { task, .. } => {
                // `exec` ends the other threads, and the one that called it takes the main thread's id.
                let process = self.processes.entry(task.pid).or_default();
                process.threads = HashMap::from_iter([(Task::main_thread(task.pid).tid, Thread::default())]);
                process.generation += 1;
            }
            Change::Ended { task, .. } => {
                // A thread that is watched twice ends twice.
                let Some(process) = self.process(task.pid) else { return };
                if process.threads.remove(&task.tid).is_none() {
                    return;
                }
                if process.threads.is_empty() {
                    self.processes.remove(&task.pid);
                    ended_process = Some(Change::ProcessEnded(task.pid));
                }
            }
            Change::Named { .. } | Change::ProcessEnded(_) => {}
        }
        self.news.changes.push(change);
        self.news.changes.extend(ended_process);
    }
}

fn living_stat(task: Task) -> Option<Stat> {
    procfs::stat(task).filter(|stat| stat.state != State::Dead)
}

/// Tells of a thread that was already running when we found it.
fn introduce(task: Task, stat: &Stat, findings: &mut Vec<Finding>) {
    let parent = if task.is_main_thread() { stat.parent } else { task.pid };
    findings.push(Finding::Change(Change::Started { task, parent }));
    findings.push(Finding::Change(Change::Named { task, name: stat.name.clone() }));
}
