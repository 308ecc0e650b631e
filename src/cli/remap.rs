//! `profgen remap`.

use std::path::{Path, PathBuf};

use profgen_profile::Profile;

use super::jobs::{on_workers, print};
use super::terminal::Terminal;
use crate::base::{Diagnostics, Error, Result, percent};
use crate::files::{refuse_overwriting, write_output};
use crate::fit::{Fit, LEAST_FIT, MisfitCause, Outline, Remapped, remap};
use crate::optimize::Folder;
use crate::profile_tools;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A profile in any format, or the folder that `optimize` has kept
    #[arg(value_name = "PROFILE")]
    profile: PathBuf,
    /// The build that it was made from, or a kept folder or its outline; repeat it for more programs and libraries
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// A build of today's source, with debug information; repeat it for more programs and libraries
    #[arg(long, value_name = "FILE", required = true)]
    to: Vec<PathBuf>,
    /// The profile to write, in the same format; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print the summary as JSON, on standard output
    #[arg(long)]
    json: bool,
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<()> {
    if options.json && options.output == Path::new("-") {
        return Err(Error::new("--json takes standard output; give -o a file"));
    }
    let mut diagnostics = Diagnostics::default();
    let remapped = on_workers(|| remap_and_write(options, &mut diagnostics));
    terminal.warn_of_all(&diagnostics);
    if options.json {
        return print(format!("{:#}\n", json_summary(&remapped?)).as_bytes());
    }
    terminal.say(summary(&remapped?, &options.output));
    Ok(())
}

impl Options {
    /// The profile's file and those of the old build, which a kept folder may stand for.
    fn old_files(&self) -> Result<(PathBuf, Vec<PathBuf>)> {
        let is_folder = self.profile.is_dir();
        let profile = if is_folder { Folder::sample_profile_in(&self.profile)? } else { self.profile.clone() };
        let builds = match &self.from[..] {
            [] if is_folder => std::slice::from_ref(&self.profile),
            [] => return Err(Error::new("a profile takes --from, with the build that it was made from")),
            named => named,
        };
        let file_of = |build: &PathBuf| if build.is_dir() { build.join(Folder::OUTLINE) } else { build.clone() };
        Ok((profile, builds.iter().map(file_of).collect()))
    }
}

/// What the old build lacks altogether may be in a library that was not given, and says nothing against the build.
fn require_fit(profile: &Profile, old: &Outline, path: &Path) -> Result<()> {
    let fit = Fit::of(profile, old);
    let unknown = fit.lost_to(|cause| cause == MisfitCause::Gone);
    let fits = percent(fit.samples - fit.lost_samples(), fit.samples - unknown);
    if fits < LEAST_FIT {
        let why = format!("only {:.2}% of the profile fits it; give --from the build that was recorded", fit.percent());
        return Err(Error::in_file(path, why));
    }
    Ok(())
}

fn remap_and_write(options: &Options, diagnostics: &mut Diagnostics) -> Result<Remapped> {
    let (path, from) = options.old_files()?;
    // The new profile may replace the old one.
    refuse_overwriting(&options.output, from.iter().chain(&options.to))?;
    let (profile, encoding) = profile_tools::read_with_encoding(&path)?;
    let mut profiles = [profile];
    let old = Outline::read_with_libraries(&from, &mut profiles, diagnostics)?.narrowed_to(&profiles);
    require_fit(&profiles[0], &old, &from[0])?;
    let new = Outline::read_with_libraries(&options.to, &mut profiles, diagnostics)?;
    let remapped = remap(&profiles[0], &old, &new);
    if remapped.dropped().saturating_add(remapped.out_of_sight) >= remapped.samples {
        return Err(Error::in_file(
            &options.to[0],
            "none of the profile's samples has a place in it; record this build",
        ));
    }
    write_output(&options.output, &remapped.profile.encode(encoding)?)?;
    Ok(remapped)
}

fn percent_carried_over(remapped: &Remapped) -> f64 {
    100.0 - percent(remapped.dropped(), remapped.samples)
}

fn json_summary(remapped: &Remapped) -> serde_json::Value {
    serde_json::json!({
        "carried_over": percent_carried_over(remapped),
        "samples": remapped.samples,
        "dropped": remapped.dropped(),
    })
}

fn summary(remapped: &Remapped, output: &Path) -> String {
    let &Remapped {
        renamed, with_moved_lines, samples, dropped_with_functions, dropped_with_lines, out_of_sight, ..
    } = remapped;
    let mut summary = format!("{:.2}% of the samples are carried over\n", percent_carried_over(remapped));
    for (dropped, what) in [(dropped_with_functions, "in functions"), (dropped_with_lines, "on lines")] {
        if dropped != 0 {
            let share = percent(dropped, samples);
            summary += &format!("  {share:6.2}% are dropped: {dropped} {what} that are gone, rewritten or ambiguous\n");
        }
    }
    if out_of_sight != 0 {
        let share = percent(out_of_sight, samples);
        summary +=
            &format!("  {share:6.2}% stay as they are: {out_of_sight} in functions of binaries that were not given\n");
    }
    let output = output.display();
    format!("{summary}wrote {output}; functions renamed: {renamed}, with moved lines: {with_moved_lines}")
}
