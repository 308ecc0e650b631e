//! Instructions that are too rare for an operation of their own, and cannot run natively: they read the processor's
//! state, or reach memory at several addresses. Each is decoded afresh whenever it is executed.

use std::arch::x86_64::__cpuid_count;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::fetch::fetch;
use super::location::{location, slot};
use super::machine::Machine;
use super::mnemonics::unpredictable;
use super::registers::{DEFAULT_MXCSR, Slot, VECTOR_BYTES};
use crate::lookahead::{End, Width};

/// About this many cycles pass while a thread reads the time stamp counter.
const CLOCK_READ_CYCLES: u64 = 30;

pub fn is_modelled(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Rdtsc | Rdtscp | Rdpid | Cpuid | Vzeroall | Ldmxcsr | Vldmxcsr => true,
        // The forms with one operand only prefetch.
        _ => instruction.is_vsib() && instruction.op_count() > 1,
    }
}

impl Machine<'_> {
    /// Executes the instruction at `rip`, which [`is_modelled`].
    #[inline(never)]
    pub(super) fn execute_rare(&mut self) -> Result<(), End> {
        let instruction = fetch(self.registers.rip, &mut self.memory)?.instruction;
        match instruction.mnemonic() {
            Mnemonic::Rdtsc => self.read_time_stamp(Mnemonic::Rdtsc)?,
            Mnemonic::Rdtscp => {
                self.read_time_stamp(Mnemonic::Rdtscp)?;
                // This is the processor's number, and the thread could be on the first as well as on any other.
                self.registers.set(Slot::RCX, 0);
            }
            Mnemonic::Rdpid => self.registers.set(slot(instruction.op0_register()), 0),
            Mnemonic::Cpuid => self.identify_processor(),
            Mnemonic::Vzeroall => self.registers.vectors[..16].fill([0; VECTOR_BYTES]),
            Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr => {
                let value = self.memory.load(self.address(&location(&instruction)), Width::Dword)?;
                self.registers.mxcsr = u32::from(value as u16) | DEFAULT_MXCSR;
            }
            _ => self.gather_or_scatter(&instruction)?,
        }
        Ok(())
    }

    /// The thread will see another time than this one, but a path rarely hangs on the difference.
    fn read_time_stamp(&mut self, mnemonic: Mnemonic) -> Result<(), End> {
        self.registers.advance_time_stamp(CLOCK_READ_CYCLES);
        let time_stamp = self.registers.time_stamp.ok_or(unpredictable(mnemonic))?;
        self.registers.set(Slot::RAX, time_stamp & Width::Dword.mask());
        self.registers.set(Slot::RDX, time_stamp >> 32);
        Ok(())
    }

    fn identify_processor(&mut self) {
        let answer = __cpuid_count(self.registers.get(Slot::RAX) as u32, self.registers.get(Slot::RCX) as u32);
        self.registers.set(Slot::RAX, answer.eax.into());
        self.registers.set(Slot::RBX, answer.ebx.into());
        self.registers.set(Slot::RCX, answer.ecx.into());
        self.registers.set(Slot::RDX, answer.edx.into());
    }

    /// Loads or stores each lane that the mask selects, at the address that the same lane of the index vector gives.
    fn gather_or_scatter(&mut self, instruction: &Instruction) -> Result<(), End> {
        let is_scatter = instruction.op0_kind() == OpKind::Memory;
        let data_register = if is_scatter { instruction.op1_register() } else { instruction.op0_register() };
        let index_register = instruction.memory_index();
        let element_bytes = instruction.memory_size().size();
        let index_width = if instruction.is_vsib64() { Width::Qword } else { Width::Dword };
        let lanes = (data_register.size() / element_bytes).min(index_register.size() / index_width.bytes());

        let base = self.address(&location(instruction));
        let indexes = self.registers.vectors[index_register.number()];
        let mut data = self.registers.vectors[data_register.number()];
        for lane in 0..lanes {
            if !self.is_selected(instruction, lane) {
                continue;
            }
            let mut index = [0; 8];
            index[..index_width.bytes()].copy_from_slice(&indexes[lane * index_width.bytes()..][..index_width.bytes()]);
            let index = index_width.sign_extend(u64::from_le_bytes(index));
            let address = base.plus(index.wrapping_mul(instruction.memory_index_scale().into()));
            let element = &mut data[lane * element_bytes..][..element_bytes];
            if is_scatter {
                self.memory.write(address, element)?;
            } else {
                self.memory.read(address, element)?;
            }
        }
        if !is_scatter {
            data[lanes * element_bytes..].fill(0);
            self.registers.vectors[data_register.number()] = data;
        }
        match instruction.op_mask() {
            Register::None => self.registers.vectors[instruction.op2_register().number()].fill(0),
            mask => self.registers.masks[mask.number()] = 0,
        }
        Ok(())
    }

    /// AVX-512 has a mask register with a bit for each lane. AVX2 uses the sign bits of a vector.
    fn is_selected(&self, instruction: &Instruction, lane: usize) -> bool {
        match instruction.op_mask() {
            Register::None => {
                let last_byte = (lane + 1) * instruction.memory_size().size() - 1;
                self.registers.vectors[instruction.op2_register().number()][last_byte] & 0x80 != 0
            }
            mask => self.registers.masks[mask.number()] >> lane & 1 != 0,
        }
    }
}
