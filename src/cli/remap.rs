//! `profgen remap`.

use std::path::PathBuf;

use super::jobs::on_workers;
use super::terminal::Terminal;
use crate::base::{Diagnostics, Error, Result, percent};
use crate::files::{refuse_overwriting, write_output};
use crate::fit::{Fit, LEAST_FIT, Outline, Remapped, remap};
use crate::profile;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A profile in any format
    #[arg(value_name = "PROFILE")]
    profile: PathBuf,
    /// The build that it was made from, or the outline that `optimize` kept of that
    #[arg(long, value_name = "FILE")]
    from: PathBuf,
    /// A build of today's source, with debug information
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// The profile to write, in the same format; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<()> {
    // The new profile may replace the old one.
    refuse_overwriting(&options.output, [&options.from, &options.to])?;
    let mut diagnostics = Diagnostics::default();
    let summary = on_workers(|| remap_and_write(options, &mut diagnostics));
    terminal.warn_of_all(&diagnostics);
    terminal.say(summary?);
    Ok(())
}

/// Gives the summary.
fn remap_and_write(options: &Options, diagnostics: &mut Diagnostics) -> Result<String> {
    let (profile, encoding) = profile::read_with_encoding(&options.profile)?;
    let mut profiles = [profile];
    let old = Outline::read(&options.from, &mut profiles, diagnostics)?;
    let fits_old = Fit::of(&profiles[0], &old).percent();
    if fits_old < LEAST_FIT {
        let why = format!("only {fits_old:.2}% of the profile fits it; give --from the build that was recorded");
        return Err(Error::in_file(&options.from, why));
    }
    let new = Outline::read(&options.to, &mut profiles, diagnostics)?;
    let remapped = remap(&profiles[0], &old, &new);
    if remapped.dropped() >= remapped.samples {
        return Err(Error::in_file(&options.to, "none of the profile's samples has a place in it; record this build"));
    }
    write_output(&options.output, &remapped.profile.encode(encoding)?)?;

    let Remapped { renamed, with_moved_lines, samples, dropped_with_functions, dropped_with_lines, .. } = remapped;
    let mut summary = format!("{:.2}% of the samples are carried over\n", 100.0 - percent(remapped.dropped(), samples));
    for (dropped, what) in [(dropped_with_functions, "in functions"), (dropped_with_lines, "on lines")] {
        if dropped != 0 {
            let share = percent(dropped, samples);
            summary += &format!("  {share:6.2}% are dropped: {dropped} {what} that are gone, rewritten or ambiguous\n");
        }
    }
    let output = options.output.display();
    Ok(format!("{summary}wrote {output}; functions renamed: {renamed}, with moved lines: {with_moved_lines}"))
}
