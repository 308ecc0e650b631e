//! Split DWARF: the `.dwo` file or the part of a `.dwp` package that a skeleton unit stands for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sections::Sections;
use super::slice::Slice;
use super::units::{Unit, Units};
use crate::base::{Error, Result};
use crate::binary::image::Image;
use crate::binary::object_file::ObjectFile;
use crate::binary::options::BinaryOptions;

/// Why work on a unit stopped.
pub(super) enum Failure {
    /// The unit cannot be read, for the reason given. Other units may be sound.
    Damage(String),
    Fatal(Error),
}

impl From<gimli::Error> for Failure {
    fn from(error: gimli::Error) -> Self {
        Self::Damage(error.to_string())
    }
}

pub(super) struct SplitFiles {
    package: Option<Sections>,
    /// The binary's folder, where `.dwo` files are looked for once the build folder is gone.
    folder: PathBuf,
}

/// The `.dwo` file that `unit` names, if it is a skeleton.
pub(super) fn file_name(unit: &Unit) -> Option<PathBuf> {
    unit.parsed.dwo_id?;
    Some(OsStr::from_bytes(unit.string(unit.parsed.dwo_name().ok()??)?).into())
}

impl SplitFiles {
    pub fn find(image: &Image, options: &BinaryOptions) -> Result<Self> {
        let beside = [&image.debug_file, &image.file].map(|file| file.path.with_added_extension("dwp"));
        let load = |path: PathBuf| {
            let sections = Sections::load_split(&ObjectFile::open(&path)?)?;
            if sections.get(gimli::SectionId::DebugCuIndex).slice().is_empty() {
                return Err(Error::in_file(&path, "not a DWARF package: it has no .debug_cu_index section"));
            }
            Ok(sections)
        };
        let package = options.dwp.clone().or_else(|| beside.into_iter().find(|path| path.is_file())).map(load);
        Ok(Self {
            package: package.transpose()?,
            folder: image.path().parent().map(Path::to_owned).unwrap_or_default(),
        })
    }

    pub fn package(&self) -> Option<&Sections> {
        self.package.as_ref()
    }

    /// Runs `work` on the split unit of `skeleton`; `None` if it has none, or that is not to be found. No file stays
    /// open, since there may be more of them than a process can map.
    pub fn visit<T>(&self, skeleton: &Unit, work: impl Fn(&Unit) -> gimli::Result<T>) -> Result<Option<T>, Failure> {
        let (Some(id), Some(name)) = (skeleton.parsed.dwo_id, file_name(skeleton)) else { return Ok(None) };
        if let Some(sections) = &self.package {
            let visit = || {
                let empty = Slice::new(&[]);
                let package = gimli::DwarfPackage::load(|id| Ok::<_, gimli::Error>(sections.get(id)), empty)?;
                package.find_cu(id, &skeleton.file.dwarf)?.map_or(Ok(None), |dwarf| visit_in(dwarf, skeleton, &work))
            };
            if let Some(result) = visit().map_err(|error| damaged(&sections.file.path, error))? {
                return Ok(Some(result));
            }
        }
        let build_folder = Path::new(OsStr::from_bytes(skeleton.parsed.comp_dir.map_or(&[], |it| it.slice())));
        let candidates = [
            build_folder.join(&name),
            self.folder.join(&name),
            self.folder.join(name.file_name().unwrap_or_default()),
            self.folder.join(format!("{:016x}.dwo", id.0)),
        ];
        for path in candidates.iter().filter(|path| path.is_file()) {
            let file = ObjectFile::open(path).map_err(|error| Failure::Damage(error.to_string()))?;
            let visited = visit_file(&file, skeleton, &work);
            file.check_unchanged().map_err(Failure::Fatal)?;
            if let Some(result) = visited? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

fn visit_file<T>(
    file: &ObjectFile,
    skeleton: &Unit,
    work: impl Fn(&Unit) -> gimli::Result<T>,
) -> Result<Option<T>, Failure> {
    let sections = Sections::load_split(file).map_err(|error| Failure::Damage(error.to_string()))?;
    let mut dwarf = sections.borrow();
    dwarf.make_dwo(&skeleton.file.dwarf);
    visit_in(dwarf, skeleton, work).map_err(|error| damaged(&file.path, error))
}

/// A unit that cannot be opened is an error only if no other is the skeleton's.
fn visit_in<T>(
    dwarf: gimli::Dwarf<Slice>,
    skeleton: &Unit,
    work: impl Fn(&Unit) -> gimli::Result<T>,
) -> gimli::Result<Option<T>> {
    let units = Units::new(dwarf);
    let mut not_found = Ok(None);
    for id in units.ids() {
        let mut unit = match units.open(id) {
            Ok(unit) => unit,
            Err(error) => {
                not_found = Err(error);
                continue;
            }
        };
        if unit.parsed.dwo_id == skeleton.parsed.dwo_id
            && let Some(parsed) = Arc::get_mut(&mut unit.parsed)
        {
            parsed.low_pc = skeleton.parsed.low_pc;
            parsed.addr_base = skeleton.parsed.addr_base;
            if parsed.header.version() < 5 {
                parsed.rnglists_base = skeleton.parsed.rnglists_base;
            }
            return work(&unit).map(Some);
        }
    }
    not_found
}

fn damaged(path: &Path, error: gimli::Error) -> Failure {
    Failure::Damage(format!("{}: {error}", path.display()))
}
