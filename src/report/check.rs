//! The views of how well a profile fits a build.

use std::path::{Path, PathBuf};

use profgen_profile::Profile;
use serde::Serialize;

use super::json::printable_json;
use super::names::{display_name, display_path};
use super::table::{table, title, with_commas};
use crate::base::{Diagnostics, Error, Result, percent};
use crate::fit::{Fit, Misfit, MisfitCause, Outline};

pub(crate) struct Check {
    pub(super) profile: PathBuf,
    pub(super) binary: PathBuf,
    pub fit: Fit,
}

#[derive(Serialize)]
struct CheckJson {
    fits: f64,
    samples: u64,
    misfits: Vec<MisfitJson>,
}

#[derive(Serialize)]
struct MisfitJson {
    name: String,
    demangled: String,
    cause: String,
    samples: u64,
}

pub(super) fn words_for(cause: MisfitCause) -> &'static str {
    match cause {
        MisfitCause::Renamed => "renamed",
        MisfitCause::Gone => "gone",
        MisfitCause::LinesMoved => "lines moved",
        MisfitCause::ControlFlowChanged => "control flow changed",
        MisfitCause::Unverified => "unverified",
    }
}

impl Check {
    pub fn new(
        path: &Path,
        profile: &Profile,
        binary: &Path,
        outline: &Outline,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let check = Self::of_fit(path, Fit::of(profile, outline), binary)?;
        if profile.traits.probe_based && !outline.has_probes {
            let why =
                "has no pseudo probes, so changed functions go unseen; build it with -fpseudo-probe-for-profiling";
            diagnostics.warn(format!("{}: {why}", binary.display()));
        }
        Ok(check)
    }

    pub fn of_fit(path: &Path, fit: Fit, binary: &Path) -> Result<Self> {
        if fit.samples == 0 {
            return Err(Error::in_file(path, "has no samples to compare; generate it again"));
        }
        Ok(Self { profile: path.to_owned(), binary: binary.to_owned(), fit })
    }

    pub(super) fn share(&self, samples: u64) -> String {
        format!("{:.2}%", percent(samples, self.fit.samples))
    }

    fn lost_to(&self, causes: &[MisfitCause]) -> u64 {
        self.fit.lost_to(|cause| causes.contains(&cause))
    }

    pub(super) fn headline(&self) -> String {
        format!("{:.2}% of {} fits {}", self.fit.percent(), display_path(&self.profile), display_path(&self.binary))
    }

    /// What to do about a profile that fits too little.
    pub fn remedy(&self) -> &'static str {
        use MisfitCause::{ControlFlowChanged, Gone, LinesMoved, Renamed, Unverified};
        let [moved, rewritten] =
            [[Renamed, LinesMoved], [Gone, ControlFlowChanged]].map(|causes| self.lost_to(&causes));
        if self.lost_to(&[Unverified]) > moved.max(rewritten) {
            "Most of it cannot be verified. Give a build with the flags of the recorded one; if this is one, carry the \
             profile over with `profgen remap PROFILE --from OLD-BUILD --to NEW-BUILD -o FILE`."
        } else if moved >= rewritten {
            "Carry it over with `profgen remap PROFILE --from OLD-BUILD --to NEW-BUILD -o FILE`, or record the new build."
        } else {
            "Record the new build: most of what does not fit is gone or rewritten. Or is this another program, or is the \
             binary of a library missing?"
        }
    }

    /// The list ends after `top` entries.
    pub fn text(&self, top: usize) -> String {
        use MisfitCause::{ControlFlowChanged, Gone, LinesMoved, Renamed, Unverified};
        let mut text = self.headline() + "\n";
        for cause in [Renamed, Gone, LinesMoved, ControlFlowChanged, Unverified] {
            if let lost @ 1.. = self.lost_to(&[cause]) {
                text += &format!("  {:>7}  {}\n", self.share(lost), words_for(cause));
            }
        }
        let row = |Misfit { function, cause, samples }: &Misfit| {
            [self.share(*samples), with_commas(*samples), words_for(*cause).into(), display_name(function)]
        };
        let misfits = &self.fit.misfits;
        let header = ["share", "samples", "cause", "function"];
        text + &table(&title("What does not fit", top, misfits.len()), header, misfits.iter().take(top).map(row))
    }

    /// The list ends after `top` entries.
    pub fn json(&self, top: usize) -> String {
        let misfit_json = |misfit: &Misfit| MisfitJson {
            name: misfit.function.to_string(),
            demangled: display_name(&misfit.function),
            cause: words_for(misfit.cause).replace(' ', "_"),
            samples: misfit.samples,
        };
        let misfits = self.fit.misfits.iter().take(top).map(misfit_json).collect();
        printable_json(&CheckJson { fits: self.fit.percent(), samples: self.fit.samples, misfits })
    }
}
