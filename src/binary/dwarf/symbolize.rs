//! Finds the source positions of addresses: first unit by unit, and then the names of all their scopes at once.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::debug_info::{DebugInfo, UNITS_AT_ONCE};
use super::naming::NamedScopes;
use super::pool::{PendingName, PooledNames};
use super::scopes::{self, UnitStacks};
use super::units::{Unit, UnitId, Units};
use crate::base::Result;
use crate::base::parallel::map_largest_first;
use crate::binary::scope::{Located, Scope};

/// The positions in `runs` refer to `scopes`.
struct SymbolizedUnit<'l> {
    scopes: Vec<Scope<PendingName>>,
    runs: Vec<&'l mut [Located]>,
}

impl DebugInfo {
    /// Fills in the positions of `located`, which is sorted, and returns the scopes that they refer to.
    pub fn symbolize(&self, located: &mut [Located]) -> Result<Vec<Scope>> {
        let units = self.units()?;
        let groups = self.unit_map.group(located);
        let symbolize = |(id, runs)| self.symbolize_unit(&units, id, runs);
        let symbolized = map_largest_first(groups, UNITS_AT_ONCE, |(id, _)| units.bytes(*id).len(), symbolize);
        self.sections.release_all();
        let symbolized = symbolized.into_iter().collect::<Result<Vec<_>>>()?;

        let pending = symbolized.par_iter().flat_map_iter(|unit| &unit.scopes);
        let names = PooledNames::read(&self.sections, pending.map(|scope| &scope.name));
        let all_scopes = Mutex::new(Vec::with_capacity(symbolized.iter().map(|unit| unit.scopes.len()).sum()));
        symbolized.into_par_iter().with_max_len(1).for_each(|SymbolizedUnit { scopes, runs }| {
            let named = NamedScopes::of(scopes, &names);
            let renumber = named.append_to(&mut all_scopes.lock().unwrap_or_else(PoisonError::into_inner));
            for located in runs.into_iter().flatten() {
                located.position = located.position.and_then(&renumber);
            }
        });
        self.sections.release_all();
        Ok(all_scopes.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// A damaged unit gives no scopes, and leaves `runs` without positions.
    fn symbolize_unit<'l>(
        &self,
        units: &Units,
        id: UnitId,
        mut runs: Vec<&'l mut [Located]>,
    ) -> Result<SymbolizedUnit<'l>> {
        let addresses: Vec<_> = runs.iter().flat_map(|run| run.iter().map(|it| it.address)).collect();
        let resolve = |unit: &Unit, entries: &Unit| {
            scopes::resolve(unit, entries, self.subprograms(id), &addresses, self.finds_lambdas)
        };
        let UnitStacks { scopes, positions } = self.visit_entries(units, id, resolve)?.unwrap_or_default();
        for (located, position) in runs.iter_mut().flat_map(|run| run.iter_mut()).zip(positions) {
            located.position = position;
        }
        Ok(SymbolizedUnit { scopes, runs })
    }
}
