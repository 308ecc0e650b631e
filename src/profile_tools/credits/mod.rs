//! The profiles of millions of contexts by probes, as lists of what each was credited with.
//!
//! The pre-inliner adds nearly every context to another, so it would be a waste to give each its records first. Here a
//! context has a *sheet*, with its totals and the place of its credits. Adding one context to another adds up the totals,
//! and chains the two sheets. Records are made only for the contexts that are left in the end:
//!
//! ```text
//! the sheet of a:1 @ f    probe 1 ran 3 times; probes 1 and 2 exist
//! the sheet of b:7 @ f    probe 1 ran 4 times; probe 3 ran once; it called g once; probes 1 and 2 exist
//!
//! the records of both     1: 7    2: 0    3: 1 g:1
//! ```
//!
//! Each thread writes a `draft` for its part of the tree, and `records` adds up a chain.

mod draft;
mod records;
#[cfg(test)]
mod tests;

use std::ops::Range;

use profgen_profile::unstable::Summary;
use profgen_profile::{Attributes, FunctionProfile, Location};
use rayon::prelude::*;

pub(crate) use self::draft::{Draft, Part};
use self::records::RecordSums;
use super::context_profiles::{Addition, ContextProfiles};
use super::context_tree::{ContextTree, NodeId, SiblingKey};
use crate::base::parallel::{add_up, drop_later, sort_by_key};
use crate::base::{Guid, HashMap, Name, prefetch};

/// Some of [`Vocabulary::locations`], the least first. They get a record even if they never ran.
pub(crate) type Zeros = Range<u32>;

/// A site and a callee, with how often that was called there.
type Calls = ((Location, Guid), u64);

/// What the credits refer to.
pub(crate) struct Vocabulary {
    pub locations: Vec<Location>,
    /// This has every function that is called.
    pub names: HashMap<Guid, Name>,
}

impl Vocabulary {
    fn locations(&self, zeros: &Zeros) -> &[Location] {
        slice(&self.locations, zeros)
    }
}

pub(crate) struct Credits {
    /// There is one for each node.
    sheets: Vec<Sheet>,
    /// For each sheet, the next in its chain. The root has no profile, and stands for none. These lie apart, so that
    /// following a chain need not wait for each sheet to come from memory.
    links: Vec<NodeId>,
    books: Vec<Book>,
    vocabulary: Vocabulary,
}

/// The credits of one part of the tree. Those of each sheet lie together.
struct Book {
    counts: Vec<(Location, u64)>,
    calls: Vec<Calls>,
    zeros: Vec<Zeros>,
}

/// This fills one cache line. Its first five fields stand for its whole chain.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Sheet {
    has_profile: bool,
    was_inlined: bool,
    total: u64,
    head: u64,
    checksum: u64,
    /// The last sheet of its chain, or the root if that is itself.
    last: NodeId,
    /// The index of the book with its own credits, and their places there.
    book: u32,
    counts: Range<u32>,
    calls: Range<u32>,
    zeros: Range<u32>,
}

fn slice<'a, T>(list: &'a [T], places: &Range<u32>) -> &'a [T] {
    &list[places.start as usize..places.end as usize]
}

impl Credits {
    /// The credits of a tree that has only its root.
    pub fn new(vocabulary: Vocabulary) -> Self {
        Self { sheets: vec![Sheet::default()], links: vec![NodeId::ROOT], books: Vec::new(), vocabulary }
    }

    /// Lays the trees of `parts` over `tree`. Of a context's checksums, that in the latest part counts. There will be
    /// `rounds_left` more such calls.
    pub fn absorb(&mut self, tree: &mut ContextTree, parts: Vec<Part>, rounds_left: usize) {
        let nodes: usize = parts.iter().map(|part| part.sheets.len()).sum();
        self.make_room(tree, nodes, rounds_left);
        self.links.resize(self.sheets.len() + nodes, NodeId::ROOT);
        let (trees, pages): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.tree, (part.sheets, part.book))).unzip();
        let mut twins = Vec::new();
        let join_trees = || {
            for part in trees {
                tree.absorb(part, |kept, twin| twins.push((kept, twin)));
            }
        };
        let join_sheets = || {
            for (sheets, book) in pages {
                let index = self.books.len() as u32;
                self.books.push(book);
                self.sheets.extend(sheets.into_iter().map(|sheet| Sheet { book: index, ..sheet }));
            }
        };
        rayon::join(join_trees, join_sheets);
        twins.into_iter().for_each(|(kept, twin)| self.add_twin(kept, twin));
    }

    /// Growing a list takes twice its memory for a moment, so the room for all rounds is made at once. Half as much again
    /// is for larger rounds, and for the nodes that the pre-inliner adds. Room that stays unused is never resident.
    fn make_room(&mut self, tree: &mut ContextTree, nodes_in_round: usize, rounds_left: usize) {
        if nodes_in_round > self.sheets.capacity() - self.sheets.len() {
            let to_come = nodes_in_round * (1 + rounds_left);
            let room = to_come + (self.sheets.len() + to_come) / 2;
            tree.reserve(room);
            self.sheets.reserve_exact(room);
        }
    }

    fn add_twin(&mut self, kept: NodeId, twin: NodeId) {
        let Sheet { has_profile: true, was_inlined, checksum, .. } = self.sheets[twin.index()] else { return };
        let sheet = &mut self.sheets[kept.index()];
        sheet.has_profile = true;
        sheet.was_inlined |= was_inlined;
        sheet.checksum = checksum;
        self.append(Addition { moved: twin, kept });
    }

    /// Puts one chain at the end of another.
    fn append(&mut self, Addition { moved, kept }: Addition) {
        let last_of = |first: NodeId| Some(self.sheets[first.index()].last).filter(|&last| last != NodeId::ROOT);
        let old_last = last_of(kept).unwrap_or(kept);
        let new_last = last_of(moved).unwrap_or(moved);
        let Sheet { total, head, .. } = self.sheets[moved.index()];
        self.sheets[moved.index()].has_profile = false;
        self.links[old_last.index()] = moved;
        let sheet = &mut self.sheets[kept.index()];
        sheet.total = sheet.total.saturating_add(total);
        sheet.head = sheet.head.saturating_add(head);
        sheet.last = new_last;
    }

    /// The sheets whose credits make up a profile.
    fn chain(&self, origin: NodeId) -> impl Iterator<Item = NodeId> {
        let next = |node: &NodeId| Some(self.links[node.index()]).filter(|&next| next != NodeId::ROOT);
        std::iter::successors(Some(origin), next)
    }

    /// Visits some sheets, each with its book. They lie all over memory, so they are taken a few at a time: first the
    /// sheets are fetched, and then their credits.
    #[inline]
    fn visit(&self, mut nodes: impl Iterator<Item = NodeId>, mut visit: impl FnMut(&Sheet, &Book)) {
        let with_book = |node: &NodeId| {
            let sheet = &self.sheets[node.index()];
            (sheet, &self.books[sheet.book as usize])
        };
        loop {
            let mut few = [NodeId::ROOT; 16];
            let mut length = 0;
            for (slot, node) in few.iter_mut().zip(&mut nodes) {
                prefetch(&self.sheets, node.index());
                *slot = node;
                length += 1;
            }
            for (sheet, book) in few[..length].iter().map(with_book) {
                prefetch(&book.counts, sheet.counts.start as usize);
                prefetch(&book.calls, sheet.calls.start as usize);
                prefetch(&book.zeros, sheet.zeros.start as usize);
            }
            few[..length].iter().map(with_book).for_each(|(sheet, book)| visit(sheet, book));
            if length < few.len() {
                return;
            }
        }
    }

    /// Makes the records of a chain.
    fn profile(&self, origin: NodeId) -> FunctionProfile {
        let Sheet { was_inlined, total, head, checksum, .. } = self.sheets[origin.index()];
        let mut profile = FunctionProfile::default();
        profile.total = total;
        profile.head = head;
        profile.checksum = checksum;
        if was_inlined {
            profile.attributes.insert(Attributes::WAS_INLINED);
        }
        let mut sums = RecordSums::default();
        let mut calls = Vec::new();
        let mut zeros = Vec::new();
        self.visit(self.chain(origin), |sheet, book| {
            slice(&book.counts, &sheet.counts).iter().for_each(|&(location, count)| sums.add(location, count));
            calls.extend_from_slice(slice(&book.calls, &sheet.calls));
            // A chain can have a million sheets, mostly with the same zeros. This keeps the list to sort short.
            for own in slice(&book.zeros, &sheet.zeros) {
                if zeros.last() != Some(own) {
                    zeros.push(own.clone());
                }
            }
        });
        sort_by_key(&mut zeros, |zeros| (zeros.start, zeros.end));
        zeros.dedup();
        zeros.iter().flat_map(|zeros| self.vocabulary.locations(zeros)).for_each(|&location| sums.add(location, 0));
        profile.body = sums.into_records();
        add_up(&mut calls);
        for ((site, callee), count) in calls {
            profile.record(site).add_target(&self.vocabulary.names[&callee], count);
        }
        profile
    }
}

/// Whether a profile with the checksum `theirs` is added to one with `ours`. One that has none takes it on.
fn agree(ours: &mut u64, theirs: u64) -> bool {
    if *ours == 0 {
        *ours = theirs;
    }
    *ours == theirs
}

impl ContextProfiles for Credits {
    fn has(&self, node: NodeId) -> bool {
        self.sheets[node.index()].has_profile
    }

    fn total_count(&self) -> u64 {
        let totals = self.sheets.par_iter().filter(|sheet| sheet.has_profile).map(|sheet| sheet.total);
        totals.reduce(|| 0, u64::saturating_add)
    }

    fn summary(&self, groups: &[Vec<NodeId>]) -> Summary {
        let sum_of = |group: &Vec<NodeId>| {
            let mut sums = RecordSums::default();
            let mut checksum = 0;
            let mut is_added = false;
            self.visit(group.iter().flat_map(|&origin| self.chain(origin)), |sheet, book| {
                // Only the first sheet of a chain still has a profile.
                if sheet.has_profile {
                    is_added = agree(&mut checksum, sheet.checksum);
                }
                if is_added {
                    slice(&book.counts, &sheet.counts).iter().for_each(|&(location, count)| sums.add(location, count));
                }
            });
            let mut sum = FunctionProfile::default();
            sum.body = sums.into_records();
            sum
        };
        let sums: Vec<_> = groups.par_iter().with_max_len(16).map(sum_of).collect();
        let summary = Summary::of_each(sums.iter());
        drop_later(sums);
        summary
    }

    fn entry_count(&self, origin: NodeId) -> u64 {
        let Sheet { head, total, .. } = self.sheets[origin.index()];
        if head != 0 {
            return head;
        }
        // This is the first record so far, with its count.
        let mut first: Option<(Location, u64)> = None;
        let mut note = |location: Location, count: u64| match &mut first {
            Some((least, sum)) if *least == location => *sum = sum.saturating_add(count),
            Some((least, _)) if *least < location => {}
            _ => first = Some((location, count)),
        };
        self.visit(self.chain(origin), |sheet, book| {
            let zeros = slice(&book.zeros, &sheet.zeros).iter();
            zeros.filter_map(|zeros| self.vocabulary.locations(zeros).first()).for_each(|&location| note(location, 0));
            slice(&book.calls, &sheet.calls).iter().for_each(|&((site, _), _)| note(site, 0));
            slice(&book.counts, &sheet.counts).iter().for_each(|&(location, count)| note(location, count));
        });
        first.map(|(_, count)| count).filter(|&count| count != 0).unwrap_or(total.min(1))
    }

    fn was_inlined(&self, origin: NodeId) -> bool {
        self.sheets[origin.index()].was_inlined
    }

    fn record_count(&self, origin: NodeId) -> usize {
        self.profile(origin).body.len()
    }

    fn for_each_call(&self, origin: NodeId, mut visit: impl FnMut(SiblingKey, u64)) {
        self.visit(self.chain(origin), |sheet, book| {
            for &((site, callee), count) in slice(&book.calls, &sheet.calls) {
                visit(SiblingKey::new(site, callee), count);
            }
        });
    }

    fn add_all(&mut self, additions: &[Addition]) {
        for (turn, &addition @ Addition { moved, kept }) in additions.iter().enumerate() {
            if let Some(ahead) = additions.get(turn + 8) {
                prefetch(&self.sheets, ahead.moved.index());
                prefetch(&self.sheets, ahead.kept.index());
            }
            // What is added to a profile that has gone into another is lost, as it is with whole profiles.
            let theirs = self.sheets[moved.index()].checksum;
            if self.has(moved) && self.has(kept) && agree(&mut self.sheets[kept.index()].checksum, theirs) {
                self.append(addition);
            }
        }
    }

    fn into_profiles(self, origins: &[NodeId]) -> impl Iterator<Item = Box<FunctionProfile>> {
        let profiles: Vec<_> =
            origins.par_iter().with_max_len(16).map(|&origin| Box::new(self.profile(origin))).collect();
        drop_later(self);
        profiles.into_iter()
    }
}
