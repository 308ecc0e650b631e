//! One recording from start to finish.

mod average;
mod pace;
mod sampler;
mod stops;
mod tally;

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use crate::ids::{Pid, Task};
use crate::output::PerfData;
use crate::process::family::Family;
use crate::process::procfs::{self, State};
use crate::process::signals::{Notice, Signals};
use crate::process::small_pages::SmallPages;
use crate::process::{launch, permission};
use crate::{Error, Settings, Summary, Target};
use pace::Pace;
use sampler::Sampler;
use stops::Stops;

/// How long a command has to end after the recorder was told to, as the signal may have gone to both.
const GRACE: Duration = Duration::from_secs(1);
/// The longest that we go without checking on the command.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub fn run(settings: &Settings) -> Result<Summary, Error> {
    let signals = Signals::take();
    permission::check_tracing()?;
    let output = PerfData::create(&settings.output, settings.call_stacks)?;
    let (root, child) = match &settings.target {
        Target::Process(id) => (permission::check_process(*id)?, None),
        Target::Command(words) => launch::launch(words, signals.inherited).map(|child| (Pid(child.id() as i32), Some(child)))?,
    };
    let _small_pages = SmallPages::only();
    let mut job = Job { signals, root, child, exit_status: None, told_to_quit: false, suspension: None };
    // When a thread ends, the kernel lets go of whatever it still traces, even a thread that never stopped for it.
    let recorded = std::thread::scope(|scope| scope.spawn(|| record(settings, &mut job, output)).join());
    let recorded = recorded.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    job.wait_for_command();
    recorded.map(|summary| Summary { exit_status: job.exit_status, ..summary })
}

fn record(settings: &Settings, job: &mut Job, output: PerfData) -> Result<Summary, Error> {
    let start = Instant::now();
    let deadline = settings.duration.and_then(|duration| start.checked_add(duration));
    let mut family = Family::of(job.root);
    let mut sampler = Sampler::new(output, settings.call_stacks);
    let mut stops = Stops::new(job.child.is_some().then_some(job.root));
    let mut pace = Pace::new(settings.overhead_percent / 100.0);

    while !(job.told_to_quit || sampler.has_failed() || deadline.is_some_and(|deadline| Instant::now() >= deadline)) {
        if stops.is_ready_for_more() && pace.is_due() {
            pace.tick(stops.take_usage());
            stops.choose(family.survey());
            family.events.drain(..).for_each(|event| sampler.note(&event));
        }
        stops.advance(&mut sampler);
        // Waiting for a traced child would consume its stops.
        if !stops.involves(Task::main_thread(job.root)) && (job.command_has_ended() || job.child.is_none() && family.is_extinct()) {
            break;
        }
        if job.suspension_is_due() {
            stops.settle(&mut sampler, job);
            pace.stand_still_during(|| job.suspend());
        }
        let wake = stops.next_check().unwrap_or(pace.next_tick());
        job.listen(deadline.map_or(wake, |deadline| deadline.min(wake)));
    }
    stops.settle(&mut sampler, job);
    // Only for the records of those that have ended.
    let _ = family.survey();
    family.events.drain(..).for_each(|event| sampler.note(&event));
    pace.tick(stops.take_usage());
    Ok(Summary { elapsed: start.elapsed(), overhead: pace.spent(), ..sampler.finish()? })
}

/// The recorder's part in job control: it should look to a shell as the command alone would.
struct Job {
    signals: Signals,
    root: Pid,
    /// The root process, if we started it.
    child: Option<Child>,
    exit_status: Option<ExitStatus>,
    told_to_quit: bool,
    /// A suspending signal that has yet to take effect.
    suspension: Option<i32>,
}

impl Job {
    /// Sleeps until a signal comes, or `until`.
    fn listen(&mut self, until: Instant) {
        match self.signals.wait(until.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP)) {
            // The command got this one too, and decides what it means.
            Some(Notice::Quit { from_keyboard: true }) if self.child.is_some() => {}
            Some(Notice::Quit { .. }) => self.told_to_quit = true,
            Some(Notice::Suspend(signal)) => self.suspension = Some(signal),
            Some(Notice::Resume) => self.suspension = None,
            Some(Notice::Child) | None => {}
        }
    }

    /// The command may ignore Ctrl-Z, or tidy the terminal first, so we stop only once it has.
    fn suspension_is_due(&self) -> bool {
        let is_suspended = |task| procfs::stat(task).is_some_and(|stat| stat.state == State::Suspended);
        self.suspension.is_some() && (self.child.is_none() || procfs::threads(self.root).any(is_suspended))
    }

    fn suspend(&mut self) {
        if let Some(signal) = self.suspension.take() {
            self.signals.suspend(signal);
        }
    }

    fn command_has_ended(&mut self) -> bool {
        let Some(child) = &mut self.child else { return false };
        // An error means that other code in this process has collected the status.
        child.try_wait().inspect(|status| self.exit_status = *status).map_or(true, |status| status.is_some())
    }

    fn wait_for_command(&mut self) {
        let mut give_up = None;
        while self.child.is_some() && !self.command_has_ended() {
            let now = Instant::now();
            if self.told_to_quit && now >= *give_up.get_or_insert(now + GRACE) {
                return;
            }
            if self.suspension_is_due() {
                self.suspend();
            }
            self.listen(now + LONGEST_SLEEP);
        }
    }
}
