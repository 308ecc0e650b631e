//! Finds the builds that recordings from production are of, before any build of ours can overwrite them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::copying::{copy_as_it_is, emptied, files_under};
use super::problems::OptimizeProblem;
use super::products::{is_named_like_a_library, unversioned_name};
use super::profiles::Converter;
use super::settings::{Production, Settings};
use super::symbols::SymbolStore;
use crate::base::bytes::Cursor;
use crate::base::{Error, Guid, InFile, Result};
use crate::binary::{BinaryOptions, Build, BuildParts, is_binary};
use crate::convert::{Product, is_part_of_the_system};
use crate::count::CountersFile;
use crate::locate::Locator;

/// A build that was sampled, and is no part of the system.
pub(super) struct RecordedBuild {
    pub counters: PathBuf,
    /// Where it ran.
    pub path: PathBuf,
    /// This is absent unless it was found with debug information, or with a debug file.
    pub binary: Option<PathBuf>,
    /// Whether it is an earlier output, a file that the build replaces, or one that the user has named.
    is_known: bool,
}

/// The places in which a recorded build may be, besides those in which `convert` always looks.
pub(super) struct Search {
    kept: SymbolStore,
    /// This has links to the files that are at hand: those that the user has named, and those in the build's tree.
    at_hand: SymbolStore,
    in_the_tree: Vec<PathBuf>,
    named_folders: Vec<PathBuf>,
}

impl Search {
    pub fn new(settings: &Settings, production: &Production, in_the_tree: Vec<PathBuf>) -> Result<Self> {
        let at_hand = SymbolStore(emptied(settings.folder.staged("at-hand"))?);
        let in_the_tree: Vec<_> = in_the_tree.into_iter().filter(|file| file.is_file() && is_binary(file)).collect();
        // A library for another processor is of no use, and no reason to stop.
        in_the_tree.iter().for_each(|file| drop(at_hand.refer_to(file)));
        let (named_folders, named_files): (Vec<_>, Vec<_>) =
            production.builds.iter().cloned().partition(|it| it.is_dir());
        named_files.iter().try_for_each(|file| at_hand.refer_to(file))?;
        for file in named_folders.iter().flat_map(|folder| files_under(folder)).filter(|file| is_binary(file)) {
            drop(at_hand.refer_to(&file));
        }
        Ok(Self { kept: SymbolStore(settings.symbols.clone()), at_hand, in_the_tree, named_folders })
    }

    pub fn stores(&self) -> Vec<PathBuf> {
        [&self.kept.0, &self.at_hand.0].into_iter().chain(&self.named_folders).cloned().collect()
    }

    /// The builds that a finished profile may be of: those at hand, and the latest outputs.
    pub fn likely_builds(&self) -> Vec<PathBuf> {
        const LATEST: usize = 16;
        let has_debug_info = |file: &PathBuf| BuildParts::of_file(file).is_ok_and(|parts| parts.has_debug_info);
        let all = self.at_hand.binaries().into_iter().chain(self.kept.binaries().into_iter().take(LATEST));
        all.filter(has_debug_info).collect()
    }

    /// Counts the recordings, and finds their builds. A build that lies in the tree is copied into the kept symbols.
    pub fn builds_in(
        &self,
        recordings: &[PathBuf],
        settings: &Settings,
        converter: &Converter,
    ) -> Result<Vec<RecordedBuild>> {
        // Only its path ties a recording to a build without an id, and the build is about to be replaced there.
        let remembered = settings.folder.work("counted").join(fingerprint(recordings));
        let counted = match remembered.exists() {
            true => remembered.clone(),
            false => self.count(recordings, &settings.folder.staged("counted"), converter)?,
        };
        let mut builds = Vec::new();
        let mut needs_remembering = false;
        for counters in files_under(&counted) {
            let (build, path) = provenance_of(&counters)?;
            let known = self.kept.find(&build).or_else(|| self.at_hand.find(&build));
            let is_known = known.is_some();
            if !is_known && is_part_of_the_system(&path.to_string_lossy()) {
                continue;
            }
            let binary =
                known.or_else(|| self.find_elsewhere(&path, &build)).map(|it| self.out_of_the_way(it)).transpose()?;
            needs_remembering |= binary.is_some() && matches!(build, Build::CodeHash(_));
            builds.push(RecordedBuild { counters, path, binary, is_known });
        }
        if needs_remembering && counted != remembered {
            let copy = settings.folder.staged("to-remember");
            files_under(&counted)
                .iter()
                .try_for_each(|it| copy_as_it_is(it, &copy.join(it.file_name().unwrap_or_default())))?;
            fs::create_dir_all(settings.folder.work("counted"))
                .and_then(|()| fs::rename(&copy, &remembered))
                .in_file(&remembered)?;
        }
        Ok(builds)
    }

    /// Leaves a counters file for each build in the folder `to`.
    fn count(&self, recordings: &[PathBuf], to: &Path, converter: &Converter) -> Result<PathBuf> {
        let mut by_build = BTreeMap::new();
        let mut take = |binaries: Vec<PathBuf>| -> Result<()> {
            for written in converter.convert_each(recordings, binaries, Product::Counters)?.written {
                let file = decode(&written.output)?;
                if !file.counters.is_empty() && !by_build.contains_key(&file.provenance.build) {
                    let place = to.join(format!("{}.counters", file.provenance.build.digits()));
                    copy_as_it_is(&written.output, &place)?;
                    by_build.insert(file.provenance.build, place);
                }
            }
            Ok(())
        };
        take(Vec::new())?;
        // A file without a build id may have run from another path, and is then known only by its name.
        let without_id =
            files_under(&self.at_hand.0.join("without-id")).into_iter().filter(|it| it.extension().is_none());
        let without_id: Vec<_> = without_id.filter_map(|link| link.canonicalize().ok()).collect();
        if !without_id.is_empty() {
            drop(take(without_id));
        }
        Ok(to.to_owned())
    }

    fn find_elsewhere(&self, path: &Path, build: &Build) -> Option<PathBuf> {
        let id = if let Build::Id(id) = build { Some(id) } else { None };
        let image = Locator::with_folders(self.stores()).find(path, id, &BinaryOptions::default()).ok()??;
        (image.build() == *build && image.has_dwarf()).then(|| image.path().to_owned())
    }

    fn out_of_the_way(&self, binary: PathBuf) -> Result<PathBuf> {
        let real = binary.canonicalize().in_file(&binary)?;
        let is_in_the_way = self.in_the_tree.iter().any(|file| file.canonicalize().is_ok_and(|file| file == real));
        if is_in_the_way { self.kept.keep_with_debug_file(&real, &self.stores()) } else { Ok(binary) }
    }
}

fn decode(counters: &Path) -> Result<CountersFile> {
    CountersFile::decode(&mut Cursor::new(&fs::read(counters).in_file(counters)?)).in_file(counters)
}

fn provenance_of(counters: &Path) -> Result<(Build, PathBuf)> {
    decode(counters).map(|file| (file.provenance.build, file.provenance.path))
}

/// A name for these very files, in their present state.
fn fingerprint(inputs: &[PathBuf]) -> String {
    let files = inputs.iter().flat_map(|input| files_under(&input.canonicalize().unwrap_or_default()));
    let states: Vec<_> =
        files.filter_map(|file| file.metadata().ok()).map(|it| (it.ino(), it.len(), it.modified().ok())).collect();
    format!("{:016x}", Guid::of(format!("{states:?}").as_bytes()).0)
}

/// Those of the recorded builds that are of our program and its libraries, with their counters. A host runs other
/// programs too. `ours` has the paths of the program, of the output, and of the libraries.
pub(super) fn select(recorded: Vec<RecordedBuild>, ours: &[PathBuf]) -> Result<Vec<RecordedBuild>> {
    let names: Vec<String> = ours.iter().map(|path| unversioned_name(path)).collect();
    let (mut selected, others): (Vec<_>, Vec<_>) =
        recorded.into_iter().partition(|build| build.is_known || names.contains(&unversioned_name(&build.path)));
    // The program may have been deployed under another name.
    let is_program = |build: &RecordedBuild| !is_named_like_a_library(&build.path);
    let mut programs: Vec<_> = others.into_iter().filter(is_program).collect();
    if !selected.iter().any(is_program) && !is_named_like_a_library(&ours[0]) {
        if programs.iter().any(|program| program.binary.is_some()) {
            programs.retain(|program| program.binary.is_some());
        }
        selected.extend(programs.pop().filter(|_| programs.is_empty()));
    }
    match selected.iter().find(|build| build.binary.is_none()) {
        None if selected.is_empty() => {
            Err(Error::caused_by(OptimizeProblem::RecordedBuildNotFound { binary: ours[0].clone() }))
        }
        Some(lacking) if selected.iter().all(|build| build.binary.is_none()) => {
            Err(Error::caused_by(OptimizeProblem::RecordedBuildLacksSymbols { path: lacking.path.clone() }))
        }
        _ => Ok(selected),
    }
}
