//! A binary whose functions are known, which is what the phases after counting work with.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::discriminator::DiscriminatorScheme;
use super::dwarf;
use super::functions::{CollectRules, FunctionId, FunctionRange, Functions};
use super::image::Image;
use super::inline_stacks::InlineStacks;
use super::names::CompilersNames;
use super::object_file::ObjectFile;
use super::options::BinaryOptions;
use super::probes::{self, Probes};
use crate::base::{Address, Diagnostics, HashSet, Name, Result};

/// An image with its debug information indexed.
pub(crate) struct Binary {
    pub image: Arc<Image>,
    pub functions: Functions,
    pub scheme: DiscriminatorScheme,
    pub(super) debug_info: dwarf::DebugInfo,
    compilers_names: CompilersNames,
    uses_compilers_names: bool,
}

impl Binary {
    /// The `supplement` is the file into which `dwz` has moved a part of the debug information.
    pub fn index(
        image: Arc<Image>,
        supplement: Option<ObjectFile>,
        options: &BinaryOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let indexed = dwarf::DebugInfo::index(&image, supplement, options, diagnostics);
        image.check_unchanged()?;
        let (debug_info, mut definitions) = indexed?;
        // Later phases need the stubs, and here a thread is free to find them.
        let (compilers_names, _) =
            rayon::join(|| CompilersNames::find(&definitions, &image.symbols), || image.named_stubs());
        if options.compilers_names {
            definitions.iter_mut().for_each(|definition| compilers_names.rename_definition(definition));
        }
        let rules = CollectRules {
            add_symbols: options.functions_from_symbols && image.has_probes() && !image.layout.is_pe,
            copies_are_entries: options.copies_are_entries,
            coroutine_parts_are_entries: options.compilers_names,
        };
        let functions = Functions::collect(definitions, &image, rules, diagnostics);
        let scheme = if options.hierarchical_discriminators {
            DiscriminatorScheme::Hierarchical
        } else if options.plain_discriminators {
            DiscriminatorScheme::Plain
        } else if image.symbols.marks_flow_sensitive() {
            DiscriminatorScheme::FlowSensitive
        } else if options.ignore_duplication_factors {
            DiscriminatorScheme::PackedWithoutFactors
        } else {
            DiscriminatorScheme::Packed
        };
        Ok(Self {
            image,
            functions,
            scheme,
            debug_info,
            compilers_names,
            uses_compilers_names: options.compilers_names,
        })
    }

    /// The coroutines that clang has split up.
    pub fn coroutines(&self) -> &HashSet<Name> {
        &self.compilers_names.coroutines
    }

    /// Whether the function at `address` goes by a name that the compiler will not look for.
    pub fn is_misnamed_at(&self, address: Address) -> bool {
        !self.uses_compilers_names && self.compilers_names.differ_at(address)
    }

    /// Symbolizes every instruction in `ranges`, and `points` whether or not an instruction starts there.
    pub fn inline_stacks(&self, ranges: Vec<Range<Address>>, points: Vec<Address>) -> Result<InlineStacks> {
        let mut stacks = self.unless_changed(InlineStacks::build(&self.image, &self.debug_info, ranges, points))?;
        self.give_compilers_names(&mut stacks);
        Ok(stacks)
    }

    pub(super) fn give_compilers_names(&self, stacks: &mut InlineStacks) {
        if self.uses_compilers_names {
            stacks.scopes_mut().for_each(|scope| self.compilers_names.rename_scope(scope));
        }
    }

    /// The range that a branch to `target` calls, unless symbolizing has found its unit damaged. A profile with calls of
    /// a function and none of its lines would tell the compiler that it is cold.
    #[inline]
    pub fn entered_by_lines(&self, target: Address) -> Option<&FunctionRange> {
        self.functions.entered_at(target).filter(|_| !self.debug_info.is_damaged_at(target))
    }

    /// Appends the GUID, name and checksum of each function that has probes.
    pub fn list_probe_descriptors(&self, listing: &mut Vec<u8>) -> Result<()> {
        self.unless_changed(probes::list_descriptors(&self.image, listing))
    }

    /// Decodes the pseudo probes of `functions`, or all of them.
    pub fn probes(&self, functions: Option<&[FunctionId]>) -> Result<Probes> {
        self.unless_changed(Probes::decode(&self.image, &self.functions, functions))
    }

    /// Warns of the units of the debug information that cannot be read. They are read on demand, so this comes last.
    pub fn warn_of_unreadable_units(&self, diagnostics: &mut Diagnostics) {
        self.debug_info.warn_of_damage(diagnostics);
    }

    /// Fails if one of the binary's files has changed since it was opened. What was read from it is then worthless.
    pub fn check_unchanged(&self) -> Result<()> {
        self.image.check_unchanged()?;
        self.debug_info.check_unchanged()
    }

    /// A file that has changed looks damaged, so that error takes the place of any other.
    pub(super) fn unless_changed<T>(&self, result: Result<T>) -> Result<T> {
        self.check_unchanged().and(result)
    }
}
