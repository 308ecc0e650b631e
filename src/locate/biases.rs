//! Where a mapping puts the binary that it is taken for.

use std::ops::Range;

use super::archives;
use crate::base::{Address, FileOffset, RuntimeAddress};
use crate::binary::{Image, LoadBias};
use crate::samples::{Mapping, MappingKind};

const HUGE_PAGE: u64 = 2 << 20;
const PAGE_SIZES: [u64; 4] = [4 << 10, 16 << 10, 64 << 10, HUGE_PAGE];

/// The load biases that a mapping of a file can give `image`, likeliest first.
pub(super) fn of_file(image: &Image, mapping: &Mapping) -> Vec<LoadBias> {
    if let Some(anchor) = mapping.file.kernel_anchor() {
        return vec![of_kernel(image, mapping, anchor)];
    }
    let is_archive = archives::is_named_like_one(mapping.file.name());
    let by_offset = if is_archive { Vec::new() } else { of_part_of_file(image, mapping, FileOffset(0)) };
    if by_offset.is_empty() && mapping.kind == MappingKind::Code { by_size(image, mapping) } else { by_offset }
}

/// The same for a binary that starts at `start` within the mapped file.
pub(super) fn of_part_of_file(image: &Image, mapping: &Mapping, start: FileOffset) -> Vec<LoadBias> {
    let Some(offset) = mapping.offset.0.checked_sub(start.0).map(FileOffset) else { return Vec::new() };
    match mapping.kind {
        MappingKind::Data => image.layout.data_biases(mapping.start, offset),
        MappingKind::Code | MappingKind::Anonymous => image.layout.biases(mapping.start, mapping.size, offset),
    }
}

/// perf places the kernel by a symbol, the `anchor`, whose run-time address it puts in the mapping's offset.
fn of_kernel(image: &Image, mapping: &Mapping, anchor: &[u8]) -> LoadBias {
    if !anchor.is_empty()
        && let Some(symbol) = image.symbols.find(anchor)
    {
        let stated = mapping.offset.0;
        let loaded_at = if mapping.addresses().contains(&stated) { RuntimeAddress(stated) } else { mapping.start };
        return LoadBias::between(symbol.address, loaded_at);
    }
    LoadBias::between(image.layout.preferred_base, mapping.start)
}

/// Where its offset says nothing, a mapping is the binary's code if it has just as many pages as that.
pub(super) fn by_size(image: &Image, mapping: &Mapping) -> Vec<LoadBias> {
    let fits = |pages: &Range<u64>| pages.end - pages.start == mapping.size;
    let pages = PAGE_SIZES.into_iter().map(|size| code_pages(image, size)).find(fits);
    pages.map(|pages| LoadBias::between(Address(pages.start), mapping.start)).into_iter().collect()
}

/// Gives the bias of a binary that is loaded at `base`, if that puts any of its code in the mapping.
pub(super) fn loaded_at(image: &Image, mapping: &Mapping, base: RuntimeAddress) -> Vec<LoadBias> {
    let bias = LoadBias::between(Address(0), base);
    let code = code_pages(image, 1);
    let [start, end] = [code.start, code.end].map(|address| bias.apply(Address(address)).0);
    let mapped = mapping.addresses();
    if start < mapped.end && mapped.start < end { vec![bias] } else { Vec::new() }
}

/// Whether the mapping holds all the binary's code at its link-time addresses, and no huge page besides.
pub(super) fn is_at_link_time_address(image: &Image, mapping: &Mapping) -> bool {
    let holds = |outer: &Range<u64>, inner: &Range<u64>| outer.start <= inner.start && inner.end <= outer.end;
    let mapped = mapping.addresses();
    holds(&mapped, &code_pages(image, 1)) && holds(&code_pages(image, HUGE_PAGE), &mapped)
}

/// The link-time addresses of the binary's code, rounded outwards to whole pages.
fn code_pages(image: &Image, page: u64) -> Range<u64> {
    let start = image.layout.preferred_base.0;
    let end = image.code.spans().last().map_or(start, |span| span.start.plus(span.length.into()).0).max(start);
    start / page * page..end.checked_next_multiple_of(page).unwrap_or(end)
}
