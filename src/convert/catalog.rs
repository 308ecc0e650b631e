//! The target binaries of a conversion: those that were asked for or, if none was, those that the recordings lead to.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::discovery::{Unusable, discover, is_named_like_a_program};
use super::settings::{Destination, LiveFiles, Product, Settings};
use super::skipped::UnusableObjects;
use super::threads::with_threads;
use crate::base::{BuildId, Diagnostics, Error, FileOffset, HashMap, Result};
use crate::binary::{Binary, Build, Image};
use crate::count::{Candidate, IndexedBinary, TargetBinary, TargetFinder, TargetId};
use crate::locate::{Libraries, Match, Matcher, path_of};
use crate::samples::{ArchiveMember, FileId, FileIdentity, FileLookup, Mapping, MappingKind};

pub(crate) fn load_binary(path: &Path, settings: &Settings, diagnostics: &mut Diagnostics) -> Result<Binary> {
    let Settings { locator, binary_options: options, .. } = settings;
    let image = diagnostics.phase("open binary", |_| locator.open(path, options))?;
    let binary =
        diagnostics.phase("index functions", |diagnostics| locator.index(Arc::new(image), options, diagnostics))?;
    if settings.list_probe_descriptors {
        binary.list_probe_descriptors(&mut diagnostics.listing)?;
    }
    Ok(binary)
}

/// All reading threads share this, and add to it when they meet a new file.
pub(super) struct Catalog<'a> {
    settings: &'a Settings,
    state: Mutex<State>,
    /// The libraries within each path that code was mapped from. Nearly all paths have none.
    archives: Mutex<HashMap<Box<[u8]>, Libraries>>,
}

#[derive(Default)]
struct State {
    /// They are in the order of their ids.
    binaries: Vec<Matcher>,
    /// The binaries that were found, and not asked for. There can be thousands.
    found: HashMap<Clue, TargetId>,
    /// The binary that each file of the current recording was taken for.
    decided: HashMap<FileId, Option<TargetId>>,
    unusable: UnusableObjects,
}

/// What leads from a recorded file to a binary that has been found already.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    /// The id is as perf stores it.
    BuildId([u8; BuildId::PERF_LENGTH]),
    RealPath(PathBuf),
}

impl Clue {
    fn all(build_id: Option<&BuildId>, path: &Path) -> impl Iterator<Item = Self> + use<> {
        let padded = |id: &BuildId| std::array::from_fn(|index| id.0.get(index).copied().unwrap_or(0));
        build_id.map(padded).map(Self::BuildId).into_iter().chain(path.canonicalize().map(Self::RealPath))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Catalog<'a> {
    pub fn open(settings: &'a Settings, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut state = State::default();
        for (index, path) in settings.binaries.iter().enumerate() {
            let target = if settings.product.needs_functions() {
                TargetBinary::new(TargetId(index), load_binary(path, settings, diagnostics)?)
            } else {
                let image =
                    diagnostics.phase("open binary", |_| settings.locator.open(path, &settings.binary_options))?;
                if matches!(settings.product, Product::Propeller { .. }) && !image.has_block_map() {
                    return Err(Error::in_file(path, Unusable::NoBlockMap));
                }
                target_indexed_on_demand(TargetId(index), Arc::new(image), settings)
            };
            state.binaries.push(Matcher::new(target, settings.kernel, &settings.recorded_as));
        }
        Ok(Self { settings, state: Mutex::new(state), archives: Mutex::default() })
    }

    pub fn binaries(&self) -> Vec<Matcher> {
        lock(&self.state).binaries.clone()
    }

    /// The recorded programs and libraries that were sought, and are of no use.
    pub fn take_unusable(&self) -> UnusableObjects {
        std::mem::take(&mut lock(&self.state).unusable)
    }

    /// Looks for the binary of a counters file.
    pub fn find_build(&self, path: &Path, build: &Build) -> Result<Arc<TargetBinary>, Unusable> {
        let build_id = if let Build::Id(id) = build { Some(id) } else { None };
        let image = discover(path, build_id, self.settings)?;
        if image.build() != *build && !self.settings.locator.ignore_build_id {
            return Err(Unusable::OtherBuild);
        }
        let state = &mut *lock(&self.state);
        let TargetId(index) = self.add_found(image, state);
        Ok(state.binaries[index].target.clone())
    }

    /// The binary that a file of the current recording is taken for. Unlike a sample, this makes no search for one.
    pub fn binary_of(&self, mapping: &Mapping) -> Option<TargetId> {
        let state = lock(&self.state);
        state
            .decided
            .get(&mapping.file.id)
            .copied()
            .unwrap_or_else(|| self.best_known(mapping, &state).filter(|_| self.settings.live.is_none()))
    }

    fn best_known(&self, mapping: &Mapping, state: &State) -> Option<TargetId> {
        let file = &*mapping.file;
        let rating_by = |&TargetId(index): &TargetId| state.binaries[index].rate(mapping, file.build_id.as_ref());
        if self.settings.binaries.is_empty() {
            let mut found = Clue::all(file.build_id.as_ref(), path_of(file)).filter_map(|clue| state.found.get(&clue));
            return found.find(|id| rating_by(id) >= Some(Match::Replaced)).copied();
        }
        // Of equally good binaries, the first is taken.
        let rated = (0..state.binaries.len()).rev().map(TargetId).filter_map(|id| Some((id, rating_by(&id)?)));
        rated.max_by_key(|&(_, rating)| rating).map(|(id, _)| id)
    }

    /// Decides which binary a mapping is of. If none was asked for, its file may become one.
    fn decide(&self, mapping: &Mapping, state: &mut State) -> Option<TargetId> {
        // All anonymous memory passes for one file, so each of its mappings is decided by itself.
        if mapping.kind == MappingKind::Anonymous {
            return self.best_known(mapping, state).filter(|_| !self.settings.binaries.is_empty());
        }
        if let Some(&decided) = state.decided.get(&mapping.file.id) {
            return decided;
        }
        let decided = match &self.settings.live {
            Some(live) => self.search_among(live, mapping, state),
            None if self.settings.binaries.is_empty() => {
                self.best_known(mapping, state).or_else(|| self.search_for(mapping, state))
            }
            None => self.best_known(mapping, state),
        };
        state.decided.insert(mapping.file.id, decided);
        decided
    }

    fn search_for(&self, mapping: &Mapping, state: &mut State) -> Option<TargetId> {
        let file = &*mapping.file;
        // A single output is for the recorded program.
        let wants_a_program = matches!(self.settings.destination, Destination::File(_));
        if wants_a_program && !is_named_like_a_program(path_of(file)) {
            return None;
        }
        let image = match discover(path_of(file), file.build_id.as_ref(), self.settings) {
            Ok(image) if wants_a_program && !image.layout.has_entry_point => return None,
            Ok(image) => image,
            Err(why) => {
                note_unusable(&mut state.unusable, file.path_text(), why);
                return None;
            }
        };
        // A file of another build leads to the same binary again when build ids are ignored.
        if let Some(&known) = image.path().canonicalize().ok().and_then(|path| state.found.get(&Clue::RealPath(path))) {
            return Some(known);
        }
        Some(self.add_found(image, state))
    }

    fn search_among(&self, live: &LiveFiles, mapping: &Mapping, state: &mut State) -> Option<TargetId> {
        let file = Some(&*mapping.file).filter(|file| live.wants(path_of(file)))?;
        match live.open(file, self.settings) {
            Ok(image) => {
                let build = image.build();
                let known = state.binaries.iter().position(|binary| binary.target.image.build() == build);
                Some(known.map_or_else(|| self.add_found(image, state), TargetId))
            }
            Err(why) => {
                note_unusable(&mut state.unusable, file.path_text(), why);
                None
            }
        }
    }

    fn add_found(&self, image: Image, state: &mut State) -> TargetId {
        let id = TargetId(state.binaries.len());
        for clue in Clue::all(image.build_id.as_ref(), image.path()) {
            state.found.entry(clue).or_insert(id);
        }
        let target = target_indexed_on_demand(id, Arc::new(image), self.settings);
        state.binaries.push(Matcher::new(target, self.settings.kernel, &self.settings.recorded_as));
        id
    }
}

fn target_indexed_on_demand(id: TargetId, image: Arc<Image>, settings: &Settings) -> TargetBinary {
    let (locator, options) = (settings.locator.clone(), settings.binary_options.clone());
    let threads = settings.threads;
    let mut diagnostics = settings.new_diagnostics();
    TargetBinary::indexed_on_demand(id, image.clone(), move || {
        // The caller may be one of the readers, with the others waiting for it. So this brings its own threads.
        let binary = with_threads(threads, || locator.index(image, &options, &mut diagnostics));
        IndexedBinary { binary: binary.map(Arc::new), warnings: diagnostics.messages }
    })
}

/// Of several reasons for one path, the same is kept whichever thread comes first.
fn note_unusable(unusable: &mut UnusableObjects, path: String, why: Unusable) {
    if unusable.get(&path).is_none_or(|known| why.to_string() < known.to_string()) {
        unusable.insert(path, why);
    }
}

impl TargetFinder for Catalog<'_> {
    fn candidate_for(&self, mapping: &Mapping) -> Option<Candidate> {
        let state = &mut *lock(&self.state);
        let TargetId(index) = self.decide(mapping, state)?;
        let binary = &state.binaries[index];
        let biases = binary.biases(mapping);
        (!biases.is_empty()).then(|| Candidate { target: binary.target.clone(), biases })
    }

    fn assumed_unmoved(&self) -> Vec<Arc<TargetBinary>> {
        let asked_for = self.settings.binaries.len();
        lock(&self.state).binaries[..asked_for].iter().map(|binary| binary.target.clone()).collect()
    }
}

impl FileLookup for Catalog<'_> {
    fn forget_file_ids(&self) {
        lock(&self.state).decided.clear();
    }

    fn member_at(&self, file: &FileIdentity, offset: FileOffset) -> Option<ArchiveMember> {
        if file.is_deleted || self.settings.recorded_as.iter().any(|stated| stated.names(file)) {
            return None;
        }
        let mut archives = lock(&self.archives);
        let libraries = archives.entry(file.path.clone());
        libraries.or_insert_with(|| Libraries::of(Path::new(OsStr::from_bytes(&file.path)))).at(offset).cloned()
    }

    fn is_wanted(&self, mapping: &Mapping) -> bool {
        self.candidate_for(mapping).is_some()
    }
}
