//! Gathers the functions from the debug information and the symbol table.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use super::table::{Function, FunctionId, FunctionRange, Functions};
use crate::base::{Address, ByAddress, Diagnostics, HashMap, HashSet, Name};
use crate::binary::dwarf::Definition;
use crate::binary::image::Image;
use crate::binary::suffixes;

#[derive(Clone, Copy)]
pub(in crate::binary) struct CollectRules {
    /// Complete the list of functions from the symbol table.
    pub add_symbols: bool,
    /// Count a call of a copy such as `f.isra.0` as a call of `f`.
    pub copies_are_entries: bool,
    /// Count a call of `f.resume` as a call of `f`.
    pub coroutine_parts_are_entries: bool,
}

impl Functions {
    pub(in crate::binary) fn collect(
        definitions: Vec<Definition>,
        image: &Image,
        rules: CollectRules,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let mut collector = Collector::default();
        collector.add_definitions(definitions, diagnostics);
        if rules.add_symbols {
            collector.add_symbols(image, diagnostics);
        }
        collector.mark_entries(image, rules, diagnostics);
        let Collector { functions, by_name, ranges } = collector;
        Self { functions, by_name, ranges: ByAddress::from_sorted(ranges.into_values().collect()) }
    }
}

/// [`Functions`] while ranges can still be added.
#[derive(Default)]
struct Collector {
    functions: Vec<Function>,
    by_name: HashMap<Name, FunctionId>,
    ranges: BTreeMap<Address, FunctionRange>,
}

fn range_at(ranges: &mut BTreeMap<Address, FunctionRange>, address: Address) -> Option<&mut FunctionRange> {
    ranges.range_mut(..=address).next_back().map(|(_, range)| range).filter(|range| address < range.end)
}

impl Collector {
    /// Gives `name` one more range. Returns the function that owns a range with that start already.
    fn add_range(&mut self, name: Name, range: Range<Address>) -> Option<FunctionId> {
        let function = *self.by_name.entry(name).or_insert_with_key(|name| {
            self.functions.push(Function {
                name: name.clone(),
                ranges: Vec::new(),
                recovered: false,
                aliases: Vec::new(),
            });
            FunctionId(self.functions.len() as u32 - 1)
        });
        self.functions[function.0 as usize].ranges.push(range.clone());
        match self.ranges.entry(range.start) {
            Entry::Occupied(owned) => return Some(owned.get().function),
            Entry::Vacant(free) => {
                free.insert(FunctionRange { start: range.start, end: range.end, function, is_entry: false })
            }
        };
        None
    }

    fn add_definitions(&mut self, definitions: Vec<Definition>, diagnostics: &mut Diagnostics) {
        let mut shared_starts = HashSet::default();
        self.by_name.reserve(definitions.len());
        for Definition { name, range, .. } in definitions {
            let start = range.start;
            if let Some(owner) = self.add_range(name.clone(), range) {
                shared_starts.insert(start);
                diagnostics.warn_in_detail(|| {
                    format!(
                        "Duplicated symbol start address at {start:8x} {} and {name}",
                        self.functions[owner.0 as usize].name
                    )
                });
            }
        }
        if self.functions.is_empty() {
            diagnostics.warn("Loading of DWARF info completed, but no binary functions have been retrieved.");
        }
        if !shared_starts.is_empty() {
            diagnostics.warn(format!("Found {} start addresses with multiple symbols", shared_starts.len()));
        }
    }

    fn add_symbols(&mut self, image: &Image, diagnostics: &mut Diagnostics) {
        for symbol in image.symbols.all().iter().filter(|symbol| symbol.is_function && symbol.size != 0) {
            let stem = suffixes::stem(image.symbols.name(symbol));
            let start = symbol.address;
            let end = start.plus(symbol.size);
            let Some(&mut known) = range_at(&mut self.ranges, start) else {
                let name = Name::new(stem);
                self.add_range(name.clone(), start..end);
                self.functions[self.by_name[&name].0 as usize].recovered = true;
                continue;
            };
            let function = &mut self.functions[known.function.0 as usize];
            let conflict = |what: &str, which: &str, function: &Function| {
                format!(
                    "Conflicting {what} for symbol {} with range ({start:8x}, {end:8x}), but the DWARF symbol {} \
                     indicates {which} range ({:8x}, {:8x})",
                    String::from_utf8_lossy(image.symbols.name(symbol)),
                    function.name,
                    known.start,
                    known.end
                )
            };
            if function.name.as_bytes() != stem {
                function.recovered = true;
                function.aliases.push(Name::new(stem));
                diagnostics.warn_in_detail(|| conflict("name", "an overlapping", function));
            } else if start != known.start && end != known.end {
                diagnostics.warn(conflict("range", "another", function));
            }
        }
    }

    /// Marks the ranges that are entered by calls, as opposed to the parts that their function jumps to.
    fn mark_entries(&mut self, image: &Image, rules: CollectRules, diagnostics: &mut Diagnostics) {
        let mut has_entry = vec![false; self.functions.len()];
        for symbol in image.symbols.in_code() {
            if let Some(range) = range_at(&mut self.ranges, symbol.address) {
                let function = &self.functions[range.function.0 as usize];
                range.is_entry |= function.ranges.len() == 1
                    || function.recovered
                    || (rules.copies_are_entries && !suffixes::is_cold_part(image.symbols.name(symbol)))
                    || (rules.coroutine_parts_are_entries
                        && suffixes::coroutine_of(image.symbols.name(symbol)).is_some())
                    || suffixes::canonical(image.symbols.name(symbol)) == function.name.as_bytes();
                has_entry[range.function.0 as usize] |= range.is_entry;
            }
        }
        const CAUSE: &str = "due to inconsistent name from symbol table and dwarf info.";
        let without: Vec<_> = self.functions.iter().zip(has_entry).filter(|(_, has_entry)| !has_entry).collect();
        for (function, _) in &without {
            diagnostics.warn_in_detail(|| format!("Failed to determine function entry for {} {CAUSE}", function.name));
        }
        let text = format!("of functions failed to determine function entry {CAUSE}");
        diagnostics.warn_share(without.len() as u64, self.functions.len() as u64, &text);
    }
}
