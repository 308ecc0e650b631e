//! Functions that the linker has folded into one, because their code is the same.
//!
//! All their symbols are at one address. Each still has its own entry in the debug information, which an alias has not.

use std::collections::BTreeMap;
use std::ops::Range;

use super::dwarf::Twin;
use super::functions::FunctionId;
use super::indexed::Binary;
use super::suffixes;
use crate::base::{Address, HashMap, Name, Result};

pub(crate) struct Fold {
    pub code: Range<Address>,
    /// There are at least two, sorted by name.
    pub twins: Vec<Twin>,
}

impl Binary {
    /// The folds among these functions, in the order of their addresses.
    pub fn folds(&self, functions: &[FunctionId]) -> Result<Vec<Fold>> {
        let suspects = self.functions_with_several_names(functions);
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let mut code_by_name = HashMap::<&[u8], Vec<Range<Address>>>::default();
        for (code, names) in &suspects {
            names.iter().for_each(|&name| code_by_name.entry(name).or_default().push(code.clone()));
        }
        let mut twins = self.unless_changed(self.debug_info.twins(&code_by_name, self.image.layout.preferred_base))?;
        twins.sort_by(|one, other| (one.code.start, &one.name).cmp(&(other.code.start, &other.name)));
        twins.dedup_by(|one, kept| one.code == kept.code && one.name == kept.name);
        let same_code = twins.chunk_by(|one, next| one.code == next.code).filter(|twins| twins.len() > 1);
        Ok(same_code.map(|twins| Fold { code: twins[0].code.clone(), twins: twins.to_vec() }).collect())
    }

    /// The code of those of the functions that may be folds, with its symbols. This takes far less than [`Self::folds`].
    pub fn functions_with_several_names(&self, functions: &[FunctionId]) -> Vec<(Range<Address>, Vec<&[u8]>)> {
        let mut by_start: BTreeMap<_, _> =
            self.functions.ranges_of(functions).map(|code| (code.start, (code, Vec::new()))).collect();
        let symbols = &self.image.symbols;
        for symbol in symbols.in_code().filter(|symbol| symbol.is_function) {
            if let Some((_, names)) = by_start.get_mut(&symbol.address) {
                names.push(suffixes::original(symbols.name(symbol)));
            }
        }
        let has_several = |names: &[&[u8]]| names.iter().any(|name| !are_variants(name, names[0]));
        by_start.into_values().filter(|(_, names)| has_several(names)).collect()
    }

    /// The functions that these call instructions name in the source, as far as the debug information says.
    pub fn callees_in_source(&self, calls: &[Address]) -> Result<HashMap<Address, Name>> {
        let code = &self.image.code;
        let mut calls: Vec<_> =
            calls.iter().map(|&call| call..call.plus(code.size(code.locate(call)).into())).collect();
        calls.sort_by_key(|call| call.start);
        self.unless_changed(self.debug_info.callees_in_source(&calls))
    }
}

/// Whether two symbols are equal, or are one constructor or destructor, as `_ZN1AC1Ev` and `_ZN1AC2Ev` are.
fn are_variants(one: &[u8], other: &[u8]) -> bool {
    let same = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    match (&one[..same], &one[same..], &other[same..]) {
        (_, [], []) => true,
        ([b'_', b'Z', .., b'C' | b'D'], [b'0'..=b'5', rest @ ..], [b'0'..=b'5', other_rest @ ..]) => rest == other_rest,
        _ => false,
    }
}
