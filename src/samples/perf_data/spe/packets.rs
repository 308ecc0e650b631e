//! SPE's packets. Each is a header byte and a payload whose size that gives, and some of them make a record:
//!
//! ```text
//! b0 a4 11 40 00 00 00 00 80     the instruction's address, 0x4011a4, not in the secure state
//! 4a 01                          it is a branch, and conditional
//! 52 02 00                       it retired, and the event "not taken" is clear
//! b1 30 11 40 00 00 00 00 80     its target, 0x401130
//! 71 39 30 00 00 00 00 00 00     the timer's count, which ends the record
//! ```

use crate::base::{Pid, RuntimeAddress};
use crate::samples::Branch;
use crate::samples::single_branch::fall_through;

const PADDING: u8 = 0x00;
const END: u8 = 0x01;
const TIMESTAMP: u8 = 0x71;
const BRANCH_OPERATION: u8 = 0x4a;

/// The indexes of address packets.
const INSTRUCTION: u8 = 0;
const TARGET: u8 = 1;
const PREVIOUS_TARGET: u8 = 4;

/// A bit of a branch operation.
const CONDITIONAL: u64 = 1;
/// Bits of the events.
const RETIRED: u64 = 1 << 1;
const NOT_TAKEN: u64 = 1 << 6;
const MISPREDICTED: u64 = 1 << 7;

/// What the processor wrote about one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Record {
    instruction: Option<RuntimeAddress>,
    target: Option<RuntimeAddress>,
    /// Where the last taken branch before it led. Few processors give this.
    pub previous_target: Option<RuntimeAddress>,
    /// This is present if it is a branch.
    branch_kind: Option<u64>,
    events: u64,
    pub thread: Option<Pid>,
    pub timer_count: Option<u64>,
}

/// A record that is cut short, or has a packet of no known kind.
#[derive(Debug, PartialEq)]
pub(super) struct Damaged;

impl Record {
    pub fn is_retired_branch(&self) -> bool {
        self.branch_kind.is_some() && self.events & RETIRED != 0
    }

    pub fn is_mispredicted(&self) -> bool {
        self.events & MISPREDICTED != 0
    }

    /// Some processors say "not taken" of branches that have no condition, and are not to be believed.
    pub fn branch(&self) -> Result<Branch, Damaged> {
        let source = self.instruction.ok_or(Damaged)?;
        let is_conditional = self.branch_kind.is_some_and(|kind| kind & CONDITIONAL != 0);
        if is_conditional && self.events & NOT_TAKEN != 0 {
            return Ok(fall_through(source));
        }
        Ok(Branch { source, target: self.target.ok_or(Damaged)? })
    }

    fn set_address(&mut self, index: u8, payload: u64) {
        match index {
            INSTRUCTION => self.instruction = Some(code_address(payload)),
            TARGET => self.target = Some(code_address(payload)),
            PREVIOUS_TARGET => self.previous_target = Some(code_address(payload)).filter(|address| address.0 != 0),
            _ => {}
        }
    }
}

/// The top byte holds the exception level and the security state. A kernel's address has all ones there.
fn code_address(payload: u64) -> RuntimeAddress {
    const TOP_BYTE: u64 = 0xff << 56;
    let is_non_secure = payload >> 63 != 0;
    let is_kernel = is_non_secure && matches!(payload >> 61 & 3, 1 | 2);
    RuntimeAddress(if is_kernel { payload | TOP_BYTE } else { payload & !TOP_BYTE })
}

/// Iterates over the records of a buffer.
pub(super) struct Records<'a> {
    rest: &'a [u8],
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The number of bytes after the last record that was read.
    pub fn bytes_left(&self) -> usize {
        self.rest.len()
    }

    #[inline(always)]
    fn payload(&mut self, header: u8) -> Result<u64, Damaged> {
        let bytes = 1 << (header >> 4 & 3);
        let word = match self.rest.first_chunk() {
            Some(&word) => u64::from_le_bytes(word),
            None => self.rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let rest = self.rest.get(bytes..);
        self.rest = rest.unwrap_or_default();
        rest.map(|_| word & (u64::MAX >> (64 - 8 * bytes))).ok_or(Damaged)
    }

    /// After a packet of no known kind this looks on, byte by byte, for the record's end.
    #[inline(always)]
    fn record(&mut self) -> Result<Record, Damaged> {
        let mut record = Record::default();
        let mut outcome = Ok(());
        // A prefix gives the next packet's index two more bits.
        let mut high_index = 0;
        loop {
            let &header = self.rest.split_off_first().ok_or(Damaged)?;
            let index = std::mem::take(&mut high_index) << 3 | header & 7;
            match header {
                PADDING => {}
                END => return outcome.map(|()| record),
                TIMESTAMP => {
                    record.timer_count = Some(self.payload(header)?);
                    return outcome.map(|()| record);
                }
                0x20..=0x23 => high_index = header & 3,
                0xb0..=0xb7 => record.set_address(index, self.payload(header)?),
                0x64 | 0x65 => record.thread = Some(Pid(self.payload(header)? as u32)),
                BRANCH_OPERATION => record.branch_kind = Some(self.payload(header)?),
                0x42 | 0x52 | 0x62 | 0x72 => record.events = self.payload(header)?,
                // These are latencies, other operations and the sources of data.
                0x98..=0x9f | 0x48 | 0x49 | 0x43 | 0x53 | 0x63 | 0x73 => drop(self.payload(header)?),
                _ => outcome = Err(Damaged),
            }
        }
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record, Damaged>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let start = self.rest.iter().position(|&byte| byte != PADDING && byte != END);
        self.rest = &self.rest[start.unwrap_or(self.rest.len())..];
        start.map(|_| self.record())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &[u8] =
        b"\xb0\xa4\x11\x40\0\0\0\0\x80\x4a\x01\x52\x02\0\xb1\x30\x11\x40\0\0\0\0\x80\x71\x39\x30\0\0\0\0\0\0";

    fn branches(bytes: &[u8]) -> Vec<Result<(u64, u64), Damaged>> {
        let ends = |branch: Branch| (branch.source.0, branch.target.0);
        Records::new(bytes).map(|record| record?.branch().map(ends)).collect()
    }

    fn with(at: usize, byte: u8, bytes: &[u8]) -> Vec<u8> {
        [&bytes[..at], &[byte], &bytes[at + 1..]].concat()
    }

    #[test]
    fn the_example_is_a_taken_branch() {
        let record = Records::new(EXAMPLE).next().unwrap().unwrap();
        assert!(record.is_retired_branch() && !record.is_mispredicted());
        assert_eq!(record.timer_count, Some(12345));
        assert_eq!(branches(&[&[0; 5], EXAMPLE, &[0; 3], EXAMPLE].concat()), [const { Ok((0x4011a4, 0x401130)) }; 2]);
    }

    #[test]
    fn only_a_conditional_branch_can_be_not_taken() {
        let not_taken = with(12, 0x42, EXAMPLE);
        assert_eq!(branches(&not_taken), [Ok((0x4011a4, 0x4011a8))]);
        // This is an indirect return, as newer cores mark it.
        assert_eq!(branches(&with(10, 0x12, &not_taken)), [Ok((0x4011a4, 0x401130))]);
    }

    #[test]
    fn a_kernels_address_gets_its_top_byte_back() {
        for (top_byte, expected) in [(0xa0, 0xff), (0xc0, 0xff), (0x20, 0), (0x80, 0)] {
            assert_eq!(branches(&with(8, top_byte, EXAMPLE)), [Ok((expected << 56 | 0x4011a4, 0x401130))]);
        }
    }

    #[test]
    fn an_extended_index_is_no_address_of_code() {
        let extended = [&EXAMPLE[..23], b"\x21\xb0\x01\x02\x03\x04\x05\x06\x07\x08\x20\0\x01"].concat();
        assert_eq!(branches(&extended), [Ok((0x4011a4, 0x401130))]);
    }

    #[test]
    fn damage_costs_one_record() {
        assert_eq!(branches(&[&[0xee], EXAMPLE, EXAMPLE].concat()), [Err(Damaged), Ok((0x4011a4, 0x401130))]);
        for length in 1..EXAMPLE.len() {
            assert_eq!(branches(&[EXAMPLE, &EXAMPLE[..length]].concat()), [Ok((0x4011a4, 0x401130)), Err(Damaged)]);
        }
    }
}
