//! Writes the machine code of a routine: a System V function that takes the address of [`Registers`].

use std::collections::BTreeMap;
use std::mem::offset_of;

use iced_x86::{Code, Encoder, EncodingKind, IcedError, Instruction, InstructionInfo, MemoryOperand, OpKind, Register};

use super::admission::Unit;
use super::is_write;
use crate::arch::x86_64::registers::{DEFAULT_MXCSR, Registers};

/// Registers that can hold the address of [`Registers`]. No admitted instruction uses the last three implicitly, and
/// the first two need no REX prefix, which `ah` to `bh` forbid.
const BASES: [Register; 5] = [Register::RSI, Register::RDI, Register::R8, Register::R9, Register::R10];
const CALLEE_SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

const _: () = assert!(offset_of!(Registers, operand) == 0 && offset_of!(Registers, x87) % 16 == 0);

/// An instruction whose memory operand, if it has one, is `[base]`.
pub struct Redirected {
    pub instruction: Instruction,
    pub base: Register,
}

/// Picks a base register that the instruction does not name, and makes `[base]` its memory operand.
pub fn redirect(instruction: &Instruction) -> Option<Redirected> {
    if instruction.is_vsib() || instruction.is_string_instruction() {
        return None;
    }
    let names = |base| (0..instruction.op_count()).any(|index| instruction.op_register(index).full_register() == base);
    let base = BASES.into_iter().find(|&base| !names(base))?;
    let mut redirected = *instruction;
    redirected.set_segment_prefix(Register::None);
    if instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
        redirected.set_memory_base(base);
        redirected.set_memory_index(Register::None);
        redirected.set_memory_index_scale(1);
        redirected.set_memory_displacement64(0);
        redirected.set_memory_displ_size(0);
    }
    Some(Redirected { instruction: redirected, base })
}

pub fn routine(
    instruction: &Instruction,
    info: &InstructionInfo,
    base: Register,
    unit: Unit,
) -> Result<Vec<u8>, IcedError> {
    let encoding = instruction.encoding();
    let copied = copied_registers(info, base, encoding);
    let saved = || copied.keys().filter(|register| CALLEE_SAVED.contains(register));
    let mut code = Assembler { encoder: Encoder::new(64), base };

    for &register in saved() {
        code.emit(Instruction::with1(Code::Push_r64, register)?)?;
    }
    code.emit(Instruction::with2(Code::Mov_r64_rm64, base, Register::RDI)?)?;
    code.enter(unit)?;
    // Outputs are loaded too, since many instructions write only part of one.
    for &register in copied.keys() {
        code.load(register)?;
    }
    // A shift by `cl` keeps the flags when the count is zero.
    if instruction.rflags_read() != 0 || info.used_registers().iter().any(|used| used.register() == Register::CL) {
        code.emit(Instruction::with1(Code::Push_rm64, code.field(offset_of!(Registers, flags)))?)?;
        code.emit(Instruction::with(Code::Popfq))?;
    }
    code.emit(*instruction)?;
    for (&register, &is_written) in &copied {
        if is_written {
            code.store(register)?;
        }
    }
    code.emit(Instruction::with(Code::Pushfq))?;
    code.emit(Instruction::with1(Code::Pop_r64, Register::RAX)?)?;
    code.leave(unit, encoding)?;
    for &register in saved().rev() {
        code.emit(Instruction::with1(Code::Pop_r64, register)?)?;
    }
    code.emit(Instruction::with(Code::Retnq))?;
    Ok(code.encoder.take_buffer())
}

/// The registers to copy, at the size to copy, and whether each is written.
fn copied_registers(info: &InstructionInfo, base: Register, encoding: EncodingKind) -> BTreeMap<Register, bool> {
    // Legacy SSE leaves the upper part of a vector alone; VEX and EVEX clear it, however wide it is.
    let first_vector = match () {
        _ if encoding == EncodingKind::Legacy => Register::XMM0,
        _ if is_x86_feature_detected!("avx512f") => Register::ZMM0,
        _ => Register::YMM0,
    };
    let mut copied = BTreeMap::new();
    for used in info.used_registers().iter().filter(|used| used.register() != base && !used.register().is_st()) {
        let register = used.register();
        let whole = if register.is_vector_register() {
            first_vector + register.number() as u32
        } else {
            register.full_register()
        };
        *copied.entry(whole).or_default() |= is_write(used.access());
    }
    copied
}

struct Assembler {
    encoder: Encoder,
    base: Register,
}

impl Assembler {
    fn emit(&mut self, instruction: Instruction) -> Result<(), IcedError> {
        self.encoder.encode(&instruction, 0).map(drop)
    }

    fn field(&self, offset: usize) -> MemoryOperand {
        MemoryOperand::with_base_displ(self.base, offset as i64)
    }

    fn load(&mut self, register: Register) -> Result<(), IcedError> {
        let transfer = transfer(register);
        self.emit(Instruction::with2(transfer.load, register, self.field(transfer.offset))?)
    }

    fn store(&mut self, register: Register) -> Result<(), IcedError> {
        let transfer = transfer(register);
        self.emit(Instruction::with2(transfer.store, self.field(transfer.offset), register)?)
    }

    fn enter(&mut self, unit: Unit) -> Result<(), IcedError> {
        let (code, offset) = match unit {
            Unit::Integer => return Ok(()),
            Unit::Vector => (Code::Ldmxcsr_m32, offset_of!(Registers, mxcsr)),
            Unit::X87 => (Code::Fxrstor64_m512byte, offset_of!(Registers, x87)),
        };
        self.emit(Instruction::with1(code, self.field(offset))?)
    }

    /// Saves the unit's state and gives it back as Rust code expects it.
    fn leave(&mut self, unit: Unit, encoding: EncodingKind) -> Result<(), IcedError> {
        match unit {
            Unit::Integer => Ok(()),
            Unit::Vector => {
                let red_zone = MemoryOperand::with_base_displ(Register::RSP, -8);
                self.emit(Instruction::with1(Code::Stmxcsr_m32, self.field(offset_of!(Registers, mxcsr)))?)?;
                self.emit(Instruction::with2(Code::Mov_rm32_imm32, red_zone, DEFAULT_MXCSR)?)?;
                self.emit(Instruction::with1(Code::Ldmxcsr_m32, red_zone)?)?;
                if encoding == EncodingKind::Legacy {
                    Ok(())
                } else {
                    self.emit(Instruction::with(Code::VEX_Vzeroupper))
                }
            }
            Unit::X87 => {
                self.emit(Instruction::with1(Code::Fxsave64_m512byte, self.field(offset_of!(Registers, x87)))?)?;
                self.emit(Instruction::with(Code::Fninit))
            }
        }
    }
}

/// A register's place in [`Registers`], and the instructions that load and store it.
struct Transfer {
    offset: usize,
    load: Code,
    store: Code,
}

fn transfer(register: Register) -> Transfer {
    let vector = offset_of!(Registers, vectors) + 64 * register.number();
    match register {
        _ if register.is_xmm() => {
            Transfer { offset: vector, load: Code::Movups_xmm_xmmm128, store: Code::Movups_xmmm128_xmm }
        }
        _ if register.is_ymm() => {
            Transfer { offset: vector, load: Code::VEX_Vmovups_ymm_ymmm256, store: Code::VEX_Vmovups_ymmm256_ymm }
        }
        _ if register.is_zmm() => Transfer {
            offset: vector,
            load: Code::EVEX_Vmovups_zmm_k1z_zmmm512,
            store: Code::EVEX_Vmovups_zmmm512_k1z_zmm,
        },
        _ if register.is_k() => Transfer {
            offset: offset_of!(Registers, masks) + 8 * register.number(),
            load: Code::VEX_Kmovq_kr_km64,
            store: Code::VEX_Kmovq_m64_kr,
        },
        _ => Transfer {
            offset: offset_of!(Registers, general) + 8 * register.number(),
            load: Code::Mov_r64_rm64,
            store: Code::Mov_rm64_r64,
        },
    }
}
