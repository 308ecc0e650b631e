//! Tests and times the best candidate, and publishes it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Optimizer;
use super::building::{Candidate, size_of_file};
use super::outcome::{Outcome, Published};
use super::running::Bench;
use crate::base::{Error, InFile, Result};
use crate::files::write_output;
use crate::optimize::copying::{copy_as_it_is, emptied, files_under, names_in, remove_file_if_there};
use crate::optimize::folder::Folder;
use crate::optimize::method::Guidance;
use crate::optimize::problems::OptimizeProblem;
use crate::optimize::process::{Limits, on_path};
use crate::optimize::snapshot::Snapshot;
use crate::optimize::symbols::SymbolStore;
use crate::optimize::timing::Comparison;
use crate::optimize::upkeep;

/// The staged file from which a later run can go on.
const FINALISTS: &str = "finalists.json";

#[derive(Serialize, Deserialize)]
struct Finalists {
    /// The build command and the program, which tell whether the later run is about the same thing.
    subject: (String, PathBuf),
    plain: Snapshot,
    best: Candidate,
    replaces_folder: bool,
}

impl Optimizer<'_> {
    /// Takes the first of the `ranking` that passes the tests and the last timing. Unless it `replaces_folder`, only the
    /// output and the libraries are published.
    pub(super) fn finish(
        &self,
        plain: &Snapshot,
        ranking: Vec<Candidate>,
        bench: Option<&Bench>,
        test_limits: Option<Limits>,
        replaces_folder: bool,
    ) -> Result<Outcome> {
        for (index, best) in ranking.iter().enumerate() {
            let finalists =
                Finalists { subject: self.subject(), plain: plain.clone(), best: best.clone(), replaces_folder };
            let staged = self.folder.staged(FINALISTS);
            let judged = self.test(plain, best, test_limits).and_then(|()| {
                write_output(
                    &staged,
                    &serde_json::to_vec(&finalists).map_err(|error| Error::in_file(&staged, error))?,
                )?;
                bench.map(|bench| self.time_afresh(bench, best)).transpose()
            });
            // A build that has answered wrongly must not be there to be taken anyway.
            if judged.is_err() && self.runner.signals.check().is_ok() {
                remove_file_if_there(&staged).in_file(&staged)?;
            }
            let Some(comparison) = self.unless_dropped(&best.title, judged)? else { continue };
            ranking[index + 1..].iter().for_each(|loser| loser.build.forget_others());
            let is_proven = comparison.as_ref().map(Comparison::verdict).is_none_or(|verdict| verdict.is_gain());
            let published = (is_proven || self.settings.accepts_unproven).then(|| self.publish(&finalists, bench));
            return Ok(Outcome {
                published: published.transpose()?,
                standings: self.standings.take(),
                best: best.title.clone(),
                best_program: self.folder.shortened(&best.build.program().finished.copy),
                comparison,
                has_run_the_workload: bench.is_some(),
                has_passed_the_tests: test_limits.is_some(),
            });
        }
        Err(Error::caused_by(OptimizeProblem::NoCandidateLeft))
    }

    fn subject(&self) -> (String, PathBuf) {
        (self.settings.builder.describe(), std::path::absolute(&self.settings.binary).unwrap_or_default())
    }

    fn test(&self, plain: &Snapshot, best: &Candidate, limits: Option<Limits>) -> Result<()> {
        let Some((tests, limits)) = self.settings.tests.as_ref().zip(limits) else { return Ok(()) };
        self.step(&format!("Testing the best: {}", best.title))?;
        let tested = self.run_tests(tests, &best.build, limits, false);
        plain.put_back_others().and(tested.map(drop))
    }

    /// Goes on from the two builds that the latest run has left.
    pub(super) fn resume(&self) -> Result<Outcome> {
        let staged = fs::read(self.folder.staged(FINALISTS)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let staged = staged.filter(|finalists: &Finalists| finalists.subject == self.subject());
        let Finalists { plain, best, replaces_folder, .. } =
            staged.ok_or_else(|| Error::caused_by(OptimizeProblem::NothingToResume))?;
        let products = plain.products();
        self.transaction.borrow_mut().protect(products.binaries.iter().chain(&products.others))?;
        plain.put_back_others()?;
        let workload = self.settings.workload.as_ref().filter(|_| !self.settings.accepts_unproven);
        let bench = workload.map(|workload| self.try_workload(self.as_cargo_runs_it(workload)?, &plain)).transpose()?;
        if bench.is_none() && !self.settings.accepts_unproven {
            return Err(Error::caused_by(OptimizeProblem::MayBeSlower {
                why: "the latest run's build may be no faster",
            }));
        }
        self.finish(&plain, vec![best], bench.as_ref(), self.test_plain(&plain)?, replaces_folder)
    }

    /// All that takes long or can fail is staged first. Then the user's files are replaced, and the run commits.
    fn publish(&self, finalists: &Finalists, bench: Option<&Bench>) -> Result<Published> {
        let Finalists { plain, best, replaces_folder, .. } = finalists;
        let strippers = bench.map(|bench| self.try_stripping(bench, best)).transpose()?.unwrap_or_default();
        self.step("Publishing")?;
        if *replaces_folder {
            self.complete_kept_folder(best)?;
        }
        self.keep_symbols(best)?;

        // The objects stay in step with the binaries, for a `make install` that links again.
        best.build.put_back_others()?;
        best.build.put_back_binaries()?;
        let output = &self.settings.output;
        copy_as_it_is(&best.build.program().finished.copy, &output.canonicalize().unwrap_or(output.clone()))?;
        if *replaces_folder {
            self.replace_kept_folder(&best.kept)?;
        }
        self.runner.signals.check()?;
        self.transaction.borrow_mut().commit()?;

        let sizes = plain.binaries.iter().zip(&best.build.binaries).map(|(old, new)| {
            (new.finished.built.clone(), size_of_file(&old.finished.copy), size_of_file(&new.finished.copy))
        });
        Ok(Published { sizes: sizes.collect(), has_changed_the_folder: *replaces_folder, strippers })
    }

    fn complete_kept_folder(&self, best: &Candidate) -> Result<()> {
        let binaries = best.build.readable()?;
        // Instrumented counts fit as long as the code comes out as it has now.
        if best.recipe.method.guidance == Guidance::Counts {
            upkeep::keep_outline(&binaries, &[], &best.kept)?;
        }
        let profile = upkeep::sample_profiles(&best.kept).into_iter().next().unwrap_or_default();
        if let Err(error) =
            self.observer.write_page(&profile, &best.build.program().linked, &best.kept.join(Folder::REPORT))
        {
            self.observer.warn_of(error.message().clone().prefixed("the report page was not written: "));
        }
        Ok(())
    }

    /// `rebuild` knows the binaries in `built` for its own, and so needs to compile nothing before it installs them.
    fn keep_symbols(&self, best: &Candidate) -> Result<()> {
        let store = SymbolStore(self.settings.symbols.clone());
        best.build.linked().iter().try_for_each(|binary| store.keep(binary).map(drop))?;
        let built = emptied(self.folder.work("built"))?.join(&best.recipe_id);
        for (binary, covered) in best.build.binaries.iter().zip(&best.recipe.project.binaries) {
            copy_as_it_is(&binary.linked, &built.join(&covered.name))?;
        }
        File::create(built.join("since")).and_then(|since| since.set_modified(SystemTime::UNIX_EPOCH)).in_file(&built)
    }

    /// Files of the user's own in the folder stay, and so does a `.gitignore` that they may have added to.
    fn replace_kept_folder(&self, staged: &Path) -> Result<()> {
        let root = self.folder.root();
        let published_in = |folder: &Path| -> Vec<PathBuf> {
            let names = names_in(folder).into_iter().filter(|name| Folder::is_published(name));
            let files = names.flat_map(|name| files_under(&folder.join(name)));
            files.filter_map(|file| Some(file.strip_prefix(folder).ok()?.to_owned())).collect()
        };
        let for_git = [Folder::GIT_IGNORE, Folder::GIT_ATTRIBUTES].into_iter().filter(|name| !root.join(name).exists());
        let new: Vec<PathBuf> = published_in(staged).into_iter().chain(for_git.map(PathBuf::from)).collect();
        let obsolete: Vec<PathBuf> = published_in(root).into_iter().filter(|file| !new.contains(file)).collect();
        let places: Vec<PathBuf> = new.iter().chain(&obsolete).map(|file| root.join(file)).collect();
        self.transaction.borrow_mut().protect(&places)?;
        for file in &obsolete {
            remove_file_if_there(&root.join(file)).in_file(&root.join(file))?;
            // This fails at the first folder that is not empty.
            let _ = file.ancestors().skip(1).try_for_each(|folder| fs::remove_dir(root.join(folder)));
        }
        new.iter().try_for_each(|file| copy_as_it_is(&staged.join(file), &root.join(file)))?;
        self.mark_recordings_used()
    }

    /// Packagers strip every program, and most versions of `strip` corrupt what BOLT has written.
    fn try_stripping(&self, bench: &Bench, best: &Candidate) -> Result<Vec<(String, bool)>> {
        let Some(bolt) = &best.recipe.bolt else { return Ok(Vec::new()) };
        self.step("Trying which programs can strip what BOLT has written")?;
        let mut programs = vec!["strip".to_owned(), "llvm-strip".to_owned(), bolt.strip.clone()];
        programs.dedup();
        let mut tried = Vec::new();
        for program in programs.into_iter().filter(|program| on_path(program).is_some()) {
            best.build.put_back_binaries()?;
            let stripped = self.runner.run(Command::new(&program).args(best.build.products().binaries), Limits::TOOL);
            tried.push((program, stripped.is_ok() && self.run_checked_in_place(bench).is_ok()));
        }
        Ok(tried)
    }
}
