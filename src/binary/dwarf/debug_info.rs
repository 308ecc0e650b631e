//! The debug information of one binary: indexing it, and visiting its units.
//!
//! A unit that turns out to be damaged is set aside, whenever that is, and the others are used.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gimli::SectionId;
use rayon::prelude::*;

use super::pool::PooledNames;
use super::salvage;
use super::sections::Sections;
use super::skim::{self, Definition, Skimmed, Subprogram};
use super::split::{self, Failure, SplitFiles};
use super::unit_map::{self, UnitMap};
use super::units::{Unit, UnitId, Units};
use super::unpacking::{self, EarlyResults};
use crate::account::Loss;
use crate::base::parallel::map_largest_first;
use crate::base::{Address, Diagnostics, Result};
use crate::binary::image::Image;
use crate::binary::object_file::ObjectFile;
use crate::binary::options::BinaryOptions;

/// Unless details are wanted, only this many unreadable units get a warning each.
const MAX_NAMED_UNITS: usize = 3;

/// Each unit that is being read has its pages resident, and its line table in memory. So memory would grow with the threads.
pub(super) const UNITS_AT_ONCE: usize = 16;

pub(crate) struct DebugInfo {
    file: ObjectFile,
    pub(super) sections: Sections,
    supplement: Option<Sections>,
    pub(super) split_files: SplitFiles,
    /// The code of the units that could be skimmed.
    pub(super) unit_map: UnitMap,
    /// The code of the others, as far as that can be told.
    unreadable_code: UnitMap,
    indexed: Vec<IndexedUnit>,
    /// For each unit, the first damage that was met in it.
    damage: Vec<OnceLock<Damage>>,
    any_is_damaged: AtomicBool,
    pub(super) finds_lambdas: bool,
}

struct IndexedUnit {
    /// A skeleton has those of its split unit if that was found.
    subprograms: Vec<Subprogram>,
    /// Why code that the unit covers can be outside all of its functions.
    cause_of_gaps: Loss,
}

struct Damage {
    unit_offset: usize,
    why: String,
}

/// What skimming one unit found.
#[derive(Default)]
struct SkimmedUnit {
    ranges: Vec<Range<Address>>,
    line_table_offset: Option<usize>,
    own: Skimmed,
    split: Option<Skimmed>,
    missing_split_file: Option<PathBuf>,
    is_assembly: bool,
}

impl SkimmedUnit {
    fn of(unit: &Unit, split_files: &SplitFiles, lowest: Address) -> Result<Self, Failure> {
        let own = skim::skim(unit, lowest)?;
        let split = split_files.visit(unit, |split| skim::skim(split, lowest))?;
        Ok(Self {
            ranges: unit.ranges()?,
            line_table_offset: unit.line_table().map(|header| header.offset().0),
            missing_split_file: if split.is_none() { split::file_name(unit) } else { None },
            is_assembly: unit.root()?.is_assembly,
            own,
            split,
        })
    }

    fn into_indexed(self, others_are_damaged: bool) -> IndexedUnit {
        let functions = self.split.unwrap_or(self.own);
        let cause_of_gaps = if functions.has_nameless && others_are_damaged {
            Loss::UnreadableUnit
        } else if self.missing_split_file.is_some() {
            Loss::MissingSplitFile
        } else if self.is_assembly {
            Loss::Assembly
        } else if functions.has_declared_lines {
            // The unit describes its functions in full, so this is inline assembly or a `nodebug` function.
            Loss::NoDebugInfo
        } else {
            Loss::LineTablesOnly
        };
        IndexedUnit { subprograms: functions.subprograms, cause_of_gaps }
    }
}

impl DebugInfo {
    /// Also returns every function's ranges: those of ordinary units in order, then those of split units.
    pub fn index(
        image: &Image,
        supplement: Option<ObjectFile>,
        options: &BinaryOptions,
        diagnostics: &mut Diagnostics,
    ) -> Result<(Self, Vec<Definition>)> {
        let split_files = SplitFiles::find(image, options)?;
        let lowest = image.layout.preferred_base;
        let (sections, mut skimmed_early) = match supplement {
            // `dwz` leaves hardly a unit that can be read alone.
            Some(_) => (Sections::load(&image.debug_file)?, EarlyResults::default()),
            None => {
                unpacking::load_and_work(&image.debug_file, |unit| SkimmedUnit::of(unit, &split_files, lowest).ok())?
            }
        };
        let mut info = Self {
            file: image.debug_file.clone(),
            sections,
            supplement: supplement.as_ref().map(Sections::load).transpose()?,
            split_files,
            unit_map: UnitMap::default(),
            unreadable_code: UnitMap::default(),
            indexed: Vec::new(),
            damage: Vec::new(),
            any_is_damaged: AtomicBool::new(false),
            finds_lambdas: options.compilers_names,
        };
        let units = Units::with_supplement(&info.sections, info.supplement.as_ref());
        info.damage = units.ids().iter().map(|_| OnceLock::new()).collect();
        let with_early_result = |id| (id, units.extent(id).and_then(|extent| skimmed_early.remove(&extent)));
        let skim = |(id, early_result)| match early_result {
            Some(skimmed) => Ok(Some(skimmed)),
            None => info.visit(&units, id, |unit| SkimmedUnit::of(unit, &info.split_files, lowest)),
        };
        let tasks = units.ids().into_iter().map(with_early_result).collect();
        let skimmed = map_largest_first(tasks, UNITS_AT_ONCE, |&(id, _)| units.bytes(id).len(), skim);
        let skimmed = skimmed.into_iter().collect::<Result<Vec<_>>>()?;
        let mut skimmed: Vec<_> = skimmed.into_iter().map(Option::unwrap_or_default).collect();
        let (unit_map, unreadable_code) = info.map_code(&units, &mut skimmed);
        drop(units);
        info.sections.release_all();
        let definitions = take_definitions(&mut skimmed, &info.sections);

        warn_of_missing(skimmed.iter().filter_map(|unit| unit.missing_split_file.as_ref()), diagnostics);
        let any_is_damaged = info.any_is_damaged.load(Relaxed);
        let indexed = skimmed.into_iter().map(|unit| unit.into_indexed(any_is_damaged)).collect();
        Ok((Self { unit_map, unreadable_code, indexed, ..info }, definitions))
    }

    /// Maps the code of the sound units, and then that of the unreadable ones. A unit's ranges are those in
    /// `.debug_aranges`, or else its own.
    fn map_code(&self, units: &Units, skimmed: &mut [SkimmedUnit]) -> (UnitMap, UnitMap) {
        let mut claims = unit_map::address_table(units);
        let (unreadable, sound): (Vec<_>, Vec<_>) = units.ids().into_iter().partition(|&id| self.is_damaged(id));
        let sound_line_tables = skimmed.iter().filter_map(|unit| unit.line_table_offset);
        let unreadable_code = salvage::code_of(units, &unreadable, &claims, sound_line_tables);
        claims.retain(|&id, _| !self.is_damaged(id));
        for id in sound {
            claims.entry(id).or_insert(std::mem::take(&mut skimmed[id.index()].ranges));
        }
        (UnitMap::new(&claims), unreadable_code)
    }

    /// Says why the instruction at `address` has no source position.
    pub fn why_undescribed(&self, address: Address) -> Loss {
        match self.unit_map.unit_at(address) {
            Some(unit) if self.is_damaged(unit) => Loss::UnreadableUnit,
            Some(unit) => self.indexed[unit.index()].cause_of_gaps,
            None if self.unreadable_code.unit_at(address).is_some() => Loss::UnreadableUnit,
            None => Loss::NoDebugInfo,
        }
    }

    /// Whether the unit that was indexed for `address` has been found damaged since.
    #[inline]
    pub fn is_damaged_at(&self, address: Address) -> bool {
        self.any_is_damaged.load(Relaxed) && self.unit_map.unit_at(address).is_some_and(|unit| self.is_damaged(unit))
    }

    /// Warns of the units that have been found damaged so far.
    pub fn warn_of_damage(&self, diagnostics: &mut Diagnostics) {
        let path = self.file.path.display();
        let mut damaged = self.damage.iter().filter_map(OnceLock::get);
        let most_named = if diagnostics.detailed { usize::MAX } else { MAX_NAMED_UNITS };
        for Damage { unit_offset, why } in damaged.by_ref().take(most_named) {
            diagnostics.warn(format!(
                "{path}: the debug information is damaged in the unit at {unit_offset:#x} ({why}), which is left out; \
                 rebuild or copy it again"
            ));
        }
        let others = damaged.count();
        if others != 0 {
            diagnostics.warn(format!("{path}: the debug information is damaged in {others} more of its units"));
        }
    }

    /// Fails if any file that the debug information is in has changed since it was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        let mut all_sections = [&self.sections].into_iter().chain(&self.supplement).chain(self.split_files.package());
        all_sections.try_for_each(|sections| sections.file.check_unchanged())
    }

    /// The units are listed anew each time, and have to be those that were indexed.
    pub(super) fn units(&self) -> Result<Units<'_>> {
        let units = Units::with_supplement(&self.sections, self.supplement.as_ref());
        if units.len() == self.damage.len() { Ok(units) } else { Err(self.file.changed()) }
    }

    /// Runs `work` on a unit, whose pages are given back afterwards. `None` if the unit is damaged.
    pub(super) fn visit<T>(
        &self,
        units: &Units,
        id: UnitId,
        work: impl FnOnce(&Unit) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        if self.is_damaged(id) {
            return Ok(None);
        }
        let result = units.open(id).map_err(Failure::from).and_then(|unit| {
            let result = work(&unit);
            if let Some(lines) = unit.line_table() {
                self.sections.release(SectionId::DebugLine, lines.raw_program_buf().slice());
            }
            result
        });
        self.sections.release(SectionId::DebugInfo, units.bytes(id));
        match result {
            Ok(done) => Ok(Some(done)),
            Err(Failure::Damage(why)) => {
                self.damage[id.index()].get_or_init(|| Damage { unit_offset: units.offset(id), why });
                self.any_is_damaged.store(true, Relaxed);
                Ok(None)
            }
            Err(Failure::Fatal(error)) => Err(error),
        }
    }

    /// Like [`Self::visit`]. `work` is given the unit, and then the one with its entries: its split unit, or itself again.
    pub(super) fn visit_entries<T>(
        &self,
        units: &Units,
        id: UnitId,
        work: impl Fn(&Unit, &Unit) -> gimli::Result<T>,
    ) -> Result<Option<T>> {
        self.visit(units, id, |unit| match self.split_files.visit(unit, |split| work(unit, split))? {
            Some(in_split_unit) => Ok(in_split_unit),
            None => Ok(work(unit, unit)?),
        })
    }

    pub(super) fn subprograms(&self, id: UnitId) -> &[Subprogram] {
        &self.indexed[id.index()].subprograms
    }

    pub(super) fn is_assembly(&self, id: UnitId) -> bool {
        self.indexed[id.index()].cause_of_gaps == Loss::Assembly
    }

    pub(super) fn unit_at(&self, address: Address) -> Option<UnitId> {
        self.unit_map.unit_at(address)
    }

    fn is_damaged(&self, id: UnitId) -> bool {
        self.damage[id.index()].get().is_some()
    }
}

/// Gives the named functions of the ordinary units in order, then those of the split units.
fn take_definitions(skimmed: &mut [SkimmedUnit], sections: &Sections) -> Vec<Definition> {
    let pending = skimmed.par_iter().flat_map_iter(|unit| &unit.own.definitions);
    let names = PooledNames::read(sections, pending.map(|definition| &definition.name));
    let mut definitions = Vec::new();
    for unit in skimmed.iter_mut() {
        unit.own.take_definitions(&names, &mut definitions);
    }
    for split in skimmed.iter_mut().filter_map(|unit| unit.split.as_mut()) {
        split.take_definitions(&names, &mut definitions);
    }
    definitions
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
