//! Operands in LLVM's two syntaxes.

use std::fmt::Write;

use iced_x86::{Code, Instruction, MemorySize, Mnemonic as M, OpKind, Register, RoundingControl};

use crate::binary::listing::options::X86Syntax::{self, Att, Intel};

#[derive(Clone, Copy)]
enum Operand {
    Register(Register),
    /// `st(0)` where the opcode implies it.
    StackTop,
    Immediate(i64),
    Target(u64),
    Memory(Memory),
    /// Embedded rounding, or the suppression of exceptions.
    Control(&'static str),
}

#[derive(Clone, Copy)]
struct Memory {
    segment: Register,
    base: Register,
    index: Register,
    scale: u32,
    displacement: i64,
}

pub(super) fn push(text: &mut String, instruction: &Instruction, syntax: X86Syntax, immediate_is_named: bool) {
    let mut operands: Vec<_> = shown(instruction, immediate_is_named).into_iter().enumerate().collect();
    if syntax == Att && instruction.mnemonic() != M::Enter {
        operands.reverse();
    }
    let mut writer = Writer { text, instruction, syntax };
    for (place, (index, operand)) in operands.into_iter().enumerate() {
        writer.text.push_str(if place == 0 { "\t" } else { ", " });
        writer.operand(operand);
        if index == 0 {
            writer.mask();
        }
    }
}

/// The operands that LLVM shows, destination first.
fn shown(instruction: &Instruction, immediate_is_named: bool) -> Vec<Operand> {
    let mut operands: Vec<_> = (0..instruction.op_count()).map(|index| operand(instruction, index)).collect();
    if immediate_is_named || shifts_by_one(instruction.code()) {
        operands.pop();
    }
    if let Some(control) = control(instruction) {
        let is_trailing = |operand: &&Operand| match operand {
            Operand::Register(register) => register.is_gpr(),
            other => matches!(other, Operand::Immediate(_)),
        };
        let trailing = operands.iter().rev().take_while(is_trailing).count();
        operands.insert(operands.len() - trailing, Operand::Control(control));
    }
    match instruction.mnemonic() {
        M::Blendvps | M::Blendvpd | M::Pblendvb | M::Sha256rnds2 => operands.push(Operand::Register(Register::XMM0)),
        M::Xchg if matches!(instruction.op0_kind(), OpKind::Register) => operands.reverse(),
        M::Fxch | M::Fcom | M::Fcomp | M::Fucom | M::Fucomp if operands.len() == 2 => drop(operands.remove(0)),
        _ => {}
    }
    operands
}

fn shifts_by_one(code: Code) -> bool {
    matches!(code.mnemonic(), M::Rol | M::Ror | M::Rcl | M::Rcr | M::Shl | M::Sal | M::Shr | M::Sar)
        && format!("{code:?}").ends_with("_1")
}

fn control(instruction: &Instruction) -> Option<&'static str> {
    match instruction.rounding_control() {
        RoundingControl::RoundToNearest => Some("{rn-sae}"),
        RoundingControl::RoundDown => Some("{rd-sae}"),
        RoundingControl::RoundUp => Some("{ru-sae}"),
        RoundingControl::RoundTowardZero => Some("{rz-sae}"),
        RoundingControl::None => instruction.suppress_all_exceptions().then_some("{sae}"),
    }
}

fn operand(instruction: &Instruction, index: u32) -> Operand {
    let string =
        |segment, base| Operand::Memory(Memory { segment, base, index: Register::None, scale: 1, displacement: 0 });
    match instruction.op_kind(index) {
        OpKind::Register if is_implied_stack_top(instruction, index) => Operand::StackTop,
        OpKind::Register => Operand::Register(instruction.op_register(index)),
        OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64 => {
            Operand::Target(instruction.near_branch_target())
        }
        OpKind::FarBranch16 | OpKind::FarBranch32 => Operand::Target(instruction.far_branch32().into()),
        OpKind::Memory => Operand::Memory(memory(instruction)),
        OpKind::MemorySegSI => string(instruction.segment_prefix(), Register::SI),
        OpKind::MemorySegESI => string(instruction.segment_prefix(), Register::ESI),
        OpKind::MemorySegRSI => string(instruction.segment_prefix(), Register::RSI),
        OpKind::MemorySegDI | OpKind::MemoryESDI => string(Register::ES, Register::DI),
        OpKind::MemorySegEDI | OpKind::MemoryESEDI => string(Register::ES, Register::EDI),
        OpKind::MemorySegRDI | OpKind::MemoryESRDI => string(Register::ES, Register::RDI),
        OpKind::Immediate8 if has_signed_immediate(instruction.mnemonic()) => {
            Operand::Immediate(instruction.immediate8().cast_signed().into())
        }
        _ => Operand::Immediate(instruction.try_immediate(index).unwrap_or_default().cast_signed()),
    }
}

fn is_implied_stack_top(instruction: &Instruction, index: u32) -> bool {
    let form = if index == 0 { "_st0_sti" } else { "_sti_st0" };
    instruction.op_register(index) == Register::ST0 && format!("{:?}", instruction.code()).contains(form)
}

/// The byte immediates of others, such as shuffles and shifts, are unsigned.
fn has_signed_immediate(mnemonic: M) -> bool {
    matches!(
        mnemonic,
        M::Add | M::Adc | M::Sub | M::Sbb | M::And | M::Or | M::Xor | M::Cmp | M::Test | M::Mov | M::Xabort
    )
}

fn memory(instruction: &Instruction) -> Memory {
    let raw = instruction.memory_displacement64();
    let displacement = match instruction.memory_displ_size() {
        _ if instruction.is_ip_rel_memory_operand() => (raw.wrapping_sub(instruction.next_ip()) as i32).into(),
        8 => raw.cast_signed(),
        _ if instruction.memory_base().is_gpr16() => (raw as i16).into(),
        _ => (raw as i32).into(),
    };
    Memory {
        segment: instruction.segment_prefix(),
        base: instruction.memory_base(),
        index: instruction.memory_index(),
        scale: instruction.memory_index_scale(),
        displacement,
    }
}

struct Writer<'a> {
    text: &'a mut String,
    instruction: &'a Instruction,
    syntax: X86Syntax,
}

impl Writer<'_> {
    fn operand(&mut self, operand: Operand) {
        let instruction = self.instruction;
        let is_indirect = matches!(instruction.mnemonic(), M::Call | M::Jmp) && !matches!(operand, Operand::Target(_));
        self.text.push_str(if is_indirect && self.syntax == Att { "*" } else { "" });
        match (operand, self.syntax) {
            (Operand::Register(register), _) => self.register(register),
            (Operand::StackTop, Att) => self.text.push_str("%st"),
            (Operand::StackTop, Intel) => self.text.push_str("st"),
            (Operand::Immediate(value), Att) => _ = write!(self.text, "${value}"),
            (Operand::Immediate(value), Intel) => _ = write!(self.text, "{value}"),
            (Operand::Target(address), _) => _ = write!(self.text, "{address:#x}"),
            (Operand::Memory(memory), Att) => self.att_memory(memory),
            (Operand::Memory(memory), Intel) => self.intel_memory(memory),
            (Operand::Control(control), _) => self.text.push_str(control),
        }
        if matches!(operand, Operand::Memory(_)) && instruction.is_broadcast() {
            _ = write!(self.text, "{{1to{}}}", broadcast_count(instruction.memory_size()));
        }
    }

    fn register(&mut self, register: Register) {
        self.text.push_str(if self.syntax == Att { "%" } else { "" });
        let start = self.text.len();
        _ = match register.number() {
            number if register.is_st() => write!(self.text, "st({number})"),
            _ if (Register::R8L..=Register::R15L).contains(&register) => {
                write!(self.text, "{:?}b", register.full_register())
            }
            _ => write!(self.text, "{register:?}"),
        };
        self.text[start..].make_ascii_lowercase();
    }

    fn mask(&mut self) {
        if self.instruction.has_op_mask() {
            self.text.push_str(" {");
            self.register(self.instruction.op_mask());
            self.text.push_str(if self.instruction.zeroing_masking() { "} {z}" } else { "}" });
        }
    }

    fn segment(&mut self, segment: Register) {
        if segment != Register::None {
            self.register(segment);
            self.text.push(':');
        }
    }

    fn att_memory(&mut self, Memory { segment, base, index, scale, displacement }: Memory) {
        self.segment(segment);
        let has_register = base != Register::None || index != Register::None;
        if displacement != 0 || !has_register {
            _ = write!(self.text, "{displacement}");
        }
        if !has_register {
            return;
        }
        self.text.push('(');
        if base != Register::None {
            self.register(base);
        }
        if index != Register::None {
            self.text.push(',');
            self.register(index);
            if scale != 1 {
                _ = write!(self.text, ",{scale}");
            }
        }
        self.text.push(')');
    }

    fn intel_memory(&mut self, Memory { segment, base, index, scale, displacement }: Memory) {
        self.text.push_str(size_keyword(self.instruction));
        self.segment(segment);
        self.text.push('[');
        if base != Register::None {
            self.register(base);
        }
        if index != Register::None {
            self.text.push_str(if base == Register::None { "" } else { " + " });
            if scale != 1 || base == Register::None {
                _ = write!(self.text, "{scale}*");
            }
            self.register(index);
        }
        _ = match displacement {
            _ if base == Register::None && index == Register::None => write!(self.text, "{displacement}]"),
            0 => write!(self.text, "]"),
            1.. => write!(self.text, " + {displacement}]"),
            ..0 => write!(self.text, " - {}]", displacement.unsigned_abs()),
        };
    }
}

/// iced-x86 keeps the width of the vector only in the name of the memory size: `Broadcast512_Float32`.
fn broadcast_count(size: MemorySize) -> usize {
    let name = format!("{size:?}");
    let bits = name.trim_start_matches("Broadcast").split('_').next().and_then(|bits| bits.parse().ok());
    bits.unwrap_or(0usize) / 8 / size.size().max(1)
}

fn size_keyword(instruction: &Instruction) -> &'static str {
    let bytes = match (instruction.mnemonic(), instruction.code()) {
        (M::Lgdt | M::Lidt | M::Sgdt | M::Sidt, _) => 0,
        (M::Invlpg, _) => 1,
        (_, Code::Nop_rm16) => 2,
        (_, Code::Nop_rm32) => 4,
        (_, Code::Nop_rm64) => 8,
        _ => instruction.memory_size().size(),
    };
    match bytes {
        1 => "byte ptr ",
        2 => "word ptr ",
        4 => "dword ptr ",
        8 => "qword ptr ",
        10 => "tbyte ptr ",
        16 => "xmmword ptr ",
        32 => "ymmword ptr ",
        64 => "zmmword ptr ",
        _ => "",
    }
}
