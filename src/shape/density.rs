//! Whether a profile has enough samples. A function's density is its number of samples per record.

use profgen_profile::{FunctionProfile, Profile};
use rayon::prelude::*;

/// The usual `cutoff` of [`density`].
pub(crate) const DENSITY_CUTOFF: i32 = 990_000;
/// Below this density, more samples are expected to help.
pub(crate) const ENOUGH_DENSITY: f64 = 50.0;

struct FunctionDensity {
    density: f64,
    samples: u64,
}

/// The density of the sparsest function among the densest ones that hold `cutoff` millionths of all samples; 0 if
/// there is none.
pub(crate) fn density(profile: &Profile, cutoff: i32) -> f64 {
    let mut functions: Vec<_> = profile.functions.par_iter().filter_map(|(_, function)| measure(function)).collect();
    functions.sort_unstable_by(|a, b| b.density.total_cmp(&a.density).then(a.samples.cmp(&b.samples)));
    let all_samples = functions.iter().map(|function| function.samples).fold(0, u64::saturating_add);
    // This is in single precision, as in llvm-profgen.
    let goal = all_samples as f32 * cutoff as f32 / 1e6;
    let mut samples_taken = 0u64;
    let mut density = 0.0;
    for function in functions {
        if samples_taken as f32 >= goal {
            break;
        }
        samples_taken = samples_taken.saturating_add(function.samples);
        density = function.density;
    }
    density
}

fn measure(top_level: &FunctionProfile) -> Option<FunctionDensity> {
    let mut samples = 0u64;
    let mut records = 0;
    top_level.for_each(&mut |function| {
        samples = function.body.values().map(|record| record.count).fold(samples, u64::saturating_add);
        records += function.body.len();
    });
    (records != 0).then_some(FunctionDensity { density: samples as f64 / records as f64, samples })
}
