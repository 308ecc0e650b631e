//! A unit's line table. We run the line program ourselves, because gimli's rows leave out some that LLVM keeps,
//! and because most of a large binary's symbolizing time goes here.

use std::ops::Range;

use gimli::{LineProgramHeader, Reader, constants as dw};

use super::slice::Slice;
use crate::base::Address;
use crate::base::bytes::Cursor;

#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub address: Address,
    pub line: u32,
    pub discriminator: u32,
}

struct Sequence {
    addresses: Range<Address>,
    /// Empty if no wanted address is in the sequence.
    rows: Range<usize>,
}

#[derive(Default)]
pub(super) struct LineTable {
    /// Sorted by their ends.
    sequences: Vec<Sequence>,
    rows: Vec<Row>,
}

/// Whether any of the sorted `addresses` lies in `range`.
pub(super) fn any_within(addresses: &[Address], range: &Range<Address>) -> bool {
    addresses.get(addresses.partition_point(|&address| address < range.start)).is_some_and(|&next| next < range.end)
}

impl LineTable {
    /// Reads the table, and keeps what it takes to answer for the sorted addresses `wanted`.
    pub fn read(header: &LineProgramHeader<Slice>, wanted: &[Address]) -> gimli::Result<Self> {
        let mut table = Self::default();
        let cut_short = gimli::Error::UnexpectedEof(header.raw_program_buf().offset_id());
        let unfinished_rows = table.run(header, wanted).ok_or(cut_short)?;
        table.sequences.sort_by_key(|sequence| sequence.addresses.end);
        // A last sequence without an end cannot be used, which matters only if it was needed.
        if unfinished_rows != 0 && table.rows_at(wanted).any(|row| row.is_none()) {
            return Err(cut_short);
        }
        Ok(table)
    }

    /// The code that the table describes.
    pub fn ranges(&self) -> impl Iterator<Item = Range<Address>> {
        self.sequences.iter().map(|sequence| sequence.addresses.clone())
    }

    /// Of the sequences that start at `start`, the one whose first line comes soonest after `declared_line`.
    pub fn sequence_of_function(&self, start: Address, declared_line: u32) -> &[Row] {
        let sequences = self.sequences.iter().filter(|sequence| sequence.addresses.start == start);
        let rows = sequences.map(|sequence| &self.rows[sequence.rows.clone()]);
        rows.min_by_key(|rows| rows.first().map(|first| first.line.wrapping_sub(declared_line))).unwrap_or_default()
    }

    /// The rows that have exactly this address, in their order.
    pub fn rows_exactly_at(&self, address: Address) -> &[Row] {
        let sequence = self.sequences.get(self.sequences.partition_point(|sequence| sequence.addresses.end <= address));
        let rows = sequence.map_or(&[][..], |sequence| &self.rows[sequence.rows.clone()]);
        let rows = &rows[rows.partition_point(|row| row.address < address)..];
        &rows[..rows.partition_point(|row| row.address == address)]
    }

    /// Returns the number of rows after the last whole sequence, or `None` if the program ends within an instruction.
    fn run(&mut self, header: &LineProgramHeader<Slice>, wanted: &[Address]) -> Option<usize> {
        // Linkers give discarded code one of the two highest addresses.
        let lowest_tombstone = (u64::MAX >> (64 - 8 * header.address_size())) - 1;
        let address_unit = u64::from(header.minimum_instruction_length());
        let opcode_base = header.opcode_base();
        // What each special opcode adds to the address and the line.
        let specials: [(u64, i32); 256] = std::array::from_fn(|opcode| {
            let adjusted = (opcode as u8).wrapping_sub(opcode_base);
            let lines = i32::from(header.line_base()) + i32::from(adjusted % header.line_range());
            (u64::from(adjusted / header.line_range()) * address_unit, lines)
        });
        let start = Row { line: 1, ..Row::default() };
        let mut row = start;
        let mut first_row = 0;
        let mut discarded = false;
        let mut program = Cursor::new(header.raw_program_buf().slice());
        let operand_counts = header.standard_opcode_lengths().slice();
        while let Some(opcode) = program.u8() {
            let mut advance = |bytes: u64| row.address.0 = row.address.0.wrapping_add(bytes);
            match dw::DwLns(opcode) {
                _ if opcode >= opcode_base => {
                    let (bytes, lines) = specials[usize::from(opcode)];
                    advance(bytes);
                    row.line = row.line.wrapping_add_signed(lines);
                    self.emit(&mut row);
                }
                dw::DW_LNS_copy => self.emit(&mut row),
                dw::DW_LNS_advance_pc => advance(program.uleb()?.wrapping_mul(address_unit)),
                dw::DW_LNS_const_add_pc => advance(specials[255].0),
                dw::DW_LNS_fixed_advance_pc => advance(program.u16()?.into()),
                dw::DW_LNS_advance_line => row.line = row.line.wrapping_add(program.sleb()? as u32),
                dw::DW_LNS_set_file | dw::DW_LNS_set_column => drop(program.uleb()?),
                dw::DW_LNS_negate_stmt => {}
                dw::DwLns(0) => {
                    let length = program.uleb()?;
                    let mut extended = Cursor::new(program.take(length)?);
                    match dw::DwLne(extended.u8()?) {
                        dw::DW_LNE_set_discriminator => row.discriminator = extended.uleb()? as u32,
                        dw::DW_LNE_set_address => {
                            row.address = Address(extended.u64().or_else(|| extended.u32().map(u64::from))?);
                            discarded = row.address.0 >= lowest_tombstone;
                        }
                        dw::DW_LNE_end_sequence => {
                            self.end_sequence(first_row, if discarded { Address(0) } else { row.address }, wanted);
                            row = start;
                            first_row = self.rows.len();
                        }
                        _ => {}
                    }
                }
                _ => (0..*operand_counts.get(usize::from(opcode) - 1)?).try_for_each(|_| program.uleb().map(drop))?,
            }
        }
        Some(self.rows.len() - first_row)
    }

    #[inline]
    fn emit(&mut self, row: &mut Row) {
        self.rows.push(*row);
        row.discriminator = 0;
    }

    fn end_sequence(&mut self, first_row: usize, end: Address, wanted: &[Address]) {
        let addresses = self.rows.get(first_row).map_or(end, |row| row.address)..end;
        if !any_within(wanted, &addresses) {
            self.rows.truncate(first_row);
        }
        if !addresses.is_empty() {
            self.sequences.push(Sequence { addresses, rows: first_row..self.rows.len() });
        }
    }

    /// The last row at or below each of the sorted `addresses`. As in LLVM, only the sequence that ends soonest after
    /// an address is tried.
    pub fn rows_at(&self, addresses: &[Address]) -> impl Iterator<Item = Option<Row>> {
        let mut sequences = self.sequences.iter();
        let mut end = Address(0);
        let mut later_rows: &[Row] = &[];
        let mut row = None;
        addresses.iter().map(move |&address| {
            if end <= address {
                let next = sequences.find(|sequence| address < sequence.addresses.end);
                end = next.map_or(Address(u64::MAX), |sequence| sequence.addresses.end);
                later_rows = next.map_or(&[][..], |sequence| &self.rows[sequence.rows.clone()]);
                row = None;
            }
            while let [next, rest @ ..] = later_rows
                && next.address <= address
            {
                row = Some(*next);
                later_rows = rest;
            }
            row
        })
    }
}
