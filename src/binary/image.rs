//! What can be known of a binary without reading its debug information.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::{Object, ObjectSection};

use super::code::{Code, CodeSection};
use super::frame_table;
use super::isa::Isa;
use super::layout::{Layout, SectionAddresses, is_code};
use super::object_file::{Bytes, ObjectFile};
use super::options::BinaryOptions;
use super::patches::Patches;
use super::problem::BinaryProblem;
use super::stubs::{Imports, NamedStubs};
use super::symbols::Symbols;
use crate::account::Loss;
use crate::base::{BuildId, Error, InFile, Result};

pub(crate) struct Image {
    /// What people know it as, which is its path unless it was found in a cache.
    pub name: PathBuf,
    pub layout: Layout,
    pub build_id: Option<BuildId>,
    pub symbols: Symbols,
    pub code: Code,
    /// Why debuginfod did not deliver the debug file, if a server might have had it.
    pub fetch_failure: Option<Error>,
    pub(super) file: ObjectFile,
    /// The file that holds the DWARF, which may be `file`.
    pub debug_file: ObjectFile,
    pub(super) probe_sections: Option<ProbeSections>,
    /// Why there can be code that no unit of the debug information covers.
    pub(super) cause_of_no_debug_info: Loss,
    /// These three are read when they are first needed.
    pub(super) patches: OnceLock<Patches>,
    pub(super) named_stubs: OnceLock<NamedStubs>,
    pub(super) imports: OnceLock<Option<Imports>>,
}

pub(super) struct ProbeSections {
    pub records: Bytes,
    pub descriptors: Bytes,
}

/// The build id of the binary at `path`, if it is one and has one.
pub(crate) fn read_build_id(path: &Path) -> Option<BuildId> {
    if path.is_file() { ObjectFile::open(path).ok()?.build_id() } else { None }
}

pub(crate) fn is_binary(path: &Path) -> bool {
    ObjectFile::open(path).is_ok()
}

/// What the compilers and the linker have written of themselves into the binary at `path`, in its order.
pub(crate) fn read_producers(path: &Path) -> Result<Vec<String>> {
    let Some(comments) = ObjectFile::open(path)?.section(".comment")? else { return Ok(Vec::new()) };
    Ok(comments.split(|&byte| byte == 0).map(|comment| String::from_utf8_lossy(comment).into_owned()).collect())
}

impl Image {
    /// Opens the one file, without a look for a separate debug file.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(&ObjectFile::open(path)?, None, &BinaryOptions::default())
    }

    /// Takes the file's pages out of the resident set. Code that has been decoded is rarely read again.
    pub fn release(&self) {
        self.file.release();
    }

    pub fn of(file: &ObjectFile, debug_file: Option<ObjectFile>, options: &BinaryOptions) -> Result<Self> {
        let image = Self::read(file, debug_file.unwrap_or_else(|| file.clone()), options);
        file.check_unchanged().and(image)
    }

    fn read(file: &ObjectFile, debug_file: ObjectFile, options: &BinaryOptions) -> Result<Self> {
        let path = &file.path;
        let parsed = file.parse()?;
        let isa = Isa::of(parsed.architecture()).ok_or_else(|| {
            let architecture = parsed.architecture();
            Error::in_file(path, format!("its architecture is {architecture:?}; profgen reads x86-64, x86 and AArch64"))
        })?;
        let layout = Layout::of(&parsed).ok_or_else(|| {
            Error::in_file(path, "no executable segment found; give the linked program or library, not an object file")
        })?;
        let sections = code_sections(file, &parsed)?;
        if sections.is_empty() {
            return Err(Error::caused_by(BinaryProblem::NoCode).about(path));
        }
        let mut symbols = Symbols::read(file)?;
        if symbols.in_code().next().is_none() {
            symbols = Symbols::read(&debug_file)?;
        }
        let mut starts: Vec<_> = symbols.in_code().map(|symbol| symbol.address).collect();
        if starts.is_empty() && options.decode_stripped_code {
            starts = frame_table::function_starts(file);
        }
        let code = Code::new(isa, sections, starts).in_file(path)?;
        let probe_sections = match ProbeSections::of(file)? {
            _ if options.ignore_probes => None,
            // Stripping moves the probes to the debug file, along with the symbols that place them.
            None if parsed.symbol_table().is_none() || !file.has_dwarf() => ProbeSections::of(&debug_file)?,
            found => found,
        };
        Ok(Self {
            name: path.to_owned(),
            layout,
            build_id: file.build_id(),
            symbols,
            code,
            cause_of_no_debug_info: cause_of_no_debug_info(&parsed, file, &debug_file),
            debug_file,
            fetch_failure: None,
            probe_sections,
            file: file.clone(),
            patches: OnceLock::new(),
            named_stubs: OnceLock::new(),
            imports: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The file that has its debug information, which may be the binary itself.
    pub fn debug_path(&self) -> &Path {
        &self.debug_file.path
    }

    /// Whether profiles of this binary count pseudo probes, not lines.
    pub fn has_probes(&self) -> bool {
        self.probe_sections.is_some()
    }

    /// Fails if the binary or its debug file has changed since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        self.file.check_unchanged()?;
        self.debug_file.check_unchanged()
    }

    pub fn has_dwarf(&self) -> bool {
        self.debug_file.has_dwarf()
    }
}

impl ProbeSections {
    fn of(file: &ObjectFile) -> Result<Option<Self>> {
        let both = file.section(".pseudo_probe")?.zip(file.section(".pseudo_probe_desc")?);
        Ok(both.map(|(records, descriptors)| Self { records, descriptors }))
    }
}

/// Tells a binary that has lost its debug information from one with parts that never had any.
fn cause_of_no_debug_info(parsed: &object::File, file: &ObjectFile, debug_file: &ObjectFile) -> Loss {
    if file.has_dwarf() {
        return Loss::NoDebugInfo;
    }
    // BOLT notes its command line, unless it is told not to.
    let bolt_dropped_it = match parsed.section_by_name(".note.bolt_info").and_then(|note| note.data().ok()) {
        Some(note) => memchr::memmem::find(note, b"-update-debug-sections").is_none(),
        None => parsed.section_by_name(".bolt.org.text").is_some(),
    };
    if bolt_dropped_it {
        Loss::Rewritten
    } else if !debug_file.has_dwarf() && parsed.section_by_name(".gnu_debuglink").is_some() {
        Loss::Stripped
    } else {
        Loss::NoDebugInfo
    }
}

fn code_sections(file: &ObjectFile, parsed: &object::File) -> Result<Vec<CodeSection>> {
    let addresses = SectionAddresses::of(parsed);
    let mut sections = Vec::new();
    for section in parsed.sections().filter(is_code) {
        let name = section.name().unwrap_or_default().to_owned();
        let bytes = section.data().map_err(|_| Error::in_file(&file.path, format!("section {name} is cut short")))?;
        let address = addresses.place(Some(section.index()), section.address());
        if !bytes.is_empty() {
            sections.push(CodeSection { name, address, bytes: file.share(bytes) });
        }
    }
    Ok(sections)
}
