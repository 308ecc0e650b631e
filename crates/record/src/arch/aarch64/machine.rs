//! The state that a look-ahead advances, and the choice among the groups of instructions.

use super::after;
use super::native::Routines;
use super::registers::{Registers, Scalable};
use super::unmodelled::Unmodelled;
use super::word::Word;
use crate::ids::Address;
use crate::lookahead::{Branch, End, Memory, Width};

pub struct Machine<'a> {
    pub registers: &'a mut Registers,
    pub memory: Memory<'a>,
    pub branches: &'a mut Vec<Branch>,
    pub routines: &'a mut Routines,
    /// The instructions that were completed.
    pub instructions: u32,
    /// The address of the last exclusive load. A stop clears the processor's own mark, so a look-ahead starts with none.
    pub exclusive: Option<Address>,
    pub scalable: Scalable,
}

impl Machine<'_> {
    pub fn run(&mut self, instructions: u32) -> Result<(), End> {
        for _ in 0..instructions {
            let word = Word(self.memory.load(self.registers.pc, Width::Dword)? as u32);
            self.registers.pc = self.execute(word)?.unwrap_or(after(self.registers.pc));
            self.instructions += 1;
        }
        Ok(())
    }

    /// Does all but move the program counter. Returns the target of the branch that it takes, if any.
    #[inline(always)]
    fn execute(&mut self, word: Word) -> Result<Option<Address>, End> {
        match word.bits(28, 25) {
            0b1010 | 0b1011 => return self.control(word),
            0b1000 | 0b1001 => self.compute_with_immediate(word)?,
            0b0101 | 0b1101 => self.compute_with_registers(word)?,
            0b0100 | 0b0110 | 0b1100 | 0b1110 => self.load_or_store(word)?,
            0b0111 | 0b1111 => self.routines.run(word, self.registers)?,
            0b0010 => self.scalable(word)?,
            0b0000 if word.has(31) => return Err(Unmodelled::Sme.into()),
            _ => return Err(Unmodelled::Unknown.into()),
        }
        Ok(None)
    }
}

/// Linux has the processor ignore a pointer's top byte, which programs use for tags.
#[inline(always)]
pub fn untagged(pointer: u64) -> Address {
    Address(pointer << 8 >> 8)
}
