//! Branches, calls and returns.

use super::machine::{Machine, untagged};
use super::processor::without_signature;
use super::system_calls::is_system_call;
use super::unmodelled::Unmodelled;
use super::word::{Number, Word};
use super::{INSTRUCTION_BYTES, after};
use crate::ids::Address;
use crate::lookahead::{Branch, BranchKind, End, Width};

const CALL: BranchKind = BranchKind::Call { instruction_bytes: INSTRUCTION_BYTES as u8 };

impl Machine<'_> {
    /// Returns the target of the branch that it takes, if any.
    #[inline(always)]
    pub(super) fn control(&mut self, word: Word) -> Result<Option<Address>, End> {
        let pc = self.registers.pc;
        let relative = |high, low| pc.plus(word.signed(high, low) << 2);
        let tested = self.registers.get(word.rd());
        let (is_taken, target) = match (word.bits(31, 29), word.has(25)) {
            (0b000, _) => (true, relative(25, 0)),
            (0b100, _) => return Ok(Some(self.take(CALL, relative(25, 0)))),
            (0b010, false) if !word.has(24) => (self.registers.flags.satisfy(word.bits(3, 0)), relative(23, 5)),
            // These are `cbz` and `cbnz`, and then `tbz` and `tbnz`.
            (0b001 | 0b101, false) => ((tested & word.width().mask() != 0) == word.has(24), relative(23, 5)),
            (0b001 | 0b101, true) => {
                let bit = word.bits(31, 31) << 5 | word.bits(23, 19);
                ((tested >> bit & 1 != 0) == word.has(24), relative(18, 5))
            }
            (0b110, true) => return self.branch_to_register(word).map(Some),
            (0b110, false) if is_system_call(word) => return Err(End::SystemCall),
            (0b110, false) => return self.system(word).map(|()| None),
            _ => return Err(Unmodelled::Unknown.into()),
        };
        Ok(is_taken.then(|| self.take(BranchKind::Jump, target)))
    }

    #[inline(always)]
    fn branch_to_register(&mut self, word: Word) -> Result<Address, End> {
        let kind = match word.bits(24, 21) {
            0b0000 | 0b1000 => BranchKind::Jump,
            0b0001 | 0b1001 => CALL,
            0b0010 => BranchKind::Return,
            _ => return Err(Unmodelled::System.into()),
        };
        let authenticates = word.has(11);
        let pointer = match kind {
            BranchKind::Return if authenticates => self.registers.get(Number::LINK),
            _ => self.registers.get(word.rn()),
        };
        let target = untagged(if authenticates { without_signature(Address(pointer)).0 } else { pointer });
        Ok(self.take(kind, target))
    }

    #[inline(always)]
    fn take(&mut self, kind: BranchKind, to: Address) -> Address {
        let from = self.registers.pc;
        let stack = self.registers.stack_pointer();
        let stack_level = match kind {
            // A function without a frame runs on its caller's stack pointer, and has not returned for that.
            BranchKind::Jump => stack.minus(1),
            BranchKind::Return => stack,
            BranchKind::Call { .. } => {
                self.registers.set(Number::LINK, Width::Qword, after(from).0);
                stack
            }
        };
        self.branches.push(Branch { from, to, kind, stack_level, frame_pointer: self.registers.frame_pointer() });
        to
    }
}
