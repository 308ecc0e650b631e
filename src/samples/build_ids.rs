//! The table of build ids that ends a perf.data file.
//!
//! perf makes it when the recording is over, by reading the files at the recorded paths. So an entry says which build
//! was at a path by then, and a path that led to different files in different containers can have several.

use super::mapping::{FileIdentity, KERNEL_PATH};
use crate::base::{BuildId, HashMap};

/// How many of one path's ids are kept. Two are enough to show that the path is ambiguous.
const MAX_IDS_OF_A_PATH: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct BuildIdTable(HashMap<Box<[u8]>, Vec<BuildId>>);

impl BuildIdTable {
    pub(super) fn add(&mut self, path: &[u8], id: BuildId) {
        let ids = self.0.entry(path.into()).or_default();
        if ids.len() < MAX_IDS_OF_A_PATH && !ids.contains(&id) {
            ids.push(id);
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (path, ids) in other.0 {
            ids.into_iter().for_each(|id| self.add(&path, id));
        }
    }

    /// The different ids of the file's path. That of a deleted file does not get those of the file that replaced it.
    pub fn ids_of(&self, file: &FileIdentity) -> &[BuildId] {
        let ids = if file.path.starts_with(KERNEL_PATH) {
            // The kernel's mapping has a symbol after its name, which its entry here lacks.
            self.0.get(KERNEL_PATH)
        } else {
            self.0.get(&*file.recorded_path())
        };
        ids.map_or(&[], Vec::as_slice)
    }

    /// The id of the file's path, if it has just one.
    pub fn only_id_of(&self, file: &FileIdentity) -> Option<&BuildId> {
        match self.ids_of(file) {
            [only] => Some(only),
            _ => None,
        }
    }
}
