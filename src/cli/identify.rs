//! `profgen identify`.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::jobs::{on_workers, print};
use crate::base::{Printable, Result};
use crate::binary::{Build, DebugLinks};
use crate::convert::{Identity, identify};

#[derive(clap::Args)]
pub(super) struct Options {
    /// A binary, a debug file, a counters file or a recording
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Scripts rely on these fields.
#[derive(Serialize)]
struct Answer {
    kind: &'static str,
    builds: Vec<NamedBuild>,
    has_code: bool,
    has_debug_info: bool,
    split_units: Vec<String>,
    needs_split_units: Vec<String>,
    needs_supplement: Option<String>,
}

#[derive(Serialize)]
struct NamedBuild {
    build: String,
    path: String,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let text = on_workers(|| {
        let identity = identify(&options.file)?;
        if options.json { json(&identity, &options.file) } else { Ok(lines(&identity, &options.file)) }
    })?;
    print(text.as_bytes())
}

fn builds_of(identity: &Identity, file: &Path) -> Vec<NamedBuild> {
    let named = |build: &Build, path: &Path| NamedBuild { build: build.digits(), path: path.to_string_lossy().into() };
    match identity {
        Identity::Binary(parts) => vec![named(&parts.build, file)],
        Identity::SplitDwarf => Vec::new(),
        Identity::Counters(builds) | Identity::Recording(builds) => {
            builds.iter().map(|(build, path)| named(build, path)).collect()
        }
    }
}

fn lines(identity: &Identity, file: &Path) -> String {
    if matches!(identity, Identity::SplitDwarf) {
        return "split DWARF, which names no build; --json lists its units\n".into();
    }
    builds_of(identity, file)
        .iter()
        .map(|NamedBuild { build, path }| format!("{build}  {}\n", Printable(path)))
        .collect()
}

fn json(identity: &Identity, file: &Path) -> Result<String> {
    let (kind, links) = match identity {
        Identity::Binary(_) => ("binary", DebugLinks::of_file(file)?),
        Identity::SplitDwarf => {
            let links = DebugLinks::of_file(file)?;
            (if links.is_package { "dwp" } else { "dwo" }, links)
        }
        Identity::Counters(_) => ("counters", DebugLinks::default()),
        Identity::Recording(_) => ("recording", DebugLinks::default()),
    };
    let digits = |ids: &[u64]| ids.iter().map(|id| format!("{id:016x}")).collect();
    let answer = Answer {
        kind,
        builds: builds_of(identity, file),
        has_code: matches!(identity, Identity::Binary(parts) if parts.has_code),
        has_debug_info: matches!(identity, Identity::Binary(parts) if parts.has_debug_info),
        split_units: digits(&links.split_units),
        needs_split_units: digits(&links.needs_split_units),
        needs_supplement: links.needs_supplement.map(|id| id.to_string()),
    };
    Ok(serde_json::to_string_pretty(&answer).expect("all keys are strings") + "\n")
}
