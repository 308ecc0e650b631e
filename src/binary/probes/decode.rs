//! The `.pseudo_probe` and `.pseudo_probe_desc` sections. Records have no length field, so the unwanted ones are
//! scanned, but nothing of them is kept.

use std::ops::Range;

use super::placement::Placement;
use super::{Instance, InstanceId, Probe, ProbeKind};
use crate::base::bytes::Cursor;
use crate::base::{Address, Error, Guid, HashMap, Name, Result};
use crate::binary::image::ProbeSections;

const MAX_INLINE_DEPTH: usize = 4096;

/// Bits of a probe's kind byte.
const TYPE: u8 = 0x0f;
const SENTINEL: u8 = 0x20;
const HAS_DISCRIMINATOR: u8 = 0x40;
const ADDRESS_IS_DELTA: u8 = 0x80;

/// A function's entry in `.pseudo_probe_desc`.
pub(crate) struct Descriptor<'a> {
    pub guid: Guid,
    pub checksum: u64,
    pub name: &'a [u8],
}

fn damaged(section: &str, cursor: &Cursor) -> Error {
    Error::new(format!(
        "Pseudo Probe decoder fail in {section} section at byte {}; rebuild or copy it again",
        cursor.position()
    ))
}

pub(super) fn descriptors(section: &[u8]) -> Result<Vec<Descriptor<'_>>> {
    fn read<'a>(cursor: &mut Cursor<'a>) -> Option<Descriptor<'a>> {
        let (guid, checksum, length) = (Guid(cursor.u64()?), cursor.u64()?, cursor.uleb32()?);
        Some(Descriptor { guid, checksum, name: cursor.take(length.into())? })
    }
    let (mut cursor, mut descriptors) = (Cursor::new(section), Vec::new());
    while !cursor.is_empty() {
        descriptors.push(read(&mut cursor).ok_or_else(|| damaged(".pseudo_probe_desc", &cursor))?);
    }
    Ok(descriptors)
}

pub(super) fn decode(sections: &ProbeSections, placement: Placement) -> Result<(Vec<Instance>, Vec<Probe>)> {
    let (decoder, descriptors) =
        rayon::join(|| Decoder::run(&sections.records, placement), || descriptors(&sections.descriptors));
    let (descriptors, Decoder { records, probes, .. }) = (descriptors?, decoder?);
    let mut described: HashMap<Guid, Option<(Name, u64)>> = records.iter().map(|it| (it.function, None)).collect();
    for Descriptor { guid, checksum, name } in descriptors {
        if let Some(slot) = described.get_mut(&guid) {
            slot.get_or_insert_with(|| (Name::new(name), checksum));
        }
    }
    let instance = |Record { function, caller, probes }| match described[&function].clone() {
        Some((name, checksum)) => Ok(Instance {
            name,
            checksum,
            inlined_at: caller.map(|(caller, call_probe)| super::InlinedAt { caller, call_probe }),
            probes,
        }),
        None => Err(Error::caused_by(crate::binary::BinaryProblem::ProbesWithoutDescriptor(function))),
    };
    Ok((records.into_iter().map(instance).collect::<Result<_>>()?, probes))
}

struct Record {
    function: Guid,
    caller: Option<(InstanceId, u32)>,
    probes: Range<usize>,
}

#[derive(Default)]
struct Decoder {
    placement: Placement,
    /// Runs on through the whole section. `None` in a record whose symbol is unknown, whose probes are left out.
    address: Option<Address>,
    /// Until LLVM 15, records did not start at their symbol, but went on from an absolute address.
    saw_absolute_address: bool,
    records: Vec<Record>,
    probes: Vec<Probe>,
    /// Each enclosing record, with the number of its callees that are still to come.
    open: Vec<(InstanceId, u32)>,
}

impl Decoder {
    fn run(section: &[u8], placement: Placement) -> Result<Self> {
        let (mut decoder, mut cursor) = (Self { placement, ..Self::default() }, Cursor::new(section));
        while !cursor.is_empty() {
            decoder.top_level_record(&mut cursor).ok_or_else(|| damaged(".pseudo_probe", &cursor))?;
        }
        Ok(decoder)
    }

    fn top_level_record(&mut self, cursor: &mut Cursor) -> Option<()> {
        let function = Guid(cursor.clone().u64()?);
        let keep = self.placement.wants(function);
        if keep && !self.saw_absolute_address && !starts_with_sentinel(*cursor) {
            self.address = self.placement.place(function);
        }
        self.record(cursor, None, keep)?;
        while let Some((parent, callees)) = self.open.last_mut() {
            if *callees == 0 {
                self.open.pop();
                continue;
            }
            *callees -= 1;
            let caller = (*parent, cursor.uleb32()?);
            self.record(cursor, Some(caller), keep)?;
        }
        Some(())
    }

    #[inline]
    fn record(&mut self, cursor: &mut Cursor, caller: Option<(InstanceId, u32)>, keep: bool) -> Option<()> {
        let (function, probes, callees) = (Guid(cursor.u64()?), cursor.uleb32()?, cursor.uleb32()?);
        let (instance, first) = (InstanceId(self.records.len() as u32), self.probes.len());
        for _ in 0..probes {
            let (index, bits) = (cursor.uleb32()?, cursor.u8()?);
            if bits & ADDRESS_IS_DELTA != 0 {
                let delta = cursor.sleb()?;
                self.address = self.address.map(|address| Address(address.0.wrapping_add_signed(delta)));
            } else if bits & SENTINEL != 0 && index == 0 {
                let symbol = Guid(cursor.u64()?);
                self.address = if keep { self.placement.place(symbol) } else { None };
            } else {
                (self.address, self.saw_absolute_address) = (Some(Address(cursor.u64()?)), true);
            }
            let discriminator = if bits & HAS_DISCRIMINATOR != 0 { cursor.uleb32()? } else { 0 };
            // Before LLVM 14 the sentinel bit marked a probe that was optimized away. Neither is reported.
            if let Some(address) = self.address.filter(|_| keep && bits & SENTINEL == 0) {
                let kind = *[ProbeKind::Block, ProbeKind::IndirectCall, ProbeKind::DirectCall]
                    .get(usize::from(bits & TYPE))?;
                self.probes.push(Probe { address, index, discriminator, kind, instance });
            }
        }
        self.records.extend(keep.then_some(Record { function, caller, probes: first..self.probes.len() }));
        self.open.push((instance, callees));
        (self.open.len() <= MAX_INLINE_DEPTH).then_some(())
    }
}

fn starts_with_sentinel(mut record: Cursor) -> bool {
    let mut first_kind = || {
        let (_, probes, _, _) = (record.u64()?, record.uleb()?, record.uleb()?, record.uleb()?);
        record.u8().filter(|_| probes != 0)
    };
    first_kind().is_some_and(|bits| bits & (SENTINEL | ADDRESS_IS_DELTA) == SENTINEL)
}
