//! Gives each output its file, once all phases have run.

use std::path::PathBuf;

use super::output::{Contents, Output};
use super::settings::{Destination, Product, Settings};
use crate::base::{HashSet, InFile, Result};
use crate::files::{OutputFiles, ProtectedFiles, refuse_overwriting};

pub(crate) struct Written {
    pub binary: PathBuf,
    pub output: PathBuf,
    pub contents: Contents,
}

/// An output, and the name of the binary that it is for.
pub(super) struct NamedOutput {
    pub binary: PathBuf,
    pub output: Output,
}

/// Refuses a wrong output before any work is done. The files in a folder get their names only later.
pub(super) fn check_destination(settings: &Settings, inputs: &[PathBuf]) -> Result<()> {
    if let Destination::File(path) = &settings.destination {
        refuse_overwriting(path, inputs)?;
    }
    match &settings.product {
        Product::Propeller { symbol_order: Some(path) } => refuse_overwriting(path, inputs),
        _ => Ok(()),
    }
}

/// `written` gets a line for each file.
pub(super) fn assign_files(
    outputs: Vec<NamedOutput>,
    settings: &Settings,
    inputs: &[PathBuf],
    written: &mut Vec<Written>,
) -> Result<OutputFiles> {
    if let Destination::Directory(folder) = &settings.destination
        && !outputs.is_empty()
    {
        std::fs::create_dir_all(folder).in_file(folder)?;
    }
    let mut files = OutputFiles::default();
    let inputs = ProtectedFiles::new(inputs);
    let mut taken = HashSet::default();
    for NamedOutput { binary, output: Output { bytes, symbol_order, contents, .. } } in outputs {
        let path = settings.destination.path_for(&binary, settings.product.extension(), &mut taken);
        let order_path = match (&settings.destination, &settings.product) {
            (_, Product::Propeller { symbol_order: Some(path) }) => Some(path.clone()),
            (Destination::Directory(_), _) => Some(path.with_extension("order")),
            (Destination::File(_), _) => None,
        };
        let second = order_path.zip(symbol_order).map(|(path, bytes)| (path, bytes, Contents::SymbolOrder));
        for (output, bytes, contents) in [(path, bytes, contents)].into_iter().chain(second) {
            inputs.refuse_overwriting(&output)?;
            files.add(&output, bytes);
            written.push(Written { binary: binary.clone(), output, contents });
        }
    }
    Ok(files)
}
