//! What one process has mapped at one moment.
//!
//! perf does not record unmapping, so we learn of it when other code takes the place. Anonymous memory takes no file's
//! place. That way, code that is copied to huge pages at the same address still belongs to its binary.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use super::mapping::{FileLookup, Mapping, MappingKind};
use super::range_map::{Piece, RangeMap};
use crate::base::{FileOffset, RuntimeAddress};

/// A binary's segments are at most this far apart, when they are aligned for huge pages.
const MAX_SEGMENT_GAP: u64 = 2 << 20;

/// Equal ids mean equal mappings, so that what is derived from them can be kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SpaceId {
    pub(super) user: Option<u32>,
    pub(super) kernel: Option<u32>,
    pub(super) pooled: bool,
}

#[derive(Debug, Default)]
pub(crate) struct AddressSpace {
    pub id: SpaceId,
    /// This is like `id`, for the wanted mappings alone.
    pub wanted_id: SpaceId,
    pub(super) user: Mappings,
    pub(super) kernel: Mappings,
}

impl AddressSpace {
    /// The address space of text that shows no mappings.
    #[cfg(test)]
    pub fn pooled_and_empty() -> Self {
        Self { id: SpaceId { pooled: true, ..SpaceId::default() }, ..Self::default() }
    }

    /// Whether this is the mappings of all processes together, for a sample that does not say which it is from.
    pub fn is_pooled(&self) -> bool {
        self.id.pooled
    }

    /// The code that [`FileLookup::is_wanted`] has picked: the process's own, and the kernel's.
    pub fn wanted(&self) -> [&RangeMap; 2] {
        [&self.user.wanted, &self.kernel.wanted]
    }

    #[inline]
    pub fn mapping_at(&self, address: RuntimeAddress) -> Option<&Mapping> {
        self.layers().into_iter().find_map(|layer| layer.at(address.0)).map(|piece| &*piece.mapping)
    }

    /// The addresses around `address` for which [`Self::mapping_at`] has the same answer.
    pub fn extent_at(&self, address: RuntimeAddress) -> Range<u64> {
        let mut extent = 0..u64::MAX;
        for layer in self.layers() {
            let [below, above] = layer.around(address.0);
            if let Some(piece) = below.filter(|piece| piece.range.contains(&address.0)) {
                return extent.start.max(piece.range.start)..extent.end.min(piece.range.end);
            }
            extent.start = extent.start.max(below.map_or(0, |piece| piece.range.end));
            extent.end = extent.end.min(above.map_or(u64::MAX, |piece| piece.range.start));
        }
        extent
    }

    /// Each of these hides the later ones.
    #[inline]
    fn layers(&self) -> [&RangeMap; 4] {
        [&self.user.wanted, &self.user.other_code, &self.kernel.wanted, &self.kernel.other_code]
    }

    /// Where the byte at `offset` of the file at `path` was last mapped. This is known only for text.
    pub(super) fn address_of(&self, path: &[u8], offset: FileOffset) -> Option<RuntimeAddress> {
        let key = OffsetKey { path_hash: Some(hash_of(path)), offset };
        let piece = self.user.by_offset.at(key).or_else(|| self.kernel.by_offset.at(key))?;
        (piece.mapping.file.path() == path).then(|| piece.mapping.address_of(offset))
    }

    /// Whether any file's byte at `offset` has been mapped as code. This is known only for text.
    pub(super) fn has_offset(&self, offset: FileOffset) -> bool {
        let key = OffsetKey { path_hash: None, offset };
        self.user.by_offset.at(key).or_else(|| self.kernel.by_offset.at(key)).is_some()
    }
}

/// A place in the file with this path or, without one, in any file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct OffsetKey {
    path_hash: Option<u64>,
    offset: FileOffset,
}

fn hash_of(path: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(path)
}

/// Whose mappings are being added up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Process,
    /// They are all processes' together, so different files may lie at one address.
    Pool,
    Kernel,
}

/// The mappings of one [`Owner`]. A copy costs nothing.
#[derive(Clone, Debug, Default)]
pub(super) struct Mappings {
    wanted: RangeMap,
    /// The number of the mapping that last changed `wanted`.
    pub last_wanted_change: Option<u32>,
    other_code: RangeMap,
    anonymous: RangeMap,
    data: RangeMap,
    by_offset: RangeMap<OffsetKey>,
}

impl Mappings {
    pub fn add(&mut self, new: &Arc<Mapping>, owner: Owner, files: &dyn FileLookup) {
        let is_wanted = |mapping: &Mapping| *mapping.is_wanted.get_or_init(|| files.is_wanted(mapping));
        let mut piece = Piece::new(new.addresses(), new);
        let wanted_piece = match new.kind {
            MappingKind::Code => {
                if owner == Owner::Kernel {
                    self.stop_at_next_module(&mut piece);
                }
                if is_wanted(new) {
                    self.other_code.clear(piece.range.clone());
                    Some(piece)
                } else {
                    self.add_other_code(piece, owner);
                    None
                }
            }
            MappingKind::Anonymous => {
                self.anonymous.insert(piece.clone());
                let data = neighbours(&self.data, new).map(|data| &data.mapping);
                let origin =
                    if self.has_code_in(&piece.range) { None } else { data.chain([new]).find(|it| is_wanted(it)) };
                origin.map(|origin| Piece::new(piece.range, origin))
            }
            MappingKind::Data => {
                self.data.insert(piece);
                let moved = neighbours(&self.anonymous, new).find(|moved| !self.has_code_in(&moved.range));
                moved.filter(|_| is_wanted(new)).map(|moved| Piece::new(moved.range.clone(), new))
            }
        };
        if let Some(piece) = wanted_piece {
            self.wanted.insert(piece);
            self.last_wanted_change = Some(new.number);
        }
    }

    /// Makes the mapping known to [`AddressSpace::address_of`] and [`AddressSpace::has_offset`].
    pub fn add_offsets(&mut self, new: &Arc<Mapping>) {
        if new.kind != MappingKind::Code {
            return;
        }
        let end = FileOffset(new.offset.0.saturating_add(new.size));
        let range = |path_hash| OffsetKey { path_hash, offset: new.offset }..OffsetKey { path_hash, offset: end };
        self.by_offset.insert(Piece::new(range(Some(hash_of(new.file.path()))), new));
        let in_any_file = range(None);
        if self.by_offset.at(in_any_file.start).is_none_or(|known| known.range.end < in_any_file.end) {
            self.by_offset.insert(Piece::new(in_any_file, new));
        }
    }

    fn add_other_code(&mut self, new: Piece, owner: Owner) {
        let mut replaced = Vec::new();
        if owner == Owner::Pool {
            let own = self.wanted.overlapping(new.range.clone()).filter(|old| old.mapping.pid == new.mapping.pid);
            replaced.extend(own.map(|old| old.range.start.max(new.range.start)..old.range.end.min(new.range.end)));
        } else {
            replaced.push(new.range.clone());
        }
        for range in replaced {
            if self.wanted.clear(range) {
                self.last_wanted_change = Some(new.mapping.number);
            }
        }
        self.other_code.insert(new);
    }

    /// perf gives a module the size of all its scattered parts, so the next module can start within it. Each has the
    /// addresses from its own start on, whichever of them is reported first.
    fn stop_at_next_module(&self, new: &mut Piece) {
        for layer in [&self.wanted, &self.other_code] {
            let starts_within = |old: &&Piece| old.range.start > new.range.start && !old.is_cut_below;
            if let Some(next) = layer.overlapping(new.range.clone()).find(starts_within) {
                new.range.end = next.range.start;
                new.is_cut_above = true;
            }
        }
    }

    /// Whether a file's code was mapped there. If so, anonymous memory in that place is still that file's.
    fn has_code_in(&self, range: &Range<u64>) -> bool {
        let first_in_each = [&self.wanted, &self.other_code].map(|layer| layer.overlapping(range.clone()).next());
        first_in_each.into_iter().flatten().any(|piece| piece.mapping.kind == MappingKind::Code)
    }
}

/// The pieces on either side of `mapping` that are near enough to be of the same binary.
fn neighbours<'a>(layer: &'a RangeMap, mapping: &Mapping) -> impl Iterator<Item = &'a Piece> {
    let Range { start, end } = mapping.addresses();
    let is_near = move |piece: &&Piece| {
        let gap = start.saturating_sub(piece.range.end).max(piece.range.start.saturating_sub(end));
        gap <= MAX_SEGMENT_GAP && piece.mapping.pid == mapping.pid
    };
    layer.around(start).into_iter().flatten().filter(is_near)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extent_ends_where_another_mapping_or_a_gap_begins() {
        let mut space = AddressSpace::default();
        space.user.wanted.insert(Piece::new(20..30, &Mapping::numbered(1)));
        space.kernel.other_code.insert(Piece::new(10..50, &Mapping::numbered(2)));
        // The first mapping hides the middle of the second.
        for extent in [0..10, 10..20, 20..30, 30..50, 50..u64::MAX] {
            for address in [extent.start, extent.end - 1] {
                assert_eq!(space.extent_at(RuntimeAddress(address)), extent);
            }
        }
    }
}
