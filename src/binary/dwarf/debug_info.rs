//! The debug information of one binary: indexing it, and symbolizing with it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::scopes;
use super::sections::Sections;
use super::skim::{self, Definition, Subprogram};
use super::split::{self, Failure, SplitFiles};
use super::unit_map::UnitMap;
use super::units::{Unit, UnitId, Units};
use crate::account::Loss;
use crate::base::parallel::map_largest_first;
use crate::base::{Address, Diagnostics, Error, Result};
use crate::binary::debug_file;
use crate::binary::image::Image;
use crate::binary::options::BinaryOptions;
use crate::binary::scope::{Located, Position, Scope, ScopeId};

pub(crate) struct DebugInfo {
    path: PathBuf,
    sections: Sections,
    supplement: Option<Sections>,
    pub(super) split_files: SplitFiles,
    unit_map: UnitMap,
    /// The functions of each unit. A skeleton has those of its split unit if that was found.
    subprograms: Vec<Vec<Subprogram>>,
    /// For each unit, whether it is a skeleton whose split unit was not found.
    lacks_split_unit: Vec<bool>,
}

/// What skimming one unit found.
#[derive(Default)]
struct SkimmedUnit {
    ranges: Vec<Range<Address>>,
    subprograms: Vec<Subprogram>,
    definitions: Vec<Definition>,
    split_definitions: Vec<Definition>,
    missing_split_file: Option<PathBuf>,
}

impl DebugInfo {
    /// Also returns every function's ranges: those of ordinary units in order, then those of split units.
    pub fn index(
        image: &Image,
        options: &BinaryOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Self, Vec<Definition>)> {
        let supplement = debug_file::find_supplement(&image.debug_file, options)?;
        let mut info = Self {
            path: image.debug_file.path.clone(),
            sections: Sections::load(&image.debug_file)?,
            supplement: supplement.as_ref().map(Sections::load).transpose()?,
            split_files: SplitFiles::find(image, options)?,
            unit_map: UnitMap::default(),
            subprograms: Vec::new(),
            lacks_split_unit: Vec::new(),
        };
        let units = info.units()?;
        let skim = |id| info.visit(&units, id, |unit| info.skim(unit, image.layout.preferred_base));
        let skimmed = map_largest_first(units.ids(), |&id| units.bytes(id).len(), skim);
        let mut skimmed = skimmed.into_iter().collect::<Result<Vec<_>>>()?;
        let unit_map = UnitMap::new(&units, skimmed.iter().map(|unit| unit.ranges.as_slice()));
        drop(units);
        info.sections.release_all();

        warn_of_missing(skimmed.iter().filter_map(|unit| unit.missing_split_file.as_ref()), diagnostics);
        let mut definitions: Vec<_> = skimmed.iter_mut().flat_map(|unit| unit.definitions.drain(..)).collect();
        definitions.extend(skimmed.iter_mut().flat_map(|unit| unit.split_definitions.drain(..)));
        info.unit_map = unit_map;
        info.lacks_split_unit = skimmed.iter().map(|unit| unit.missing_split_file.is_some()).collect();
        info.subprograms = skimmed.into_iter().map(|unit| unit.subprograms).collect();
        Ok((info, definitions))
    }

    /// Fills in the positions of `located`, which is sorted, and returns the scopes that they refer to.
    pub fn symbolize(&self, located: &mut [Located]) -> Result<Vec<Scope>> {
        let units = self.units()?;
        let all_scopes = Mutex::new(Vec::new());
        let symbolize = |(id, runs): (UnitId, Vec<&mut [Located]>)| {
            let addresses: Vec<_> = runs.iter().flat_map(|run| run.iter().map(|it| it.address)).collect();
            let (scopes, positions) = self.visit(&units, id, |unit| {
                let resolve =
                    |entries: &Unit| scopes::resolve(unit, entries, &self.subprograms[id.index()], &addresses);
                match self.split_files.visit(unit, resolve)? {
                    Some(in_split_unit) => Ok(in_split_unit),
                    None => Ok(resolve(unit)?),
                }
            })?;
            let mut all_scopes = all_scopes.lock().unwrap_or_else(PoisonError::into_inner);
            let first = all_scopes.len();
            let renumber = |local: Position| Position { scope: ScopeId::new(first + local.scope.index()), ..local };
            all_scopes.extend(scopes.into_iter().map(|scope| Scope { caller: scope.caller.map(renumber), ..scope }));
            drop(all_scopes);
            runs.into_iter()
                .flatten()
                .zip(positions)
                .for_each(|(located, position)| located.position = position.map(renumber));
            Ok(())
        };
        let results = map_largest_first(self.unit_map.group(located), |(id, _)| units.bytes(*id).len(), symbolize);
        self.sections.release_all();
        results.into_iter().collect::<Result<()>>()?;
        Ok(all_scopes.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Says why the instruction at `address` has no source position.
    pub fn why_undescribed(&self, address: Address) -> Loss {
        match self.unit_map.unit_at(address) {
            None => Loss::NoDebugInfo,
            Some(unit) if self.lacks_split_unit[unit.index()] => Loss::MissingSplitFile,
            Some(_) => Loss::LineTablesOnly,
        }
    }

    pub(super) fn units(&self) -> Result<Units<'_>> {
        let units = Units::with_supplement(self.sections.borrow(), self.supplement.as_ref().map(Sections::borrow));
        units.map_err(|error| self.damaged("the list of units", error))
    }

    /// Runs `work` on a unit, whose pages are given back afterwards.
    pub(super) fn visit<T>(
        &self,
        units: &Units,
        id: UnitId,
        work: impl FnOnce(&Unit) -> Result<T, Failure>,
    ) -> Result<T> {
        let result = units.open(id).map_err(Failure::from).and_then(|unit| work(&unit));
        self.sections.release(units.bytes(id));
        result.map_err(|failure| match failure {
            Failure::Dwarf(error) => self.damaged(&format!("the unit at {:#x}", units.offset(id)), error),
            Failure::Other(error) => error,
        })
    }

    fn skim(&self, unit: &Unit, lowest: Address) -> Result<SkimmedUnit, Failure> {
        let (subprograms, definitions) = skim::skim(unit, lowest)?;
        let mut skimmed = SkimmedUnit { ranges: unit.ranges()?, subprograms, definitions, ..SkimmedUnit::default() };
        match self.split_files.visit(unit, |split| skim::skim(split, lowest))? {
            Some(found) => (skimmed.subprograms, skimmed.split_definitions) = found,
            None => skimmed.missing_split_file = split::file_name(unit),
        }
        Ok(skimmed)
    }

    fn damaged(&self, place: &str, error: gimli::Error) -> Error {
        Error::in_file(
            &self.path,
            format!("the debug information is damaged in {place} ({error}); rebuild or copy it again"),
        )
    }
}

fn warn_of_missing<'a>(files: impl Iterator<Item = &'a PathBuf>, diagnostics: &mut Diagnostics) {
    let mut count = 0;
    for file in files {
        diagnostics.warn_in_detail(|| format!("DWO debug information for {} was not loaded.", file.display()));
        count += 1;
    }
    if count != 0 {
        diagnostics.warn(format!(
            " DWO debug information was not loaded for {count} modules. Please check the .o, .dwo or .dwp path."
        ));
    }
}
