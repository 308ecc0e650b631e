//! Finds the target binaries in an address space, each with its load bias.
//!
//! A mapping places more of its binary than it holds, because perf does not report the parts that were moved to huge
//! pages. It reaches as far as the next target binary's mapping on either side, or to where it was overwritten:
//!
//! ```text
//! mapped:   | app |  anonymous  | app |        | libb |
//! placed:   [app's code .............. )        [libb's code)
//! ```
//!
//! So what an address means follows from the two mappings around it, however many others there are.

use std::ops::Range;
use std::sync::Arc;

use super::target::{Candidate, TargetBinary, TargetFinder};
use crate::binary::LoadBias;
use crate::samples::{AddressSpace, FileId, MappingKind, Piece, RangeMap, Sample};

/// An address space with no more mappings of target binaries than this is always placed whole.
pub(super) const FEW: usize = 32;

/// One target binary at one place in an address space.
pub(super) struct Load {
    pub target: Arc<TargetBinary>,
    /// The mapped file that is taken for the binary. There is none if it is assumed to be at its link-time address.
    pub file: Option<FileId>,
    pub bias: LoadBias,
    /// The run-time addresses at which it can have code.
    pub reach: Range<u64>,
}

/// How many mappings of target binaries there are.
pub(super) fn count(space: &AddressSpace) -> usize {
    space.wanted().into_iter().map(RangeMap::len).sum()
}

pub(super) fn all(space: &AddressSpace, finder: &dyn TargetFinder) -> Vec<Load> {
    let mut loads = Vec::new();
    for wanted in space.wanted() {
        loads.extend(wanted.upwards_from(0).filter_map(|piece| load_of(piece, wanted, finder)));
    }
    if space.is_pooled() && count(space) <= FEW {
        for target in finder.assumed_unmoved() {
            if loads.iter().all(|load| load.target.id != target.id) {
                loads.push(Load { target, file: None, bias: LoadBias::default(), reach: 0..u64::MAX });
            }
        }
    }
    loads
}

/// The loads that can reach an address of `sample`, in the order in which [`all`] has them.
pub(super) fn around(sample: &Sample, space: &AddressSpace, finder: &dyn TargetFinder) -> Vec<Load> {
    let branch_ends = sample.branches.iter().flat_map(|branch| [branch.source, branch.target]);
    let mut addresses: Vec<_> =
        branch_ends.chain(sample.address).chain(sample.stack.frames().iter().copied()).collect();
    addresses.sort_unstable();

    let mut loads = Vec::new();
    for wanted in space.wanted() {
        let mut pieces: Vec<&Piece> = Vec::new();
        let mut settled_below = 0;
        for address in &addresses {
            if address.0 >= settled_below {
                let [below, above] = wanted.around(address.0);
                pieces.extend(below.into_iter().chain(above));
                settled_below = above.map_or(u64::MAX, |next| next.range.start);
            }
        }
        pieces.dedup_by_key(|piece| piece.range.start);
        loads.extend(pieces.into_iter().filter_map(|piece| load_of(piece, wanted, finder)));
    }
    loads
}

fn load_of(piece: &Piece, wanted: &RangeMap, finder: &dyn TargetFinder) -> Option<Load> {
    let below = piece.range.start.checked_sub(1).and_then(|address| wanted.around(address)[0]);
    let above = wanted.around(piece.range.start)[1];
    let start = if piece.is_cut_below { piece.range.start } else { below.map_or(0, |below| below.range.end) };
    let end = if piece.is_cut_above { piece.range.end } else { above.map_or(u64::MAX, |above| above.range.start) };

    let candidate = finder.candidate_for(&piece.mapping)?;
    let file = piece.mapping.file.id;
    let siblings = below.into_iter().chain(above).map(|other| &*other.mapping);
    let siblings = siblings.filter(|other| other.file.id == file && other.kind == MappingKind::Code);
    let bias = if piece.mapping.kind == MappingKind::Data {
        let mut biases_of_siblings = siblings.filter_map(|other| Some(finder.candidate_for(other)?.biases[0]));
        let of_same_load = biases_of_siblings.find(|bias| candidate.biases.contains(bias));
        of_same_load.or_else(|| bias_of_moved_code(piece, &candidate))?
    } else {
        // Segments can share a page of the file, which leaves several biases. An earlier part of the load settles it.
        let earlier = siblings.filter(|other| candidate.biases.len() > 1 && other.number < piece.mapping.number);
        let mut biases_of_earlier = earlier.filter_map(|other| Some(finder.candidate_for(other)?.biases[0]));
        biases_of_earlier.find(|bias| candidate.biases.contains(bias)).unwrap_or(candidate.biases[0])
    };
    Some(Load { target: candidate.target, file: Some(file), bias, reach: start..end })
}

/// The piece is anonymous memory, and its mapping is that of a binary's data beside it. This gives the bias that puts
/// code in the former and none in the latter.
fn bias_of_moved_code(piece: &Piece, candidate: &Candidate) -> Option<LoadBias> {
    let has_code_in = |bias: LoadBias, addresses: &Range<u64>| {
        candidate.target.image.code.spans().iter().any(|span| {
            let start = bias.apply(span.start).0;
            start < addresses.end && addresses.start < start.saturating_add(span.length.into())
        })
    };
    let data = piece.mapping.addresses();
    candidate.biases.iter().copied().find(|&bias| has_code_in(bias, &piece.range) && !has_code_in(bias, &data))
}
