//! The separate steps of `cargo profgen`, for those who deploy a build in between.

use std::fs;
use std::path::PathBuf;

use super::Optimizer;
use super::outcome::Outcome;
use crate::base::{Error, InFile, Result};
use crate::files::write_output;
use crate::optimize::copying::{copy_as_it_is, emptied, remove_file_if_there};
use crate::optimize::method::Marks;
use crate::optimize::sampler::Session;
use crate::optimize::settings::Production;
use crate::optimize::snapshot::Snapshot;
use crate::optimize::symbols::SymbolStore;
use crate::optimize::workload::Workload;

/// These lie beside the build for recording, so that a new build starts without any.
const COUNTERS: &str = ".counters";
const ENVIRONMENT: &str = ".environment.json";
/// This is there once the counters have gone into the kept profile, or a newer profile has been kept.
const USED: &str = ".used";

impl Optimizer<'_> {
    fn beside_profiled(&self, name: &str) -> PathBuf {
        self.folder.work("profiled").join(name)
    }

    fn profiled_program(&self) -> PathBuf {
        self.folder.work("profiled").join(self.settings.binary.file_name().unwrap_or_default())
    }

    /// Builds for recording and nothing else. Gives the path of that build, which has its symbols.
    pub fn only_build(&self) -> Result<PathBuf> {
        let baseline = self.build_plain()?;
        let environment = self.as_cargo_runs_it(&Workload::default())?.environment;
        let marked = self.build_marked(&baseline, Marks::default())?;
        SymbolStore(self.settings.symbols.clone()).keep(&marked.build.program().linked)?;
        emptied(self.beside_profiled(""))?;
        let json = serde_json::to_vec(&environment).map_err(|error| Error::new(error.to_string()))?;
        write_output(&self.beside_profiled(ENVIRONMENT), &json)?;
        copy_as_it_is(&marked.build.program().linked, &self.profiled_program())?;
        Ok(self.profiled_program())
    }

    /// Adds to the recordings of that build, which is made first if there is none.
    pub fn only_record(&self, workload: &Workload) -> Result<()> {
        if !self.profiled_program().exists() {
            self.only_build()?;
        }
        let environment =
            fs::read(self.beside_profiled(ENVIRONMENT)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        self.record_session(&Session {
            workload: &Workload { environment: environment.unwrap_or_default(), ..workload.clone() },
            build: &Snapshot::of_program(&self.settings.binary, &self.profiled_program()),
            wants_call_stacks: false,
            counters: &self.beside_profiled(COUNTERS),
            limits: self.first_limits(),
        })?;
        remove_file_if_there(&self.beside_profiled(USED)).in_file(&self.beside_profiled(USED))
    }

    /// Builds with what is given; or else with what was recorded since the kept profile was made; or else by the recipe.
    pub fn only_use(&self) -> Result<Outcome> {
        let given = &self.settings.production;
        let profiled = Some(self.profiled_program()).filter(|program| program.exists());
        let builds = given.builds.iter().cloned().chain(profiled).collect();
        let counters = self.beside_profiled(COUNTERS);
        // Before there were recipes, a whole optimization left the counters of its first round here, and a second build.
        let is_left_over = self.folder.work("optimized").exists() && !self.beside_profiled(ENVIRONMENT).exists();
        if !given.is_empty() {
            self.optimize_from(&Production {
                recordings: given.recordings.clone(),
                profiles: given.profiles.clone(),
                builds,
            })
        } else if counters.exists() && !self.beside_profiled(USED).exists() && !is_left_over {
            self.optimize_from(&Production { recordings: vec![counters], profiles: Vec::new(), builds })
        } else {
            self.follow_kept_recipe()
        }
    }

    pub(super) fn mark_recordings_used(&self) -> Result<()> {
        let used = self.beside_profiled(USED);
        if self.beside_profiled(COUNTERS).exists() {
            self.transaction.borrow_mut().protect([&used])?;
            fs::write(&used, "").in_file(&used)?;
        }
        Ok(())
    }
}
