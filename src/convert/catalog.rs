//! The target binaries of a conversion: those that were asked for or, if none was, those that the recordings lead to.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::discovery::discover;
use super::matching::{Match, Matcher};
use super::settings::Settings;
use super::threads::with_threads;
use crate::base::{BuildId, Diagnostics, HashMap, Result};
use crate::binary::{Binary, Image};
use crate::count::{IndexedBinary, TargetBinary, TargetFinder, TargetId};
use crate::recording::MappedFile;

pub(crate) fn load_binary(path: &Path, settings: &Settings, diagnostics: &mut Diagnostics) -> Result<Binary> {
    let options = &settings.binary_options;
    let image = diagnostics.phase("open binary", |_| Image::open(path, options))?;
    let binary =
        diagnostics.phase("index functions", |diagnostics| Binary::index(Arc::new(image), options, diagnostics))?;
    if settings.list_probe_descriptors {
        binary.list_probe_descriptors(&mut diagnostics.listing)?;
    }
    Ok(binary)
}

/// All reading threads share this, and add to it when they meet a new file.
pub(super) struct Catalog<'a> {
    settings: &'a Settings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// They are in the order of their ids.
    binaries: Vec<Matcher>,
    /// The binary that each file met so far was taken for.
    decided: HashMap<FileKey, Option<TargetId>>,
}

/// Identifies a file across recordings.
#[derive(PartialEq, Eq, Hash)]
struct FileKey {
    path: Box<[u8]>,
    build_id: Option<BuildId>,
}

impl<'a> Catalog<'a> {
    pub fn open(settings: &'a Settings, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut state = State::default();
        for (index, path) in settings.binaries.iter().enumerate() {
            let target = TargetBinary::new(TargetId(index), load_binary(path, settings, diagnostics)?);
            state.binaries.push(Matcher::new(target, settings.kernel));
        }
        Ok(Self { settings, state: Mutex::new(state) })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn binaries(&self) -> Vec<Matcher> {
        self.state().binaries.clone()
    }

    /// Decides which binary a new file is. If none was asked for, the file itself may become one.
    fn decide(&self, file: &MappedFile, binaries: &mut Vec<Matcher>) -> Option<TargetId> {
        let mut best_match = None;
        let mut best_id = None;
        for binary in binaries.iter() {
            let rating = binary.rate(file, file.build_id.as_ref());
            if rating > best_match {
                best_match = rating;
                best_id = Some(binary.target.id);
            }
        }
        if !self.settings.binaries.is_empty() || best_match >= Some(Match::Path) {
            return best_id;
        }
        let id = TargetId(binaries.len());
        let image = discover(file, &self.settings.binary_options).ok()?;
        binaries.push(Matcher::new(self.target_indexed_on_demand(id, Arc::new(image)), self.settings.kernel));
        Some(id)
    }

    fn target_indexed_on_demand(&self, id: TargetId, image: Arc<Image>) -> TargetBinary {
        let options = self.settings.binary_options.clone();
        let threads = self.settings.threads;
        let mut diagnostics = Diagnostics { detailed: self.settings.detailed_warnings, ..Diagnostics::default() };
        TargetBinary::indexed_on_demand(id, image.clone(), move || {
            // The caller may be one of the readers, with the others waiting for it. So this brings its own threads.
            let binary = with_threads(threads, || Binary::index(image, &options, &mut diagnostics));
            IndexedBinary { binary: binary.map(Arc::new), warnings: diagnostics.messages }
        })
    }
}

impl TargetFinder for Catalog<'_> {
    fn candidate_for(&self, file: &MappedFile) -> Option<Arc<TargetBinary>> {
        let State { binaries, decided } = &mut *self.state();
        let key = FileKey { path: file.path.clone(), build_id: file.build_id.clone() };
        let TargetId(index) = (*decided.entry(key).or_insert_with(|| self.decide(file, binaries)))?;
        Some(binaries[index].target.clone())
    }

    fn assumed_unmoved(&self) -> Vec<Arc<TargetBinary>> {
        let asked_for = self.settings.binaries.len();
        self.state().binaries[..asked_for].iter().map(|binary| binary.target.clone()).collect()
    }
}
