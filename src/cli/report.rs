//! `profgen report`.

use std::path::{Path, PathBuf};

use super::converter_remedies::describe;
use super::jobs::{on_workers, print};
use super::remedies::worded;
use super::terminal::Terminal;
use crate::base::{Diagnostics, Result};
use crate::count::DropReason;
use crate::files::{refuse_overwriting, write_output};
use crate::profile_tools;
use crate::report::{Analysis, DropReasonLabel, Findings, ProfiledBinary, RecordingStats};

#[derive(clap::Args)]
pub(super) struct Options {
    /// A profile in any format
    #[arg(value_name = "PROFILE")]
    profile: PathBuf,
    #[command(flatten)]
    lists: ListOptions,
    /// Print one line for each stack, for flame-graph tools
    #[arg(long, conflicts_with_all = ["json", "top", "html", "stats_json"])]
    folded: bool,
    /// Write a self-contained web page with a flame graph; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "top"])]
    html: Option<PathBuf>,
    /// The profiled binary, for source lines in the page and for names that the profile has only hashes of
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// What the conversion's --stats-json wrote, to show what became of the samples
    #[arg(long, value_name = "FILE")]
    stats_json: Option<PathBuf>,
}

/// The options that `diff` has too.
#[derive(clap::Args)]
pub(super) struct ListOptions {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// How many entries each list shows [default: 10, or all with --json]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

impl ListOptions {
    pub fn top(&self) -> usize {
        self.top.unwrap_or(if self.json { usize::MAX } else { 10 })
    }
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<()> {
    let mut diagnostics = Diagnostics::default();
    let text = on_workers(|| render(options, &mut diagnostics));
    terminal.warn_of_all(&diagnostics);
    match &options.html {
        Some(path) => write_output(path, text?.as_bytes()),
        None => print(text?.as_bytes()),
    }
}

/// Folded stacks are printed as they are made, and leave nothing to return.
fn render(options: &Options, diagnostics: &mut Diagnostics) -> Result<String> {
    let recording = options.stats_json.as_deref().map(|path| RecordingStats::read(path, drop_reasons())).transpose()?;
    let mut profiles = [profile_tools::read(&options.profile)?];
    let binary =
        options.binary.as_deref().map(|path| ProfiledBinary::open(path, &mut profiles, diagnostics)).transpose()?;
    if let (Some(recording), Some(path)) = (&recording, &options.stats_json) {
        recording.require_to_be_of(&profiles[0], path)?;
    }
    let mut analysis = Analysis::new(&options.profile, &profiles[0], recording, worded);
    if let Some(binary) = &binary {
        analysis.keep_truly_indirect_calls(binary);
    }
    if let Some(path) = &options.html {
        let page = analysis.html(Findings::of_profile(&analysis), binary.as_ref(), diagnostics)?;
        let named = [&options.profile].into_iter().chain(&options.binary).chain(&options.stats_json);
        refuse_overwriting(path, named.chain(&page.source_files))?;
        Ok(page.text)
    } else if options.folded {
        analysis.folded(print)?;
        Ok(String::new())
    } else if options.lists.json {
        Ok(analysis.json(options.lists.top()))
    } else {
        Ok(analysis.text(options.lists.top()))
    }
}

/// Writes the page of a profile, with source lines if there is a binary. Its warnings are left out.
pub(super) fn write_page(profile: &Path, binary: Option<&Path>, page: &Path) -> Result<()> {
    let options = Options {
        profile: profile.to_owned(),
        lists: ListOptions { json: false, top: None },
        folded: false,
        html: Some(page.to_owned()),
        binary: binary.map(Path::to_owned),
        stats_json: None,
    };
    write_output(page, on_workers(|| render(&options, &mut Diagnostics::default()))?.as_bytes())
}

fn drop_reasons() -> Vec<DropReasonLabel> {
    let label = |reason: DropReason| DropReasonLabel {
        json_field: reason.json_field(),
        description: describe(reason).to_string(),
    };
    DropReason::ALL.into_iter().map(label).collect()
}
