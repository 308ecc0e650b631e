//! The phases after counting, one function each, in the order in which they run.

use profgen_profile::{Format, Profile, Traits};

use super::inputs::{self, Inputs};
use super::output::{Contents, Output};
use super::problems::ConvertProblem;
use super::settings::{Product, Settings};
use super::vtables;
use crate::account::Balance;
use crate::attribute::{self, Attributed, Lookups, Unsymbolized, VtableRead, losses};
use crate::base::parallel::drop_later;
use crate::base::{Diagnostics, Error, Result, memory};
use crate::binary::{Binary, DiscriminatorScheme, LoadBias};
use crate::count::Counters;
use crate::profile_tools::{self, ContextTree, Weighted, WholeProfiles};
use crate::shape::{self, CodeSizes};

/// What every phase works with.
pub(super) struct Phases<'a> {
    pub binary: &'a Binary,
    pub settings: &'a Settings,
    /// What has become of the binary's work so far. Each phase that drops counts books them here.
    pub balance: Balance,
    pub diagnostics: &'a mut Diagnostics,
}

/// A profile with all that shaping it takes.
pub(super) struct Unshaped {
    attributed: Attributed,
    traits: Traits,
    /// These are measured only if the pre-inliner is going to need them.
    sizes: Option<CodeSizes>,
}

impl Phases<'_> {
    pub fn split(&mut self, counters: Counters) -> Result<Unsymbolized> {
        self.binary.check_unchanged()?;
        self.diagnostics.phase("merge counts", |diagnostics| attribute::check(self.binary, &counters, diagnostics));
        if !self.settings.count.as_recorded {
            self.diagnostics
                .phase("account", |diagnostics| attribute::warn_of_shortfalls(self.binary, &counters, diagnostics))?;
        }
        self.balance.pass_through(self.diagnostics.phase("account", |_| losses::of_splitting(self.binary, &counters)));
        let is_written = self.settings.product == Product::Unsymbolized;
        self.give_memory_back();
        let unsymbolized =
            Unsymbolized::from_counters(self.binary, counters, is_written, self.settings.attribute, self.diagnostics);
        self.give_memory_back();
        unsymbolized
    }

    pub fn read_unsymbolized(&mut self, mut inputs: Inputs) -> Result<Unsymbolized> {
        let next_text = |diagnostics: &mut Diagnostics| match inputs.next(diagnostics)? {
            Some(inputs::OpenInput { contents: inputs::Contents::Unsymbolized(text), .. }) => Ok(Some(text)),
            Some(other) => Err(Error::caused_by(ConvertProblem::UnsymbolizedIsMixed).about(&other.path)),
            None => Ok(None),
        };
        let base = self.settings.offset_base(self.binary);
        let image = &self.binary.image;
        let unsymbolized = self
            .diagnostics
            .phase("read counters", |diagnostics| Unsymbolized::read_text(next_text, base, image, diagnostics))?;
        self.balance = Balance::keeping(unsymbolized.range_count());
        Ok(unsymbolized)
    }

    /// Runs the rest of the phases. `bias` places the instructions of traces of data accesses.
    pub fn attribute_and_finish(&mut self, unsymbolized: Unsymbolized, bias: LoadBias) -> Result<Output> {
        if self.settings.product == Product::Unsymbolized {
            return self.encode_unsymbolized(&unsymbolized);
        }
        let vtable_reads = vtables::read(self.binary, &unsymbolized, bias, self.settings)?;
        let unshaped = self.attribute(unsymbolized, &vtable_reads)?;
        self.finish(unshaped)
    }

    fn attribute(&mut self, mut unsymbolized: Unsymbolized, vtable_reads: &[VtableRead]) -> Result<Unshaped> {
        let lookups = Lookups::for_unsymbolized(self.binary, &mut unsymbolized, self.diagnostics)?;
        // Measuring comes first, so that attribution can use its memory again.
        let needs_sizes = unsymbolized.has_contexts() && self.settings.needs_code_sizes();
        let sizes = if needs_sizes { Some(self.measure(&lookups)?) } else { None };
        self.give_memory_back();
        let options = self.settings.attribute;
        let attributed = attribute::attribute(
            self.binary,
            unsymbolized,
            &lookups,
            vtable_reads,
            options,
            &mut self.balance,
            self.diagnostics,
        )?;
        drop_later(lookups);
        let mut traits = Traits::default();
        traits.probe_based = self.binary.image.has_probes();
        Ok(Unshaped { attributed, traits, sizes })
    }

    pub fn read_profiles(&mut self) -> Result<Unshaped> {
        let inputs = self.settings.inputs.iter().map(|path| Weighted::once(path));
        let Profile { mut traits, functions, .. } =
            self.diagnostics.phase("read profile", |diagnostics| profile_tools::read_sum(inputs, diagnostics))?;
        self.balance = Balance::keeping(functions.values().map(|function| function.total).fold(0, u64::saturating_add));
        traits.flow_sensitive |= self.settings.text_is_flow_sensitive;
        if !traits.full_context {
            return Ok(Unshaped { attributed: Attributed::Flat(functions), traits, sizes: None });
        }
        let mut sizes = None;
        if self.settings.needs_code_sizes() {
            let guids = functions.keys().flat_map(|context| context.frames()).map(|frame| frame.name.guid());
            let named = self.binary.functions.with_guids(guids.collect());
            let lookups = Lookups::for_functions(self.binary, named, self.diagnostics)?;
            sizes = Some(self.measure(&lookups)?);
        }
        Ok(Unshaped { attributed: Attributed::Contexts(ContextTree::from_contexts(functions)), traits, sizes })
    }

    /// Keeps what one phase has freed, or has read of the binary, from counting towards the next one's peak.
    fn give_memory_back(&self) {
        self.binary.image.release();
        memory::give_back();
    }

    fn measure(&mut self, lookups: &Lookups) -> Result<CodeSizes> {
        self.diagnostics.phase("measure code", |_| attribute::code_sizes(self.binary, lookups, self.settings.attribute))
    }

    /// Shapes and encodes a profile.
    pub fn finish(&mut self, unshaped: Unshaped) -> Result<Output> {
        let nothing_attributed = unshaped.attributed.is_empty();
        self.give_memory_back();
        let profile = self.shape(unshaped);
        self.finish_with_binary()?;
        let density = self.check_density(&profile);
        let functions = profile.functions.len();
        let samples = crate::profile_tools::samples_of(&profile);
        let bytes = self.encode(profile)?;
        Ok(Output {
            nothing_attributed,
            ..Output::new(bytes, Contents::Profile { functions, samples, density }, self.balance)
        })
    }

    fn shape(&mut self, Unshaped { attributed, mut traits, sizes }: Unshaped) -> Profile {
        let options = &self.settings.shape;
        traits.flow_sensitive |= self.binary.scheme == DiscriminatorScheme::FlowSensitive;
        let mut profile = match attributed {
            Attributed::Flat(functions) => {
                let mut profile = Profile::default();
                profile.traits = traits;
                profile.functions = functions;
                self.diagnostics.phase("shape", |_| shape::shape_flat(profile, options, &mut self.balance))
            }
            Attributed::Credited(tree, credits) => shape::shape_contexts(
                tree,
                credits,
                traits,
                sizes.as_ref(),
                options,
                &mut self.balance,
                self.diagnostics,
            ),
            Attributed::Contexts(mut tree) => {
                let wholes = self.diagnostics.phase("shape", |_| WholeProfiles::take_from(&mut tree));
                shape::shape_contexts(
                    tree,
                    wholes,
                    traits,
                    sizes.as_ref(),
                    options,
                    &mut self.balance,
                    self.diagnostics,
                )
            }
        };
        drop_later(sizes);
        if self.settings.store_symbol_list {
            profile.symbol_list = self.binary.functions.symbol_list();
        }
        profile
    }

    /// Gives the profile's density, and warns if it is too low.
    fn check_density(&mut self, profile: &Profile) -> f64 {
        let density = self.diagnostics.phase("shape", |_| shape::density(profile, self.settings.density_cutoff));
        let enough = self.settings.density_threshold;
        if density == 0.0 {
            self.diagnostics.warn_of(ConvertProblem::NoDensity);
        } else if density >= enough {
            return density;
        } else if let Some(loss) = self.balance.loss_behind_thinness(density, enough) {
            let percent = self.balance.percent(self.balance.lost(loss));
            self.diagnostics.warn_of(ConvertProblem::ThinnedByLoss { loss, percent });
        } else {
            self.diagnostics.warn(format!(
                "Sample PGO is estimated to optimize better with {:.1}x more samples. Please consider increasing \
                 sampling rate or profiling for longer duration to get more samples.",
                enough / density
            ));
        }
        density
    }

    fn encode(&mut self, profile: Profile) -> Result<Vec<u8>> {
        let encoding = self.settings.encoding;
        if encoding.md5_names && encoding.format != Format::ExtBinary {
            self.diagnostics.warn_of(ConvertProblem::HashedNamesNeedExtBinary);
        }
        let bytes = self.diagnostics.phase("encode", |_| profile.encode(encoding))?;
        drop_later(profile);
        Ok(bytes)
    }

    fn encode_unsymbolized(&mut self, unsymbolized: &Unsymbolized) -> Result<Output> {
        let base = self.settings.offset_base(self.binary);
        self.balance.pass_through(losses::of_writing_unsymbolized(self.binary, unsymbolized));
        let bytes = self.diagnostics.phase("encode", |_| unsymbolized.to_text(base));
        self.finish_with_binary()?;
        Ok(Output::new(bytes, Contents::Unsymbolized, self.balance))
    }

    /// The binary is read on demand, so what is wrong with it is known only after the last phase that looks at it.
    fn finish_with_binary(&mut self) -> Result<()> {
        self.binary.check_unchanged()?;
        self.binary.warn_of_unreadable_units(self.diagnostics);
        self.warn_of_undecodable_code();
        Ok(())
    }

    fn warn_of_undecodable_code(&mut self) {
        let mut runs = 0;
        for run in self.binary.image.code.undecodable() {
            self.diagnostics
                .warn_in_detail(|| format!("Invalid instructions at {:8x} - {:8x}", run.start, run.end.0 - 1));
            runs += 1;
        }
        if runs != 0 {
            self.diagnostics.warn(format!("Found {runs} invalid instructions"));
        }
    }
}
