//! Two profiles against each other, and profiles against a binary.

mod comparison;
mod json;
mod staleness;
mod text;

use std::path::Path;

use self::comparison::Comparison;
use self::staleness::Staleness;
use super::contexts::Contexts;
use super::profiled_binary::ProfiledBinary;
use crate::base::{Diagnostics, Error, InFile, Result};
use crate::profile;

pub(crate) struct Diff {
    /// This is present if there are two profiles.
    comparison: Option<Comparison>,
    /// If there is a binary, this has an entry for each profile.
    staleness: Vec<Staleness>,
}

impl Diff {
    /// Takes one profile or two.
    pub fn read(paths: &[&Path], binary: Option<&Path>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut profiles = paths.iter().map(|path| profile::read(path)).collect::<Result<Vec<_>>>()?;
        if let [before, after] = &mut profiles[..] {
            before.reconcile(after).in_file(paths[1])?;
        }
        let binary = binary.map(|path| ProfiledBinary::open(path, &mut profiles, diagnostics)).transpose()?;
        let contexts: Vec<_> = profiles.iter().map(Contexts::of).collect();
        if let Some(empty) = contexts.iter().position(|contexts| contexts.samples == 0) {
            return Err(Error::in_file(paths[empty], "has no samples to compare; generate it again"));
        }
        let mut diff = Self { comparison: None, staleness: Vec::new() };
        if let [before, after] = &profiles[..] {
            diff.comparison = Some(Comparison::new(before.similarity(after), &contexts[0], &contexts[1]));
        }
        if let Some(binary) = binary {
            if profiles[0].traits.probe_based && !binary.binary.image.has_probes() {
                let why =
                    "has no pseudo probes, so changed functions go unseen; build it with -fpseudo-probe-for-profiling";
                diagnostics.warn(format!("{}: {why}", binary.path().display()));
            }
            for (path, contexts) in paths.iter().zip(&contexts) {
                diff.staleness.push(Staleness::of(path, contexts, &binary));
            }
        }
        Ok(diff)
    }

    /// The similarity of two profiles, in percent.
    pub fn similarity(&self) -> Option<f64> {
        self.comparison.as_ref().map(|comparison| comparison.similarity)
    }

    /// Lists end after `top` entries.
    pub fn text(&self, top: usize) -> String {
        text::render(self.comparison.as_ref(), &self.staleness, top)
    }

    /// Lists end after `top` entries.
    pub fn json(&self, top: usize) -> String {
        json::render(self.comparison.as_ref(), &self.staleness, top)
    }
}
