//! Gathers the functions from the debug information and the symbol table.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::table::{Function, FunctionId, FunctionRange, Functions};
use crate::base::{Address, ByAddress, Diagnostics, HashMap, Name};
use crate::binary::dwarf::Definition;
use crate::binary::image::Image;
use crate::binary::suffixes;
use crate::binary::symbols::Symbol;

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
        let mut ranges = collector.add_definitions(&definitions, diagnostics);
        if rules.add_symbols {
            ranges = collector.add_symbols(ranges, image, diagnostics);
        }
        collector.mark_entries(&mut ranges, image, rules, diagnostics);
        let Collector { functions, by_name } = collector;
        Self { functions, by_name, ranges: ByAddress::from_sorted(ranges) }
    }
}

/// The functions while more can still be added. Lists of ranges here are sorted, with each start once.
#[derive(Default)]
struct Collector {
    functions: Vec<Function>,
    by_name: HashMap<Name, FunctionId>,
}

impl Collector {
    /// Gives the function `name` one more range.
    fn add_range(&mut self, name: Name, range: Range<Address>) -> FunctionRange {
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
        FunctionRange { start: range.start, end: range.end, function, is_entry: false }
    }

    /// Of several definitions with one start, the first owns it.
    fn add_definitions(&mut self, definitions: &[Definition], diagnostics: &mut Diagnostics) -> Vec<FunctionRange> {
        self.by_name.reserve(definitions.len());
        let mut by_start: Vec<_> = definitions.iter().map(|definition| definition.range.start).zip(0..).collect();
        let add = |definition: &Definition| self.add_range(definition.name.clone(), definition.range.clone());
        let (ranges, ()): (Vec<_>, _) =
            rayon::join(|| definitions.iter().map(add).collect(), || by_start.sort_unstable());
        let groups = by_start.chunk_by(|(one, _), (next, _)| one == next);
        let owned: Vec<_> = groups.clone().map(|group| ranges[group[0].1]).collect();

        let shared = groups.filter(|group| group.len() > 1);
        let shared_starts = shared.clone().count();
        let mut latecomers_and_owners: Vec<(usize, usize)> =
            shared.flat_map(|group| group[1..].iter().map(|&(_, latecomer)| (latecomer, group[0].1))).collect();
        latecomers_and_owners.sort_unstable();
        for (latecomer, owner) in latecomers_and_owners {
            diagnostics.warn_in_detail(|| {
                let Definition { name, range, .. } = &definitions[latecomer];
                format!("Duplicated symbol start address at {:8x} {} and {name}", range.start, definitions[owner].name)
            });
        }
        if self.functions.is_empty() {
            diagnostics.warn("Loading of DWARF info completed, but no binary functions have been retrieved.");
        }
        if shared_starts != 0 {
            diagnostics.warn(format!("Found {shared_starts} start addresses with multiple symbols"));
        }
        owned
    }

    fn add_symbols(
        &mut self,
        ranges: Vec<FunctionRange>,
        image: &Image,
        diagnostics: &mut Diagnostics,
    ) -> Vec<FunctionRange> {
        let mut ranges: BTreeMap<_, _> = ranges.into_iter().map(|range| (range.start, range)).collect();
        for symbol in image.symbols.all().iter().filter(|symbol| symbol.is_function && symbol.size != 0) {
            let stem = suffixes::stem(image.symbols.name(symbol));
            let start = symbol.address;
            let end = start.plus(symbol.size);
            let nearest = ranges.range(..=start).next_back().map(|(_, &range)| range);
            let Some(known) = nearest.filter(|range| start < range.end) else {
                let range = self.add_range(Name::new(stem), start..end);
                self.functions[range.function.0 as usize].recovered = true;
                ranges.entry(start).or_insert(range);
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
        ranges.into_values().collect()
    }

    /// Marks the ranges that are entered by calls, as opposed to the parts that their function jumps to.
    fn mark_entries(
        &self,
        ranges: &mut [FunctionRange],
        image: &Image,
        rules: CollectRules,
        diagnostics: &mut Diagnostics,
    ) {
        let entered_range = |symbol: &Symbol| {
            let index = ranges.partition_point(|range| range.start <= symbol.address).checked_sub(1)?;
            let function = &self.functions[ranges[index].function.0 as usize];
            let name = image.symbols.name(symbol);
            let is_entry = function.ranges.len() == 1
                || function.recovered
                || (rules.copies_are_entries && !suffixes::is_cold_part(name))
                || (rules.coroutine_parts_are_entries && suffixes::coroutine_of(name).is_some())
                || suffixes::canonical(name) == function.name.as_bytes();
            (symbol.address < ranges[index].end && is_entry).then_some(index)
        };
        let entered: Vec<_> = image.symbols.par_in_code().filter_map(entered_range).collect();
        let mut has_entry = vec![false; self.functions.len()];
        for index in entered {
            ranges[index].is_entry = true;
            has_entry[ranges[index].function.0 as usize] = true;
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
