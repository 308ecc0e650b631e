//! A binary whose functions are known, which is what the phases after counting work with.

use std::ops::Range;
use std::sync::Arc;

use super::discriminator::DiscriminatorScheme;
use super::dwarf;
use super::functions::{CollectRules, FunctionId, Functions};
use super::image::Image;
use super::inline_stacks::InlineStacks;
use super::options::BinaryOptions;
use super::probes::{self, Probes};
use crate::base::{Address, Diagnostics, Result};

/// An image with its debug information indexed.
pub(crate) struct Binary {
    pub image: Arc<Image>,
    pub functions: Functions,
    pub scheme: DiscriminatorScheme,
    pub(super) debug_info: dwarf::DebugInfo,
}

impl Binary {
    pub fn index(image: Arc<Image>, options: &BinaryOptions, diagnostics: &mut Diagnostics) -> Result<Self> {
        let (debug_info, definitions) = dwarf::DebugInfo::index(&image, options, diagnostics)?;
        let rules = CollectRules {
            add_symbols: options.functions_from_symbols && image.has_probes() && !image.layout.is_pe,
            copies_are_entries: options.copies_are_entries,
        };
        let functions = Functions::collect(definitions, &image, rules, diagnostics);
        let scheme = if options.plain_discriminators {
            DiscriminatorScheme::Plain
        } else if image.symbols.marks_flow_sensitive() {
            DiscriminatorScheme::FlowSensitive
        } else if options.ignore_duplication_factors {
            DiscriminatorScheme::PackedWithoutFactors
        } else {
            DiscriminatorScheme::Packed
        };
        Ok(Self { image, functions, scheme, debug_info })
    }

    /// Symbolizes every instruction in `ranges`, and `points` whether or not an instruction starts there.
    pub fn inline_stacks(&self, ranges: Vec<Range<Address>>, points: Vec<Address>) -> Result<InlineStacks> {
        InlineStacks::build(&self.image.code, &self.debug_info, ranges, points)
    }

    /// Appends the GUID, name and checksum of each function that has probes.
    pub fn list_probe_descriptors(&self, listing: &mut Vec<u8>) -> Result<()> {
        probes::list_descriptors(&self.image, listing)
    }

    /// Decodes the pseudo probes of `functions`, or all of them.
    pub fn probes(&self, functions: Option<&[FunctionId]>) -> Result<Probes> {
        Probes::decode(&self.image, &self.functions, functions)
    }
}
