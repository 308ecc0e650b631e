//! Where the target binaries lie in an address space, and so which of their bytes a run-time address means.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::target::{TargetBinary, TargetFinder};
use crate::base::RuntimeAddress;
use crate::binary::{Code, CodeOffset, Image, LoadBias, Place, Span};
use crate::recording::{AddressSpace, FileId, Mapping};

/// The load biases that `mapping` can give `image`, likeliest first.
pub(crate) fn load_biases(image: &Image, mapping: &Mapping) -> Vec<LoadBias> {
    match mapping.file.kernel_anchor() {
        Some(anchor) => vec![kernel_bias(image, mapping, anchor)],
        None => image.layout.biases(mapping.start, mapping.size, mapping.offset),
    }
}

/// perf places the kernel by a symbol, the `anchor`, whose run-time address it puts in the mapping's offset.
fn kernel_bias(image: &Image, mapping: &Mapping, anchor: &[u8]) -> LoadBias {
    if !anchor.is_empty()
        && let Some(symbol) = image.symbols.find(anchor)
    {
        let stated = RuntimeAddress(mapping.offset.0);
        let loaded_at = if mapping.contains(stated) { stated } else { mapping.start };
        return LoadBias::between(symbol.address, loaded_at);
    }
    LoadBias::between(image.layout.preferred_base, mapping.start)
}

/// One target binary at one place in an address space.
pub(super) struct Load {
    pub target: Arc<TargetBinary>,
    /// The mapped file that is taken for the binary. There is none if it is assumed to be at its link-time address.
    pub file: Option<FileId>,
    bias: LoadBias,
}

/// One mapping of a binary places all of its code, because perf does not report parts that are moved or remapped later.
fn loads_in(space: &AddressSpace, finder: &dyn TargetFinder) -> Vec<Load> {
    let mut loads: Vec<Load> = Vec::new();
    for mapping in space.mappings().rev() {
        let Some(target) = finder.candidate_for(&mapping.file) else { continue };
        let file = Some(mapping.file.id);
        let biases = load_biases(&target.image, mapping);
        let is_part_of_known_load = loads.iter().any(|load| load.file == file && biases.contains(&load.bias));
        if !is_part_of_known_load && let Some(&bias) = biases.first() {
            loads.push(Load { target, file, bias });
        }
    }
    if space.is_pooled() {
        for target in finder.assumed_unmoved() {
            if loads.iter().all(|load| load.target.id != target.id) {
                loads.insert(0, Load { target, file: None, bias: LoadBias::default() });
            }
        }
    }
    loads
}

/// A span of a binary's code, at its run-time address.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    start: RuntimeAddress,
    span: Span,
    /// The index of the thread's counts for the file that it belongs to.
    pub owner: usize,
}

impl Window {
    #[inline]
    fn distance_to(&self, address: RuntimeAddress) -> Option<u32> {
        let distance = address.0.wrapping_sub(self.start.0);
        (distance < self.span.length.into()).then_some(distance as u32)
    }

    #[inline(always)]
    pub fn contains(&self, address: RuntimeAddress) -> bool {
        self.distance_to(address).is_some()
    }

    /// This takes no branch, since calls to libraries cannot be predicted.
    #[inline(always)]
    pub fn place_or_external(self, address: RuntimeAddress) -> Place {
        let distance = address.0.wrapping_sub(self.start.0);
        select_unpredictable(distance < self.span.length.into(), self.span.place(distance as u32), Place::EXTERNAL)
    }
}

/// All the code of target binaries in one address space.
pub(super) struct Placement {
    /// They are sorted by start.
    windows: Vec<Window>,
    /// The owner of the windows, if they all have the same.
    pub only_owner: Option<usize>,
}

impl Placement {
    /// `owner_of` gives the index of the counts that a load's samples go to.
    pub fn new(space: &AddressSpace, finder: &dyn TargetFinder, mut owner_of: impl FnMut(&Load) -> usize) -> Self {
        let mut windows = Vec::new();
        for load in loads_in(space, finder) {
            let owner = owner_of(&load);
            for &span in load.target.image.code.spans() {
                windows.push(Window { start: load.bias.apply(span.start), span, owner });
            }
        }
        windows.sort_by_key(|window| window.start);
        let only_owner = match &windows[..] {
            [first, others @ ..] if others.iter().all(|other| other.owner == first.owner) => Some(first.owner),
            _ => None,
        };
        Self { windows, only_owner }
    }

    /// The window, if there is just one, as nearly always.
    #[inline]
    pub fn only_window(&self) -> Option<Window> {
        match self.windows[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    #[inline(never)]
    pub fn window_at(&self, address: RuntimeAddress) -> Option<&Window> {
        let window = self.windows[..self.windows.partition_point(|window| window.start <= address)].last()?;
        window.distance_to(address).map(|_| window)
    }
}

/// Turns one process's addresses into places in one file's code. All other addresses are external.
pub(super) struct Translator<'a> {
    pub code: &'a Code,
    placement: &'a Placement,
    owner: usize,
    /// The window that the last address was in, which the next is likely to be in too.
    window: Window,
}

impl<'a> Translator<'a> {
    pub fn new(code: &'a Code, placement: &'a Placement, owner: usize) -> Self {
        let window = match placement.windows.first() {
            Some(&first) if first.owner == owner => first,
            _ => Window::default(),
        };
        Self { code, placement, owner, window }
    }

    #[inline(always)]
    pub fn place(&mut self, address: RuntimeAddress) -> Place {
        if let Some(distance) = self.window.distance_to(address) {
            return self.window.span.place(distance);
        }
        if self.placement.windows.len() != 1
            && let Some(&window) = self.placement.window_at(address)
            && window.owner == self.owner
        {
            self.window = window;
            return window.span.place((address.0 - window.start.0) as u32);
        }
        Place::EXTERNAL
    }

    /// The only window translates without the translator's searches.
    #[inline]
    pub fn only_window(&self) -> Option<Window> {
        self.placement.only_window().filter(|only| only.owner == self.owner)
    }

    /// The instruction that starts at `address`.
    #[inline]
    pub fn locate(&mut self, address: RuntimeAddress) -> CodeOffset {
        self.code.instruction_at(self.place(address))
    }
}
