//! One recording from start to finish.
//!
//! `recording` has the main loop. It asks `pace` which ticks get a burst, has `tracers` take them, and lets `retries`
//! make up for those that were missed. Each burst goes to the sink with its weight from `weights`, to `overhead` for
//! its cost, which steers the pace, and to `stability` and `statistics` for the summary. `job` handles signals.

mod average;
mod job;
mod overhead;
mod pace;
mod recording;
mod retries;
mod stability;
mod statistics;
mod tracers;
mod weights;

use std::io;
use std::process::Stdio;
use std::time::Duration;

use crate::family::{Family, Watching};
use crate::ids::Pid;
use crate::linux::alarm::AlarmHandler;
use crate::linux::launch::launch;
use crate::linux::permission;
use crate::linux::resources::{self, SmallPages};
use crate::linux::signals::Signals;
use crate::sink::{PerfData, STANDARD_OUTPUT};
use crate::stop::Method;
use crate::{Error, Settings, Summary, Target};
use job::{Job, Orphanage};
use recording::{Recording, Setup};

/// Running out of memory would abort the recorder, so it does not start with less room than this.
const LEAST_ADDRESS_SPACE: usize = 128 << 20;

pub fn run(settings: &Settings) -> Result<Summary, Error> {
    resources::check_address_space(LEAST_ADDRESS_SPACE).map_err(Error::out_of_resources)?;
    let signals = Signals::take().map_err(Error::out_of_resources)?;
    permission::check_tracing()?;
    let roots = running_processes(settings)?;
    let sink = Box::new(PerfData::create(settings)?);

    let method = choose_method(settings);
    let share = settings.overhead_percent / 100.0;
    let tick_period = tick_period(share);
    let watching = Watching { may_use_perf_events: method == Method::Traps, tick_period, polling_share: share / 2.0 };
    let (mut job, family) = match &settings.target {
        Target::Command(words) => {
            let orphanage = (method == Method::Interrupt).then(Orphanage::open).flatten();
            // The recording has standard output to itself.
            let output =
                if settings.output.as_os_str() == STANDARD_OUTPUT { io::stderr().into() } else { Stdio::inherit() };
            let launched = launch(words, output, signals.inherited, |pid| Family::of(&[pid], watching))?;
            (Job::new(signals, Some(launched.pid), orphanage), launched.prepared)
        }
        Target::Process(_) | Target::Processes(_) => (Job::new(signals, None, None), Family::of(&roots, watching)),
    };

    // The command has started by now, and inherits neither of these.
    let _small_pages = SmallPages::only();
    let _alarm_handler = AlarmHandler::install();
    let recorded = Recording::new(Setup { settings, method, family, sink, tick_period })
        .and_then(|recording| recording.run(&mut job));
    if let Err(error) = &recorded
        && job.has_running_command()
    {
        (settings.warn)(&format!("the recording has failed, and the program runs on without it: {error}"));
    }
    job.wait_for_command();
    recorded.map(|summary| Summary { exit_status: job.exit_status, ..summary })
}

fn running_processes(settings: &Settings) -> Result<Vec<Pid>, Error> {
    let mut ids = match &settings.target {
        Target::Command(_) => return Ok(Vec::new()),
        Target::Process(id) => vec![*id],
        Target::Processes(ids) if ids.is_empty() => return Err(Error::new("there is no process to record")),
        Target::Processes(ids) => ids.clone(),
    };
    ids.sort_unstable();
    ids.dedup();
    let checked: Vec<_> = ids.into_iter().map(permission::check_process).collect();
    if !settings.keep_going || checked.iter().all(Result::is_err) {
        return checked.into_iter().collect();
    }
    let pass_over = |error: &Error| (settings.warn)(&format!("{error}; the others are recorded"));
    Ok(checked.into_iter().filter_map(|outcome| outcome.inspect_err(pass_over).ok()).collect())
}

fn choose_method(settings: &Settings) -> Method {
    let Err(remedy) = permission::check_perf_events() else { return Method::Traps };
    (settings.warn)(&format!(
        "perf events are forbidden here, so threads are interrupted wherever they are. As after SIGSTOP and SIGCONT, a \
         system call may then fail with EINTR or transfer less than it was asked to. To stop threads only in user mode: \
         {remedy}"
    ));
    Method::Interrupt
}

/// Ticks cost the program a little, so there are only some twenty for each burst.
fn tick_period(share: f64) -> Duration {
    Duration::from_secs_f64((50e-6 / share).clamp(200e-6, 10e-3))
}
