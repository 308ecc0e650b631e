//! What the views of one profile share. Each view is a method of [`Analysis`], in a file of its own.

use std::path::Path;

use profgen_profile::{Profile, Traits};
use serde::Serialize;

use super::calls::Calls;
use super::contexts::{Contexts, Entered, SampledContext};
use super::profiled_binary::ProfiledBinary;
use super::stats::RecordingStats;
use crate::account::Balance;
use crate::base::Message;
use crate::shape::{DENSITY_CUTOFF, ENOUGH_DENSITY, density};

/// A profile, taken apart for showing.
pub(crate) struct Analysis<'a> {
    pub(super) path: &'a Path,
    pub(super) traits: Traits,
    pub(super) contexts: Contexts<'a>,
    pub(super) calls: Calls,
    pub(super) density: f64,
    pub(super) recording: Option<RecordingStats>,
    /// Turns a piece of advice into text. The command line adds the flags that help.
    pub(super) wording: fn(&Message) -> String,
}

/// How a profile holds calling contexts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ContextLayout {
    /// It has none, only the binary's inlining.
    Flat,
    Nested,
    Full,
}

impl<'a> Analysis<'a> {
    pub fn new(
        path: &'a Path,
        profile: &'a Profile,
        recording: Option<RecordingStats>,
        wording: fn(&Message) -> String,
    ) -> Self {
        let contexts = Contexts::of(profile);
        let calls = Calls::of(&contexts, profile.traits);
        let density = density(profile, DENSITY_CUTOFF);
        Self { path, traits: profile.traits, contexts, calls, density, recording, wording }
    }

    pub fn keep_truly_indirect_calls(&mut self, binary: &ProfiledBinary) {
        if !self.traits.probe_based {
            self.calls.keep_truly_indirect(&self.contexts, &binary.outline);
        }
    }

    /// What became of the recorded work, if that is known.
    pub(super) fn work(&self) -> Option<&Balance> {
        self.recording.as_ref()?.work.as_ref()
    }

    pub(super) fn has_enough_samples(&self) -> bool {
        self.density >= ENOUGH_DENSITY
    }

    pub(super) fn context_layout(&self) -> ContextLayout {
        let is_nested_call = |context: &SampledContext| context.parent.is_some() && context.entered == Entered::Called;
        if self.traits.full_context {
            ContextLayout::Full
        } else if self.traits.preinlined || self.contexts.iter().any(is_nested_call) {
            ContextLayout::Nested
        } else {
            ContextLayout::Flat
        }
    }

    /// The kind of profile, in a few phrases.
    pub(super) fn kind(&self) -> Vec<&'static str> {
        let mut phrases = vec![if self.traits.probe_based { "by pseudo probes" } else { "by source lines" }];
        phrases.push(match self.context_layout() {
            ContextLayout::Flat => "flat",
            ContextLayout::Nested => "nested calling contexts",
            ContextLayout::Full => "full calling contexts",
        });
        if self.traits.preinlined {
            phrases.push("pre-inlined");
        }
        if self.traits.flow_sensitive {
            phrases.push("flow-sensitive discriminators");
        }
        phrases
    }
}
