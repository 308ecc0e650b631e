//! The state that a look-ahead advances. `execute` and `rare` give it its instructions.

use super::location::Location;
use super::registers::Registers;
use crate::ids::Address;
use crate::lookahead::{Allowance, Branch, Memory, Width};

pub struct Machine<'a> {
    pub registers: &'a mut Registers,
    pub memory: Memory<'a>,
    pub branches: Vec<Branch>,
    /// The instructions of all blocks that were begun.
    pub instructions: u32,
    /// The work of string instructions, beyond the one instruction that each is.
    pub string_work: u32,
    #[cfg(test)]
    pub completed: u32,
}

impl<'a> Machine<'a> {
    pub fn new(registers: &'a mut Registers, memory: Memory<'a>, branches: Vec<Branch>) -> Self {
        Self {
            registers,
            memory,
            branches,
            instructions: 0,
            string_work: 0,
            #[cfg(test)]
            completed: 0,
        }
    }

    /// How much of the allowance has been used.
    pub fn work(&self, allowance: Allowance) -> u32 {
        self.instructions + self.string_work + self.memory.pages_copied() * allowance.work_per_page
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn sum(&self, location: &Location) -> u64 {
        let scaled = self.registers.get(location.index).wrapping_mul(location.scale.into());
        self.registers.get(location.base).wrapping_add(scaled).wrapping_add(location.displacement)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn offset(&self, location: &Location) -> u64 {
        let sum = self.sum(location);
        if location.short { sum & Width::Dword.mask() } else { sum }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn address(&self, location: &Location) -> Address {
        Address(self.registers.get(location.segment)).plus(self.offset(location))
    }
}
