//! An outline as a file: JSON, compressed with gzip. `docs/staleness.md` describes it.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::outline::{FunctionOutline, Outline, Spot, coarse_spots};
use crate::base::{Error, Name, Result};
use crate::binary::{Kinds, SourceLine, is_binary};
use crate::files::Input;

const VERSION: u32 = 2;
const COARSE_VERSION: u32 = 1;
/// An outline takes up to a few kilobytes for each function.
const MAX_BYTES: u64 = 4 << 30;
const KEY: &[u8] = b"\"profgen_outline\"";

#[derive(Deserialize)]
struct Header {
    profgen_outline: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredOutline {
    profgen_outline: u32,
    has_probes: bool,
    functions: Vec<StoredFunction>,
}

#[derive(Serialize, Deserialize)]
struct StoredFunction {
    name: String,
    source_name: String,
    /// The file and the line.
    declared: Option<(String, u32)>,
    checksums: Vec<u64>,
    #[serde(default)]
    binary: u32,
    #[serde(default)]
    spots: Vec<StoredSpot>,
    /// Version 1 has these in place of spots.
    #[serde(default, skip_serializing)]
    lines: Vec<StoredLine>,
}

/// The offset, the column, the discriminator, the kinds, the constants and the callees.
#[derive(Serialize, Deserialize)]
struct StoredSpot(u16, u16, u32, u16, u32, Vec<String>);

/// The offset, the columns, the callees, and whether it calls indirectly.
#[derive(Deserialize)]
struct StoredLine(u16, Vec<u16>, Vec<String>, bool);

fn sorted_names(names: &[String]) -> Vec<Name> {
    let mut names: Vec<_> = names.iter().map(Name::new).collect();
    names.sort();
    names
}

impl StoredSpot {
    fn of(spot: &Spot) -> Self {
        let callees = spot.callees.iter().map(Name::to_string).collect();
        Self(spot.offset, spot.column, spot.discriminator, spot.kinds.0, spot.constants, callees)
    }

    fn restore(self) -> Spot {
        let Self(offset, column, discriminator, kinds, constants, callees) = self;
        Spot { offset, column, discriminator, kinds: Kinds(kinds), constants, callees: sorted_names(&callees) }
    }
}

impl StoredLine {
    fn restore(self) -> impl Iterator<Item = Spot> {
        let Self(offset, columns, callees, calls_indirectly) = self;
        coarse_spots(offset, columns.into_iter().collect(), callees.iter().map(Name::new).collect(), calls_indirectly)
    }
}

impl StoredFunction {
    fn of(name: &Name, function: &FunctionOutline) -> Self {
        Self {
            name: name.to_string(),
            source_name: function.source_name.clone(),
            declared: function.declared.as_ref().map(|at| (at.file.to_string_lossy().into_owned(), at.line)),
            checksums: function.checksums.clone(),
            binary: function.binary,
            spots: function.spots.iter().map(StoredSpot::of).collect(),
            lines: Vec::new(),
        }
    }

    fn restore(self) -> (Name, FunctionOutline) {
        let of_lines = self.lines.into_iter().flat_map(StoredLine::restore);
        let mut spots: Vec<_> = self.spots.into_iter().map(StoredSpot::restore).chain(of_lines).collect();
        spots.sort_by_key(Spot::place_in_source);
        let function = FunctionOutline {
            declared: self.declared.map(|(file, line)| SourceLine { file: file.into(), line, md5: None }),
            source_name: self.source_name,
            checksums: self.checksums,
            binary: self.binary.min(u16::MAX.into()),
            spots,
        };
        (Name::new(self.name), function)
    }
}

impl Outline {
    /// It must have been read from binaries, or from a file of today's version.
    pub fn encode(&self) -> Vec<u8> {
        debug_assert!(!self.is_coarse);
        let mut functions: Vec<_> =
            self.functions.iter().map(|(name, function)| StoredFunction::of(name, function)).collect();
        functions.sort_by(|one, other| one.name.cmp(&other.name));
        let stored = StoredOutline { profgen_outline: VERSION, has_probes: self.has_probes, functions };
        let json = serde_json::to_vec(&stored).expect("an outline has no maps");
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        packer.write_all(&json).and_then(|()| packer.finish()).expect("writing to memory does not fail")
    }
}

/// Gives `None` for a file of another kind.
pub(super) fn read_stored(path: &Path) -> Result<Option<Outline>> {
    // A pipe could not be read again as a binary.
    if !path.is_file() || is_binary(path) {
        return Ok(None);
    }
    let Some(input) = Input::open(path).ok().filter(|input| memchr::memmem::find(&input.head, KEY).is_some()) else {
        return Ok(None);
    };
    let bytes = input.read_up_to(MAX_BYTES)?;
    let damaged = |error| Error::in_file(path, format!("the outline is damaged ({error}); copy it again"));
    let Header { profgen_outline: version } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if !matches!(version, COARSE_VERSION | VERSION) {
        return Err(Error::in_file(path, format!("the outline is of version {version}; use a newer profgen")));
    }
    let stored: StoredOutline = serde_json::from_slice(&bytes).map_err(damaged)?;
    let functions = stored.functions.into_iter().map(StoredFunction::restore).collect();
    Ok(Some(Outline { functions, has_probes: stored.has_probes, is_coarse: version == COARSE_VERSION }))
}
