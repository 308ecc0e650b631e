//! What tells one build of a program from all others.

use std::fmt;
use std::path::Path;

use super::image::Image;
use super::object_file::ObjectFile;
use crate::base::{BuildId, Guid, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Build {
    Id(BuildId),
    /// The linker gave it no build id, so it is known by a hash of its code. Stripping does not change that.
    CodeHash(u64),
}

impl Build {
    /// Its id or its hash in hexadecimal, by which files are named.
    pub fn digits(&self) -> String {
        match self {
            Self::Id(id) => id.to_string(),
            Self::CodeHash(hash) => format!("{hash:016x}"),
        }
    }
}

/// What one file has of its build.
pub(crate) struct BuildParts {
    pub build: Build,
    pub has_code: bool,
    pub has_debug_info: bool,
}

impl BuildParts {
    pub fn of_file(path: &Path) -> Result<Self> {
        let file = ObjectFile::open(path)?;
        let (build, has_code) = match Image::open(path) {
            Ok(image) => (image.build(), true),
            Err(error) => (Build::Id(file.build_id().filter(|_| file.can_supplement()).ok_or(error)?), false),
        };
        Ok(Self { build, has_code, has_debug_info: file.has_dwarf() })
    }
}

impl Image {
    pub fn build(&self) -> Build {
        if let Some(id) = &self.build_id {
            return Build::Id(id.clone());
        }
        Build::CodeHash(self.hash_of_code())
    }

    fn hash_of_code(&self) -> u64 {
        let mut summary = Vec::new();
        for section in self.code.sections() {
            summary.extend(section.address.0.to_le_bytes());
            summary.extend(Guid::of(&section.bytes).0.to_le_bytes());
        }
        Guid::of(&summary).0
    }

    /// A hash of each instruction's size and kind of flow. It stays the same if the code or its data only move.
    pub fn hash_of_instructions(&self) -> u64 {
        let mut shapes = Vec::new();
        for section in self.code.sections() {
            let mut rest = &section.bytes[..];
            while !rest.is_empty() {
                let (size, flow) = match self.code.isa().decode(rest, section.address) {
                    Ok(instruction) => (instruction.size, instruction.flow as u8),
                    Err(skipped) => (skipped, u8::MAX),
                };
                shapes.extend([size, flow]);
                rest = rest.get(size.into()..).unwrap_or_default();
            }
        }
        Guid::of(&shapes).0
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "build id {id}"),
            Self::CodeHash(hash) => write!(f, "code hash {hash:016x}"),
        }
    }
}
