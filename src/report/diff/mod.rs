//! Two profiles against each other.

mod comparison;
mod json;
mod page;
mod text;
mod work;

use std::path::Path;

use self::comparison::Comparison;
use super::analysis::Analysis;
use super::contexts::Contexts;
use super::html::Findings;
use crate::base::{Diagnostics, Error, InFile, Message, Result};
use crate::profile_tools;

pub(crate) struct Diff {
    comparison: Comparison,
    pub page: Option<String>,
}

impl Diff {
    /// With a wording for its advice, the page is made too.
    pub fn read(
        paths: [&Path; 2],
        page_wording: Option<fn(&Message) -> String>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let [mut before, mut after] = [profile_tools::read(paths[0])?, profile_tools::read(paths[1])?];
        before.reconcile(&mut after).in_file(paths[1])?;
        let contexts = [&before, &after].map(Contexts::of);
        if let Some(empty) = contexts.iter().position(|contexts| contexts.samples == 0) {
            return Err(Error::in_file(paths[empty], "has no samples to compare; generate it again"));
        }
        let comparison = Comparison::new(before.similarity(&after), &contexts[0], &contexts[1]);
        let mut page = None;
        if let Some(wording) = page_wording {
            let analysis = Analysis::new(paths[1], &after, None, wording);
            let findings = Findings::of_comparison(&comparison, (paths[0], &contexts[0]), &analysis);
            page = Some(analysis.html(findings, None, diagnostics)?.text);
        }
        Ok(Self { comparison, page })
    }

    /// In percent.
    pub fn similarity(&self) -> f64 {
        self.comparison.similarity
    }

    /// Lists end after `top` entries.
    pub fn text(&self, top: usize) -> String {
        text::render(&self.comparison, top)
    }

    /// Lists end after `top` entries.
    pub fn json(&self, top: usize) -> String {
        json::render(&self.comparison, top)
    }
}
