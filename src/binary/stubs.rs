//! Stubs: code without source that only passes a call on.
//!
//! Most have one destination, as a PLT entry or a linker's range thunk has. A *shared thunk* branches to the address
//! in a register, for any number of callers. The usual one is a retpoline:
//!
//! ```text
//! thunk:   call 2f
//! 1:       pause; lfence; jmp 1b      only speculation gets here
//! 2:       mov %r11, (%rsp)
//!          ret                        to the address in r11
//! ```

use std::ops::Range;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::code::Code;
use super::isa::Isa;
use super::object_file::ObjectFile;
use super::symbols::Symbols;
use crate::base::{Address, HashMap, Name};

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];

/// The names that LLVM, GCC and Linux give their shared thunks start with these.
const SHARED_THUNKS: [&str; 6] = [
    "__llvm_retpoline_",
    "__llvm_external_retpoline_",
    "__llvm_lvi_thunk_",
    "__llvm_slsblr_thunk_",
    "__x86_indirect_",
    "__call_indirect_",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stub {
    /// It has one destination, or it returns for the function that jumped to it.
    Plain,
    SharedThunk,
}

impl Stub {
    fn named(symbol: &[u8]) -> Option<Self> {
        let starts_with = |prefix: &str| symbol.starts_with(prefix.as_bytes());
        if SHARED_THUNKS.into_iter().any(starts_with) {
            return Some(Self::SharedThunk);
        }
        let holds = |part: &str| memchr::memmem::find(symbol, part.as_bytes()).is_some();
        let is_of_lld = starts_with("__AArch64") && holds("Thunk_");
        let is_of_gnu_ld = starts_with("__") && symbol.ends_with(b"_veneer");
        let is_of_mold = symbol.contains(&b'$') && holds("$thunk");
        let is_static_call = starts_with("__SCT__");
        let returns = symbol.ends_with(b"_return_thunk");
        (is_of_lld || is_of_gnu_ld || is_of_mold || is_static_call || returns).then_some(Self::Plain)
    }
}

/// The stubs that a section or a symbol marks as such, sorted by address.
pub(super) struct NamedStubs(Vec<(Range<Address>, Stub)>);

impl NamedStubs {
    pub fn of(code: &Code, symbols: &Symbols) -> Self {
        let mut stubs = Vec::new();
        for section in code.sections().iter().filter(|section| PLT_SECTIONS.contains(&section.name.as_str())) {
            stubs.push((section.address..section.address.plus(section.bytes.len() as u64), Stub::Plain));
        }
        for symbol in symbols.in_code() {
            if let Some(stub) = Stub::named(symbols.name(symbol))
                && let Some(to_next_symbol) = code.symbol_range_at(symbol.address)
            {
                stubs.push((symbol.address..to_next_symbol.end.max(symbol.address.plus(symbol.size)), stub));
            }
        }
        stubs.sort_by_key(|(addresses, _)| addresses.start);
        Self(stubs)
    }

    pub fn at(&self, address: Address) -> Option<Stub> {
        let (addresses, stub) = self.0[..self.0.partition_point(|(stub, _)| stub.start <= address)].last()?;
        addresses.contains(&address).then_some(*stub)
    }
}

/// A function that is called through the PLT.
pub(crate) struct Import {
    pub name: Name,
    /// A shared library calls its own exported functions this way too. This is where it has the function, if it does.
    pub definition: Option<Address>,
}

/// The imports, by the address of the slot that the loader fills.
pub(super) struct Imports(HashMap<Address, Import>);

impl Imports {
    pub fn of(file: &ObjectFile) -> Option<Self> {
        let file = file.parse().ok()?;
        let symbols = file.dynamic_symbol_table()?;
        let mut imports = HashMap::default();
        for (slot, relocation) in file.dynamic_relocations()? {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Ok(symbol) = symbols.symbol_by_index(index)
                && let Ok(name @ [_, ..]) = symbol.name_bytes()
            {
                let definition = (!symbol.is_undefined()).then(|| Address(symbol.address()));
                imports.insert(Address(slot), Import { name: Name::new(name), definition });
            }
        }
        Some(Self(imports))
    }

    pub fn by_slot(&self, slot: Address) -> Option<&Import> {
        self.0.get(&slot)
    }
}

/// The slot that the PLT entry at `entry` loads its destination from.
pub(super) fn slot_of_plt_entry(entry: Address, code: &Code) -> Option<Address> {
    let is_in_plt = PLT_SECTIONS.contains(&code.section_at(entry)?.name.as_str());
    is_in_plt.then(|| code.isa().slot_of_plt_entry(code.bytes_at(entry), entry))?
}

/// Whether `address` is a retpoline's call, store or return. This finds those that are inlined or stripped.
pub(super) fn is_in_retpoline(address: Address, code: &Code) -> bool {
    const STORE_BYTES: u64 = 4;
    let stores_and_returns = |address: Address| match *code.bytes_at(address) {
        [0x48 | 0x4c, 0x89, operands, 0x24, 0xc3, ..] => operands & 0xc7 == 0x04,
        _ => false,
    };
    match *code.bytes_at(address) {
        _ if code.isa() != (Isa::X86 { bits: 64 }) => false,
        [0xe8, distance, 0, 0, 0, ..] => stores_and_returns(address.plus(5 + u64::from(distance))),
        [0xc3, ..] => stores_and_returns(Address(address.0.wrapping_sub(STORE_BYTES))),
        _ => stores_and_returns(address),
    }
}
