//! An outline as a file: JSON, compressed with gzip. `docs/staleness.md` describes it.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::outline::{Extent, FunctionOutline, Line, Outline, open_binary, restore_names};
use crate::base::{Diagnostics, Error, Name, Result};
use crate::binary::{SourceLine, is_binary};
use crate::files::Input;
use crate::profile::Profile;

const VERSION: u32 = 1;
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
    lines: Vec<StoredLine>,
}

/// The offset, the columns, the callees, and whether it calls indirectly.
#[derive(Serialize, Deserialize)]
struct StoredLine(u16, Vec<u16>, Vec<String>, bool);

impl StoredFunction {
    fn of(name: &Name, function: &FunctionOutline) -> Self {
        let stored_line = |(&offset, line): (&u16, &Line)| {
            let callees = line.callees.iter().map(Name::to_string).collect();
            StoredLine(offset, line.columns.iter().copied().collect(), callees, line.calls_indirectly)
        };
        Self {
            name: name.to_string(),
            source_name: function.source_name.clone(),
            declared: function.declared.as_ref().map(|at| (at.file.to_string_lossy().into_owned(), at.line)),
            checksums: function.checksums.clone(),
            lines: function.lines.iter().map(stored_line).collect(),
        }
    }

    fn restore(self) -> (Name, FunctionOutline) {
        let line = |StoredLine(offset, columns, callees, calls_indirectly)| {
            let callees = callees.iter().map(Name::new).collect();
            (offset, Line { columns: columns.into_iter().collect(), callees, calls_indirectly })
        };
        let function = FunctionOutline {
            declared: self.declared.map(|(file, line)| SourceLine { file: file.into(), line, md5: None }),
            source_name: self.source_name,
            checksums: self.checksums,
            lines: self.lines.into_iter().map(line).collect(),
        };
        (Name::new(self.name), function)
    }
}

impl Outline {
    /// Reads a binary, or an outline that was stored. Also gives `profiles` back the names that they have only hashes of.
    pub fn read(path: &Path, profiles: &mut [Profile], diagnostics: &mut Diagnostics) -> Result<Self> {
        let Some(outline) = read_stored(path)? else {
            return Self::of(&open_binary(path)?, Extent::Whole, profiles, diagnostics);
        };
        restore_names(profiles, outline.functions.keys());
        Ok(outline)
    }

    pub fn encode(&self) -> Vec<u8> {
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
fn read_stored(path: &Path) -> Result<Option<Outline>> {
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
    if version != VERSION {
        return Err(Error::in_file(path, format!("the outline is of version {version}; use a newer profgen")));
    }
    let stored: StoredOutline = serde_json::from_slice(&bytes).map_err(damaged)?;
    let functions = stored.functions.into_iter().map(StoredFunction::restore).collect();
    Ok(Some(Outline { functions, has_probes: stored.has_probes }))
}
