//! Where the functions of a stripped binary start. Its table for unwinding has an entry for nearly each.

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use super::object_file::ObjectFile;
use crate::base::Address;

/// Gives those before any damage, and none if there is no table.
pub(super) fn function_starts(file: &ObjectFile) -> Vec<Address> {
    let (Ok(Some(bytes)), Some(address)) = (file.section(".eh_frame"), file.section_address(".eh_frame")) else {
        return Vec::new();
    };
    let table = EhFrame::new(&bytes, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(address.0);
    let mut entries = table.entries(&bases);
    let mut starts = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(function) = entry
            && let Ok(function) = function.parse(EhFrame::cie_from_offset)
        {
            starts.push(Address(function.initial_address()));
        }
    }
    starts
}
