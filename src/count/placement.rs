//! Where the target binaries lie in an address space, and so which of their bytes a run-time address means.

use std::ops::Range;

use super::extent::Extent;
use super::loads::Load;
use super::vector;
use crate::base::RuntimeAddress;
use crate::binary::{Code, CodeOffset, Place, PlacePair, Span};
use crate::samples::Branch;

/// A span of a binary's code, at its run-time address.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    start: RuntimeAddress,
    span: Span,
    /// The index of the thread's counts for the file that it belongs to.
    pub owner: usize,
}

impl Window {
    fn end(&self) -> u64 {
        self.start.0.saturating_add(self.span.length.into())
    }

    /// The part of it that lies within `bounds`, if there is any.
    fn within(self, bounds: Range<u64>) -> Option<Self> {
        let start = self.start.0.max(bounds.start);
        let end = self.end().min(bounds.end);
        let distance_to = |address| (address - self.start.0) as u32;
        (start < end).then(|| Self {
            start: RuntimeAddress(start),
            span: self.span.part(distance_to(start)..distance_to(end)),
            ..self
        })
    }

    /// Takes in `next` if that goes on with the same code, and says whether it did.
    fn absorb(&mut self, next: Self) -> bool {
        let goes_on = self.owner == next.owner
            && self.end() == next.start.0
            && self.span.place(self.span.length) == next.span.place(0);
        if goes_on {
            self.span.length += next.span.length;
        }
        goes_on
    }

    #[inline]
    fn place_of(&self, address: RuntimeAddress) -> Option<Place> {
        self.extent().distance_to(address).map(|distance| self.span.place(distance as u32))
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        Extent { start: self.start.0, length: self.span.length.into() }
    }
}

/// The code of target binaries in one address space.
#[derive(Default)]
pub(super) struct Placement {
    /// They are sorted, and do not overlap.
    windows: Vec<Window>,
    /// The owner of the windows, if they all have the same.
    pub only_owner: Option<usize>,
}

impl Placement {
    /// `owner_of` gives the index of the counts that a load's samples go to.
    pub fn new(loads: Vec<Load>, mut owner_of: impl FnMut(&Load) -> usize) -> Self {
        let mut claims = Vec::new();
        for load in loads {
            let owner = owner_of(&load);
            for &span in load.target.image.code.spans() {
                claims.extend(Window { start: load.bias.apply(span.start), span, owner }.within(load.reach.clone()));
            }
        }
        // Two loads may both reach into the gap between their mappings. The lower one has it then.
        claims.sort_by_key(|claim| claim.start);
        let mut windows: Vec<Window> = Vec::new();
        for claim in claims {
            if let Some(window) = claim.within(windows.last().map_or(0, Window::end)..u64::MAX)
                && !windows.last_mut().is_some_and(|last| last.absorb(window))
            {
                windows.push(window);
            }
        }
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
        window.extent().contains(address).then_some(window)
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
        if let Some(place) = self.window.place_of(address) {
            return place;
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

    /// Gives each of `pairs` the places of its branch.
    #[inline]
    pub fn place_all(&mut self, branches: &[Branch], pairs: &mut [PlacePair]) {
        if let Some(only) = self.placement.only_window().filter(|only| only.owner == self.owner) {
            return vector::translate(branches, only.extent(), only.span.place(0), pairs);
        }
        for (branch, pair) in branches.iter().zip(pairs) {
            *pair = PlacePair::new(self.place(branch.source), self.place(branch.target));
        }
    }

    /// Whether the file is the kernel or one of its modules.
    pub fn is_of_kernel(&self) -> bool {
        let windows = &self.placement.windows;
        let in_kernel = &windows[windows.partition_point(|window| !window.start.is_kernel())..];
        in_kernel.iter().any(|window| window.owner == self.owner)
    }

    /// The instruction that starts at `address`.
    #[inline]
    pub fn locate(&mut self, address: RuntimeAddress) -> CodeOffset {
        self.code.instruction_at(self.place(address))
    }
}
