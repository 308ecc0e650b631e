//! Makes the product that was asked for from one binary's counts.

use std::sync::Arc;

use super::choice::{ChosenBinary, Counts, Subject};
use super::empty::CountsFound;
use super::output::{Contents, Output};
use super::phases::Phases;
use super::problems::ConvertProblem;
use super::settings::{Product, Settings};
use crate::account::{Balance, WorkUnit};
use crate::base::parallel::drop_later;
use crate::base::{Diagnostics, Error, Result};
use crate::binary::{Binary, Image, LoadBias};
use crate::count::{Counters, CountersFile, Provenance, RawCounters, RawSum, SampleContents, SampleTally};
use crate::post_link::bolt::{self, Dialect};
use crate::post_link::propeller;

/// Branch hardware gets a few percent of the runs wrong by itself.
const PERCENT_OF_ANOTHER_BUILD: f64 = 25.0;

pub(super) struct Maker<'a> {
    pub settings: &'a Settings,
    /// The most that any sample of the inputs held.
    pub richest_sample: SampleContents,
    pub tally: &'a mut SampleTally,
    pub diagnostics: &'a mut Diagnostics,
}

impl Maker<'_> {
    /// Also says whether there was anything to make the output from.
    pub fn make(&mut self, mut binary: ChosenBinary) -> Result<(Output, CountsFound)> {
        let mut balance = binary.work(self.richest_sample.unit_of_work());
        let found = if balance.kept() == 0 { CountsFound::None } else { CountsFound::Some };
        if let Counts::Recorded(recorded) = &mut binary.counts
            && self.settings.count.ignore_stacks
        {
            recorded.forget_stacks();
        }
        let output = match (&self.settings.product, binary.subject, binary.counts) {
            (Product::Counters, subject, Counts::Recorded(recorded)) => {
                if let Subject::Binary(target) = &subject {
                    self.warn_of_another_build(&recorded, &target.image);
                }
                let provenance = Provenance {
                    build: subject.build(),
                    path: binary.path,
                    period: binary.period,
                    account: binary.account,
                };
                self.counters_file(provenance, *recorded, balance)?
            }
            (&Product::Bolt(dialect), Subject::Binary(target), Counts::Recorded(mut recorded)) => {
                recorded.resolve_single_branches(&target.image.code);
                balance.pass_through(recorded.held_against(&target.image));
                self.bolt_profile(&recorded, dialect, balance)?
            }
            (Product::Propeller { .. }, Subject::Binary(target), counts) => {
                let counters = self.counters(counts, &target.image);
                self.propeller_files(&target.image, &counters, balance)?
            }
            (_, Subject::Binary(target), counts) => {
                let counters = self.counters(counts, &target.image);
                return self.profile(target.indexed().binary.clone()?, counters, balance, binary.mappings.last_bias);
            }
            (_, Subject::BuildAlone(_), _) => return Err(Error::caused_by(ConvertProblem::NeedsOneBinary)),
        };
        Ok((output, found))
    }

    /// A counters file keeps every address, so nothing is lost yet. It would be when the file is converted.
    fn warn_of_another_build(&mut self, recorded: &RawCounters, image: &Image) {
        let fit = recorded.held_against(image);
        let percent = fit.percent(fit.total() - fit.kept());
        if percent >= PERCENT_OF_ANOTHER_BUILD {
            self.diagnostics.warn(format!(
                "{}: {percent:.1}% of the work cannot have run in this file, so it is not the recorded build; give that one",
                image.name.display()
            ));
        }
    }

    fn has_branches(&self) -> bool {
        self.richest_sample.unit_of_work() == WorkUnit::Branches
    }

    /// The counts as held against the binary's instructions.
    fn counters(&mut self, counts: Counts, image: &Image) -> Counters {
        let has_branches = self.has_branches();
        let counters = self.diagnostics.phase("merge counts", |diagnostics| match counts {
            Counts::Checked(totals) => totals.into_counters(&image.code, self.richest_sample, self.settings.count),
            Counts::Recorded(recorded) => {
                if let Some(percent) = recorded.percent_without_context() {
                    diagnostics.warn_of(ConvertProblem::SomeLackStacks { percent });
                }
                recorded.interpret(image, has_branches)
            }
        });
        self.tally.ranges.add(counters.range_tally());
        counters
    }

    fn profile(
        &mut self,
        binary: Arc<Binary>,
        counters: Counters,
        balance: Balance,
        bias: LoadBias,
    ) -> Result<(Output, CountsFound)> {
        let mut phases = Phases { binary: &binary, settings: self.settings, balance, diagnostics: self.diagnostics };
        let unsymbolized = phases.split(counters)?;
        let found = CountsFound::of(&unsymbolized);
        let output = phases.attribute_and_finish(unsymbolized, bias)?;
        drop_later(binary);
        Ok((output, found))
    }

    fn counters_file(&mut self, provenance: Provenance, recorded: RawCounters, balance: Balance) -> Result<Output> {
        let contents = Contents::Counters { build: provenance.build.clone(), period: provenance.period.clone() };
        let bytes = self.diagnostics.phase("encode", |_| {
            let mut in_order = RawSum::default();
            in_order.add(recorded);
            CountersFile { provenance, counters: in_order.finish() }.encode()
        })?;
        Ok(Output::new(bytes, contents, balance))
    }

    fn bolt_profile(&mut self, recorded: &RawCounters, dialect: Dialect, balance: Balance) -> Result<Output> {
        if self.has_branches() {
            let text = self.diagnostics.phase("encode", |_| bolt::of_branches(recorded, dialect));
            return Ok(Output::new(text, Contents::Bolt, balance));
        }
        if dialect != Dialect::Traces {
            return Err(Error::new(
                "the samples have no branches, and BOLT reads such samples only from version 21 on",
            ));
        }
        self.diagnostics.warn(
            "The samples have no branch stacks, so BOLT has to guess the edges, and drops them all without `-ba`. Give \
             it that option, or record with `perf record -b` or `profgen record`.",
        );
        Ok(Output::new(bolt::of_timer_samples(recorded), Contents::Bolt, balance))
    }

    fn propeller_files(&mut self, image: &Image, counters: &Counters, mut balance: Balance) -> Result<Output> {
        if !self.has_branches() {
            return Err(Error::new(
                "the samples have no branches, and Propeller lays code out by those; record with `perf record -b` or \
                 `profgen record`",
            ));
        }
        let files = self.diagnostics.phase("lay out", |_| propeller::lay_out(image, counters));
        let files = image.check_unchanged().and(files)?;
        balance.pass_through(files.balance);
        let output = Output::new(files.clusters, Contents::Propeller { functions: files.functions }, balance);
        Ok(Output { symbol_order: Some(files.symbol_order), nothing_attributed: files.functions == 0, ..output })
    }
}
