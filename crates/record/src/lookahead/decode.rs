//! Translates instructions into the interpreter's operations.

use iced_x86::{Code, ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::End;
use super::execute::{self, Handler};
use super::flags::{Condition, Width};
use super::native::{RoutineId, Routines};
use super::registers::Slot;

/// One instruction, ready to execute.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    /// The function that executes it, specialized for its action and kinds of operand.
    pub handler: Handler,
    pub action: Action,
    /// The width of `first`, and of `second` unless the action says otherwise.
    pub width: Width,
    pub first: Operand,
    pub second: Operand,
    pub immediate: u64,
    pub location: Location,
    pub length: u8,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Nothing,
    Move,
    ZeroExtend(Width),
    SignExtend(Width),
    LoadAddress,
    Add,
    Subtract,
    Compare,
    And,
    Or,
    Xor,
    Test,
    Divide { signed: bool },
    MoveIf(Condition),
    SetIf(Condition),
    Push,
    Pop,
    Leave,
    Jump,
    JumpIf(Condition),
    JumpIfRcxZero,
    Call,
    Return,
    CopyString { repeat: bool },
    FillString { repeat: bool },
    ZeroUpperVectors,
    Native(RoutineId),
    End(End),
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Slot),
    /// At [`Op::location`], which has no segment and is not short.
    PlainMemory,
    /// At [`Op::location`].
    Memory,
    /// [`Op::immediate`].
    Immediate,
}

/// The terms of a memory operand's address. Absent ones are [`Slot::ZERO`].
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub segment: Slot,
    pub base: Slot,
    pub index: Slot,
    pub scale: u8,
    pub displacement: u64,
    /// Whether the sum, without the segment, wraps at 32 bits.
    pub short: bool,
}

pub fn translate(instruction: &Instruction, routines: &mut Routines) -> Op {
    let mut op = Op {
        handler: execute::general,
        action: Action::Nothing,
        width: Width::Qword,
        first: Operand::Immediate,
        second: Operand::Immediate,
        immediate: 0,
        location: location(instruction),
        length: instruction.len() as u8,
    };
    op.action = without_operands(instruction)
        .or_else(|| string_action(instruction, &mut op))
        .or_else(|| integer_action(instruction, &mut op))
        .or_else(|| routines.compile(instruction).map(Action::Native))
        .unwrap_or(Action::End(End::Unpredictable(instruction.mnemonic())));
    op.handler = execute::handler_for(&op);
    op
}

fn without_operands(instruction: &Instruction) -> Option<Action> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Nop | Reservednop | Endbr64 | Wait | Lfence | Mfence | Sfence => Action::Nothing,
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetch | Prefetchw => Action::Nothing,
        Vzeroupper => Action::ZeroUpperVectors,
        Syscall => Action::End(End::SystemCall),
        Pause => Action::End(End::SpinWait),
        _ if instruction.code() == Code::Leaveq => Action::Leave,
        _ if instruction.code() == Code::Retnq => Action::Return,
        _ => return None,
    })
}

fn string_action(instruction: &Instruction, op: &mut Op) -> Option<Action> {
    if instruction.op0_kind() != OpKind::MemoryESRDI || instruction.has_segment_prefix() {
        return None;
    }
    op.width = Width::of_bytes(instruction.memory_size().size())?;
    let repeat = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    match instruction.mnemonic() {
        Mnemonic::Movsb | Mnemonic::Movsw | Mnemonic::Movsd | Mnemonic::Movsq => Some(Action::CopyString { repeat }),
        Mnemonic::Stosb | Mnemonic::Stosw | Mnemonic::Stosd | Mnemonic::Stosq => Some(Action::FillString { repeat }),
        _ => None,
    }
}

/// Fills in the operands of an instruction that the interpreter executes itself, if this is one.
fn integer_action(instruction: &Instruction, op: &mut Op) -> Option<Action> {
    use Mnemonic::*;
    (op.first, op.width) = operand(instruction, 0, &mut op.immediate)?;
    let second_width;
    (op.second, second_width) = operand(instruction, 1, &mut op.immediate)?;
    let (code, condition) = (instruction.condition_code(), Condition::new(instruction.condition_code()));
    Some(match instruction.mnemonic() {
        Mov => Action::Move,
        Movzx => Action::ZeroExtend(second_width),
        Movsx | Movsxd => Action::SignExtend(second_width),
        Lea => Action::LoadAddress,
        Add => Action::Add,
        Sub => Action::Subtract,
        Cmp => Action::Compare,
        And => Action::And,
        Or => Action::Or,
        Xor => Action::Xor,
        Test => Action::Test,
        Div => Action::Divide { signed: false },
        Idiv => Action::Divide { signed: true },
        Push if instruction.stack_pointer_increment() == -8 => Action::Push,
        // A pop into memory computes its address after moving the stack pointer.
        Pop if instruction.code() == Code::Pop_r64 => Action::Pop,
        Jmp if !instruction.is_jmp_far_indirect() => Action::Jump,
        Call if !instruction.is_call_far_indirect() => Action::Call,
        Jrcxz => Action::JumpIfRcxZero,
        _ if instruction.is_jcc_short_or_near() => Action::JumpIf(condition),
        _ if code == ConditionCode::None || instruction.flow_control() != FlowControl::Next => return None,
        _ if instruction.op_count() == 1 => Action::SetIf(condition),
        _ if instruction.op_count() == 2 => Action::MoveIf(condition),
        _ => return None,
    })
}

/// `None` for registers other than the general ones, and for `ah` to `bh`. An absent operand reads as an immediate.
fn operand(instruction: &Instruction, index: u32, immediate: &mut u64) -> Option<(Operand, Width)> {
    if index >= instruction.op_count() {
        return Some((Operand::Immediate, Width::Qword));
    }
    match instruction.op_kind(index) {
        OpKind::Register => {
            let register = instruction.op_register(index);
            let is_plain = register.is_gpr() && !(Register::AH..=Register::BH).contains(&register);
            is_plain.then_some((Operand::Register(slot(register)), Width::of_bytes(register.size())?))
        }
        OpKind::Memory => {
            let is_plain = matches!(location(instruction), Location { segment: Slot::ZERO, short: false, .. });
            let width = Width::of_bytes(instruction.memory_size().size()).unwrap_or(Width::Qword);
            Some((if is_plain { Operand::PlainMemory } else { Operand::Memory }, width))
        }
        kind => {
            let is_target = kind == OpKind::NearBranch64;
            *immediate = if is_target { instruction.near_branch64() } else { instruction.try_immediate(index).ok()? };
            Some((Operand::Immediate, Width::Qword))
        }
    }
}

fn location(instruction: &Instruction) -> Location {
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    Location {
        segment: slot(instruction.segment_prefix()),
        // For an operand relative to rip, the decoder has already added rip to the displacement.
        base: slot(base),
        index: slot(index),
        scale: instruction.memory_index_scale() as u8,
        displacement: instruction.memory_displacement64(),
        short: base.is_gpr32() || index.is_gpr32(),
    }
}

fn slot(register: Register) -> Slot {
    match register {
        Register::FS => Slot::FS_BASE,
        Register::GS => Slot::GS_BASE,
        _ if register.is_gpr() => Slot(register.full_register().number() as u8),
        _ => Slot::ZERO,
    }
}
