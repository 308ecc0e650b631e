//! `profgen identify`.

use std::path::PathBuf;

use serde::Serialize;

use super::jobs::{on_workers, print};
use crate::base::{Printable, Result};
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
}

#[derive(Serialize)]
struct NamedBuild {
    build: String,
    path: String,
}

pub(super) fn run(options: &Options) -> Result<()> {
    let (kind, builds, parts) = match on_workers(|| identify(&options.file))? {
        Identity::Binary(parts) => ("binary", [(parts.build.clone(), options.file.clone())].into(), Some(parts)),
        Identity::Counters(builds) => ("counters", builds, None),
        Identity::Recording(builds) => ("recording", builds, None),
    };
    let builds =
        builds.iter().map(|(build, path)| NamedBuild { build: build.digits(), path: path.to_string_lossy().into() });
    let answer = Answer {
        kind,
        builds: builds.collect(),
        has_code: parts.as_ref().is_some_and(|parts| parts.has_code),
        has_debug_info: parts.is_some_and(|parts| parts.has_debug_info),
    };
    let text = if options.json {
        serde_json::to_string_pretty(&answer).expect("all keys are strings") + "\n"
    } else {
        answer.builds.iter().map(|NamedBuild { build, path }| format!("{build}  {}\n", Printable(path))).collect()
    };
    print(text.as_bytes())
}
