//! The steps of an optimization, and their order.
//!
//! `building` makes candidates from recipes, and `profiling` their profiles from the workload. `running` holds a build
//! against the plain one's answers, and `racing` times builds. `contest` finds the best with those, and `finishing`
//! tests, times and publishes it. `from_production` and `from_kept` start from profiles that are there already, and
//! `one_by_one` has the separate steps of `cargo profgen`.

mod building;
mod contest;
mod finishing;
mod from_kept;
mod from_production;
mod one_by_one;
mod outcome;
mod profiling;
mod racing;
mod running;

use std::cell::{Cell, OnceCell, RefCell};
use std::time::SystemTime;

pub(crate) use from_kept::Gate;
pub(crate) use outcome::{Outcome, Published, Standing};

use super::builder::Scratch;
use super::copying::emptied;
use super::folder::Folder;
use super::process::{Runner, Signals};
use super::products::real_program;
use super::profiles::Converter;
use super::sampler::Sampler;
use super::settings::{Observer, Settings};
use super::transaction::Transaction;
use crate::base::{Error, Result};

pub(crate) struct Optimizer<'a> {
    settings: &'a Settings,
    folder: &'a Folder,
    observer: &'a dyn Observer,
    runner: Runner,
    scratch: Scratch,
    transaction: RefCell<Transaction>,
    recorder: OnceCell<Sampler>,
    /// How many folders have been staged for builds and profiles.
    places: Cell<usize>,
    /// What has become of each candidate so far, by its title.
    standings: RefCell<Vec<(String, Standing)>>,
    /// The flags of which the user has been told that they were left out.
    flags_left_out: RefCell<Vec<String>>,
}

impl<'a> Optimizer<'a> {
    /// Does `job` as one transaction: unless it publishes, the user's files are as they were when this returns.
    pub fn run<T>(
        settings: &'a Settings,
        observer: &'a dyn Observer,
        signals: &Signals,
        job: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let folder = &settings.folder;
        let lock = folder.lock()?;
        let last_alive = lock.metadata().and_then(|metadata| metadata.modified()).unwrap_or(SystemTime::now());
        let (transaction, has_undone) = Transaction::begin(folder, last_alive)?;
        if has_undone {
            observer.step("Put back the files of a run that was killed");
        }
        if !settings.resumes {
            emptied(folder.staged(""))?;
        }
        let optimizer = Self {
            settings,
            folder,
            observer,
            runner: Runner::with_log(&folder.file(Folder::LOG), folder.shown(Folder::LOG), lock, signals.clone())?,
            scratch: Scratch::of(folder)?,
            transaction: RefCell::new(transaction),
            recorder: OnceCell::new(),
            places: Cell::new(0),
            standings: RefCell::default(),
            flags_left_out: RefCell::default(),
        };
        let result = optimizer.protect_users_files().and_then(|()| job(&optimizer));
        // A command that a signal has stopped fails, and that failure is no news.
        let result = result.map_err(|error| signals.check().err().unwrap_or(error));
        for bulky in [&optimizer.scratch.real, &folder.staged("recording")] {
            let _ = std::fs::remove_dir_all(bulky);
        }
        let undone = optimizer.transaction.borrow_mut().roll_back();
        let advice = |error: Error| error.prefixed("not all files could be put back, which the next run tries again: ");
        undone.map_err(advice).and(result)
    }

    /// Which of the libraries the build replaces is not known until it has done so.
    fn protect_users_files(&self) -> Result<()> {
        let Settings { builder, binary, output, .. } = self.settings;
        let in_libtools_place = binary.with_file_name(".libs").join(binary.file_name().unwrap_or_default());
        let named = [binary.clone(), real_program(binary), in_libtools_place, output.clone()];
        self.transaction.borrow_mut().protect(named.iter().chain(&builder.tree(binary).libraries()))
    }

    /// The whole way from the source to the output.
    pub fn optimize(&self) -> Result<Outcome> {
        match &self.settings.workload {
            _ if self.settings.resumes => self.resume(),
            _ if !self.settings.production.is_empty() => self.optimize_from(&self.settings.production),
            Some(workload) => self.optimize_by(workload),
            None => self.follow_kept_recipe(),
        }
    }

    /// Starts a step, unless the run is to stop.
    fn step(&self, title: &str) -> Result<()> {
        self.runner.signals.check()?;
        self.observer.step(title);
        self.runner.note(&format!("# {title}"));
        Ok(())
    }

    fn converter(&self) -> Converter<'_> {
        Converter { scratch: self.folder.staged("converted"), stores: Vec::new(), runner: &self.runner }
    }
}
