//! Sample profiles: the model and its file formats. Knows nothing of binaries or recordings.

mod binary;
mod context_tree;
mod gcov;
mod merge;
mod model;
mod similarity;
mod summary;
mod text;

use std::path::Path;

pub(crate) use context_tree::{ContextTree, FrameRef, Node, NodeId, SiblingKey, Walk, sibling_key};
pub(crate) use gcov::GcovVersion;
pub(crate) use merge::Weighted;
pub(crate) use model::{Attributes, Context, Frame, FunctionProfile, Location, Profile, Traits};
pub(crate) use summary::Summary;
pub(crate) use text::{parse_context, push_context};

use crate::base::{Error, InFile, Result};
use crate::files::Input;

/// The deepest nesting of inlined callees that the readers accept.
const MAX_NESTING: usize = 10_000;

/// A file format for profiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// LLVM's text format.
    Text,
    /// LLVM's plain binary format, which holds neither probes nor full contexts.
    Binary,
    /// LLVM's extensible binary format.
    #[default]
    ExtBinary,
    /// What `gcc -fauto-profile` reads, in the version of GCC 12 to 15. The profile is flat, and by lines.
    Gcc,
}

impl Format {
    /// What `--format` takes.
    pub(crate) const NAMES: [&str; 4] = ["extbinary", "text", "binary", "gcc"];

    pub(crate) fn named(name: &str) -> Option<Self> {
        let formats = [Self::ExtBinary, Self::Text, Self::Binary, Self::Gcc];
        Self::NAMES.into_iter().zip(formats).find(|&(known, _)| known == name).map(|(_, format)| format)
    }
}

/// How a profile is to be written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Encoding {
    pub format: Format,
    /// Store GUIDs in place of names (extbinary only).
    pub md5_names: bool,
    /// Store vtable counts in extbinary, which LLVM before 22 cannot read.
    pub vtables: bool,
    /// Summarize full contexts one by one, not added up by function.
    pub summary_per_context: bool,
    pub gcov_version: GcovVersion,
}

/// Reads and adds up `inputs`.
pub(crate) fn read_sum(
    inputs: impl Iterator<Item = Weighted>,
    diagnostics: &mut crate::base::Diagnostics,
) -> Result<Profile> {
    Profile::read_sum(inputs, diagnostics)
}

impl Profile {
    /// Reads a profile in any of LLVM's formats, or in GCC's.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_input(Input::open(path)?)
    }

    pub fn from_input(input: Input) -> Result<Self> {
        let path = input.path.clone();
        if input.head.is_empty() {
            Err(Error::in_file(&path, "not an LLVM sample profile; it is empty"))
        } else if binary::has_magic(&input.head) {
            binary::read(&input.read_whole()?).in_file(&path)
        } else if gcov::has_magic(&input.head) {
            gcov::read(&input.read_whole()?).in_file(&path)
        } else if input.is_binary() {
            Err(input.wrong_kind("not an LLVM sample profile; it"))
        } else {
            text::read(input)
        }
    }

    pub fn encode(&self, encoding: Encoding) -> Result<Vec<u8>> {
        match encoding.format {
            Format::Text => Ok(text::write(self)),
            Format::Binary => binary::write_plain(self),
            Format::ExtBinary => Ok(binary::write_extended(self, encoding)),
            Format::Gcc => gcov::write(self, encoding.gcov_version),
        }
    }
}
