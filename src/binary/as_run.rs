//! The code as it ran: with the `stubs` that only pass calls on, and the `patches` that a kernel makes.

use super::code::CodeOffset;
use super::image::Image;
use super::isa::Flow;
use super::patches::{Patch, Patches};
use super::stubs::{self, Import, Imports, NamedStubs, Stub};
use crate::base::Address;

impl Image {
    pub(super) fn named_stubs(&self) -> &NamedStubs {
        self.named_stubs.get_or_init(|| NamedStubs::of(&self.code, &self.symbols))
    }

    pub fn stub_at(&self, address: Address) -> Option<Stub> {
        let named = self.named_stubs().at(address);
        named.or_else(|| stubs::is_in_retpoline(address, &self.code).then_some(Stub::SharedThunk))
    }

    /// The function that the PLT entry at `entry` calls.
    pub fn import_at(&self, entry: Address) -> Option<&Import> {
        let slot = stubs::slot_of_plt_entry(entry, &self.code)?;
        self.imports.get_or_init(|| Imports::of(&self.file)).as_ref()?.by_slot(slot)
    }

    fn patch_of(&self, instruction: CodeOffset) -> Option<Patch> {
        self.patches
            .get_or_init(|| Patches::read(&self.file, &self.symbols, &self.code))
            .at(self.code.address(instruction))
    }

    pub fn is_patched(&self, instruction: CodeOffset) -> bool {
        self.patch_of(instruction).is_some()
    }

    /// The patched instruction that `address` lies in the middle of.
    fn patched_around(&self, address: Address) -> Option<CodeOffset> {
        self.code.instruction_around(address).filter(|&instruction| self.is_patched(instruction))
    }

    /// The instruction of the file that stands for a branch from `address`.
    ///
    /// ```text
    /// in the file    10: call __x86_indirect_thunk_rax     15: next
    /// patched        10: lfence   13: call *%rax           15: next     a branch from 13 is one from 10
    /// or patched     10: call *%rax   12: nop              15: next     a return to 12 is one to 15
    /// ```
    pub fn branch_source(&self, address: Address) -> CodeOffset {
        match self.code.locate(address) {
            CodeOffset::EXTERNAL => self.patched_around(address).unwrap_or(CodeOffset::EXTERNAL),
            instruction => instruction,
        }
    }

    /// The instruction of the file that stands for a branch to `address`.
    pub fn branch_target(&self, address: Address) -> CodeOffset {
        match self.code.locate(address) {
            CodeOffset::EXTERNAL => {
                self.patched_around(address).and_then(|patched| self.code.next(patched)).unwrap_or(CodeOffset::EXTERNAL)
            }
            instruction => instruction,
        }
    }

    /// What an instruction did, given that it branched.
    pub fn flow_when_taken(&self, instruction: CodeOffset) -> Flow {
        match self.code.flow(instruction) {
            Flow::Jump if self.patch_of(instruction) == Some(Patch::Return) => Flow::Return,
            flow => flow,
        }
    }

    /// Whether execution can run from `first` to `last` without a taken branch.
    pub fn can_run_through(&self, first: CodeOffset, last: CodeOffset) -> bool {
        let goes_on = |instruction| {
            matches!(self.code.flow(instruction), Flow::Straight | Flow::ConditionalJump)
                || self.patch_of(instruction) == Some(Patch::Anything)
        };
        first <= last && self.code.between(first, last).all(goes_on)
    }
}
