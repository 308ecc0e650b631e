//! The `.pseudo_probe` and `.pseudo_probe_desc` sections.
//!
//! The first is a list of records, one for each function, which holds the records of its inlined callees. A probe's
//! address is mostly a distance from the probe before it, starting at the function's symbol. With `main` at 0x1000:
//!
//! ```text
//! GUID of main, 2 probes, 1 callee
//!   index 1, block,       +0             main's probe 1 is at 0x1000
//!   index 3, direct call, +0x10          main's probe 3 is at 0x1010
//!   at probe 2: GUID of f, 1 probe, 0 callees
//!     index 1, block,     -8             f, inlined at main's probe 2, has its probe 1 at 0x1008
//! ```
//!
//! A part of a function that has a symbol of its own, such as `main.cold`, starts with a *sentinel* probe that names
//! the symbol. Records have no length field, so the unwanted ones are scanned, but nothing of them is kept.

use std::ops::Range;

use super::model::{InlinedAt, Instance, InstanceId, Probe, ProbeKind};
use super::placement::Placement;
use crate::base::bytes::Cursor;
use crate::base::{Address, Error, Guid, HashMap, Name, Result};
use crate::binary::image::ProbeSections;
use crate::binary::problem::BinaryProblem;

const MAX_INLINE_DEPTH: usize = 4096;

/// The bits of the byte that follows a probe's index.
const TYPE: u8 = 0x0f;
const SENTINEL: u8 = 0x20;
const HAS_DISCRIMINATOR: u8 = 0x40;
const ADDRESS_IS_DELTA: u8 = 0x80;

/// The kind that each value of the [`TYPE`] bits stands for.
const KINDS: [ProbeKind; 3] = [ProbeKind::Block, ProbeKind::IndirectCall, ProbeKind::DirectCall];

/// A function's entry in `.pseudo_probe_desc`.
pub(crate) struct Descriptor<'a> {
    pub guid: Guid,
    pub checksum: u64,
    pub name: &'a [u8],
}

impl<'a> Descriptor<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let guid = Guid(cursor.u64()?);
        let checksum = cursor.u64()?;
        let name_length = cursor.uleb32()?;
        Some(Self { guid, checksum, name: cursor.take(name_length.into())? })
    }
}

fn damaged(section: &str, cursor: &Cursor) -> Error {
    Error::new(format!(
        "Pseudo Probe decoder fail in {section} section at byte {}; rebuild or copy it again",
        cursor.position()
    ))
}

pub(super) fn descriptors(section: &[u8]) -> Result<Vec<Descriptor<'_>>> {
    let mut cursor = Cursor::new(section);
    let mut descriptors = Vec::new();
    while !cursor.is_empty() {
        descriptors.push(Descriptor::read(&mut cursor).ok_or_else(|| damaged(".pseudo_probe_desc", &cursor))?);
    }
    Ok(descriptors)
}

/// Returns the wanted instances and their probes, both in section order.
pub(super) fn decode(sections: &ProbeSections, placement: Placement) -> Result<(Vec<Instance>, Vec<Probe>)> {
    let (decoder, descriptors) =
        rayon::join(|| Decoder::run(&sections.records, placement), || descriptors(&sections.descriptors));
    let descriptors = descriptors?;
    let Decoder { instances, probes, .. } = decoder?;
    let mut names_and_checksums: HashMap<Guid, Option<(Name, u64)>> =
        instances.iter().map(|instance| (instance.function, None)).collect();
    for Descriptor { guid, checksum, name } in descriptors {
        if let Some(slot) = names_and_checksums.get_mut(&guid) {
            slot.get_or_insert_with(|| (Name::new(name), checksum));
        }
    }
    let name = |UnnamedInstance { function, inlined_at, probes }| match names_and_checksums[&function].clone() {
        Some((name, checksum)) => Ok(Instance { name, checksum, inlined_at, probes }),
        None => Err(Error::caused_by(BinaryProblem::ProbesWithoutDescriptor(function))),
    };
    Ok((instances.into_iter().map(name).collect::<Result<_>>()?, probes))
}

/// An [`Instance`] before its descriptor is looked up.
struct UnnamedInstance {
    function: Guid,
    inlined_at: Option<InlinedAt>,
    probes: Range<usize>,
}

/// A record whose callees are being read.
struct OpenRecord {
    instance: InstanceId,
    callees_left: u32,
}

#[derive(Default)]
struct Decoder {
    placement: Placement,
    /// Whether the current top-level record is kept, or only scanned.
    is_wanted: bool,
    /// The last probe's address, which runs on through the whole section. It is `None` in a record whose symbol is
    /// unknown, and the probes of that are left out.
    address: Option<Address>,
    /// Until LLVM 15, records did not start at their symbol, but went on from an absolute address.
    saw_absolute_address: bool,
    instances: Vec<UnnamedInstance>,
    probes: Vec<Probe>,
    open: Vec<OpenRecord>,
}

impl Decoder {
    fn run(section: &[u8], placement: Placement) -> Result<Self> {
        let mut decoder = Self { placement, ..Self::default() };
        let mut cursor = Cursor::new(section);
        while !cursor.is_empty() {
            decoder.top_level_record(&mut cursor).ok_or_else(|| damaged(".pseudo_probe", &cursor))?;
        }
        Ok(decoder)
    }

    fn top_level_record(&mut self, cursor: &mut Cursor) -> Option<()> {
        let function = Guid(cursor.clone().u64()?);
        self.is_wanted = self.placement.wants(function);
        if self.is_wanted && !self.saw_absolute_address && starts_with_sentinel(*cursor) != Some(true) {
            self.address = self.placement.place(function);
        }
        self.record(cursor, None)?;
        while let Some(innermost) = self.open.last_mut() {
            if innermost.callees_left == 0 {
                self.open.pop();
                continue;
            }
            innermost.callees_left -= 1;
            let inlined_at = InlinedAt { caller: innermost.instance, call_probe: cursor.uleb32()? };
            self.record(cursor, Some(inlined_at))?;
        }
        Some(())
    }

    /// Reads a record up to its callees, and opens it.
    #[inline]
    fn record(&mut self, cursor: &mut Cursor, inlined_at: Option<InlinedAt>) -> Option<()> {
        let function = Guid(cursor.u64()?);
        let probes = cursor.uleb32()?;
        let callees = cursor.uleb32()?;
        let instance = InstanceId(self.instances.len() as u32);
        let first_probe = self.probes.len();
        for _ in 0..probes {
            self.probe(cursor, instance)?;
        }
        if self.is_wanted {
            self.instances.push(UnnamedInstance { function, inlined_at, probes: first_probe..self.probes.len() });
        }
        self.open.push(OpenRecord { instance, callees_left: callees });
        (self.open.len() <= MAX_INLINE_DEPTH).then_some(())
    }

    #[inline(always)]
    fn probe(&mut self, cursor: &mut Cursor, instance: InstanceId) -> Option<()> {
        let index = cursor.uleb32()?;
        let bits = cursor.u8()?;
        if bits & ADDRESS_IS_DELTA != 0 {
            let delta = cursor.sleb()?;
            self.address = self.address.map(|address| Address(address.0.wrapping_add_signed(delta)));
        } else if bits & SENTINEL != 0 && index == 0 {
            let symbol = Guid(cursor.u64()?);
            self.address = if self.is_wanted { self.placement.place(symbol) } else { None };
        } else {
            self.address = Some(Address(cursor.u64()?));
            self.saw_absolute_address = true;
        }
        let discriminator = if bits & HAS_DISCRIMINATOR != 0 { cursor.uleb32()? } else { 0 };
        // Before LLVM 14 the sentinel bit marked a probe that was optimized away. Neither is reported.
        if self.is_wanted
            && bits & SENTINEL == 0
            && let Some(address) = self.address
        {
            let kind = *KINDS.get(usize::from(bits & TYPE))?;
            self.probes.push(Probe { address, index, discriminator, kind, instance });
        }
        Some(())
    }
}

/// Gives `None` if the record is cut short.
fn starts_with_sentinel(mut record: Cursor) -> Option<bool> {
    let _function = record.u64()?;
    let probes = record.uleb()?;
    let _callees = record.uleb()?;
    let _first_index = record.uleb()?;
    let bits = record.u8()?;
    Some(probes != 0 && bits & (SENTINEL | ADDRESS_IS_DELTA) == SENTINEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: u8 = ADDRESS_IS_DELTA;
    const DIRECT_CALL: u8 = ADDRESS_IS_DELTA | 2;
    const MINUS_EIGHT: u8 = 0x78;

    /// A function's GUID, and then `bytes`.
    fn named(function: &str, bytes: &[u8]) -> Vec<u8> {
        [&Guid::of(function.as_bytes()).0.to_le_bytes(), bytes].concat()
    }

    fn addresses(decoder: &Decoder) -> Vec<u64> {
        decoder.probes.iter().map(|probe| probe.address.0).collect()
    }

    #[test]
    fn the_worked_example() {
        let main = named("main", &[2, 1, 1, BLOCK, 0, 3, DIRECT_CALL, 0x10]);
        let section = [main, vec![2], named("f", &[1, 0, 1, BLOCK, MINUS_EIGHT])].concat();
        let decoder = Decoder::run(&section, Placement::of_symbols(&[("main", 0x1000)], None)).unwrap();
        assert_eq!(addresses(&decoder), [0x1000, 0x1010, 0x1008]);
        assert_eq!((decoder.probes[1].index, decoder.probes[1].kind), (3, ProbeKind::DirectCall));
        assert_eq!(decoder.probes[2].instance, InstanceId(1));
        assert_eq!(decoder.instances[1].inlined_at, Some(InlinedAt { caller: InstanceId(0), call_probe: 2 }));
        assert!(Decoder::run(&section[..section.len() - 1], Placement::default()).is_err());
    }

    #[test]
    fn a_sentinel_moves_to_its_symbol_and_is_no_probe() {
        let section = [named("main", &[2, 0, 0, SENTINEL]), named("main.cold", &[4, BLOCK, 6])].concat();
        let placement = Placement::of_symbols(&[("main", 0x1000), ("main.cold", 0x9000)], None);
        assert_eq!(addresses(&Decoder::run(&section, placement).unwrap()), [0x9006]);
    }

    #[test]
    fn namesakes_take_their_symbols_in_turn_and_unwanted_functions_are_skipped() {
        let section = ["f", "g", "f"].map(|function| named(function, &[1, 0, 1, BLOCK, 1])).concat();
        let placement = Placement::of_symbols(&[("f", 0x10), ("g", 0x20), ("f", 0x30)], Some("f"));
        assert_eq!(addresses(&Decoder::run(&section, placement).unwrap()), [0x11, 0x31]);
    }
}
