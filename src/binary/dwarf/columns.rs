//! The columns of the line tables. Converting has no use for them, so `lines` leaves them out.

use rayon::prelude::*;

use super::debug_info::DebugInfo;
use super::units::{Unit, UnitId};
use crate::base::{Address, Result};

/// From this address on, the code is at this column. The column is `None` for code that has no line.
pub(crate) type ColumnRow = (Address, Option<u16>);

impl DebugInfo {
    /// The rows of all units, sorted. Several may have one address.
    pub fn columns(&self) -> Result<Vec<ColumnRow>> {
        let units = self.units()?;
        let read = |&id: &UnitId| self.visit(&units, id, |unit| Ok(rows_of(unit)?));
        let tables = units.ids().par_iter().with_max_len(1).map(read).collect::<Result<Vec<_>>>()?;
        let mut rows: Vec<_> = tables.into_iter().flatten().flatten().collect();
        rows.par_sort_by_key(|&(address, _)| address);
        Ok(rows)
    }
}

fn rows_of(unit: &Unit) -> gimli::Result<Vec<ColumnRow>> {
    let Some(program) = unit.parsed.line_program.clone() else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    let mut rows = program.rows();
    // The linker moves discarded code to address 0, from where it may overlap live code.
    let mut is_discarded = None;
    while let Some((_, row)) = rows.next_row()? {
        if row.end_sequence() {
            is_discarded = None;
        } else if !*is_discarded.get_or_insert(row.address() == 0) {
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get() as u16,
            };
            found.push((Address(row.address()), row.line().map(|_| column)));
        }
    }
    Ok(found)
}
