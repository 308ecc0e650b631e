//! The binary's instructions, decoded one symbol at a time when first asked for.
//!
//! One byte per byte of code says whether an instruction starts there, how long it is and what it does to control
//! flow. The table is zeroed memory that the system provides only when it is written, and all threads share it.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::isa::{Flow, Instruction, Isa};
use super::object_file::Bytes;
use crate::base::{Address, prefetch};

/// Sections this close share a [`Span`], so that nearly every binary has just one.
const MAX_GAP: u64 = 4 << 20;

/// Table entries: the size in the low four bits and the flow above, or one of these two.
const NOT_DECODED: u8 = 0;
const NO_INSTRUCTION: u8 = 0x80;
const SIZE_MASK: u8 = 0xf;

/// A compact stand-in for the address of an instruction. Offsets order as addresses do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CodeOffset(u32);

impl CodeOffset {
    /// Every place that is not the start of one of the binary's instructions.
    pub const EXTERNAL: Self = Self(0);
    /// Stands for no place at all, in keys that are too hot to hold an `Option`.
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn is_external(self) -> bool {
        self == Self::EXTERNAL
    }
}

/// A byte of code, before it is known whether an instruction starts there. Checking costs a cache miss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place(u32);

impl Place {
    pub const EXTERNAL: Self = Self(CodeOffset::EXTERNAL.0);
    pub const NONE: Self = Self(CodeOffset::NONE.0);

    #[inline]
    pub fn plus(self, bytes: u32) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// The number to hash.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0.into()
    }
}

/// Two places in one word, which is moved and compared at once.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct PlacePair(u64);

impl PlacePair {
    #[inline(always)]
    pub fn new(first: Place, second: Place) -> Self {
        Self(first.bits() << 32 | second.bits())
    }

    #[inline(always)]
    pub fn places(self) -> [Place; 2] {
        [Place((self.0 >> 32) as u32), Place(self.0 as u32)]
    }

    /// The number to hash.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0
    }
}

impl From<CodeOffset> for Place {
    fn from(instruction: CodeOffset) -> Self {
        Self(instruction.0)
    }
}

/// A run of addresses that has a run of offsets.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: Address,
    pub length: u32,
    first: u32,
}

impl Span {
    #[inline]
    pub fn place(self, distance: u32) -> Place {
        Place(self.first).plus(distance)
    }

    /// The bytes at these distances from its start.
    pub fn part(self, distances: Range<u32>) -> Self {
        let start = self.start.plus(distances.start.into());
        Self { start, length: distances.end - distances.start, first: self.first + distances.start }
    }
}

pub(crate) struct CodeSection {
    pub name: String,
    pub address: Address,
    pub(super) bytes: Bytes,
}

/// The code from one symbol to the next. Decoding restarts at each.
struct Stretch {
    offsets: Range<u32>,
    section: usize,
    /// Its runs of bytes that are no instruction. Setting this marks the stretch as decoded.
    undecodable: OnceLock<Vec<Range<Address>>>,
}

pub(crate) struct Code {
    isa: Isa,
    /// These are in the order of the file's section table.
    sections: Vec<CodeSection>,
    spans: Vec<Span>,
    stretches: Vec<Stretch>,
    table: Box<[AtomicU8]>,
}

impl Code {
    pub(super) fn new(isa: Isa, sections: Vec<CodeSection>, mut symbols: Vec<Address>) -> Result<Self, &'static str> {
        symbols.sort_unstable();
        symbols.dedup();
        let mut by_address: Vec<_> = sections.iter().enumerate().collect();
        by_address.sort_by_key(|(_, section)| section.address);
        let mut spans = Vec::<Span>::new();
        let mut stretches = Vec::new();
        let mut end = Address(0);
        // The offset 0 stands for the external address.
        let mut table_length = 1;
        for (index, section) in by_address {
            if section.address < end {
                continue;
            }
            if spans.is_empty() || section.address.0 - end.0 > MAX_GAP {
                spans.push(Span { start: section.address, length: 0, first: table_length });
            }
            let last = spans.len() - 1;
            let span = &mut spans[last];
            end = section.address.plus(section.bytes.len() as u64);
            let length =
                u32::try_from(end.0 - span.start.0).ok().filter(|length| length.checked_add(span.first).is_some());
            span.length = length.ok_or("its code is larger than the limit of 4 GiB")?;
            table_length = span.first + span.length;

            // Stubs in `.plt` count as outside the binary, so that a call through one is not taken for a call to it.
            if section.name == ".plt" {
                continue;
            }
            let inside = &symbols[symbols.partition_point(|&symbol| symbol < section.address)
                ..symbols.partition_point(|&symbol| symbol < end)];
            let offset = |address: &Address| span.first + (address.0 - span.start.0) as u32;
            let ends = inside.iter().skip(1).chain([&end]);
            stretches.extend(inside.iter().zip(ends).map(|(start, end)| Stretch {
                offsets: offset(start)..offset(end),
                section: index,
                undecodable: OnceLock::new(),
            }));
        }
        // SAFETY: zero is a valid `AtomicU8`. Collecting zeros instead would make every page resident.
        let table = unsafe { Box::new_zeroed_slice(table_length as usize).assume_init() };
        Ok(Self { isa, sections, spans, stretches, table })
    }

    pub(super) fn isa(&self) -> Isa {
        self.isa
    }

    pub(super) fn sections(&self) -> &[CodeSection] {
        &self.sections
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Whether any code can be decoded, which takes symbols.
    pub fn has_symbols(&self) -> bool {
        !self.stretches.is_empty()
    }

    /// The instruction that starts at `place`, or the external offset. [`Place::NONE`] gives [`CodeOffset::NONE`].
    #[inline]
    pub fn instruction_at(&self, place @ Place(offset): Place) -> CodeOffset {
        if place == Place::NONE || self.entry(offset) & SIZE_MASK != 0 {
            CodeOffset(offset)
        } else {
            CodeOffset::EXTERNAL
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, place: Place) {
        prefetch(&self.table, place.0 as usize);
    }

    fn place(&self, address: Address) -> Option<Place> {
        let span = self.spans.iter().find(|span| address.0.wrapping_sub(span.start.0) < span.length.into())?;
        Some(span.place((address.0 - span.start.0) as u32))
    }

    /// The instruction that starts at `address`.
    pub fn locate(&self, address: Address) -> CodeOffset {
        self.place(address).map_or(CodeOffset::EXTERNAL, |place| self.instruction_at(place))
    }

    /// The instruction that has a byte at `address`.
    pub(super) fn instruction_around(&self, address: Address) -> Option<CodeOffset> {
        let Place(offset) = self.place(address)?;
        let nearest = self.starts(offset.saturating_sub(SIZE_MASK.into()).max(1)..offset + 1).next_back()?;
        (offset - nearest.0 < self.size(nearest).into()).then_some(nearest)
    }

    /// The bytes from `address` to the end of its section.
    pub(super) fn bytes_at(&self, address: Address) -> &[u8] {
        self.section_at(address).map_or(&[], |section| &section.bytes[(address.0 - section.address.0) as usize..])
    }

    pub fn address(&self, offset: CodeOffset) -> Address {
        let span = self.spans.iter().rfind(|span| span.first <= offset.0);
        span.map_or(Address::EXTERNAL, |span| span.start.plus((offset.0 - span.first).into()))
    }

    /// The address of a byte of code, whether or not an instruction starts there.
    pub fn address_of_place(&self, Place(offset): Place) -> Address {
        self.address(CodeOffset(offset))
    }

    pub(super) fn section_at(&self, address: Address) -> Option<&CodeSection> {
        self.sections.iter().find(|section| address.0.wrapping_sub(section.address.0) < section.bytes.len() as u64)
    }

    /// The code from the symbol at or before `address` up to the next one.
    pub fn symbol_range_at(&self, address: Address) -> Option<Range<Address>> {
        let offsets = &self.stretch_at(self.place(address)?.0)?.offsets;
        let start = self.address(CodeOffset(offsets.start));
        Some(start..start.plus(offsets.len() as u64))
    }

    /// What the instruction does; [`Flow::Straight`] for the external address.
    #[inline]
    pub fn flow(&self, offset: CodeOffset) -> Flow {
        Flow::from_bits(self.table[offset.0 as usize].load(Relaxed) >> 4)
    }

    pub fn size(&self, offset: CodeOffset) -> u8 {
        self.table[offset.0 as usize].load(Relaxed) & SIZE_MASK
    }

    /// The instructions that start within `addresses`, in order.
    pub fn within(&self, addresses: Range<Address>) -> impl Iterator<Item = CodeOffset> {
        let clamp = |span: &Span, address: Address| {
            span.first + address.0.saturating_sub(span.start.0).min(span.length.into()) as u32
        };
        self.spans.iter().flat_map(move |span| self.starts(clamp(span, addresses.start)..clamp(span, addresses.end)))
    }

    #[inline]
    fn starts(&self, offsets: Range<u32>) -> impl DoubleEndedIterator<Item = CodeOffset> {
        offsets.filter(|&offset| self.entry(offset) & SIZE_MASK != 0).map(CodeOffset)
    }

    /// The instruction before this one, across gaps and functions.
    #[inline]
    pub fn previous(&self, offset: CodeOffset) -> Option<CodeOffset> {
        self.starts(1..offset.0).next_back()
    }

    pub fn next(&self, offset: CodeOffset) -> Option<CodeOffset> {
        self.starts(offset.0 + 1..self.table.len() as u32).next()
    }

    /// The call that returns to this instruction.
    #[inline]
    pub fn call_before(&self, offset: CodeOffset) -> Option<CodeOffset> {
        self.previous(offset).filter(|&previous| self.flow(previous) == Flow::Call)
    }

    /// The instructions from `first` up to `end`, which is not among them.
    #[inline]
    pub fn between(&self, first: CodeOffset, end: CodeOffset) -> impl Iterator<Item = CodeOffset> {
        self.starts(first.0..end.0)
    }

    /// Whether llvm-profgen lets execution run from `first` to `last` without a taken branch.
    pub fn falls_through(&self, first: CodeOffset, last: CodeOffset) -> bool {
        first <= last && !self.between(first, last).any(|offset| self.flow(offset).always_leaves())
    }

    pub fn is_aarch64(&self) -> bool {
        self.isa == Isa::Aarch64
    }

    /// The branch instructions that start within `addresses` and their section. The first address must be that of an
    /// instruction, and needs no symbol.
    pub fn branches_within(&self, addresses: Range<Address>) -> impl Iterator<Item = (Address, Flow)> {
        let mut bytes = self.bytes_at(addresses.start);
        let mut next = addresses.start;
        let instructions = std::iter::from_fn(move || {
            let address = Some(next).filter(|&address| address < addresses.end)?;
            let Instruction { size, flow, .. } = self.isa.decode(bytes, address).ok()?;
            bytes = bytes.get(size.into()..)?;
            next = address.plus(size.into());
            Some((address, flow))
        });
        instructions.filter(|&(_, flow)| flow != Flow::Straight)
    }

    /// Where a direct call or jump leads.
    pub fn static_target(&self, offset: CodeOffset) -> Option<Address> {
        let address = self.address(offset);
        self.isa.decode(self.bytes_from(self.stretch_at(offset.0)?, address), address).ok()?.target
    }

    /// The symbol at or before this instruction.
    pub fn symbol_before(&self, offset: CodeOffset) -> Option<Address> {
        Some(self.address(CodeOffset(self.stretch_at(offset.0)?.offsets.start)))
    }

    /// The runs of undecodable bytes in the code that was decoded so far.
    pub fn undecodable(&self) -> impl Iterator<Item = &Range<Address>> {
        self.stretches.iter().filter_map(|stretch| stretch.undecodable.get()).flatten()
    }

    #[inline]
    fn entry(&self, offset: u32) -> u8 {
        match self.table[offset as usize].load(Relaxed) {
            NOT_DECODED => self.decode_around(offset),
            entry => entry,
        }
    }

    #[cold]
    fn decode_around(&self, offset: u32) -> u8 {
        match self.stretch_at(offset) {
            Some(stretch) => drop(stretch.undecodable.get_or_init(|| self.decode(stretch))),
            None => self.table[offset as usize].store(NO_INSTRUCTION, Relaxed),
        }
        self.table[offset as usize].load(Relaxed)
    }

    fn stretch_at(&self, offset: u32) -> Option<&Stretch> {
        let after = self.stretches.partition_point(|stretch| stretch.offsets.start <= offset);
        self.stretches[..after].last().filter(|stretch| offset < stretch.offsets.end)
    }

    fn bytes_from(&self, stretch: &Stretch, address: Address) -> &[u8] {
        let section = &self.sections[stretch.section];
        &section.bytes[(address.0 - section.address.0) as usize..]
    }

    /// Fills in the stretch's entries. Each is written once, with its final value, so readers need no lock.
    fn decode(&self, stretch: &Stretch) -> Vec<Range<Address>> {
        let start = self.address(CodeOffset(stretch.offsets.start));
        let entries = &self.table[stretch.offsets.start as usize..stretch.offsets.end as usize];
        let bytes = self.bytes_from(stretch, start);
        let mut undecodable = Vec::<Range<Address>>::new();
        let mut at = 0;
        while at < entries.len() {
            let address = start.plus(at as u64);
            let (size, entry) = match self.isa.decode(&bytes[at..], address) {
                Ok(Instruction { size, flow, .. }) => (size, size | (flow as u8) << 4),
                Err(skipped) => {
                    let run = undecodable.pop_if(|run| run.end == address).map_or(address, |run| run.start);
                    undecodable.push(run..address.plus(skipped.into()));
                    (skipped, NO_INSTRUCTION)
                }
            };
            entries[at].store(entry, Relaxed);
            entries[at + 1..].iter().take(usize::from(size) - 1).for_each(|inner| inner.store(NO_INSTRUCTION, Relaxed));
            at += usize::from(size);
        }
        undecodable
    }
}
