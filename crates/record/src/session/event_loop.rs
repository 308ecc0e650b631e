//! The main loop: follows the family, starts bursts at the chosen ticks, and passes their samples on.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::Job;
use super::overhead::Overhead;
use super::pace::Pace;
use super::prices::Prices;
use super::retries::{Retries, Turn};
use super::stability::Stability;
use super::statistics::Statistics;
use super::tracers::{Finished, Tracers};
use super::watch::Watch;
use super::weights::Weights;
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
    pub prices: Prices,
}

pub struct Recording<'a> {
    settings: &'a Settings,
    sampler: Arc<Sampler>,
    tracers: Tracers,
    tick_descriptors: Vec<OwnedFd>,
    feed: Feed,
    /// Nothing more is given to the feed once this is set.
    closed: Option<Closed>,
    watch: Watch,
    pace: Pace,
    retries: Retries,
    durations: Weights,
    overhead: Overhead,
    stability: Option<Stability>,
    statistics: Statistics,
    /// The pace and the overhead are up to date as of this moment, and this much of our processor time.
    accounted_until: Instant,
    accounted_work: Duration,
}

impl<'a> Recording<'a> {
    pub fn new(setup: Setup<'a>) -> Result<Self, Error> {
        let Setup { settings, method, family, sink, tick_period, prices } = setup;
        let share = settings.overhead_percent / 100.0;
        let tick_descriptors = family.tick_descriptors().map_err(Error::out_of_resources)?;
        let watch = Watch::new(share, prices, tick_period, &family.history);
        let sampler = Arc::new(Sampler::new(family, method, settings.call_stacks.then_some(settings.call_graph))?);
        Ok(Self {
            settings,
            tracers: Tracers::new(sampler.clone()).map_err(Error::out_of_resources)?,
            sampler,
            tick_descriptors,
            feed: Feed::new(sink),
            closed: None,
            watch,
            pace: Pace::new(share, tick_period, fastrand::Rng::new()),
            retries: Retries::default(),
            durations: Weights::default(),
            overhead: Overhead::new(prices),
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
            if let Some(task) = latest_tick.filter(|_| !job.is_suspended) {
                self.offer_burst(task);
            }
            if self.watch.has_rests() && job.has_running_command() {
                job.adopt_orphans();
            }
            self.watch.advance(&mut self.sampler.family(), &mut self.overhead, self.pace.is_deep_in_debt());
            self.sleep(job, deadline);
        }
        let finished = self.tracers.finish_all();
        self.take_in(finished);
        self.catch_up(job);
        self.watch.survey(&mut self.sampler.family(), &mut self.overhead);
        self.finish(job, start.elapsed())
    }

    fn is_over(&self, job: &Job) -> bool {
        let is_stable = self.stability.as_ref().is_some_and(Stability::is_reached);
        if job.is_told_to_quit || job.is_abandoned() || self.closed.is_some() || is_stable {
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
        self.overhead.add_work(work - std::mem::replace(&mut self.accounted_work, work), self.watch.load().processors);
        let elapsed = now - std::mem::replace(&mut self.accounted_until, now);
        let ticked = self.watch.add_ticks(ticks);
        self.pace.advance(elapsed, &self.watch.load(), ticked, self.overhead.take_growth());
    }

    fn offer_burst(&mut self, task: Task) {
        let is_free = self.tracers.can_take(task);
        let new_weight = self.pace.take_turn();
        let may_retry = is_free && !self.pace.is_deep_in_debt() && self.retries.are_waiting();
        if new_weight.is_none() && !may_retry {
            return;
        }
        self.statistics.chosen_weight += new_weight.unwrap_or(0.0);
        let Some(peers) = self.sampler.family().peers(task) else {
            self.statistics.missed_weight += new_weight.unwrap_or(0.0);
            return;
        };
        let new_turn = new_weight.map(|weight| Turn { task, peers, misses: 0, weight });
        let Some(turn) = new_turn.or_else(|| self.retries.take_turn(task, peers)) else { return };
        if let Some(under_way) = self.tracers.turn_of(task) {
            // Giving the turn to a peer would favour the threads that are seldom in a burst.
            under_way.weight += turn.weight;
        } else if !is_free {
            self.retries.put_off(turn);
        } else if self.tracers.start(turn).is_err() {
            self.statistics.add_refusal(Refusal::OutOfResources, turn.weight);
        }
    }

    fn take_in(&mut self, finished: Vec<Finished>) {
        for Finished { turn, attempt } in finished {
            if attempt.has_missed() {
                self.retries.add_miss(turn);
            }
            self.sampler.family().learn_from(turn.task, &attempt.effects);
            self.statistics.add_attempt(&attempt, turn.weight);
            self.overhead.add_attempt(&attempt, self.watch.load().processors);
            if let Some(burst) = attempt.burst {
                // Every turn stands for the same processor time, in which quick code runs more often than slow code.
                let weight = turn.weight / self.durations.ratio_to_usual(burst.duration.into());
                self.pass_on(|feed| feed.add_burst(&burst, weight));
                if let Some(stability) = &mut self.stability {
                    stability.add_burst(&burst, weight);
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

    fn sleep(&mut self, job: &mut Job, deadline: Option<Instant>) {
        // Waking at each tick would cost the program too.
        let is_turn_far = !self.retries.are_waiting() || self.pace.is_deep_in_debt();
        let nap = Some(self.pace.nap().mul_f64(self.watch.duty()))
            .filter(|&nap| is_turn_far && nap > self.watch.tick_period() && self.watch.expects_ticks());
        let mut descriptors = vec![self.tracers.as_fd()];
        let wake = self.sampler.family().next_poll().or(nap.map(|nap| Instant::now() + nap));
        if wake.is_none() {
            descriptors.extend(self.tick_descriptors.iter().map(AsFd::as_fd));
        }
        job.sleep(&descriptors, wake.into_iter().chain(deadline).chain([self.watch.next_step()]).min());
    }

    fn finish(mut self, job: &Job, elapsed: Duration) -> Result<Summary, Error> {
        if job.is_abandoned() {
            return Err(Error::new("the recorder was killed"));
        }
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
        self.statistics.missed_weight += self.retries.lost_weight;
        let cost = self.overhead.total();
        let mut summary = Summary {
            samples: self.feed.samples,
            branches: self.feed.branches,
            elapsed,
            overhead: Duration::from_secs_f64(cost.lost_time),
            processor_time: self.watch.processor_time,
            added_processor_time: Duration::from_secs_f64(cost.processor_time),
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
        if !job.has_running_command()
            && !self.outlasts_command()
            && let Some(survivor) = family.processes().filter(|&pid| procfs::living_thread(pid).is_some()).min()
        {
            notes.push(format!(
                "the command left processes running, such as {}; to go on recording a daemon, give a duration",
                survivor.0
            ));
        }
        notes
    }
}
