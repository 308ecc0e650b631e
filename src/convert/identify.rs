//! Says which builds a file is of, so that counters and recordings can be brought together with their binaries.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::inputs::{Contents, Inputs};
use super::settings::{Destination, InputKind, Settings};
use super::stored::StoredSums;
use crate::base::{Diagnostics, Error, Result};
use crate::binary::{Build, BuildParts, is_binary, is_split_dwarf};
use crate::locate::path_of;
use crate::samples::{Discard, MappingKind, NoFiles, ReadOptions, Recording};

pub(crate) enum Identity {
    /// A program, a library or a debug file.
    Binary(BuildParts),
    /// A `.dwo` file or a `.dwp` package, which names no build.
    SplitDwarf,
    /// These two have each build with a path that it ran from.
    Counters(BTreeMap<Build, PathBuf>),
    /// A recording shows only the builds that have ids, sampled or not.
    Recording(BTreeMap<Build, PathBuf>),
}

pub(crate) fn identify(path: &Path) -> Result<Identity> {
    if path.is_file() && is_binary(path) {
        return if is_split_dwarf(path) {
            Ok(Identity::SplitDwarf)
        } else {
            BuildParts::of_file(path).map(Identity::Binary)
        };
    }
    let mut settings = Settings::new(InputKind::ByContents, Destination::File(PathBuf::new()));
    settings.inputs.push(path.to_owned());
    let input = Inputs::list(&settings)?.next(&mut Diagnostics::default())?.filter(|input| !input.was_in_folder);
    match input.map(|input| input.contents) {
        Some(Contents::Recording(recording)) => builds_in(recording, settings.threads).map(Identity::Recording),
        Some(Contents::Counters(input)) => {
            let mut sums = StoredSums::new(1, &|_| {});
            sums.add(input)?;
            Ok(Identity::Counters(
                sums.finish()?.into_iter().map(|(build, sum)| (build, sum.provenance.path)).collect(),
            ))
        }
        Some(Contents::Unsymbolized(_)) | None => {
            Err(Error::in_file(path, "it names no build; give a binary, a counters file or a recording"))
        }
    }
}

fn builds_in(recording: Recording, threads: usize) -> Result<BTreeMap<Build, PathBuf>> {
    let options = ReadOptions {
        pid: None,
        events: &[],
        files: &NoFiles,
        threads,
        list_mappings: false,
        wants_mispredictions: false,
        wants_single_branches: true,
        progress: &|_| {},
    };
    let read = recording.read(options, &|| Discard)?;
    let mut builds = BTreeMap::new();
    for mapping in read.last_mappings.iter().filter(|mapping| mapping.kind == MappingKind::Code) {
        for id in mapping.file.build_id.iter().chain(read.build_ids.ids_of(&mapping.file.identity)) {
            builds.entry(Build::Id(id.clone())).or_insert_with(|| path_of(&mapping.file).to_owned());
        }
    }
    Ok(builds)
}
