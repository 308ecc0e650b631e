//! One recording from start to finish, in the tracing process.
//!
//! `event_loop` has the main loop. `watch` runs the clocks that give it ticks, as `windows` plans for the program's
//! `load`. The loop asks `pace` which ticks get a burst, has `tracers` take them, and lets `retries` make up for those
//! that were missed. Each burst goes to the sink with its weight from `weights`, to `overhead` for its cost at the
//! machine's `prices`, which steers the pace, and to `stability` and `statistics` for the summary. `job` handles
//! signals, with `forwarding`.

mod average;
mod event_loop;
mod forwarding;
mod job;
mod load;
mod overhead;
mod pace;
mod prices;
mod retries;
mod stability;
mod statistics;
mod tracers;
mod watch;
mod weights;
mod windows;

use std::io;
use std::process::Stdio;
use std::time::Duration;

use crate::channel::{Report, ToSupervisor};
use crate::family::{Family, Watching};
use crate::ids::Pid;
use crate::linux::launch::launch;
use crate::linux::signals::Signals;
use crate::linux::{alarm, process, resources};
use crate::sink::{STANDARD_OUTPUT, Sink};
use crate::stop::Method;
use crate::{Error, Settings, Summary, TRACING_PROCESS_NAME, Target};
use event_loop::{Recording, Setup};
use job::Job;
use prices::Prices;

/// What the supervisor has prepared.
pub struct Start<'a> {
    pub settings: &'a Settings,
    pub method: Method,
    /// These are the running processes to record.
    pub roots: Vec<Pid>,
    pub sink: Box<dyn Sink>,
    pub signals: Signals,
    pub supervisor: ToSupervisor,
}

/// Records, waits for the command, and tells the supervisor how it went.
pub fn run(start: Start) -> ! {
    process::run_as_child(|| {
        let Start { settings, method, roots, sink, signals, supervisor } = start;
        process::wake_when_orphaned();
        let mut job = Job::new(signals, supervisor);
        let recorded = record(settings, method, &roots, sink, &mut job);
        if let Err(error) = &recorded
            && job.has_running_command()
        {
            job.supervisor.send(&Report::Warning(runs_on_without_recording(error)));
        }
        job.wait_for_command();
        job.supervisor.send(&match recorded {
            Ok(summary) => Report::Finished(Summary { exit_status: job.exit_status, ..summary }),
            Err(error) => Report::Failed(error.kind(), error.to_string()),
        });
        // Giving the signals back would let a late one end us as if we had failed.
        std::mem::forget(job);
    })
}

pub fn runs_on_without_recording(error: &Error) -> String {
    format!("the recording has failed, and the program runs on without it: {error}")
}

fn record(
    settings: &Settings,
    method: Method,
    roots: &[Pid],
    sink: Box<dyn Sink>,
    job: &mut Job,
) -> Result<Summary, Error> {
    let prices = Prices::measure();
    let share = settings.overhead_percent / 100.0;
    let tick_period = tick_period(share);
    let watching = Watching { may_use_perf_events: method == Method::Traps, tick_period, polling_share: share / 2.0 };
    let family = if let Target::Command(words) = &settings.target {
        if method == Method::Interrupt {
            job.adopt_orphans();
        }
        // The recording has standard output to itself.
        let output =
            if settings.output.as_os_str() == STANDARD_OUTPUT { io::stderr().into() } else { Stdio::inherit() };
        let launched = launch(words, output, job.signals.inherited, |pid| Family::of(&[pid], watching))?;
        job.set_command(Some(launched.pid));
        launched.prepared
    } else {
        // With no command's signals to witness, we keep away from those that would kill or suspend the whole job.
        process::leave_session();
        Family::of(roots, watching)
    };

    // The command has started by now, and inherits none of these.
    process::rename(TRACING_PROCESS_NAME).map_err(Error::out_of_resources)?;
    resources::use_small_pages();
    alarm::install_handler();
    Recording::new(Setup { settings, method, family, sink, tick_period, prices })?.run(job)
}

/// Ticks cost the program a little, so there are only some twenty for each burst.
fn tick_period(share: f64) -> Duration {
    Duration::from_secs_f64((50e-6 / share).clamp(200e-6, 10e-3))
}
