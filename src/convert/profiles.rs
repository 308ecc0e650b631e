//! From counters, or from finished profiles, to the bytes of the output.

use super::{Output, Settings};
use crate::attribute::{Attributed, Lookups, VtableRead, attribute, code_sizes};
use crate::base::parallel::drop_later;
use crate::base::{Diagnostics, Result};
use crate::binary::{Binary, DiscriminatorScheme, InlineStacks};
use crate::count::{Counters, write_unsymbolized};
use crate::profile::{ContextTree, Format, Profile, Traits, Weighted};
use crate::shape::{CodeSizes, density, shape_contexts, shape_flat};

/// Also says whether the counters came to anything, before any trimming.
pub(super) fn from_counters(
    binary: &Binary,
    counters: Counters,
    stacks: Option<InlineStacks>,
    vtable_reads: &[VtableRead],
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Result<(Output, bool)> {
    if settings.skip_symbolization {
        let bytes = diagnostics.phase("encode", |_| write_unsymbolized(&counters, settings.offset_base(binary)));
        warn_of_undecodable(binary, diagnostics);
        return Ok((Output { binary: binary.image.name.clone(), bytes, functions: None, density: None }, true));
    }
    let lookups = Lookups::for_counters(binary, &counters, stacks, diagnostics)?;
    // Measuring comes first, so that attribution can use its memory again.
    let needs_sizes = !matches!(counters, Counters::Flat(_)) && settings.needs_code_sizes();
    let sizes = needs_sizes.then(|| diagnostics.phase("measure code", |_| code_sizes(binary, &lookups))).transpose()?;
    let attributed = attribute(binary, counters, &lookups, vtable_reads, settings.attribute, diagnostics)?;
    drop_later(lookups);
    let has_functions = match &attributed {
        Attributed::Flat(functions) => !functions.is_empty(),
        Attributed::Contexts(tree) => tree.capacity() > 1,
    };
    let traits = Traits { probe_based: binary.image.has_probes(), ..Traits::default() };
    Ok((finish(binary, attributed, traits, sizes, settings, diagnostics)?, has_functions))
}

pub(super) fn from_profiles(binary: &Binary, settings: &Settings, diagnostics: &mut Diagnostics) -> Result<Output> {
    let inputs = settings.inputs.iter().map(|path| Weighted::once(path));
    let Profile { mut traits, functions, .. } =
        diagnostics.phase("read profile", |it| Profile::read_sum(inputs, it))?;
    traits.flow_sensitive |= settings.text_is_flow_sensitive;
    let measure = || {
        let guids = functions.keys().flat_map(|context| context.frames()).map(|frame| frame.name.guid());
        let lookups = Lookups::for_functions(binary, binary.functions.with_guids(guids.collect()), diagnostics)?;
        diagnostics.phase("measure code", |_| code_sizes(binary, &lookups))
    };
    let sizes = (traits.full_context && settings.needs_code_sizes()).then(measure).transpose()?;
    let attributed = if traits.full_context {
        Attributed::Contexts(ContextTree::from_contexts(functions))
    } else {
        Attributed::Flat(functions)
    };
    finish(binary, attributed, traits, sizes, settings, diagnostics)
}

fn finish(
    binary: &Binary,
    attributed: Attributed,
    mut traits: Traits,
    sizes: Option<CodeSizes>,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Result<Output> {
    traits.flow_sensitive |= binary.scheme == DiscriminatorScheme::FlowSensitive;
    let mut profile = match attributed {
        Attributed::Flat(functions) => {
            let profile = Profile { traits, functions, symbol_list: Vec::new() };
            diagnostics.phase("shape", |_| shape_flat(profile, &settings.shape))
        }
        Attributed::Contexts(tree) => shape_contexts(tree, traits, sizes.as_ref(), &settings.shape, diagnostics),
    };
    drop_later(sizes);
    if settings.store_symbol_list {
        profile.symbol_list = binary.functions.symbol_list();
    }
    warn_of_undecodable(binary, diagnostics);
    let density = diagnostics.phase("shape", |_| density(&profile, settings.density_cutoff));
    warn_of_density(density, settings.density_threshold, diagnostics);
    if settings.encoding.md5_names && settings.encoding.format != Format::ExtBinary {
        diagnostics.warn("-use-md5 is ignored. Specify --format=extbinary to enable it");
    }
    let bytes = diagnostics.phase("encode", |_| profile.encode(settings.encoding))?;
    let functions = Some(profile.functions.len());
    drop_later(profile);
    Ok(Output { binary: binary.image.name.clone(), bytes, functions, density: Some(density) })
}

fn warn_of_undecodable(binary: &Binary, diagnostics: &mut Diagnostics) {
    let mut runs = 0;
    for run in binary.image.code.undecodable() {
        diagnostics.warn_in_detail(|| format!("Invalid instructions at {:8x} - {:8x}", run.start, run.end.0 - 1));
        runs += 1;
    }
    if runs != 0 {
        diagnostics.warn(format!("Found {runs} invalid instructions"));
    }
}

fn warn_of_density(density: f64, threshold: f64, diagnostics: &mut Diagnostics) {
    if density == 0.0 {
        diagnostics.warn("The output profile is empty or the --profile-density-cutoff-hot option is set too low. Please check your command.");
    } else if density < threshold {
        diagnostics.warn(format!(
            "Sample PGO is estimated to optimize better with {:.1}x more samples. Please consider increasing sampling rate \
             or profiling for longer duration to get more samples.",
            threshold / density
        ));
    }
}
