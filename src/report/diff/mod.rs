//! Two profiles against each other, and profiles against a binary.

mod staleness;
mod views;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::staleness::Staleness;
use super::Program;
use super::contexts::Contexts;
use crate::base::{Diagnostics, Error, InFile, Name, Result, percent};

pub(crate) struct Diff {
    /// Present if there are two profiles.
    comparison: Option<Comparison>,
    /// For each profile, if there is a binary.
    staleness: Vec<(PathBuf, Staleness)>,
}

struct Comparison {
    /// In percent, to the three decimals that are shown.
    similarity: f64,
    /// The largest first, whichever way.
    changes: Vec<Change>,
}

/// A function's shares of the samples, in percent.
struct Change {
    name: Name,
    shown: String,
    before: f64,
    after: f64,
}

impl Diff {
    /// Takes one profile or two.
    pub fn read(paths: &[&Path], binary: Option<&Path>, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut profiles = paths.iter().map(|path| crate::profile::read(path)).collect::<Result<Vec<_>>>()?;
        if let [before, after] = &mut profiles[..] {
            before.reconcile(after).in_file(paths[1])?;
        }
        let program = binary.map(|path| Program::open(path, &mut profiles)).transpose()?;
        let contexts: Vec<_> = profiles.iter().map(Contexts::of).collect();
        if let Some(empty) = contexts.iter().position(|it| it.samples == 0) {
            return Err(Error::in_file(paths[empty], "has no samples to compare; generate it again"));
        }
        let comparison = profiles.get(1).map(|after| Comparison {
            similarity: (profiles[0].similarity(after).unwrap_or(0.0) * 100_000.0).round() / 1000.0,
            changes: changes(&contexts[0], &contexts[1]),
        });
        let Some(program) = program else { return Ok(Self { comparison, staleness: Vec::new() }) };
        if profiles[0].traits.probe_based && !program.binary.image.has_probes() {
            let why =
                "has no pseudo probes, so changed functions go unseen; build it with -fpseudo-probe-for-profiling";
            diagnostics.warn(format!("{}: {why}", program.path().display()));
        }
        let staleness = paths.iter().zip(&contexts).map(|(&path, it)| (path.to_owned(), Staleness::of(it, &program)));
        Ok(Self { comparison, staleness: staleness.collect() })
    }

    /// In percent.
    pub fn similarity(&self) -> Option<f64> {
        self.comparison.as_ref().map(|it| it.similarity)
    }
}

fn changes(before: &Contexts, after: &Contexts) -> Vec<Change> {
    let mut shares = BTreeMap::new();
    for (side, contexts) in [before, after].into_iter().enumerate() {
        for function in contexts.hottest() {
            let (_, shares) = shares.entry(function.name).or_insert((&function.shown, [0.0; 2]));
            shares[side] = percent(function.samples, contexts.samples);
        }
    }
    let change = |(name, (shown, [before, after])): (&Name, (&String, [f64; 2]))| Change {
        name: name.clone(),
        shown: shown.clone(),
        before,
        after,
    };
    let mut changes: Vec<_> = shares.into_iter().map(change).collect();
    changes.sort_by(|a, b| b.points().abs().total_cmp(&a.points().abs()));
    changes
}

impl Change {
    fn points(&self) -> f64 {
        self.after - self.before
    }
}
