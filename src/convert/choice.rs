//! Chooses the binaries that get an output, once all inputs have been read, and closes the account.
//!
//! The counters files' sums join the binaries of their builds here. Those of other builds are left out, never added.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::Catalog;
use super::counting::{BinarySum, InputsSum, MappingsSeen};
use super::discovery::{Unusable, is_named_like_a_program};
use super::problems::ConvertProblem;
use super::settings::{Destination, Product, Settings};
use super::skipped::UnusableObjects;
use super::stored::StoredSum;
use crate::account::{Balance, WorkAccount, WorkUnit};
use crate::base::{Diagnostics, Error, Result};
use crate::binary::Build;
use crate::count::{OpenAccount, RawCounters, SampleContents, SampleTally, TargetBinary, Totals};
use crate::samples::Period;

pub(super) struct Chosen {
    pub binaries: Vec<ChosenBinary>,
    pub tally: SampleTally,
    /// The work that is in none of the `binaries`.
    pub work_elsewhere: WorkAccount,
    /// The most that any sample of the inputs held.
    pub richest_sample: SampleContents,
    /// This is empty if the binaries were asked for.
    pub unusable: UnusableObjects,
}

/// What was counted for one binary.
pub(super) struct ChosenBinary {
    pub subject: Subject,
    /// Where it was when it ran.
    pub path: PathBuf,
    pub counts: Counts,
    pub account: OpenAccount,
    pub period: Period,
    pub mappings: MappingsSeen,
}

pub(super) enum Subject {
    Binary(Arc<TargetBinary>),
    /// Counters add up into counters without their binary.
    BuildAlone(Build),
}

impl Subject {
    pub fn build(&self) -> Build {
        match self {
            Self::Binary(target) => target.image.build(),
            Self::BuildAlone(build) => build.clone(),
        }
    }
}

pub(super) enum Counts {
    /// They were counted under llvm-profgen's rules.
    Checked(Box<Totals>),
    Recorded(Box<RawCounters>),
}

impl ChosenBinary {
    fn of_recordings(
        target: Arc<TargetBinary>,
        sum: BinarySum,
        settings: &Settings,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let BinarySum { totals, account, period, path, mappings } = sum;
        let counts = match settings.count.as_recorded {
            true => Counts::Recorded(Box::new(
                diagnostics.phase("merge counts", |_| totals.into_recorded(&target.image.code)),
            )),
            false => Counts::Checked(Box::new(totals)),
        };
        let path = path.unwrap_or_else(|| target.image.name.canonicalize().unwrap_or(target.image.name.clone()));
        Self { subject: Subject::Binary(target), path, counts, account, period, mappings }
    }

    fn of_stored(subject: Subject, stored: StoredSum) -> Self {
        Self {
            subject,
            path: stored.provenance.path,
            counts: Counts::Recorded(Box::new(stored.sum.finish())),
            account: stored.provenance.account,
            period: stored.provenance.period,
            mappings: MappingsSeen { was_mapped: true, ..MappingsSeen::default() },
        }
    }

    /// Adds the counters files of the same build to what the recordings gave.
    fn add_stored(self, mut stored: StoredSum) -> Self {
        if !self.is_empty() && self.path.as_os_str() < stored.provenance.path.as_os_str() {
            stored.provenance.path = self.path;
        }
        stored.provenance.account.add(&self.account);
        stored.provenance.period.add(&self.period);
        if let Counts::Recorded(counters) = self.counts {
            stored.sum.add(*counters);
        }
        Self { mappings: MappingsSeen { was_mapped: true, ..self.mappings }, ..Self::of_stored(self.subject, stored) }
    }

    /// What people know it as.
    pub fn name(&self) -> &Path {
        match &self.subject {
            Subject::Binary(target) => &target.image.name,
            Subject::BuildAlone(_) => &self.path,
        }
    }

    /// The work in its code. What this keeps is in the counts.
    pub fn work(&self, unit: WorkUnit) -> Balance {
        self.account.own_work(unit)
    }

    fn is_empty(&self) -> bool {
        match &self.counts {
            Counts::Checked(totals) => totals.is_empty(),
            Counts::Recorded(counters) => counters.is_empty(),
        }
    }
}

struct Choice<'a> {
    catalog: &'a Catalog<'a>,
    settings: &'a Settings,
    binaries: Vec<ChosenBinary>,
    /// The account of all that belongs to none of the `binaries`.
    elsewhere: OpenAccount,
    unusable: UnusableObjects,
}

pub(super) fn choose(
    mut sum: InputsSum,
    catalog: &Catalog,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Result<Chosen> {
    let mut binaries = Vec::new();
    for matcher in catalog.binaries() {
        let of_binary = sum.binaries.remove(&matcher.target.id).unwrap_or_default();
        binaries.push(ChosenBinary::of_recordings(matcher.target, of_binary, settings, diagnostics));
    }
    let mut unusable = catalog.take_unusable();
    unusable.append(&mut sum.unusable);
    let mut choice = Choice { catalog, settings, binaries, elsewhere: sum.elsewhere, unusable };
    diagnostics.phase("merge counts", |diagnostics| choice.join_stored(sum.stored, diagnostics))?;
    if settings.binaries.is_empty() {
        choice.leave_out(ChosenBinary::is_empty);
        choice.binaries.sort_by(|one, other| one.name().cmp(other.name()));
        if matches!(settings.destination, Destination::File(_)) {
            choice.keep_the_program()?;
        }
    }
    if settings.product.needs_functions() {
        choice.index(diagnostics)?;
    }
    Ok(choice.close(diagnostics))
}

impl Choice<'_> {
    fn leave_out(&mut self, goes: impl Fn(&ChosenBinary) -> bool) {
        for binary in self.binaries.extract_if(.., |binary| goes(binary)) {
            let name = binary.name().to_string_lossy().into_owned();
            self.elsewhere.add(&binary.account.into_other_object(&name));
        }
    }

    fn join_stored(&mut self, mut stored: BTreeMap<Build, StoredSum>, diagnostics: &mut Diagnostics) -> Result<()> {
        if stored.is_empty() {
            return Ok(());
        }
        let is_told_to =
            self.settings.locator.ignore_build_id && self.settings.binaries.len() == 1 && stored.len() == 1;
        for binary in std::mem::take(&mut self.binaries) {
            let own = if is_told_to {
                stored.pop_first().map(|(_, sum)| sum)
            } else {
                stored.remove(&binary.subject.build())
            };
            self.binaries.push(match own {
                Some(own) => binary.add_stored(own),
                None => binary,
            });
        }
        for sum in stored.into_values() {
            if self.settings.binaries.is_empty() {
                self.add_unnamed(sum);
            } else {
                self.refuse_other_build(sum, diagnostics)?;
            }
        }
        Ok(())
    }

    /// Looks for the binary of a build that no recording has led to.
    fn add_unnamed(&mut self, stored: StoredSum) {
        let provenance = &stored.provenance;
        let subject = match self.settings.product {
            Product::Counters => Ok(Subject::BuildAlone(provenance.build.clone())),
            _ => self.catalog.find_build(&provenance.path, &provenance.build).map(Subject::Binary),
        };
        match subject {
            Ok(subject) => self.binaries.push(ChosenBinary::of_stored(subject, stored)),
            Err(why) => {
                let name = format!("{} ({})", provenance.path.display(), provenance.build);
                self.elsewhere.add(&stored.provenance.account.into_other_object(&name));
                self.unusable.insert(name, why);
            }
        }
    }

    /// Warns of counters that are of none of the binaries that were asked for. If those have nothing else, it fails.
    fn refuse_other_build(&mut self, stored: StoredSum, diagnostics: &mut Diagnostics) -> Result<()> {
        let StoredSum { provenance, first_file: (_, first_file), .. } = stored;
        let namesake = self.binaries.iter().find(|binary| binary.name().file_name() == provenance.path.file_name());
        let binary = namesake.unwrap_or(&self.binaries[0]);
        let problem = ConvertProblem::CountersOfOtherBuild {
            counters: first_file,
            recorded_as: provenance.path.clone(),
            theirs: provenance.build,
            binary: binary.name().to_owned(),
            ours: binary.subject.build(),
        };
        if self.binaries.iter().all(ChosenBinary::is_empty) {
            return Err(Error::caused_by(problem));
        }
        diagnostics.warn_of(problem);
        self.elsewhere.add(&match namesake {
            Some(_) => provenance.account.into_other_build(),
            None => provenance.account.into_other_object(&provenance.path.to_string_lossy()),
        });
        Ok(())
    }

    fn whole_account(&self) -> OpenAccount {
        let mut account = self.elsewhere.clone();
        self.binaries.iter().for_each(|binary| account.add(&binary.account));
        account
    }

    /// One output is for the program that did the most work. Two builds of it leave no way to choose.
    fn keep_the_program(&mut self) -> Result<()> {
        let unit = self.whole_account().unit();
        let rank = |binary: &ChosenBinary| (is_named_like_a_program(binary.name()), binary.work(unit).total());
        let Some(main) = self.binaries.iter().max_by_key(|binary| rank(binary)) else { return Ok(()) };
        let main = main.name().to_owned();
        let namesakes: Vec<_> =
            self.binaries.iter().filter(|binary| binary.name().file_name() == main.file_name()).collect();
        if namesakes.len() > 1 {
            let builds = namesakes.iter().map(|binary| (binary.name().to_owned(), binary.subject.build())).collect();
            return Err(Error::caused_by(ConvertProblem::SeveralBuilds { builds }));
        }
        self.leave_out(|binary| binary.name() != main);
        Ok(())
    }

    /// Indexes the debug information. A binary that was only found is left out if that fails.
    fn index(&mut self, diagnostics: &mut Diagnostics) -> Result<()> {
        let failure_of = |binary: &ChosenBinary| match &binary.subject {
            Subject::Binary(target) => target.indexed().binary.as_ref().err().cloned(),
            Subject::BuildAlone(_) => None,
        };
        for binary in &self.binaries {
            let Subject::Binary(target) = &binary.subject else { continue };
            for warning in &diagnostics.phase("index functions", |_| target.indexed()).warnings {
                diagnostics.warn_of(warning.clone().prefixed(format_args!("{}: ", binary.name().display())));
            }
            match failure_of(binary) {
                Some(error) if !self.settings.binaries.is_empty() => return Err(error),
                Some(error) => drop(
                    self.unusable.insert(binary.name().to_string_lossy().into_owned(), Unusable::Unreadable(error)),
                ),
                None => {}
            }
        }
        self.leave_out(|binary| failure_of(binary).is_some());
        Ok(())
    }

    fn close(mut self, diagnostics: &mut Diagnostics) -> Chosen {
        let whole = self.whole_account();
        let unit = whole.unit();
        if unit == WorkUnit::Samples
            && whole.samples_without_branches != 0
            && !self.settings.count.leading_address_only
            && self.settings.product.needs_functions()
        {
            diagnostics.warn(
                "The samples have no branch stacks, so counts are estimated from time. Branches would add true counts, \
                 the targets of indirect calls and calling contexts: record with `perf record -b` or `profgen record`.",
            );
        }
        // Counters files together account for all that was read, and each thing once.
        if let Some(busiest) = self.binaries.iter_mut().max_by_key(|binary| binary.work(unit).total()) {
            busiest.account.add(&self.elsewhere);
        }
        let richest_sample = whole.richest_sample;
        let (tally, work_elsewhere) = whole.close();
        Chosen { binaries: self.binaries, tally, work_elsewhere, richest_sample, unusable: self.unusable }
    }
}
