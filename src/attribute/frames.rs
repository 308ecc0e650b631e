//! The source frames of an instruction or a probe: its function, and those that it was inlined into.

use profgen_profile::Location;

use super::AttributeOptions;
use crate::binary::{Binary, InlineStacks, InstanceId, Position, Probe, Probes};
use crate::profile_tools::FrameRef;

/// How a profile names the source line at `position`.
pub(super) fn line_location(binary: &Binary, position: Position) -> Location {
    Location::new(position.offset.into(), position.discriminator.base(binary.scheme))
}

/// The site that a callee's entries and its size are filed under, for a call at `position`.
pub(super) fn call_location(binary: &Binary, position: Position, options: AttributeOptions) -> Location {
    if options.calls_go_by_base_discriminator {
        line_location(binary, position)
    } else {
        Location::new(position.offset.into(), position.discriminator.0)
    }
}

/// Appends the frames of `position`, outermost first.
pub(super) fn push_line_frames<'a>(
    frames: &mut Vec<FrameRef<'a>>,
    binary: &Binary,
    stacks: &'a InlineStacks,
    position: Position,
) {
    let start = frames.len();
    let frame = |at: Position| FrameRef { name: &stacks[at.scope].name, location: line_location(binary, at) };
    frames.extend(stacks.outwards(position).map(frame));
    frames[start..].reverse();
}

/// Appends the frames of `probe`, outermost first. An unknown call site cuts off all frames before it, and this
/// returns how many those are.
pub(super) fn push_probe_frames<'a>(frames: &mut Vec<FrameRef<'a>>, probes: &'a Probes, probe: &Probe) -> usize {
    let start = frames.len();
    frames.push(FrameRef { name: &probes[probe.instance].name, location: Location::new(probe.index, 0) });
    let mut is_cut_off = false;
    for call in probes.inline_chain(probe.instance) {
        if !is_known(call.call_probe) {
            is_cut_off = true;
            break;
        }
        frames.push(FrameRef { name: &probes[call.caller].name, location: Location::new(call.call_probe, 0) });
    }
    frames[start..].reverse();
    if is_cut_off { start } else { 0 }
}

/// The instances of the frames that [`push_probe_frames`] appends, but innermost first.
pub(super) fn probe_instances(probes: &Probes, probe: &Probe) -> impl Iterator<Item = InstanceId> {
    let callers =
        probes.inline_chain(probe.instance).take_while(|call| is_known(call.call_probe)).map(|call| call.caller);
    std::iter::once(probe.instance).chain(callers)
}

/// The compiler writes probe 0 for a call that had no probe.
fn is_known(call_probe: u32) -> bool {
    call_probe != 0
}
