//! The code that a kernel rewrites when it boots, loads a module or flips a switch.
//!
//! What ran there is not what the file holds. The kernel finds those places by tables, and so do we.

use std::ops::Range;

use super::code::Code;
use super::object_file::{Bytes, ObjectFile};
use super::symbols::Symbols;
use crate::base::bytes::Cursor;
use crate::base::{Address, HashMap, join_overlapping};

/// What an instruction may have become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Patch {
    /// A jump, a call or no operation.
    Anything,
    /// It calls or jumps to a retpoline, and may have become the indirect branch itself.
    IndirectBranch,
    /// It jumps to a thunk that returns, and may have become the return itself.
    Return,
}

/// How the first field of a table's entry points at code.
#[derive(Clone, Copy)]
enum Pointer {
    /// It has 32 bits, and counts from the entry.
    Relative,
    /// It has 64 bits.
    Absolute,
}

/// A table that lists single instructions.
struct SiteTable {
    section: &'static str,
    /// In `vmlinux`, some tables lie within other sections, between these symbols.
    bounds: Option<[&'static str; 2]>,
    entry_bytes: usize,
    pointer: Pointer,
    patch: Patch,
}

#[rustfmt::skip]
const SITE_TABLES: [SiteTable; 6] = {
    use {Patch::*, Pointer::*};
    const JUMP_LABELS: [&str; 2] = ["__start___jump_table", "__stop___jump_table"];
    const STATIC_CALLS: [&str; 2] = ["__start_static_call_sites", "__stop_static_call_sites"];
    const TRACER_CALLS: [&str; 2] = ["__start_mcount_loc", "__stop_mcount_loc"];
    [
        SiteTable { section: "__jump_table", bounds: Some(JUMP_LABELS), entry_bytes: 16, pointer: Relative, patch: Anything },
        SiteTable { section: ".static_call_sites", bounds: Some(STATIC_CALLS), entry_bytes: 8, pointer: Relative, patch: Anything },
        SiteTable { section: "__mcount_loc", bounds: Some(TRACER_CALLS), entry_bytes: 8, pointer: Absolute, patch: Anything },
        SiteTable { section: ".parainstructions", bounds: None, entry_bytes: 16, pointer: Absolute, patch: Anything },
        SiteTable { section: ".retpoline_sites", bounds: None, entry_bytes: 4, pointer: Relative, patch: IndirectBranch },
        SiteTable { section: ".return_sites", bounds: None, entry_bytes: 4, pointer: Relative, patch: Return },
    ]
};

/// The sizes that an entry of `.altinstructions` has had, each with the place of the replaced code's length in it. The
/// first is x86's since Linux 6.3, the second that of AArch64 and of x86 since 5.13, and the third x86's before that.
const ALTERNATIVE_LAYOUTS: [AlternativeLayout; 3] = [
    AlternativeLayout { entry_bytes: 14, length_at: 12 },
    AlternativeLayout { entry_bytes: 12, length_at: 10 },
    AlternativeLayout { entry_bytes: 13, length_at: 10 },
];

#[derive(Clone, Copy)]
struct AlternativeLayout {
    entry_bytes: usize,
    length_at: usize,
}

#[derive(Default)]
pub(super) struct Patches {
    sites: HashMap<Address, Patch>,
    /// The stretches that other instructions may replace. They are sorted, and do not overlap.
    alternatives: Vec<Range<Address>>,
}

/// A table's contents, and the address that it has.
struct Table {
    address: Address,
    bytes: Bytes,
}

impl Table {
    /// Each entry with the address that it points at.
    fn entries(&self, entry_bytes: usize, pointer: Pointer) -> impl Iterator<Item = (Address, &[u8])> {
        self.bytes.chunks_exact(entry_bytes).enumerate().filter_map(move |(index, entry)| {
            let mut fields = Cursor::new(entry);
            let entry_address = self.address.plus((index * entry_bytes) as u64);
            let site = match pointer {
                Pointer::Relative => entry_address.0.wrapping_add_signed(fields.u32()?.cast_signed().into()),
                Pointer::Absolute => fields.u64()?,
            };
            Some((Address(site), entry))
        })
    }
}

impl Patches {
    /// A table that cannot be read lists nothing, and the runs through its sites count as bogus.
    pub fn read(file: &ObjectFile, symbols: &Symbols, code: &Code) -> Self {
        let mut sites = HashMap::default();
        for listing in &SITE_TABLES {
            let between_symbols = || table_between(file, symbols, listing.bounds?);
            if let Some(table) = table_in_section(file, listing.section).or_else(between_symbols) {
                sites
                    .extend(table.entries(listing.entry_bytes, listing.pointer).map(|(site, _)| (site, listing.patch)));
            }
        }
        let alternatives = table_in_section(file, ".altinstructions").map(|table| alternatives(&table, code));
        Self { sites, alternatives: alternatives.unwrap_or_default() }
    }

    pub fn at(&self, instruction: Address) -> Option<Patch> {
        let after = self.alternatives.partition_point(|stretch| stretch.start <= instruction);
        if self.alternatives[..after].last().is_some_and(|stretch| stretch.contains(&instruction)) {
            return Some(Patch::Anything);
        }
        self.sites.get(&instruction).copied()
    }
}

fn table_in_section(file: &ObjectFile, name: &str) -> Option<Table> {
    Some(Table { bytes: file.section(name).ok()??, address: file.section_address(name)? })
}

fn table_between(file: &ObjectFile, symbols: &Symbols, bounds: [&str; 2]) -> Option<Table> {
    let start = symbols.find(bounds[0].as_bytes())?.address;
    let end = symbols.find(bounds[1].as_bytes())?.address;
    Some(Table { address: start, bytes: file.loaded_bytes(start..end)? })
}

/// The table does not say which layout it has. Under a wrong one, most entries point at no code.
fn alternatives(table: &Table, code: &Code) -> Vec<Range<Address>> {
    let read_as = |layout: AlternativeLayout| -> Vec<Range<Address>> {
        let entries = table.entries(layout.entry_bytes, Pointer::Relative);
        let in_code = entries.filter(|&(site, _)| code.section_at(site).is_some());
        in_code.map(|(site, entry)| site..site.plus(entry[layout.length_at].into())).collect()
    };
    let possible =
        ALTERNATIVE_LAYOUTS.into_iter().filter(|layout| table.bytes.len().is_multiple_of(layout.entry_bytes));
    let mut stretches = possible.map(read_as).max_by_key(Vec::len).unwrap_or_default();
    join_overlapping(&mut stretches);
    stretches
}
