//! Holds the profiles in a folder against today's source, and carries them over to it. They are kept with the outline of
//! the build that they fit.

use std::path::{Path, PathBuf};

use profgen_profile::Profile;

use super::compilers::SampleFile;
use super::folder::Folder;
use super::method::Guidance;
use crate::base::{Diagnostics, Error, InFile, Result, percent};
use crate::convert::on_workers;
use crate::files::write_output;
use crate::fit::{Extent, Fit, Outline, open_binary_with, remap};
use crate::profile_tools;

/// Remapping must gain this many points. An unchanged program may fit a little less than in full.
pub(super) const LEAST_GAIN: f64 = 0.5;

/// The shares of earlier profiles that fit, in percent.
pub(super) struct Carried {
    pub as_they_were: f64,
    /// This is present if any was remapped. What that dropped counts as not fitting.
    pub remapped: Option<f64>,
    /// This much of that is in functions that have a wholly new name.
    pub under_new_names: f64,
}

impl Carried {
    pub fn percent(&self) -> f64 {
        self.remapped.unwrap_or(self.as_they_were)
    }
}

/// The sample profiles in a folder. Those of two compilers have the same samples, so the first speaks for both.
pub(super) fn sample_profiles(folder: &Path) -> Vec<PathBuf> {
    [Folder::LLVM_PROFILE, Folder::GCC_PROFILE]
        .map(|name| folder.join(name))
        .into_iter()
        .filter(|it| it.exists())
        .collect()
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Profile>> {
    paths.iter().map(|path| profile_tools::read(path)).collect()
}

/// Their debug files may be in the `stores`.
pub(super) fn outline_of(binaries: &[PathBuf], stores: &[PathBuf], profiles: &mut [Profile]) -> Result<Outline> {
    Outline::of_all(binaries, |binary| {
        Outline::of(&open_binary_with(binary, stores.to_vec())?, Extent::Whole, profiles, &mut Diagnostics::default())
    })
}

fn kept_outline(folder: &Path, profiles: &mut [Profile]) -> Result<Outline> {
    Outline::read(&folder.join(Folder::OUTLINE), profiles, &mut Diagnostics::default())
}

fn outline_if_kept(folder: &Path, profiles: &mut [Profile]) -> Result<Option<Outline>> {
    folder.join(Folder::OUTLINE).exists().then(|| kept_outline(folder, profiles)).transpose()
}

/// `binaries` are a build that the profiles in `folder` fit.
pub(super) fn keep_outline(binaries: &[PathBuf], stores: &[PathBuf], folder: &Path) -> Result<()> {
    on_workers(|| {
        let mut profiles = read_all(&sample_profiles(folder))?;
        let outline = outline_of(binaries, stores, &mut profiles)?.narrowed_to(&profiles);
        write_output(&folder.join(Folder::OUTLINE), &outline.encode())
    })
}

/// How well what the main compiler goes by fits a build of today's source. Also gives the sample profile's path.
pub(super) fn fit_of(folder: &Path, guidance: Guidance, binaries: &[PathBuf]) -> Result<(PathBuf, Fit)> {
    let path = sample_profiles(folder).into_iter().next();
    let path =
        path.ok_or_else(|| Error::in_file(folder, "it has no profile; commit the whole folder, or optimize again"))?;
    let fit = on_workers(|| {
        let mut profiles = [profile_tools::read(&path)?];
        let build = outline_of(binaries, &[], &mut profiles)?;
        if guidance == Guidance::Counts {
            let earlier = kept_outline(folder, &mut profiles)?;
            return Ok(Fit::of_counts(&profiles[0], &earlier, &build));
        }
        Ok(match outline_if_kept(folder, &mut profiles)? {
            Some(earlier) => Fit::knowing(&profiles[0], &earlier, &build),
            None => Fit::of(&profiles[0], &build),
        })
    })?;
    Ok((path, fit))
}

/// Adds up the profiles of the `sources` into the folder `to`, each remapped to the build `binaries` if more of it fits
/// then. A source is a folder, which may lack some of the `files`.
pub(super) fn carry(sources: &[PathBuf], files: &[SampleFile], binaries: &[PathBuf], to: &Path) -> Result<Carried> {
    on_workers(|| {
        let mut places = Vec::new();
        for source in sources {
            let present = files.iter().enumerate().filter(|(_, file)| source.join(file.name).exists());
            places.extend(present.map(|(index, file)| (source, index, source.join(file.name))));
        }
        let mut profiles = places.iter().map(|(_, _, path)| profile_tools::read(path)).collect::<Result<Vec<_>>>()?;
        let new = outline_of(binaries, &[], &mut profiles)?;

        let mut sums: Vec<Option<Profile>> = files.iter().map(|_| None).collect();
        let (mut samples, mut fitting_before, mut fitting_after, mut under_new_names) = (0u64, 0u64, 0u64, 0u64);
        let mut was_remapped = false;
        for ((source, index, path), profile) in places.iter().zip(profiles) {
            let (profile, fit, better) = remap_if_better(profile, source, &new)?;
            was_remapped |= better.is_some();
            if *index == 0 {
                let better = better.unwrap_or(Better { fitting: fitting(&fit), under_new_names: 0 });
                samples = samples.saturating_add(fit.samples);
                fitting_before = fitting_before.saturating_add(fitting(&fit));
                fitting_after = fitting_after.saturating_add(better.fitting);
                under_new_names = under_new_names.saturating_add(better.under_new_names);
            }
            sums[*index].get_or_insert_default().merge(profile).in_file(path)?;
        }
        for (file, sum) in files.iter().zip(&sums) {
            sum.as_ref().map_or(Ok(()), |sum| write_output(&to.join(file.name), &sum.encode(file.encoding)?))?;
        }
        let sums: Vec<_> = sums.into_iter().flatten().collect();
        write_output(&to.join(Folder::OUTLINE), &new.narrowed_to(&sums).encode())?;
        let remapped = was_remapped.then(|| percent(fitting_after, samples));
        Ok(Carried {
            as_they_were: percent(fitting_before, samples),
            remapped,
            under_new_names: percent(under_new_names, samples),
        })
    })
}

fn fitting(fit: &Fit) -> u64 {
    fit.samples.saturating_sub(fit.lost_samples())
}

/// What remapping has made of a profile, in samples of the one that was given.
struct Better {
    fitting: u64,
    under_new_names: u64,
}

/// Gives the profile to use, the fit of the one that was given, and what it has gained if it was remapped.
fn remap_if_better(profile: Profile, source: &Path, new: &Outline) -> Result<(Profile, Fit, Option<Better>)> {
    let mut profiles = [profile];
    let old = outline_if_kept(source, &mut profiles)?;
    let [profile] = profiles;
    let fit = old.as_ref().map_or_else(|| Fit::of(&profile, new), |old| Fit::knowing(&profile, old, new));
    let Some(old) = old.filter(|_| fit.percent() <= 100.0 - LEAST_GAIN) else { return Ok((profile, fit, None)) };
    let remapped = remap(&profile, &old, new);
    // Lines that were split have more samples than before, so this goes by shares.
    let carried = fit.samples as f64 * (1.0 - remapped.dropped() as f64 / remapped.samples.max(1) as f64);
    let fitting = (carried * Fit::of(&remapped.profile, new).percent() / 100.0) as u64;
    let is_better = percent(fitting, fit.samples) >= fit.percent() + LEAST_GAIN;
    let better = Better { fitting, under_new_names: remapped.under_new_names };
    Ok(if is_better { (remapped.profile, fit, Some(better)) } else { (profile, fit, None) })
}
