//! Two profiles against each other, and profiles against a binary.

mod comparison;
mod json;
mod page;
mod text;
mod work;

use std::path::Path;

use self::comparison::Comparison;
use super::analysis::Analysis;
use super::check::Check;
use super::contexts::Contexts;
use super::html::Findings;
use crate::base::{Diagnostics, Error, InFile, Message, Result};
use crate::fit::{MisfitCause, Outline};
use crate::profile;

pub(crate) struct Diff {
    /// This is present if there are two profiles.
    comparison: Option<Comparison>,
    /// If there is a binary, this has an entry for each profile.
    staleness: Vec<Check>,
    pub page: Option<String>,
}

/// A diff knows two states: whether the binary lacks the name, or has another function under it.
fn state_of(cause: MisfitCause) -> &'static str {
    match cause {
        MisfitCause::Renamed | MisfitCause::Gone => "gone",
        MisfitCause::LinesMoved | MisfitCause::ControlFlowChanged | MisfitCause::Unverified => "changed",
    }
}

impl Diff {
    /// Takes one profile or two. With a wording for its advice, the page of two is made too.
    pub fn read(
        paths: &[&Path],
        binary: Option<&Path>,
        page_wording: Option<fn(&Message) -> String>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let mut profiles = paths.iter().map(|path| profile::read(path)).collect::<Result<Vec<_>>>()?;
        if let [before, after] = &mut profiles[..] {
            before.reconcile(after).in_file(paths[1])?;
        }
        let outline = binary
            .map(|path| Outline::read_with_libraries(&[path.to_owned()], &mut profiles, diagnostics))
            .transpose()?;
        let contexts: Vec<_> = profiles.iter().map(Contexts::of).collect();
        if let Some(empty) = contexts.iter().position(|contexts| contexts.samples == 0) {
            return Err(Error::in_file(paths[empty], "has no samples to compare; generate it again"));
        }
        let mut diff = Self { comparison: None, staleness: Vec::new(), page: None };
        if let [before, after] = &profiles[..] {
            let comparison = Comparison::new(before.similarity(after), &contexts[0], &contexts[1]);
            if let Some(wording) = page_wording {
                let analysis = Analysis::new(paths[1], after, None, wording);
                let findings = Findings::of_comparison(&comparison, (paths[0], &contexts[0]), &analysis);
                diff.page = Some(analysis.html(findings, None, diagnostics)?.text);
            }
            diff.comparison = Some(comparison);
        }
        if let (Some(binary), Some(outline)) = (binary, outline) {
            for (path, profile) in paths.iter().zip(&profiles) {
                diff.staleness.push(Check::new(path, profile, binary, &outline, diagnostics)?);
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
