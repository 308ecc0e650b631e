//! Keeps a folder's profiles fit for today's source. They are kept with the outline of the build that they fit.

use std::path::PathBuf;

use super::folder::Folder;
use crate::base::{Diagnostics, Result};
use crate::convert::on_workers;
use crate::files::write_output;
use crate::fit::{Fit, Outline, remap};
use crate::profile::{self, Profile};

/// Remapping must gain this many points. An unchanged program may fit a little less than in full.
const LEAST_GAIN: f64 = 0.5;

/// The shares of the kept profiles that fit, in percent.
pub(super) struct Upkeep {
    pub as_kept: f64,
    /// This is present if they were replaced. What was dropped counts as not fitting.
    pub remapped: Option<f64>,
}

fn kept_profiles(folder: &Folder) -> Vec<PathBuf> {
    [Folder::LLVM_PROFILE, Folder::GCC_PROFILE]
        .map(|name| folder.file(name))
        .into_iter()
        .filter(|it| it.exists())
        .collect()
}

/// The first of the files is the program. Any of them may lack debug information, as long as one has it.
fn outline_of(files: &[PathBuf], profiles: &mut [Profile]) -> Result<Outline> {
    let read = |file: &PathBuf| Outline::read(file, profiles, &mut Diagnostics::default());
    let join = |one: Result<Outline>, next: Result<Outline>| match (one, next) {
        (Ok(one), Ok(next)) => Ok(one.joined_with(next)),
        (Err(_), Ok(next)) => Ok(next),
        (one, Err(_)) => one,
    };
    files.iter().map(read).reduce(join).unwrap_or_else(|| Ok(Outline::default()))
}

/// `files` are the build that the profiles were just made from.
pub(super) fn keep_outline(files: &[PathBuf], folder: &Folder) -> Result<()> {
    on_workers(|| {
        let mut profiles = kept_profiles(folder).iter().map(|path| profile::read(path)).collect::<Result<Vec<_>>>()?;
        write_output(&folder.file(Folder::OUTLINE), &outline_of(files, &mut profiles)?.encode())
    })
}

/// Holds the kept profiles against the build `files`, and remaps them if more of them fits then.
pub(super) fn fit_to(files: &[PathBuf], folder: &Folder) -> Result<Upkeep> {
    on_workers(|| {
        let paths = kept_profiles(folder);
        let read = paths.iter().map(|path| profile::read_with_encoding(path));
        let (mut profiles, encodings): (Vec<_>, Vec<_>) = read.collect::<Result<_>>()?;
        let new = outline_of(files, &mut profiles)?;
        // The profiles of two compilers have the same samples, so the first speaks for both.
        let Some(kept) = profiles.first().map(|profile| Fit::of(profile, &new)) else {
            return Ok(Upkeep { as_kept: 0.0, remapped: None });
        };
        let unchanged = Upkeep { as_kept: kept.percent(), remapped: None };
        let outline = folder.file(Folder::OUTLINE);
        if kept.percent() > 100.0 - LEAST_GAIN || !outline.exists() {
            return Ok(unchanged);
        }
        let old = Outline::read(&outline, &mut profiles, &mut Diagnostics::default())?;
        let remapped: Vec<_> = profiles.iter().map(|profile| remap(profile, &old, &new).profile).collect();
        let fit = Fit::of(&remapped[0], &new);
        let share = fit.percent() * fit.samples as f64 / kept.samples.max(1) as f64;
        if share < kept.percent() + LEAST_GAIN {
            return Ok(unchanged);
        }
        for ((path, profile), encoding) in paths.iter().zip(remapped).zip(encodings) {
            write_output(path, &profile.encode(encoding)?)?;
        }
        write_output(&outline, &new.encode())?;
        Ok(Upkeep { remapped: Some(share), ..unchanged })
    })
}
