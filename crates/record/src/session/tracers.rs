//! The recorder's threads that take bursts, one each.
//!
//! Mostly there is one at a time. There are more while some wait for threads that have gone to sleep.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::retries::Turn;
use crate::burst::{Attempt, Sampler};
use crate::ids::Task;
use crate::linux::alarm;
use crate::linux::poll::{self, Doorbell};

const MOST_TRACERS: usize = 64;
const STACK_BYTES: usize = 512 << 10;

pub struct Tracers {
    sampler: Arc<Sampler>,
    /// A tracer rings this when it is done.
    doorbell: Arc<Doorbell>,
    running: Vec<Tracer>,
}

struct Tracer {
    turn: Turn,
    is_done: Arc<AtomicBool>,
    thread: JoinHandle<Attempt>,
}

pub struct Finished {
    pub turn: Turn,
    pub attempt: Attempt,
}

impl Tracers {
    pub fn new(sampler: Arc<Sampler>) -> io::Result<Self> {
        Ok(Self { sampler, doorbell: Arc::new(Doorbell::new()?), running: Vec::new() })
    }

    /// The turn of the burst that a thread is in.
    pub fn turn_of(&mut self, task: Task) -> Option<&mut Turn> {
        self.running.iter_mut().map(|tracer| &mut tracer.turn).find(|turn| turn.task == task)
    }

    /// A main thread's tracer traces the other threads of its process too.
    pub fn can_take(&self, task: Task) -> bool {
        let is_in_the_way = |tracer: &Tracer| [task, Task::main_thread(task.pid)].contains(&tracer.turn.task);
        self.running.len() < MOST_TRACERS && !self.running.iter().any(is_in_the_way)
    }

    pub fn start(&mut self, turn: Turn) -> io::Result<()> {
        let sampler = self.sampler.clone();
        let doorbell = self.doorbell.clone();
        let is_done = Arc::new(AtomicBool::new(false));
        let done_flag = is_done.clone();
        let take_burst = move || {
            let attempt = sampler.take_burst(turn.task, turn.misses);
            done_flag.store(true, Ordering::Release);
            doorbell.ring();
            attempt
        };
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(take_burst)?;
        self.running.push(Tracer { turn, is_done, thread });
        Ok(())
    }

    pub fn take_finished(&mut self) -> Vec<Finished> {
        if self.running.is_empty() {
            return Vec::new();
        }
        self.doorbell.silence();
        let is_over = |tracer: &mut Tracer| tracer.is_done.load(Ordering::Acquire) || tracer.thread.is_finished();
        let join = |tracer: Tracer| {
            let attempt = tracer.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Finished { turn: tracer.turn, attempt }
        };
        self.running.extract_if(.., is_over).map(join).collect()
    }

    /// Ends all bursts as soon as they can, so that no thread is left waiting for us.
    pub fn finish_all(&mut self) -> Vec<Finished> {
        self.sampler.is_ending.store(true, Ordering::Relaxed);
        let mut finished = self.take_finished();
        while !self.running.is_empty() {
            self.running.iter().for_each(|tracer| alarm::interrupt(&tracer.thread));
            poll::until_readable(&[self.doorbell.as_fd()], Duration::from_millis(5));
            finished.extend(self.take_finished());
        }
        self.sampler.is_ending.store(false, Ordering::Relaxed);
        finished
    }
}

impl AsFd for Tracers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }
}
