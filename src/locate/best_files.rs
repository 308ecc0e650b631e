//! Picks, of the files that were counted for a binary, those that are it, and says what doubt is left.

use std::collections::BTreeMap;
use std::path::Path;

use super::inodes::{changed_during, inode_at};
use super::matching::{Match, Matcher, path_of};
use super::problems::{Doubt, LocateProblem};
use crate::base::{BuildId, Error, HashMap, Result};
use crate::binary::read_build_id;
use crate::samples::{BuildIdTable, FileId, Inode, Mapping, MappingKind};

/// A file that was taken for the binary while the recording was read.
#[derive(Clone, Copy)]
pub(crate) struct CountedFile<'a> {
    /// Its last mapping.
    pub mapping: &'a Mapping,
    pub was_sampled: bool,
}

impl CountedFile<'_> {
    fn inode(&self) -> Option<Inode> {
        self.mapping.file.identity.inode
    }

    fn is_known_to_differ_from(&self, other: &Self) -> bool {
        self.inode().zip(other.inode()).is_some_and(|(one, other)| !one.is_same_as(other))
    }
}

struct RatedFile<'a> {
    file: CountedFile<'a>,
    rating: Match,
    build_id: Option<&'a BuildId>,
    /// Whether another file took its path afterwards.
    was_replaced: bool,
}

impl<'a> RatedFile<'a> {
    fn new(file: CountedFile<'a>, rating: Match, build_id: Option<&'a BuildId>) -> Self {
        let was_replaced = rating == Match::Replaced || file.mapping.file.identity.is_deleted;
        Self { file, rating, build_id, was_replaced }
    }

    fn path(&self) -> String {
        self.file.mapping.file.path_text()
    }
}

/// What one recording says of the files that may be one binary.
pub(crate) struct Evidence<'a> {
    pub binary: &'a Matcher,
    pub recording: &'a Path,
    pub build_ids: &'a BuildIdTable,
}

impl<'a> Evidence<'a> {
    /// `files` must be in the order of their ids.
    pub fn best_of(self, files: Vec<CountedFile<'a>>) -> BestFiles<'a> {
        let mut rated = Vec::new();
        let mut by_path = BTreeMap::<_, Vec<CountedFile>>::new();
        for file in files {
            let identity = &file.mapping.file.identity;
            match &identity.own_build_id {
                Some(id) => rated.extend(self.rate_by_id(file, Some(id))),
                None => by_path.entry((&identity.path, identity.is_deleted)).or_default().push(file),
            }
        }
        for files in by_path.into_values() {
            if files.iter().any(|file| file.is_known_to_differ_from(&files[0])) {
                rated.extend(self.rate_files_of_one_path(&files));
            } else {
                rated.extend(files.into_iter().filter_map(|file| self.rate_only_file_of_its_path(file)));
            }
        }
        // A file at the binary's own path is the binary, even beside a copy that has a build id where it has none.
        let best = rated.iter().map(|file| file.rating).max();
        let least_chosen = best.map_or(Match::Path, |best| best.min(Match::Path));
        rated.sort_by_key(|file| file.file.mapping.number);
        let ratings = rated.iter().map(|file| (file.file.mapping.file.id, file.rating)).collect();
        let (chosen, dropped) = rated.into_iter().partition(|file| file.rating >= least_chosen);
        BestFiles { evidence: self, chosen, dropped, ratings, least_chosen }
    }

    /// For the files of running processes, each of which was opened and found to be the binary's build.
    pub fn all_of(self, files: Vec<CountedFile<'a>>) -> BestFiles<'a> {
        let proven = |file| RatedFile { file, rating: Match::BuildId, build_id: None, was_replaced: false };
        let mut chosen: Vec<_> = files.into_iter().map(proven).collect();
        chosen.sort_by_key(|file| file.file.mapping.number);
        let ratings = chosen.iter().map(|file| (file.file.mapping.file.id, file.rating)).collect();
        BestFiles { evidence: self, chosen, dropped: Vec::new(), ratings, least_chosen: Match::Path }
    }

    fn is_our_id(&self, id: &BuildId) -> bool {
        self.binary.build_id().is_some_and(|ours| ours.matches(id))
    }

    fn rate_by_id(&self, file: CountedFile<'a>, build_id: Option<&'a BuildId>) -> Option<RatedFile<'a>> {
        // Of anonymous memory, the last mapping need not be the one that was counted.
        let if_anonymous = (file.mapping.kind == MappingKind::Anonymous).then_some(Match::Address);
        Some(RatedFile::new(file, self.binary.rate(file.mapping, build_id).or(if_anonymous)?, build_id))
    }

    /// The table's id is that of whatever was at the path when the recording ended. That is this file, unless the
    /// inodes show otherwise.
    fn rate_only_file_of_its_path(&self, file: CountedFile<'a>) -> Option<RatedFile<'a>> {
        let listed = match self.build_ids.ids_of(&file.mapping.file.identity) {
            [only] => Some(only),
            several => several.first().filter(|_| !several.iter().any(|id| self.is_our_id(id))),
        };
        let is_of_a_successor = |id: &&BuildId| match self.binary.rate_without_ids(file.mapping) {
            Some(Match::Replaced) => {
                self.is_our_id(id) && changed_during(&self.binary.real_path, self.recording) == Some(true)
            }
            Some(Match::Inode) => self.is_no_longer_at_its_path(file),
            _ => false,
        };
        self.rate_by_id(file, listed.filter(|id| !is_of_a_successor(id)))
    }

    fn is_no_longer_at_its_path(&self, file: CountedFile) -> bool {
        let inodes = file.inode().zip(inode_at(path_of(&file.mapping.file)));
        inodes.is_some_and(|(recorded, now)| !recorded.is_same_but_for_device(now))
    }

    /// Rates different files that ran from one path, in containers or one after another.
    fn rate_files_of_one_path(&self, files: &[CountedFile<'a>]) -> Vec<RatedFile<'a>> {
        let newest = files[files.len() - 1];
        let listed = self.build_ids.ids_of(&newest.mapping.file.identity);
        let rating_of = |file: &CountedFile| self.binary.rate_without_ids(file.mapping).unwrap_or(Match::Name);
        let proven = self.proven_among(files, listed);
        let are_other_builds = self.binary.build_id().is_some() && !listed.iter().any(|id| self.is_our_id(id));
        let rate = |&file: &CountedFile<'a>| match (rating_of(&file), proven, listed) {
            (Match::Stated, ..) => RatedFile::new(file, Match::Stated, None),
            (rating, Some(proven), _) if file.is_known_to_differ_from(&proven) => {
                RatedFile::new(file, rating.min(Match::Replaced), None)
            }
            (_, Some(_), _) => RatedFile::new(file, Match::Inode, None),
            (rating, None, [_]) if are_other_builds && file.is_known_to_differ_from(&newest) => {
                RatedFile { was_replaced: true, ..RatedFile::new(file, rating, None) }
            }
            (_, None, [id, ..]) if are_other_builds => RatedFile::new(file, Match::OtherBuild, Some(id)),
            (rating, None, _) => RatedFile::new(file, rating, None),
        };
        files.iter().map(rate).collect()
    }

    /// The file that is the binary itself; or else the one that is still at the path, or was when the recording ended,
    /// if that has the binary's build id.
    fn proven_among(&self, files: &[CountedFile<'a>], listed: &[BuildId]) -> Option<CountedFile<'a>> {
        let with_inode = |wanted: Inode| files.iter().find(|file| file.inode().is_some_and(|it| it.is_same_as(wanted)));
        let newest = files.last()?;
        let path = path_of(&newest.mapping.file);
        let itself = inode_at(&self.binary.real_path).and_then(with_inode);
        let itself =
            itself.or_else(|| files.iter().find(|it| self.binary.rate_without_ids(it.mapping) == Some(Match::Inode)));
        let still_there = || {
            inode_at(path).and_then(with_inode).filter(|_| read_build_id(path).is_some_and(|id| self.is_our_id(&id)))
        };
        // perf lists only the files that it found samples in.
        let listed_last = matches!(listed, [only] if self.is_our_id(only) && newest.was_sampled).then_some(newest);
        itself.or_else(still_there).or(listed_last).copied()
    }
}

/// The files of one recording that match a binary best.
pub(crate) struct BestFiles<'a> {
    evidence: Evidence<'a>,
    /// Both are in the order of their last mappings.
    chosen: Vec<RatedFile<'a>>,
    dropped: Vec<RatedFile<'a>>,
    ratings: HashMap<FileId, Match>,
    least_chosen: Match,
}

/// What a file that was counted for a binary has turned out to be.
pub(crate) enum Kinship {
    TheBinary,
    Namesake,
    Unrelated,
}

impl<'a> BestFiles<'a> {
    pub fn kinship_of(&self, file: FileId) -> Kinship {
        match self.ratings.get(&file) {
            Some(&rating) if rating >= self.least_chosen => Kinship::TheBinary,
            Some(&rating) if rating >= Match::OtherBuild => Kinship::Namesake,
            _ => Kinship::Unrelated,
        }
    }

    pub fn last_mapping(&self) -> Option<&'a Mapping> {
        self.chosen.last().map(|file| file.file.mapping)
    }

    /// Fails if even the best files are of another build.
    pub fn refuse_other_build(&self) -> Result<()> {
        let Evidence { binary, recording, .. } = self.evidence;
        if let Some(file @ RatedFile { rating: Match::OtherBuild, build_id: Some(theirs), .. }) = self.chosen.last()
            && let Some(ours) = binary.build_id()
        {
            let problem = LocateProblem::OtherBuild {
                ours: ours.clone(),
                theirs: BuildId::clone(theirs),
                recording: recording.to_owned(),
                recorded_as: file.path(),
            };
            return Err(Error::caused_by(problem).about(binary.target.image.path()));
        }
        Ok(())
    }

    /// Fails if different files were sampled, and neither the recording nor the user says that they are one build.
    pub fn refuse_a_mixture(&self) -> Result<()> {
        let Evidence { binary, recording, .. } = self.evidence;
        let is_stated = self.sampled().all(|file| file.rating >= Match::Stated);
        match self.second_file().filter(|_| !is_stated) {
            Some(file) => {
                let problem =
                    LocateProblem::SeveralCandidates { recording: recording.into(), recorded_as: file.path() };
                Err(Error::caused_by(problem).about(binary.target.image.path()))
            }
            None => Ok(()),
        }
    }

    /// Fails if the binary has taken the path of the file that was sampled, as a rebuild does, and may be another build.
    pub fn refuse_a_successor(&self) -> Result<()> {
        let Evidence { binary, recording, .. } = self.evidence;
        match self.sampled().find(|file| file.rating == Match::Replaced) {
            Some(file) => {
                let problem = LocateProblem::Successor { recording: recording.into(), recorded_as: file.path() };
                Err(Error::caused_by(problem).about(binary.target.image.path()))
            }
            None => Ok(()),
        }
    }

    fn sampled(&self) -> impl Iterator<Item = &RatedFile<'a>> {
        self.chosen.iter().filter(|file| file.file.was_sampled)
    }

    /// A sampled file that is not the first one, nor proven to be the same build.
    fn second_file(&self) -> Option<&RatedFile<'a>> {
        let first_file = self.sampled().next()?;
        self.sampled().find(|file| {
            let [first, other] = [first_file, file].map(|file| &file.file.mapping.file.identity);
            let differs = match first.inode.zip(other.inode) {
                Some((one, other)) => !one.is_same_as(other),
                None => first.path != other.path && self.least_chosen < Match::Path,
            };
            differs && first_file.rating.min(file.rating) != Match::BuildId
        })
    }

    /// A warning for each way in which samples were used or left out without proof.
    pub fn doubts(&self) -> Vec<LocateProblem> {
        let mixed = self.second_file();
        let replaced = self.sampled().find(|file| file.was_replaced && file.rating < Match::Stated);
        let guessed = self.sampled().find(|file| file.rating <= Match::InodeNumber);
        let left_out = self.dropped.iter().find(|file| file.file.was_sampled && file.rating >= Match::Name);

        let Evidence { binary, recording, .. } = self.evidence;
        let doubts =
            [(Doubt::Mixed, mixed), (Doubt::Replaced, replaced), (Doubt::Guessed, guessed), (Doubt::LeftOut, left_out)];
        let warning = |(doubt, file): (Doubt, Option<&RatedFile>)| {
            let binary = binary.target.image.name.clone();
            Some(LocateProblem::InDoubt { doubt, binary, recording: recording.to_owned(), recorded_as: file?.path() })
        };
        doubts.into_iter().filter_map(warning).collect()
    }
}
