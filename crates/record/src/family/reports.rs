//! Watches the family through perf events.
//!
//! Each thread gets a clock for each processor, which new threads and processes inherit. The clocks tick only in user
//! mode, and they also report starts, ends, names and mappings. All those of one processor share a ring buffer.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use foldhash::HashSet;
use profgen_perf_format::attribute::{Attribute, flag};
use profgen_perf_format::record::{kind, misc};

use super::{Change, Finding, living_stat, threads_and_descendants};
use crate::ids::{Pid, Task, Tid};
use crate::linux::perf_event::{self, PerfEvent, Record, RingBuffer};
use crate::linux::resources;

/// An ordinary user may lock 512 KiB for each processor, for all their recorders together.
const RING_BYTES: usize = 64 << 10;
/// A thread that starts during one search for threads is found by the next, unless it has inherited the clocks.
const MOST_SEARCHES: usize = 4;

pub struct Reports {
    rings: Vec<ProcessorRing>,
    clocks: Vec<PerfEvent>,
    are_on: bool,
}

struct ProcessorRing {
    processor: u32,
    /// This event is on ourselves and never counts. One on a recorded thread would hang up when that ends.
    owner: PerfEvent,
    buffer: RingBuffer,
}

impl Reports {
    pub fn open(roots: &[Pid], tick_period: Duration, findings: &mut Vec<Finding>) -> io::Result<Self> {
        resources::allow_many_open_files();
        let mut reports = Self { rings: open_rings()?, clocks: Vec::new(), are_on: false };
        reports.open_clocks(roots, tick_period, findings).map(|()| reports)
    }

    pub fn clock_count(&self) -> usize {
        self.clocks.len()
    }

    pub fn are_on(&self) -> bool {
        self.are_on
    }

    /// This switches the clocks that were inherited too. Each keeps the rest of its period.
    pub fn switch_clocks(&mut self, on: bool) {
        self.are_on = on;
        for clock in &self.clocks {
            // These requests cannot fail.
            let _ = if on { clock.enable() } else { clock.disable() };
        }
    }

    pub fn close_clocks(&mut self) {
        self.are_on = false;
        self.clocks.clear();
    }

    pub fn open_clocks(&mut self, roots: &[Pid], tick_period: Duration, findings: &mut Vec<Finding>) -> io::Result<()> {
        self.are_on = true;
        let mut attribute = perf_event::user_mode_clock(tick_period);
        attribute.flags |= flag::INHERIT | flag::SAMPLE_ID_ALL | flag::TASK | flag::COMM | flag::COMM_EXEC | flag::MMAP;

        let mut watched = HashSet::default();
        for _ in 0..MOST_SEARCHES {
            let tasks = threads_and_descendants(roots);
            self.collect(findings);
            for finding in findings.iter() {
                if let Finding::Change(Change::Started { task, .. }) = finding {
                    watched.insert(*task);
                }
            }
            let mut unwatched: Vec<Task> = tasks.into_iter().filter(|&task| watched.insert(task)).collect();
            if unwatched.is_empty() {
                break;
            }
            // The first clocks are some way into their periods by the time that the last are open.
            fastrand::shuffle(&mut unwatched);
            for task in unwatched {
                self.watch(task, &attribute, findings)?;
            }
        }
        Ok(())
    }

    fn watch(&mut self, task: Task, attribute: &Attribute, findings: &mut Vec<Finding>) -> io::Result<()> {
        let Some(stat) = living_stat(task).filter(|stat| !stat.is_recorders()) else { return Ok(()) };
        for ring in &self.rings {
            match PerfEvent::open(attribute, task.tid, Some(ring.processor)) {
                Ok(clock) => {
                    clock.write_to(&ring.owner)?;
                    self.clocks.push(clock);
                }
                // The thread has ended, or it is a descendant with more rights than we have.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EACCES)) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        // A thread that ended before its clocks had their buffers has reported nothing.
        if living_stat(task).is_some() {
            findings.push(Finding::Running(task, stat));
        }
        Ok(())
    }

    pub fn descriptors(&self) -> io::Result<Vec<OwnedFd>> {
        self.rings.iter().map(|ring| ring.owner.as_fd().try_clone_to_owned()).collect()
    }

    /// Appends what has been reported since the last call, in order of time.
    pub fn collect(&mut self, findings: &mut Vec<Finding>) {
        let mut timed = Vec::new();
        for ring in &mut self.rings {
            ring.buffer.drain(|record| timed.extend(record.time().zip(parse(&record))));
        }
        timed.sort_by_key(|(time, _)| *time);
        findings.extend(timed.into_iter().map(|(_, finding)| finding));
    }
}

fn open_rings() -> io::Result<Vec<ProcessorRing>> {
    let mut attribute = perf_event::user_mode_clock(Duration::from_secs(1));
    attribute.flags |= flag::DISABLED;
    let mut rings = Vec::new();
    for processor in 0..resources::processor_count() {
        match PerfEvent::open(&attribute, Task::ours().tid, Some(processor)) {
            Ok(owner) => rings.push(ProcessorRing { processor, buffer: RingBuffer::of(&owner, RING_BYTES)?, owner }),
            // The processor is switched off.
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(rings)
}

fn parse(record: &Record) -> Option<Finding> {
    let pid = Pid(record.id_at(0)?);
    let second_id = record.id_at(4)?;
    let task = Task { pid, tid: Tid(second_id) };
    Some(match record.kind {
        kind::SAMPLE => Finding::Tick(task),
        kind::MMAP => Finding::MappedCode(pid),
        kind::LOST => Finding::Gap,
        kind::COMM => {
            let name = record.body[8..].split(|&byte| byte == 0).next()?.to_vec();
            let is_exec = record.misc & misc::COMM_EXEC != 0;
            Finding::Change(if is_exec { Change::Executed { task, name } } else { Change::Named { task, name } })
        }
        kind::FORK | kind::EXIT => {
            // Here the second id is the parent's, and the thread's comes after it.
            let task = Task { pid, tid: Tid(record.id_at(8)?) };
            let parent = Pid(second_id);
            let is_start = record.kind == kind::FORK;
            Finding::Change(if is_start { Change::Started { task, parent } } else { Change::Ended { task, parent } })
        }
        _ => return None,
    })
}
