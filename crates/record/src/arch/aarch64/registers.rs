//! A thread's registers.

use std::io;

use super::flags::Flags;
use super::word::Number;
use super::{dwarf, processor};
use crate::ids::Address;
use crate::linux::ptrace::Tracee;
use crate::lookahead::Width;

const NT_ARM_TLS: libc::c_int = 0x401;
const NT_ARM_SVE: libc::c_int = 0x405;
/// The size of a `user_fpsimd_struct`: the vectors, the status, the control and some padding.
const VECTOR_SET_BYTES: usize = 33 * 16;
/// This bit of the status is set in a thread that runs 32-bit code.
const AARCH32: u64 = 1 << 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers {
    pub(super) vectors: [u128; 32],
    /// The last is the stack pointer.
    pub(super) general: [u64; 32],
    pub(super) pc: Address,
    pub(super) flags: Flags,
    pub(super) float_control: u64,
    pub(super) float_status: u64,
    pub(super) thread_pointer: u64,
    /// The length of the thread's SVE vectors, if the processor has those.
    pub(super) scalable_bytes: Option<u64>,
    /// What the virtual timer is taken to read. Without a value, reading it is unpredictable.
    pub(super) timer: Option<u64>,
}

impl Registers {
    /// Reads the registers of a stopped thread. Returns `None` if it runs 32-bit code, or has been killed.
    pub fn read(tracee: &Tracee) -> Option<Self> {
        // A 32-bit thread has fewer registers, and leaves the status as it is here.
        let mut general = GeneralRegisters([AARCH32; _]);
        general.fill(tracee).ok()?;
        let GeneralRegisters([general @ .., pc, status]) = general;
        if status & AARCH32 != 0 {
            return None;
        }
        let mut vector_set = [0; VECTOR_SET_BYTES];
        tracee.read_registers(libc::NT_PRFPREG, &mut vector_set).ok()?;
        let quadword = |index: usize| u128::from_le_bytes(vector_set.as_chunks().0[index]);
        let mut thread_pointer = [0; 8];
        tracee.read_registers(NT_ARM_TLS, &mut thread_pointer).ok()?;
        // The header of this set has the length after two sizes of four bytes each.
        let mut header = [0; 16];
        let has_sve = tracee.read_registers(NT_ARM_SVE, &mut header).is_ok();
        Some(Self {
            scalable_bytes: has_sve.then(|| u16::from_le_bytes([header[8], header[9]]).into()),
            vectors: std::array::from_fn(quadword),
            general,
            pc: Address(pc),
            flags: Flags::from_status(status),
            float_status: (quadword(32) as u32).into(),
            float_control: ((quadword(32) >> 32) as u32).into(),
            thread_pointer: u64::from_le_bytes(thread_pointer),
            timer: Some(processor::read_timer()),
        })
    }

    pub fn instruction_pointer(&self) -> Address {
        self.pc
    }

    #[inline(always)]
    pub fn stack_pointer(&self) -> Address {
        Address(self.general[dwarf::STACK_POINTER])
    }

    #[inline(always)]
    pub fn frame_pointer(&self) -> Address {
        Address(self.general[dwarf::FRAME_POINTER])
    }

    /// Nothing in the registers shows that a thread has just had a page fault.
    pub fn is_mid_instruction(&self) -> bool {
        false
    }

    pub fn by_dwarf_number(&self) -> [u64; dwarf::REGISTER_COUNT] {
        let mut values = [self.pc.0; dwarf::REGISTER_COUNT];
        values[..dwarf::POSITION].copy_from_slice(&self.general);
        values
    }

    /// A stride takes some ticks at the least, so that a loop which waits for the time to change does end.
    pub(super) fn advance_timer(&mut self) {
        self.timer = self.timer.map(|count| count.wrapping_add(processor::timer_frequency() / 5_000_000));
    }

    /// Reads a register of which the last is zero.
    #[inline(always)]
    pub(super) fn get(&self, number: Number) -> u64 {
        if number == Number::LAST { 0 } else { self.general[number.index()] }
    }

    /// Reads a register of which the last is the stack pointer.
    #[inline(always)]
    pub(super) fn get_or_stack(&self, number: Number) -> u64 {
        self.general[number.index()]
    }

    /// A narrow result clears the rest of its register.
    #[inline(always)]
    pub(super) fn set(&mut self, number: Number, width: Width, value: u64) {
        if number != Number::LAST {
            self.set_or_stack(number, width, value);
        }
    }

    #[inline(always)]
    pub(super) fn set_or_stack(&mut self, number: Number, width: Width, value: u64) {
        self.general[number.index()] = value & width.mask();
    }
}

pub(super) const MOST_VECTOR_BYTES: usize = 256;

/// What a look-ahead has put into the SVE registers.
#[derive(Default)]
pub(super) struct Scalable {
    /// The number of active bytes in each predicate, which are the first ones.
    pub predicates: [Option<usize>; 16],
    /// The bytes that were last loaded into the first few registers.
    pub loaded: [Option<[u8; MOST_VECTOR_BYTES]>; 4],
}

/// A `user_regs_struct`: x0 to x30, the stack pointer, the program counter and the status.
pub(super) struct GeneralRegisters(pub [u64; 34]);

impl GeneralRegisters {
    pub const PC: usize = 32;

    pub fn fill(&mut self, tracee: &Tracee) -> io::Result<()> {
        let mut image = self.0.map(u64::to_le_bytes);
        tracee.read_registers(libc::NT_PRSTATUS, image.as_flattened_mut())?;
        self.0 = image.map(u64::from_le_bytes);
        Ok(())
    }

    pub fn write(&self, tracee: &Tracee) -> io::Result<()> {
        tracee.write_registers(libc::NT_PRSTATUS, self.0.map(u64::to_le_bytes).as_flattened_mut())
    }
}
