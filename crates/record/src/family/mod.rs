//! Follows the recorded processes, their threads and their descendants, and learns which threads use the processor.
//!
//! Perf events report all that as it happens ([`reports`]). Where they are forbidden, `/proc` is polled ([`polling`]).
//! Events that are off report nothing, so a [`survey`] then looks for what has changed.

mod lessons;
mod polling;
mod reports;
mod survey;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::ids::{Pid, Task, Tid};
use crate::linux::procfs::{self, Stat, State, Usage};
use crate::space::{AddressSpace, Generation};
use crate::stop::Effects;
use lessons::Lessons;
use polling::Poller;
use reports::Reports;
pub use survey::Survey;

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
    /// A thread was already running when we looked, and may be known.
    Running(Task, Stat),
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
    /// Whether events have been off since the last look for changes.
    has_rested: bool,
    /// This was the id last given to a thread at that look.
    newest_thread: Option<Tid>,
    /// Whether a thread has ended since the last survey.
    has_lost_threads: bool,
    /// This is what the threads had done before the recording.
    pub history: Survey,
}

#[derive(Default)]
pub struct Process {
    threads: HashMap<Tid, Thread>,
    generation: u64,
    /// Whether it may have mapped code or called `exec` unreported.
    is_stale: bool,
    peers: Option<Peers>,
    pub space: Arc<Mutex<AddressSpace>>,
    pub lessons: Lessons,
}

#[derive(Default)]
pub struct Thread {
    /// Whether one of its calls has failed or was cut short because of us.
    pub was_disturbed: bool,
    /// This is as of the last survey.
    usage: Usage,
}

/// Threads that can stand in for each other, as in a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    /// The threads of a process, but for its main thread.
    Threads(Pid),
    /// The main threads of those children of a process that run the program with this device and inode.
    Processes { parent: Pid, program: (u64, u64) },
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
        let mut family = Self {
            watcher,
            failure_of_reports,
            processes: HashMap::default(),
            news: News::default(),
            has_rested: false,
            newest_thread: None,
            has_lost_threads: false,
            history: Survey::default(),
        };
        family.absorb(findings);
        family.history = family.survey();
        family
    }

    /// Follows one more process, which has become our child.
    pub fn adopt(&mut self, orphan: Pid) {
        if self.processes.contains_key(&orphan) {
            return;
        }
        let mut findings = Vec::new();
        match &mut self.watcher {
            Watcher::Polling(poller) => poller.follow(vec![orphan], &mut findings),
            Watcher::Reports(_) => findings.extend(threads_and_descendants(&[orphan]).into_iter().filter_map(find)),
        }
        self.absorb(findings);
    }

    /// The number of clocks that were opened, without those that new threads have inherited.
    pub fn clock_count(&self) -> usize {
        match &self.watcher {
            Watcher::Reports(reports) => reports.clock_count(),
            Watcher::Polling(_) => 0,
        }
    }

    pub fn switch_clocks(&mut self, on: bool) {
        self.change_clocks(|reports, _| reports.switch_clocks(on));
    }

    pub fn close_clocks(&mut self) {
        self.change_clocks(|reports, _| reports.close_clocks());
    }

    /// Gives all threads new clocks, which are on. Those that cannot be given any go without until the next time.
    pub fn open_clocks(&mut self, period: Duration) {
        let roots = Vec::from_iter(self.processes());
        self.change_clocks(|reports, findings| {
            reports.close_clocks();
            let _ = reports.open_clocks(&roots, period, findings);
        });
    }

    /// Ticks that come while only some of the clocks are on would favour those threads, and are dropped.
    fn change_clocks(&mut self, change: impl FnOnce(&mut Reports, &mut Vec<Finding>)) {
        let Watcher::Reports(reports) = &mut self.watcher else { return };
        let mut findings = Vec::new();
        change(reports, &mut findings);
        reports.collect(&mut findings);
        findings.retain(|finding| !matches!(finding, Finding::Tick(_)));
        self.absorb(findings);
        self.has_rested = true;
        self.processes.values_mut().for_each(|process| process.is_stale = true);
    }

    /// Finds the threads that have started or ended unreported.
    fn look_for_changes(&mut self) {
        self.has_rested = matches!(&self.watcher, Watcher::Reports(reports) if !reports.are_on());
        let newest_thread = procfs::newest_thread();
        if newest_thread.is_none() || std::mem::replace(&mut self.newest_thread, newest_thread) != newest_thread {
            let mut tasks = threads_and_descendants(&Vec::from_iter(self.processes()));
            tasks.retain(|&task| self.thread(task).is_none());
            self.absorb(tasks.into_iter().filter_map(find).collect());
        }
        self.forget_ended_threads();
    }

    fn forget_ended_threads(&mut self) {
        for (&pid, process) in &mut self.processes {
            let ended = process.threads.extract_if(|&tid, _| living_stat(Task { pid, tid }).is_none());
            self.has_lost_threads |= ended.count() > 0;
        }
        let ended = self.processes.extract_if(|_, process| process.threads.is_empty());
        self.news.changes.extend(ended.map(|(pid, _)| Change::ProcessEnded(pid)));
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

    /// The process's generation at the start of a burst, which must not rely on what was read before a rest.
    pub fn fresh_generation(&mut self, pid: Pid) -> Generation {
        if let Some(process) = self.process(pid).filter(|process| process.is_stale) {
            process.is_stale = false;
            process.generation += 1;
        }
        self.generation(pid)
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

    pub fn learn_from(&mut self, task: Task, effects: &Effects) {
        let Some(process) = self.process(task.pid) else { return };
        process.lessons.learn_from(effects);
        if let Some(thread) = process.threads.get_mut(&task.tid) {
            thread.was_disturbed |= effects.was_disturbed;
        }
    }

    /// This is `None` for a process that has ended.
    pub fn peers(&mut self, task: Task) -> Option<Peers> {
        if !task.is_main_thread() {
            return Some(Peers::Threads(task.pid));
        }
        let process = self.process(task.pid)?;
        if process.peers.is_none() || process.is_stale {
            let found = procfs::stat(task).zip(procfs::program(task));
            process.peers = found.map(|(stat, program)| Peers::Processes { parent: stat.parent, program });
        }
        process.peers
    }

    fn absorb(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            match finding {
                Finding::Change(change) => self.apply(change),
                Finding::Running(task, _) if self.thread(task).is_some() => {}
                Finding::Running(task, stat) => {
                    let parent = if task.is_main_thread() { stat.parent } else { task.pid };
                    self.apply(Change::Started { task, parent });
                    self.apply(Change::Named { task, name: stat.name });
                }
                Finding::Tick(task) => {
                    // The report of its start may have been dropped.
                    self.processes.entry(task.pid).or_default().threads.entry(task.tid).or_default();
                    self.news.ticks += 1;
                    self.news.latest = Some(task);
                }
                Finding::MappedCode(pid) => self.process(pid).into_iter().for_each(|process| process.generation += 1),
                Finding::Gap => {
                    self.processes.values_mut().for_each(|process| process.generation += 1);
                    self.forget_ended_threads();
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
                let main_thread = Task::main_thread(task.pid).tid;
                let usage = process.threads.get(&main_thread).map(|thread| thread.usage).unwrap_or_default();
                process.threads = HashMap::from_iter([(main_thread, Thread { usage, ..Thread::default() })]);
                process.generation += 1;
                process.peers = None;
                process.lessons = Lessons::default();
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
                self.has_lost_threads = true;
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

fn find(task: Task) -> Option<Finding> {
    living_stat(task).map(|stat| Finding::Running(task, stat))
}

/// Whether a process is one of this recorder's two, which are descendants when a shell is recorded from within.
fn is_ours(pid: Pid) -> bool {
    [std::process::id(), std::os::unix::process::parent_id()].contains(&(pid.0 as u32))
}

fn threads_and_descendants(roots: &[Pid]) -> Vec<Task> {
    let mut tasks = Vec::new();
    let mut visited = HashSet::default();
    let mut processes = roots.to_vec();
    while let Some(pid) = processes.pop() {
        if is_ours(pid) || !visited.insert(pid) {
            continue;
        }
        for task in procfs::threads(pid) {
            tasks.push(task);
            processes.extend(procfs::children(task).unwrap_or_default());
        }
    }
    tasks
}
