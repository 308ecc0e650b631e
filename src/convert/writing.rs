//! Gives each output its file, once all phases have run.

use std::path::PathBuf;

use super::phases::Output;
use super::settings::{Destination, Settings};
use crate::base::{HashSet, InFile, Result};
use crate::files::{OutputFiles, refuse_overwriting};

pub(crate) struct Written {
    pub binary: PathBuf,
    pub output: PathBuf,
    /// The number of top-level profiles. An unsymbolized profile has neither this nor a density.
    pub functions: Option<usize>,
    pub density: Option<f64>,
}

/// Refuses a wrong output before any work is done. The files in a folder get their names only later.
pub(super) fn check_destination(settings: &Settings) -> Result<()> {
    match &settings.destination {
        Destination::File(path) => refuse_overwriting(path, settings.named_inputs()),
        Destination::Directory(_) => Ok(()),
    }
}

/// `written` gets a line for each file.
pub(super) fn assign_files(
    outputs: Vec<Output>,
    settings: &Settings,
    written: &mut Vec<Written>,
) -> Result<OutputFiles> {
    if let Destination::Directory(folder) = &settings.destination
        && !outputs.is_empty()
    {
        std::fs::create_dir_all(folder).in_file(folder)?;
    }
    let mut files = OutputFiles::default();
    let mut taken = HashSet::default();
    for Output { binary, bytes, functions, density, .. } in outputs {
        let output = settings.destination.path_for(&binary, &mut taken);
        refuse_overwriting(&output, settings.named_inputs())?;
        files.add(&output, bytes);
        written.push(Written { binary, output, functions, density });
    }
    Ok(files)
}
