//! A thread's registers, laid out so that native routines can address them.

use std::arch::x86_64::{__cpuid_count, _rdtsc};
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::LazyLock;

use libc::user_regs_struct;

use super::dwarf;
use super::flags::Flags;
use crate::ids::Address;
use crate::linux::ptrace::Tracee;

/// An index into [`Registers::general`]: the processor's numbering, then the terms that only addresses use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub u8);

impl Slot {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RBX: Self = Self(3);
    pub const RSP: Self = Self(4);
    pub const RBP: Self = Self(5);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R10: Self = Self(10);
    pub const ZERO: Self = Self(16);
    pub const FS_BASE: Self = Self(17);
    pub const GS_BASE: Self = Self(18);
}

/// MXCSR as a process starts with it: every exception masked.
pub const DEFAULT_MXCSR: u32 = 0x1f80;
/// The bits of the x87 control word's first byte that mask exceptions.
pub const X87_EXCEPTION_MASKS: u8 = 0x3f;
pub const VECTOR_BYTES: usize = 64;
const DIRECTION_FLAG: u64 = 1 << 10;
const RESUME_FLAG: u64 = 1 << 16;
const CODE_SEGMENT_64_BIT: u64 = 0x33;
/// This holds every XSAVE component up to the AVX-512 ones.
const XSAVE_BYTES: usize = 2688;
const NT_X86_XSTATE: libc::c_int = 0x202;

/// Floating-point exceptions are always masked here, whatever the thread chose, so that native routines cannot trap.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Registers {
    /// Stands in for a native routine's memory operand.
    pub(super) operand: [u8; VECTOR_BYTES],
    pub(super) vectors: [[u8; VECTOR_BYTES]; 32],
    /// An FXSAVE image, of which only the x87 part counts.
    pub(super) x87: [u8; 512],
    pub(super) masks: [u64; 8],
    /// The length is a power of two, so that indexing needs no check.
    pub(super) general: [u64; 32],
    pub(super) flags: Flags,
    pub(super) rip: Address,
    pub(super) mxcsr: u32,
    pub(super) strings_run_backwards: bool,
    is_mid_instruction: bool,
    /// The system call that took the thread into the kernel, if it was not an interrupt or a fault.
    pub(super) call_number: Option<i64>,
    /// What `rdtsc` is taken to read. Without a value, that instruction is unpredictable.
    pub(super) time_stamp: Option<u64>,
}

impl Registers {
    /// Reads the registers of a stopped thread. Returns `None` if it runs 32-bit code, or has been killed.
    pub fn read(tracee: &Tracee) -> Option<Self> {
        let general = GeneralRegisters::read(tracee).ok()?;
        if general.get(offset_of!(user_regs_struct, cs)) != CODE_SEGMENT_64_BIT {
            return None;
        }
        let mut xsave = [0; XSAVE_BYTES];
        if tracee.read_registers(NT_X86_XSTATE, &mut xsave).is_err() {
            tracee.read_registers(libc::NT_PRFPREG, &mut xsave).ok()?;
        }
        // SAFETY: every x86-64 processor has this instruction.
        let time_stamp = Some(unsafe { _rdtsc() });
        Some(Self { time_stamp, ..Self::new(&general, &xsave) })
    }

    /// `xsave` is an image in the standard format, or the start of one.
    pub(super) fn new(user: &GeneralRegisters, xsave: &[u8]) -> Self {
        macro_rules! values {
            ($($name:ident),+) => { [$(user.get(offset_of!(user_regs_struct, $name))),+] };
        }
        let mut general = [0; 32];
        general[..16]
            .copy_from_slice(&values!(rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15));
        let [rip, rflags, call_number, fs_base, gs_base] = values!(rip, eflags, orig_rax, fs_base, gs_base);
        let mut registers = Self {
            operand: [0; VECTOR_BYTES],
            vectors: [[0; VECTOR_BYTES]; 32],
            x87: [0; 512],
            masks: [0; 8],
            general,
            flags: Flags::from_rflags(rflags),
            rip: Address(rip),
            mxcsr: DEFAULT_MXCSR,
            strings_run_backwards: rflags & DIRECTION_FLAG != 0,
            is_mid_instruction: rflags & RESUME_FLAG != 0,
            call_number: Some(call_number as i64).filter(|&number| number >= 0),
            time_stamp: None,
        };
        registers.set(Slot::FS_BASE, fs_base);
        registers.set(Slot::GS_BASE, gs_base);
        registers.load_floating_point(xsave);
        registers.load_vectors(xsave);
        registers
    }

    pub fn instruction_pointer(&self) -> Address {
        self.rip
    }

    #[inline]
    pub fn stack_pointer(&self) -> Address {
        Address(self.get(Slot::RSP))
    }

    #[inline]
    pub fn frame_pointer(&self) -> Address {
        Address(self.get(Slot::RBP))
    }

    /// Whether the processor left the next instruction unfinished, as it does at a page fault.
    pub fn is_mid_instruction(&self) -> bool {
        self.is_mid_instruction
    }

    pub fn by_dwarf_number(&self) -> [u64; dwarf::REGISTER_COUNT] {
        let first_eight = [Slot::RAX, Slot::RDX, Slot::RCX, Slot::RBX, Slot::RSI, Slot::RDI, Slot::RBP, Slot::RSP];
        let mut values = [0; dwarf::REGISTER_COUNT];
        values[..8].copy_from_slice(&first_eight.map(|slot| self.get(slot)));
        values[8..16].copy_from_slice(&self.general[8..16]);
        values[dwarf::POSITION] = self.rip.0;
        values
    }

    pub(super) fn advance_time_stamp(&mut self, cycles: u64) {
        self.time_stamp = self.time_stamp.map(|time_stamp| time_stamp.wrapping_add(cycles));
    }

    #[inline]
    pub(super) fn get(&self, slot: Slot) -> u64 {
        self.general[usize::from(slot.0 % 32)]
    }

    #[inline]
    pub(super) fn set(&mut self, slot: Slot, value: u64) {
        self.general[usize::from(slot.0 % 32)] = value;
    }

    fn load_floating_point(&mut self, xsave: &[u8]) {
        if let Some(legacy) = xsave.get(..XMM_OFFSET) {
            self.x87[..XMM_OFFSET].copy_from_slice(legacy);
        }
        self.mxcsr |= u32::from(u16::from_le_bytes([self.x87[24], self.x87[25]]));
        self.x87[24..28].copy_from_slice(&DEFAULT_MXCSR.to_le_bytes());
        self.x87[0] |= X87_EXCEPTION_MASKS;
        // The status word's "exception pending" and "busy" bits.
        self.x87[2] &= 0x7f;
        self.x87[3] &= 0x7f;
    }

    fn load_vectors(&mut self, xsave: &[u8]) {
        let offsets = &*COMPONENT_OFFSETS;
        let component = |offset: Option<usize>| offset.and_then(|offset| xsave.get(offset..)).unwrap_or_default();
        let (low_vectors, high_vectors) = self.vectors.split_at_mut(16);
        load_parts(low_vectors, 0..16, component(Some(XMM_OFFSET)));
        load_parts(low_vectors, 16..32, component(offsets.ymm_upper_halves));
        load_parts(low_vectors, 32..64, component(offsets.zmm_upper_halves));
        load_parts(high_vectors, 0..64, component(offsets.zmm16_to_zmm31));
        for (mask, saved) in self.masks.iter_mut().zip(component(offsets.masks).as_chunks().0) {
            *mask = u64::from_le_bytes(*saved);
        }
    }
}

/// Fills the same `bytes` of each vector from an XSAVE component, which has those parts side by side.
fn load_parts(vectors: &mut [[u8; VECTOR_BYTES]], bytes: Range<usize>, component: &[u8]) {
    for (vector, saved) in vectors.iter_mut().zip(component.chunks_exact(bytes.len())) {
        vector[bytes.clone()].copy_from_slice(saved);
    }
}

const XMM_OFFSET: usize = 160;

/// Where XSAVE puts the components that this processor has.
struct ComponentOffsets {
    ymm_upper_halves: Option<usize>,
    masks: Option<usize>,
    zmm_upper_halves: Option<usize>,
    zmm16_to_zmm31: Option<usize>,
}

static COMPONENT_OFFSETS: LazyLock<ComponentOffsets> = LazyLock::new(|| {
    let has_avx512 = is_x86_feature_detected!("avx512f");
    let offset_of = |component| __cpuid_count(0xd, component).ebx as usize;
    ComponentOffsets {
        ymm_upper_halves: is_x86_feature_detected!("avx").then(|| offset_of(2)),
        masks: has_avx512.then(|| offset_of(5)),
        zmm_upper_halves: has_avx512.then(|| offset_of(6)),
        zmm16_to_zmm31: has_avx512.then(|| offset_of(7)),
    }
});

/// The bytes of a `user_regs_struct`.
pub(super) struct GeneralRegisters([u8; size_of::<user_regs_struct>()]);

impl GeneralRegisters {
    pub const ZEROES: Self = Self([0; _]);

    pub fn read(tracee: &Tracee) -> io::Result<Self> {
        let mut registers = Self::ZEROES;
        tracee.read_registers(libc::NT_PRSTATUS, &mut registers.0)?;
        Ok(registers)
    }

    pub fn write(mut self, tracee: &Tracee) -> io::Result<()> {
        tracee.write_registers(libc::NT_PRSTATUS, &mut self.0)
    }

    pub fn set(&mut self, offset: usize, value: u64) {
        self.0.as_chunks_mut().0[offset / 8] = value.to_le_bytes();
    }

    fn get(&self, offset: usize) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[offset / 8])
    }
}
