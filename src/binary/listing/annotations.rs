//! What the listing says of an instruction besides its text: its inline stack and its pseudo probes.

use std::fmt::Write;
use std::ops::Range;

use super::options::ListingOptions;
use crate::base::{Address, Printable, Result};
use crate::binary::indexed::Binary;
use crate::binary::inline_stacks::InlineStacks;
use crate::binary::probes::{Probe, ProbeKind, Probes};
use crate::binary::scope::Position;

pub(super) struct Annotations<'a> {
    options: &'a ListingOptions,
    probes: &'a Probes,
    stacks: Option<InlineStacks>,
}

impl<'a> Annotations<'a> {
    pub fn new(
        binary: &Binary,
        probes: &'a Probes,
        options: &'a ListingOptions,
        code: impl Iterator<Item = Range<Address>>,
    ) -> Result<Self> {
        let stacks = options.source_locations.then(|| binary.inline_stacks(code.collect(), Vec::new())).transpose()?;
        Ok(Self { options, probes, stacks })
    }

    pub fn has_locations(&self) -> bool {
        self.stacks.is_some()
    }

    /// The inline stack, innermost first.
    pub fn push_location(&self, text: &mut String, address: Address) {
        let Some(stacks) = &self.stacks else { return };
        let frames = stacks.at(address).into_iter().flat_map(|position| stacks.outwards(position));
        for (depth, Position { scope, offset, discriminator }) in frames.enumerate() {
            text.push_str(if depth == 0 { "" } else { " @ " });
            push_name(text, self.options.shown_name(stacks[scope].name.as_bytes()));
            _ = match discriminator.0 {
                _ if self.options.probes => write!(text, ":{}", discriminator.probe_index()),
                0 => write!(text, ":{offset}"),
                raw => write!(text, ":{offset}.{raw}"),
            };
        }
    }

    /// A line for each probe at `address`.
    pub fn push_probes(&self, text: &mut String, address: Address) {
        self.probes.within(address..address.plus(1)).for_each(|probe| self.push_probe(text, probe));
    }

    fn push_probe(&self, text: &mut String, probe: &Probe) {
        text.push_str(" [Probe]:\tFUNC: ");
        push_name(text, self.probes[probe.instance].name.as_bytes());
        _ = write!(text, " Index: {}  ", probe.index);
        if probe.discriminator != 0 {
            _ = write!(text, "Discriminator: {}  ", probe.discriminator);
        }
        text.push_str(match probe.kind {
            ProbeKind::Block => "Type: Block  ",
            ProbeKind::IndirectCall => "Type: IndirectCall  ",
            ProbeKind::DirectCall => "Type: DirectCall  ",
        });
        let calls: Vec<_> = self.probes.inline_chain(probe.instance).collect();
        for (depth, call) in calls.iter().rev().enumerate() {
            text.push_str(if depth == 0 { "Inlined: @ " } else { " @ " });
            push_name(text, self.probes[call.caller].name.as_bytes());
            _ = write!(text, ":{}", call.call_probe);
        }
        text.push('\n');
    }
}

pub(super) fn push_name(text: &mut String, name: &[u8]) {
    _ = write!(text, "{}", Printable(&String::from_utf8_lossy(name)));
}
