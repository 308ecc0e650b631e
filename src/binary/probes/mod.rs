//! Pseudo probes: markers that the compiler leaves in blocks and at calls, which survive optimization.

mod decode;
mod model;
mod placement;

use std::ops::{Index, Range};

use rayon::prelude::*;

use self::model::{InlinedAt, Instance};
pub(crate) use self::model::{InstanceId, Probe, ProbeKind};
use super::functions::{FunctionId, FunctionRange, Functions};
use super::image::Image;
use super::suffixes;
use crate::base::{Address, ByAddress, InFile, Name, Result};

#[derive(Debug, Default)]
pub(crate) struct Probes {
    /// These are in section order, so each instance comes before those inlined into it.
    instances: Vec<Instance>,
    in_section_order: Vec<Probe>,
    /// Those at one address keep their section order.
    by_address: ByAddress<Probe>,
}

impl Probes {
    pub(super) fn decode(image: &Image, functions: &Functions, wanted: Option<&[FunctionId]>) -> Result<Self> {
        let Some(sections) = &image.probe_sections else { return Ok(Self::default()) };
        let placement = placement::Placement::new(image, functions, wanted);
        let (instances, in_section_order) = decode::decode(sections, placement).in_file(image.path())?;
        sections.records.release(&sections.records);
        let mut by_address = in_section_order.clone();
        by_address.par_sort_by_key(|probe| probe.address);
        Ok(Self { instances, in_section_order, by_address: ByAddress::from_sorted(by_address) })
    }

    pub fn within(&self, range: Range<Address>) -> impl Iterator<Item = &Probe> {
        self.by_address.within(range)
    }

    pub fn call_at(&self, address: Address) -> Option<&Probe> {
        self.within(address..address.plus(1)).find(|probe| probe.kind != ProbeKind::Block)
    }

    pub fn all(&self) -> &[Probe] {
        &self.in_section_order
    }

    /// The probes that belong to the instance itself, not to those inlined into it.
    pub fn of(&self, instance: InstanceId) -> &[Probe] {
        &self.in_section_order[self.indexes_of(instance)]
    }

    /// Where those lie in [`Self::all`].
    pub fn indexes_of(&self, instance: InstanceId) -> Range<usize> {
        self[instance].probes.clone()
    }

    pub fn instances(&self) -> impl ParallelIterator<Item = InstanceId> + use<> {
        (0..self.instances.len() as u32).into_par_iter().map(InstanceId)
    }

    /// The calls that `instance` was inlined through, innermost first.
    pub fn inline_chain(&self, instance: InstanceId) -> impl Iterator<Item = InlinedAt> {
        std::iter::successors(self[instance].inlined_at, |call| self[call.caller].inlined_at)
    }

    /// The instance that physically holds `instance`.
    pub fn outermost(&self, instance: InstanceId) -> InstanceId {
        self.inline_chain(instance).last().map_or(instance, |call| call.caller)
    }

    /// The name for a call of `range`. Where DWARF and the symbol table disagree, the probes decide.
    pub fn callee_name(&self, functions: &Functions, range: &FunctionRange) -> Name {
        let function = &functions[range.function];
        let first_probe = if function.aliases.is_empty() { None } else { self.within(range.start..range.end).next() };
        suffixes::canonical_name(first_probe.map_or(&function.name, |probe| &self[self.outermost(probe.instance)].name))
    }
}

/// Calls `visit` with the name and checksum of each function that was compiled with probes.
pub(super) fn for_each_checksum(image: &Image, mut visit: impl FnMut(&[u8], u64)) -> Result<()> {
    let Some(sections) = &image.probe_sections else { return Ok(()) };
    for descriptor in decode::descriptors(&sections.descriptors).in_file(image.path())? {
        visit(descriptor.name, descriptor.checksum);
    }
    Ok(())
}

pub(super) fn list_descriptors(image: &Image, listing: &mut Vec<u8>) -> Result<()> {
    let Some(sections) = &image.probe_sections else { return Ok(()) };
    let mut descriptors = decode::descriptors(&sections.descriptors).in_file(image.path())?;
    descriptors.sort_by_key(|descriptor| descriptor.guid);
    listing.extend_from_slice(b"Pseudo Probe Desc:\n");
    for decode::Descriptor { guid, checksum, name } in descriptors {
        listing.extend(
            [format!("GUID: {} Name: ", guid.0).as_bytes(), name, format!("\nHash: {checksum}\n").as_bytes()].concat(),
        );
    }
    Ok(())
}

impl Index<InstanceId> for Probes {
    type Output = Instance;

    fn index(&self, id: InstanceId) -> &Instance {
        &self.instances[id.0 as usize]
    }
}
