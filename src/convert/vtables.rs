//! Finds, among sampled memory loads, those that read a vtable.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use super::problems::ConvertProblem;
use super::settings::Settings;
use crate::attribute::{Unsymbolized, VtableRead};
use crate::base::bytes::rsplit_once;
use crate::base::{Address, Error, Name, Result};
use crate::binary::{Binary, Image, LoadBias};
use crate::samples::read_data_accesses;

/// As in llvm-profgen, instructions are placed by `bias`, the last that the main input showed.
pub(super) fn read(
    binary: &Binary,
    unsymbolized: &Unsymbolized,
    bias: LoadBias,
    settings: &Settings,
) -> Result<Vec<VtableRead>> {
    let image = &binary.image;
    if settings.data_access_traces.is_empty() {
        return Ok(Vec::new());
    }
    if image.has_probes() || unsymbolized.has_contexts() {
        return Err(Error::caused_by(ConvertProblem::VtablesNeedFlatLines));
    }
    let vtables = vtables_of(image);
    let file_name = image.path().file_name().unwrap_or_default().as_bytes();
    let is_binary = |path: &[u8]| rsplit_once(path, b'/').map_or(path, |(_, last)| last) == file_name;

    let mut reads = Vec::new();
    for path in &settings.data_access_traces {
        for (access, count) in read_data_accesses(path, settings.pid, is_binary)? {
            // Data that no mapping explains is taken to be at its link-time address.
            let mapped = access.data_offset.and_then(|offset| image.layout.data_address(offset));
            let data = mapped.unwrap_or(Address(access.data.0));
            let at_or_below = &vtables[..vtables.partition_point(|vtable| vtable.addresses.start <= data)];
            if let Some(vtable) = at_or_below.last()
                && vtable.addresses.contains(&data)
            {
                reads.push(VtableRead {
                    instruction: bias.undo(access.instruction),
                    vtable: vtable.name.clone(),
                    count,
                });
            }
        }
    }
    Ok(reads)
}

struct Vtable {
    addresses: Range<Address>,
    name: Name,
}

/// The binary's vtables, sorted by address.
fn vtables_of(image: &Image) -> Vec<Vtable> {
    let mut vtables = Vec::new();
    for symbol in image.symbols.all() {
        let name = image.symbols.name(symbol);
        if name.starts_with(b"_ZTV") {
            vtables.push(Vtable { addresses: symbol.address..symbol.address.plus(symbol.size), name: Name::new(name) });
        }
    }
    vtables.sort_by_key(|vtable| (vtable.addresses.start, vtable.addresses.end));
    vtables
}
