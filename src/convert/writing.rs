//! Gives each output its file, once all phases have run.

use std::path::{Path, PathBuf};

use super::output::{Contents, Output};
use super::settings::{Destination, Product, Settings};
use crate::base::{HashMap, HashSet, InFile, Result};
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

/// Binaries of one name get `NAME.prof`, `NAME.2.prof` and so on.
#[derive(Default)]
struct FileNames {
    /// The last number that was tried for each name. The search goes on from there, so it is linear for all together.
    last_numbers: HashMap<PathBuf, u64>,
    /// A binary may itself be called `NAME.2`.
    taken: HashSet<PathBuf>,
}

impl FileNames {
    fn take(&mut self, stem: &Path, extension: &str) -> PathBuf {
        let number = self.last_numbers.entry(stem.to_owned()).or_default();
        loop {
            *number += 1;
            let name = match number {
                1 => stem.with_added_extension(extension),
                _ => stem.with_added_extension(format!("{number}.{extension}")),
            };
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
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
    let mut names = FileNames::default();
    for NamedOutput { binary, output: Output { bytes, symbol_order, contents, .. } } in outputs {
        let path = match &settings.destination {
            Destination::File(path) => path.clone(),
            Destination::Directory(folder) => {
                names.take(&folder.join(binary.file_name().unwrap_or_default()), settings.product.extension())
            }
        };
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
