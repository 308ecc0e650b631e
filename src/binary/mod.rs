//! The profiled program: its layout, instructions, functions, inline stacks and pseudo probes. Everything that is
//! costly is worked out on demand. Knows nothing of samples.

mod code;
mod debug_file;
mod describe;
mod discriminator;
mod dwarf;
mod functions;
mod image;
mod inline_stacks;
mod isa;
mod layout;
mod listing;
mod object_file;
mod probes;
mod problem;
mod suffixes;
mod symbols;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use code::{Code, CodeOffset, Place, PlacePair, Span};
pub(crate) use debug_file::build_id_path;
pub(crate) use describe::{FunctionDescription, SourceLine};
pub(crate) use discriminator::{Discriminator, DiscriminatorScheme};
pub(crate) use functions::{FunctionId, Functions};
pub(crate) use image::{Image, read_build_id};
pub(crate) use inline_stacks::{InlineStacks, Located, Position, ScopeId};
pub(crate) use isa::Flow;
pub(crate) use layout::LoadBias;
pub(crate) use listing::{ListingOptions, X86Syntax, write_listing};
pub(crate) use probes::{InstanceId, Probe, ProbeKind, Probes};
pub(crate) use problem::BinaryProblem;

use crate::base::{Address, Diagnostics, Result};

/// Where to look for a binary's parts, and how to read them.
#[derive(Clone, Debug, Default)]
pub(crate) struct BinaryOptions {
    pub debug_binary: Option<PathBuf>,
    /// Folders laid out like `/usr/lib/debug`.
    pub debug_directories: Vec<PathBuf>,
    pub dwp: Option<PathBuf>,
    /// Accept files and recordings of another build.
    pub ignore_build_id: bool,
    /// Treat a binary with pseudo probes as one without.
    pub ignore_probes: bool,
    /// In a binary with probes, complete DWARF's list of functions from the symbol table.
    pub functions_from_symbols: bool,
    pub ignore_duplication_factors: bool,
    /// Read each discriminator as one number, whatever the binary says of them.
    pub plain_discriminators: bool,
    /// Count a call of a copy such as `f.isra.0` as a call of `f`.
    pub copies_are_entries: bool,
}

/// An image with its debug information indexed.
pub(crate) struct Binary {
    pub image: Arc<Image>,
    pub functions: Functions,
    pub scheme: DiscriminatorScheme,
    debug_info: dwarf::DebugInfo,
}

impl Binary {
    pub fn index(image: Arc<Image>, options: &BinaryOptions, diagnostics: &mut Diagnostics) -> Result<Self> {
        let (debug_info, definitions) = dwarf::DebugInfo::index(&image, options, diagnostics)?;
        let from_symbols = options.functions_from_symbols && image.has_probes() && !image.layout.is_pe;
        let functions = Functions::collect(definitions, &image, from_symbols, options.copies_are_entries, diagnostics);
        let scheme = match (image.symbols.marks_flow_sensitive(), options.ignore_duplication_factors) {
            _ if options.plain_discriminators => DiscriminatorScheme::Plain,
            (true, _) => DiscriminatorScheme::FlowSensitive,
            (false, true) => DiscriminatorScheme::PackedWithoutFactors,
            (false, false) => DiscriminatorScheme::Packed,
        };
        Ok(Self { image, functions, scheme, debug_info })
    }

    /// Symbolizes every instruction in `ranges`, and `points` whether or not an instruction starts there.
    pub fn inline_stacks(&self, ranges: Vec<Range<Address>>, points: Vec<Address>) -> Result<InlineStacks> {
        InlineStacks::build(&self.image.code, &self.debug_info, ranges, points)
    }

    /// Appends what `--show-pseudo-probe` prints first.
    pub fn list_probe_descriptors(&self, listing: &mut Vec<u8>) -> Result<()> {
        probes::list_descriptors(&self.image, listing)
    }

    /// Decodes the pseudo probes of `functions`, or all of them.
    pub fn probes(&self, functions: Option<&[FunctionId]>) -> Result<Probes> {
        Probes::decode(&self.image, &self.functions, functions)
    }
}
