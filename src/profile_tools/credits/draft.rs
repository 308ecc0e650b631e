//! One thread's part of a tree and its credits, while they are being written.

use std::ops::Range;

use profgen_profile::Location;

use super::{Book, Calls, Sheet, Zeros};
use crate::base::Name;
use crate::profile_tools::{ContextTree, NodeId};

/// The credits are in the order of their arrival. A context has a profile once it has a checksum.
#[derive(Default)]
pub(crate) struct Draft {
    pub tree: ContextTree,
    sheets: Vec<Sheet>,
    counts: Vec<(NodeId, (Location, u64))>,
    calls: Vec<(NodeId, Calls)>,
    zeros: Vec<(NodeId, Zeros)>,
}

/// A finished draft. It has a sheet for each node of its tree.
pub(crate) struct Part {
    pub(super) tree: ContextTree,
    pub(super) sheets: Vec<Sheet>,
    pub(super) book: Book,
}

impl Draft {
    #[inline]
    fn sheet(&mut self, node: NodeId) -> &mut Sheet {
        self.sheets.resize(self.tree.node_count(), Sheet::default());
        &mut self.sheets[node.index()]
    }

    pub fn set_checksum(&mut self, node: NodeId, checksum: u64) {
        let sheet = self.sheet(node);
        sheet.has_profile = true;
        sheet.checksum = checksum;
    }

    pub fn mark_as_inlined(&mut self, node: NodeId) {
        self.sheet(node).was_inlined = true;
    }

    pub fn add_head(&mut self, node: NodeId, count: u64) {
        let sheet = self.sheet(node);
        sheet.head = sheet.head.saturating_add(count);
    }

    /// Adds to a record, and to the total.
    #[inline]
    pub fn add_count(&mut self, node: NodeId, location: Location, count: u64) {
        let sheet = self.sheet(node);
        sheet.total = sheet.total.saturating_add(count);
        self.counts.push((node, (location, count)));
    }

    pub fn add_calls(&mut self, node: NodeId, site: Location, callee: &Name, count: u64) {
        self.calls.push((node, ((site, callee.guid()), count)));
    }

    pub fn add_zeros(&mut self, node: NodeId, zeros: Zeros) {
        self.zeros.push((node, zeros));
    }

    pub fn finish(self) -> Part {
        let Self { tree, mut sheets, counts, calls, zeros } = self;
        sheets.resize(tree.node_count(), Sheet::default());
        let book = Book {
            counts: by_node(counts, &mut sheets, |sheet| &mut sheet.counts),
            calls: by_node(calls, &mut sheets, |sheet| &mut sheet.calls),
            zeros: by_node(zeros, &mut sheets, |sheet| &mut sheet.zeros),
        };
        Part { tree, sheets, book }
    }
}

/// Puts each node's credits together by a counting sort, and notes their `places` in its sheet.
fn by_node<Credit: Clone>(
    credits: Vec<(NodeId, Credit)>,
    sheets: &mut [Sheet],
    places: impl Fn(&mut Sheet) -> &mut Range<u32>,
) -> Vec<Credit> {
    let mut next_places = vec![0; sheets.len()];
    credits.iter().for_each(|(node, _)| next_places[node.index()] += 1);
    let mut end = 0;
    for (sheet, next_place) in sheets.iter_mut().zip(&mut next_places) {
        let start = end;
        end += std::mem::replace(next_place, start);
        *places(sheet) = start..end;
    }
    let mut sorted: Vec<Credit> = credits.iter().map(|(_, credit)| credit.clone()).collect();
    for (node, credit) in credits {
        sorted[next_places[node.index()] as usize] = credit;
        next_places[node.index()] += 1;
    }
    sorted
}
