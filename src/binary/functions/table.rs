//! Finds functions by address and by name.

use std::ops::{Index, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use crate::base::{Address, Addressed, ByAddress, Guid, HashMap, HashSet, Name};
use crate::binary::suffixes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionId(pub(super) u32);

#[derive(Debug)]
pub(crate) struct Function {
    pub name: Name,
    pub ranges: Vec<Range<Address>>,
    /// The symbol table, not DWARF, is the source of one of its ranges or of an alias.
    pub recovered: bool,
    /// What the symbol table calls it, where that differs.
    pub aliases: Vec<Name>,
}

impl Function {
    pub fn canonical_name(&self) -> Name {
        suffixes::canonical_name(&self.name)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FunctionRange {
    pub start: Address,
    pub end: Address,
    pub function: FunctionId,
    /// A branch to its start is a call of the function; to another range's, a jump between the function's parts.
    pub is_entry: bool,
}

impl Addressed for FunctionRange {
    fn address(&self) -> Address {
        self.start
    }
}

#[derive(Debug, Default)]
pub(crate) struct Functions {
    pub(super) functions: Vec<Function>,
    pub(super) by_name: HashMap<Name, FunctionId>,
    /// Of ranges with one start, only the first is here.
    pub(super) ranges: ByAddress<FunctionRange>,
}

impl Functions {
    /// The range that starts last at or before `address`, if it reaches that far.
    pub fn range_at(&self, address: Address) -> Option<&FunctionRange> {
        self.ranges.at_or_below(address).filter(|range| address < range.end)
    }

    pub fn function_at(&self, address: Address) -> Option<FunctionId> {
        self.range_at(address).map(|range| range.function)
    }

    /// The range that a branch to `target` calls.
    pub fn entered_at(&self, target: Address) -> Option<&FunctionRange> {
        self.ranges.at(target).filter(|range| range.is_entry)
    }

    pub fn starts_within(&self, addresses: Range<Address>) -> impl Iterator<Item = Address> {
        self.ranges.within(addresses).map(|range| range.start)
    }

    pub fn named(&self, name: &Name) -> Option<FunctionId> {
        self.by_name.get(name).copied()
    }

    /// The functions whose names have these GUIDs, in order.
    pub fn with_guids(&self, guids: HashSet<Guid>) -> Vec<FunctionId> {
        self.ids().filter(|&id| guids.contains(&self[id].name.guid())).collect()
    }

    pub fn ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.functions.len() as u32).map(FunctionId)
    }

    /// The functions that hold any of `addresses`, each once, in order.
    pub fn containing(&self, addresses: impl ParallelIterator<Item = Address>) -> Vec<FunctionId> {
        let holds_any: Vec<_> = self.ids().map(|_| AtomicBool::new(false)).collect();
        let marks = addresses.filter_map(|address| Some(&holds_any[self.function_at(address)?.0 as usize]));
        // Only the first store makes other processors fetch the line again.
        marks.filter(|mark| !mark.load(Relaxed)).for_each(|mark| mark.store(true, Relaxed));
        self.ids().zip(holds_any).filter_map(|(id, mark)| mark.into_inner().then_some(id)).collect()
    }

    pub fn ranges_of(&self, ids: &[FunctionId]) -> impl Iterator<Item = Range<Address>> {
        ids.iter().flat_map(|&id| self[id].ranges.iter().cloned())
    }

    /// The names of the functions that own a range, sorted.
    pub fn symbol_list(&self) -> Vec<Name> {
        let mut names: Vec<_> = self.ranges.iter().map(|range| self[range.function].name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Index<FunctionId> for Functions {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }
}
