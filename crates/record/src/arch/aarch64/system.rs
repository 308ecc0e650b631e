//! Hints, barriers, cache maintenance and the system registers that a program may use.

use super::flags::Flags;
use super::machine::{Machine, untagged};
use super::processor::{self, without_signature};
use super::unmodelled::Unmodelled;
use super::word::{Number, Word};
use crate::ids::Address;
use crate::lookahead::{End, Width};

/// The fields op0, op1, CRn, CRm and op2, which name a register or an operation.
type Name = [u32; 5];

const CACHE_TYPE: Name = [3, 3, 0, 0, 1];
const ZEROING_BLOCK: Name = [3, 3, 0, 0, 7];
const FLAGS: Name = [3, 3, 4, 2, 0];
const FLOAT_CONTROL: Name = [3, 3, 4, 4, 0];
const FLOAT_STATUS: Name = [3, 3, 4, 4, 1];
const THREAD_POINTER: Name = [3, 3, 13, 0, 2];
const TIMER_FREQUENCY: Name = [3, 3, 14, 0, 0];
const TIMER: Name = [3, 3, 14, 0, 2];
const SYNCHRONIZED_TIMER: Name = [3, 3, 14, 0, 6];
const CLEAR_EXCLUSIVE: u32 = 2;
const ZERO_BLOCK: Name = [1, 3, 7, 4, 1];

impl Machine<'_> {
    pub(super) fn system(&mut self, word: Word) -> Result<(), End> {
        if word.bits(24, 22) != 0b100 {
            return Err(Unmodelled::System.into());
        }
        let name = [word.bits(20, 19), word.bits(18, 16), word.bits(15, 12), word.bits(11, 8), word.bits(7, 5)];
        if word.has(21) {
            let value = self.system_register(name).ok_or(Unmodelled::System)?;
            self.registers.set(word.rd(), Width::Qword, value);
            return Ok(());
        }
        let value = self.registers.get(word.rd());
        match name {
            [0, 3, 2, ..] => self.hint(word.bits(11, 5))?,
            [0, 3, 3, _, CLEAR_EXCLUSIVE] => self.exclusive = None,
            // Barriers and the cleaning of caches do nothing to a private copy of memory.
            [0, 3, 3, _, 4..=7] | [1, 3, 7, 5 | 10..=14, 1] => {}
            ZERO_BLOCK => {
                let bytes = 4 << (processor::zeroing_block() & 0xf);
                let zeroes = [0; 2048].get(..bytes).ok_or(Unmodelled::System)?;
                self.memory.write(untagged(value & !(bytes as u64 - 1)), zeroes)?;
            }
            FLAGS => self.registers.flags = Flags::from_status(value),
            FLOAT_CONTROL => self.registers.float_control = value,
            FLOAT_STATUS => self.registers.float_status = value,
            THREAD_POINTER => self.registers.thread_pointer = value,
            _ => return Err(Unmodelled::System.into()),
        }
        Ok(())
    }

    fn system_register(&self, name: Name) -> Option<u64> {
        Some(match name {
            CACHE_TYPE => processor::cache_type(),
            ZEROING_BLOCK => processor::zeroing_block(),
            FLAGS => self.registers.flags.to_status(),
            FLOAT_CONTROL => self.registers.float_control,
            FLOAT_STATUS => self.registers.float_status,
            THREAD_POINTER => self.registers.thread_pointer,
            TIMER_FREQUENCY => processor::timer_frequency(),
            TIMER | SYNCHRONIZED_TIMER => self.registers.timer?,
            _ => return None,
        })
    }

    /// Most hints do nothing here, such as `bti` and those that sign a pointer. One that was signed before the stop
    /// loses its signature where it is checked.
    fn hint(&mut self, number: u32) -> Result<(), End> {
        let checked = match number {
            // These are `yield`, `wfe` and `wfi`.
            1..=3 => return Err(End::SpinWait),
            // These are `xpaclri`, and `autiasp` with its like.
            7 | 28..=31 => Number::LINK,
            // These are `autia1716` and `autib1716`.
            12 | 14 => Number::new(17),
            _ => return Ok(()),
        };
        let pointer = without_signature(Address(self.registers.get(checked)));
        self.registers.set(checked, Width::Qword, pointer.0);
        Ok(())
    }
}
