//! What in a binary would not survive a tool that moves its code, as BOLT does.

use std::fmt;

use iced_x86::{Mnemonic, OpKind};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use super::image::Image;
use super::isa::{Isa, x86};
use crate::base::{Address, HashSet, Result};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RewritingHazard {
    /// A static program finds its tables for exceptions, and applies its own relocations, by addresses that BOLT leaves.
    Static,
    /// This function takes the address of a place within code, to which it may add an offset that no relocation shows.
    /// Tables of label differences do that, and so does assembly with data among its instructions.
    AddressWithinCode { function: String },
}

impl fmt::Display for RewritingHazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Static => f.write_str("it is linked statically"),
            Self::AddressWithinCode { function } => {
                write!(f, "{function} takes the address of a label, or of data within code")
            }
        }
    }
}

impl Image {
    /// The binary must have its symbols, and the relocations that `--emit-relocs` keeps.
    pub fn rewriting_hazard(&self) -> Result<Option<RewritingHazard>> {
        let parsed = self.file.parse()?;
        if self.layout.has_entry_point
            && parsed.section_by_name(".interp").is_none()
            && !parsed.dynamic_symbols().any(|it| it.is_undefined())
        {
            return Ok(Some(RewritingHazard::Static));
        }
        let functions = || self.symbols.in_code().filter(|symbol| symbol.is_function);
        let entries: HashSet<Address> = functions().map(|symbol| symbol.address).collect();
        let is_within_code = |address: Address| {
            let section = self.code.section_at(address).filter(|section| !section.name.contains("plt"));
            section.is_some() && !entries.contains(&address)
        };
        // Code that is not position-independent has such an address as a number, which only its relocation shows to be one.
        let relocated: HashSet<u64> =
            (parsed.sections().filter(|section| self.code.section_at(Address(section.address())).is_some()))
                .flat_map(|section| static_relocations(&parsed, &section))
                .collect();
        let takes_one = |start: Address, size: u64| {
            let bytes = self.code.bytes_at(start);
            addresses_taken(self.code.isa(), &bytes[..bytes.len().min(size as usize)], start, &relocated)
                .into_iter()
                .any(is_within_code)
        };
        let culprit = functions().find(|symbol| takes_one(symbol.address, symbol.size));
        let name = |symbol| String::from_utf8_lossy(self.symbols.name(symbol)).into_owned();
        Ok(culprit.map(|symbol| RewritingHazard::AddressWithinCode { function: name(symbol) }))
    }
}

/// The addresses in `section` at which the linker has filled in a symbol's.
fn static_relocations(parsed: &object::File, section: &object::Section) -> Vec<u64> {
    let of_a_symbol = |(_, relocation): &(u64, object::Relocation)| matches!(relocation.target(), RelocationTarget::Symbol(index) if parsed.symbol_by_index(index).is_ok());
    section.relocations().filter(of_a_symbol).map(|(address, _)| address).collect()
}

/// The addresses that the instructions in `bytes` compute or load from, other than to branch there.
fn addresses_taken(isa: Isa, bytes: &[u8], start: Address, relocated: &HashSet<u64>) -> Vec<Address> {
    let mut taken = Vec::new();
    let mut offset = 0;
    while offset < bytes.len() {
        let (rest, address) = (&bytes[offset..], start.plus(offset as u64));
        let size = isa.decode(rest, address).map_or_else(usize::from, |instruction| instruction.size.into());
        let is_relocated = || (address.0..address.0 + size as u64).any(|byte| relocated.contains(&byte));
        match isa {
            Isa::X86 { bits } => {
                let instruction = x86::decode_details(bits, rest, address);
                if instruction.is_ip_rel_memory_operand() {
                    taken.push(Address(instruction.ip_rel_memory_address()));
                } else if instruction.mnemonic() != Mnemonic::Call && is_relocated() {
                    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
                    taken.extend(has_memory.then(|| Address(instruction.memory_displacement64())));
                    taken.extend(
                        (0..instruction.op_count()).filter_map(|it| instruction.try_immediate(it).ok()).map(Address),
                    );
                }
            }
            Isa::Aarch64 => {
                taken.extend(rest.first_chunk().and_then(|word| target_of_adr(u32::from_le_bytes(*word), address)))
            }
        }
        offset += size;
    }
    taken
}

/// `adr` has a signed distance of 21 bits, whose two lowest are in bits 29 and 30.
fn target_of_adr(word: u32, address: Address) -> Option<Address> {
    let distance = ((word >> 5 & 0x7_ffff) << 2 | word >> 29 & 3) as i32;
    (word & 0x9f00_0000 == 0x1000_0000).then(|| Address(address.0.wrapping_add_signed((distance << 11 >> 11).into())))
}
