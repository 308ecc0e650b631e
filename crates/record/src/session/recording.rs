//! The main loop: follows the family, starts bursts at the chosen ticks, and passes their samples on.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::Job;
use super::overhead::Overhead;
use super::pace::Pace;
use super::retries::{Retries, Turn};
use super::stability::Stability;
use super::statistics::Statistics;
use super::tracers::{Finished, Tracers};
use crate::burst::{Refusal, Sampler};
use crate::family::{Family, News};
use crate::ids::Task;
use crate::linux::{clock, procfs};
use crate::sink::{Closed, Feed, Sink};
use crate::stop::Method;
use crate::{Error, Settings, Summary, Target};

pub struct Setup<'a> {
    pub settings: &'a Settings,
    pub method: Method,
    pub family: Family,
    pub sink: Box<dyn Sink>,
    pub tick_period: Duration,
}

pub struct Recording<'a> {
    settings: &'a Settings,
    sampler: Arc<Sampler>,
    tracers: Tracers,
    tick_descriptors: Vec<OwnedFd>,
    feed: Feed,
    /// Nothing more is given to the feed once this is set.
    closed: Option<Closed>,
    pace: Pace,
    retries: Retries,
    overhead: Overhead,
    stability: Option<Stability>,
    statistics: Statistics,
    /// The pace and the overhead are up to date as of this moment, and this much of our processor time.
    accounted_until: Instant,
    accounted_work: Duration,
}

impl<'a> Recording<'a> {
    pub fn new(setup: Setup<'a>) -> Result<Self, Error> {
        let Setup { settings, method, family, sink, tick_period } = setup;
        let tick_descriptors = family.tick_descriptors().map_err(Error::out_of_resources)?;
        let sampler = Arc::new(Sampler::new(family, method, settings.call_stacks.then_some(settings.call_graph))?);
        Ok(Self {
            settings,
            tracers: Tracers::new(sampler.clone()).map_err(Error::out_of_resources)?,
            sampler,
            tick_descriptors,
            feed: Feed::new(sink),
            closed: None,
            pace: Pace::new(settings.overhead_percent / 100.0, tick_period, fastrand::Rng::new()),
            retries: Retries::default(),
            overhead: Overhead::default(),
            stability: settings.until_stable.then(Stability::default),
            statistics: Statistics::default(),
            accounted_until: Instant::now(),
            accounted_work: clock::own_processor_time(),
        })
    }

    pub fn run(mut self, job: &mut Job) -> Result<Summary, Error> {
        let start = Instant::now();
        let deadline = self.settings.duration.and_then(|duration| start.checked_add(duration));
        loop {
            let finished = self.tracers.take_finished();
            self.take_in(finished);
            let latest_tick = self.catch_up(job);
            if self.is_over(job) || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            if job.is_suspension_due() {
                self.suspend(job);
            } else if let Some(task) = latest_tick {
                self.offer_burst(task);
            }
            self.sleep(job, deadline);
        }
        let finished = self.tracers.finish_all();
        self.take_in(finished);
        self.catch_up(job);
        self.finish(job, start.elapsed())
    }

    fn is_over(&self, job: &Job) -> bool {
        if job.is_told_to_quit || self.closed.is_some() || self.stability.as_ref().is_some_and(Stability::is_reached) {
            return true;
        }
        !job.has_running_command() && (!self.outlasts_command() || self.sampler.family().processes().next().is_none())
    }

    /// A command may leave a daemon behind that never ends, so we go on without it only if something else will end us.
    fn outlasts_command(&self) -> bool {
        let settings = self.settings;
        !matches!(settings.target, Target::Command(_)) || settings.duration.is_some() || settings.until_stable
    }

    /// Passes on the family's changes, and accounts for the time since the last call. Returns the latest tick's thread.
    fn catch_up(&mut self, job: &Job) -> Option<Task> {
        let mut family = self.sampler.family();
        for orphan in job.orphans() {
            family.adopt(orphan);
        }
        let News { changes, ticks, latest } = family.take_news();
        if !family.is_polled() {
            self.overhead.add_ticks(ticks);
        }
        drop(family);
        self.statistics.ticks += u64::from(ticks);
        self.account(ticks);
        for change in &changes {
            self.pass_on(|feed| feed.add_change(change));
        }
        latest
    }

    fn account(&mut self, ticks: u32) {
        let now = Instant::now();
        let work = clock::own_processor_time();
        self.overhead.add_work(work - std::mem::replace(&mut self.accounted_work, work));
        let elapsed = now - std::mem::replace(&mut self.accounted_until, now);
        self.pace.advance(elapsed, ticks, self.overhead.take_growth());
    }

    fn offer_burst(&mut self, task: Task) {
        let is_free = self.tracers.can_take(task);
        let turn = if let Some(weight) = self.pace.take_turn() {
            Some(Turn { task, misses: 0, weight })
        } else if is_free && !self.pace.is_deep_in_debt() {
            self.retries.take_turn(task)
        } else {
            None
        };
        // A turn that a thread may not use is lost. Giving it to another would give that one more than its share.
        let Some(turn) =
            turn.filter(|_| self.sampler.family().thread(task).is_none_or(|thread| thread.may_be_traced()))
        else {
            return;
        };
        if !is_free {
            self.retries.add_miss(turn);
        } else if self.tracers.start(turn).is_err() {
            self.statistics.add_refusal(Refusal::OutOfResources);
        }
    }

    fn take_in(&mut self, finished: Vec<Finished>) {
        for Finished { turn, attempt } in finished {
            let task = turn.task;
            if attempt.has_missed() {
                self.retries.add_miss(turn);
            }
            if attempt.refusal.is_none()
                && let Some(thread) = self.sampler.family().thread(task)
            {
                thread.learn_from(&attempt.effects);
            }
            self.statistics.add_attempt(&attempt);
            self.overhead.add_attempt(&attempt);
            if let Some(burst) = attempt.burst {
                self.pass_on(|feed| feed.add_burst(&burst, turn.weight));
                if let Some(stability) = &mut self.stability {
                    stability.add_burst(&burst, turn.weight);
                }
                self.sampler.recycle(burst);
            }
            self.account(0);
            if turn.misses == 0 {
                self.pace.note_turn();
            }
        }
    }

    fn pass_on(&mut self, add: impl FnOnce(&mut Feed) -> Result<(), Closed>) {
        if self.closed.is_none() {
            self.closed = add(&mut self.feed).err();
        }
    }

    /// Time in which the whole job is suspended earns no allowance.
    fn suspend(&mut self, job: &mut Job) {
        let finished = self.tracers.finish_all();
        self.take_in(finished);
        job.suspend();
        self.accounted_until = Instant::now();
    }

    fn sleep(&mut self, job: &mut Job, deadline: Option<Instant>) {
        let now = Instant::now();
        let nap = self.pace.nap().filter(|_| !self.retries.are_waiting() || self.pace.is_deep_in_debt());
        let mut descriptors = vec![self.tracers.as_fd()];
        let wake = match (self.sampler.family().next_poll(), nap) {
            (Some(next_poll), _) => Some(next_poll),
            (None, Some(nap)) => Some(now + nap),
            (None, None) => {
                descriptors.extend(self.tick_descriptors.iter().map(AsFd::as_fd));
                None
            }
        };
        let earliest = wake.into_iter().chain(deadline).min();
        job.sleep(&descriptors, earliest.map_or(Duration::MAX, |earliest| earliest.saturating_duration_since(now)));
    }

    fn finish(mut self, job: &Job, elapsed: Duration) -> Result<Summary, Error> {
        match self.closed.take() {
            Some(Closed::Failed(error)) => return Err(error),
            Some(Closed::Full) => self.statistics.notes.push("the recording ended at its size limit".into()),
            None => {}
        }
        let notes = self.notes_on_family(job);
        self.statistics.notes.extend(notes);
        if let Some(stability) = self.stability.as_ref().filter(|stability| !stability.is_reached()) {
            let how_far = if stability.latest.is_some() {
                "before it was stable"
            } else {
                "before its stability could be measured"
            };
            self.statistics
                .notes
                .push(format!("the recording ended {how_far}; record for longer, or allow more overhead"));
        }
        let mut summary = Summary {
            samples: self.feed.samples,
            branches: self.feed.branches,
            elapsed,
            overhead: self.overhead.total(),
            stability: self.stability.and_then(|stability| stability.latest),
            ..Summary::default()
        };
        self.feed.finish()?;
        self.statistics.complete(&mut summary);
        Ok(summary)
    }

    fn notes_on_family(&self, job: &Job) -> Vec<String> {
        let mut notes = Vec::new();
        let family = self.sampler.family();
        if let Some(error) = &family.failure_of_reports {
            notes.push(format!(
                "the threads could not all be given perf events ({error}), so /proc was polled, which gives fewer \
                 samples and misses short-lived processes; check `ulimit -Hn` and `ulimit -l`"
            ));
        }
        if family.is_polled() && procfs::children(Task::ours()).is_none() {
            notes.push("this kernel lacks CONFIG_PROC_CHILDREN, so child processes were not followed".into());
        }
        let is_alive = |task| procfs::stat(task).is_some_and(|stat| !stat.is_ending);
        if !job.has_running_command()
            && !self.outlasts_command()
            && let Some(survivor) = family.processes().filter(|&pid| procfs::threads(pid).any(is_alive)).min()
        {
            notes.push(format!(
                "the command left processes running, such as {}; to go on recording a daemon, give a duration",
                survivor.0
            ));
        }
        notes
    }
}
