//! Translates instructions into the interpreter's operations.

use iced_x86::{Code, ConditionCode, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::flags::{Condition, Signedness};
use super::location::{Location, location, slot};
use super::mnemonics::unpredictable;
use super::native::Routines;
use super::op::{Action, Op, Operand, StringElements};
use super::registers::Slot;
use super::{execute, rare};
use crate::lookahead::{End, Width};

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
        .or_else(|| rare::is_modelled(instruction).then_some(Action::Rare))
        .or_else(|| integer_action(instruction, &mut op))
        .or_else(|| routines.compile(instruction).map(Action::Native))
        .unwrap_or(Action::End(unpredictable(instruction.mnemonic())));
    op.handler = execute::handler_for(&op);
    op
}

fn without_operands(instruction: &Instruction) -> Option<Action> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Nop | Reservednop | Endbr64 | Wait | Lfence | Mfence | Sfence => Action::Nothing,
        Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetch | Prefetchw => Action::Prefetch,
        Cld => Action::SetDirection { backwards: false },
        Std => Action::SetDirection { backwards: true },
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
    let elements = match instruction.mnemonic() {
        Mnemonic::Movsb | Mnemonic::Movsw | Mnemonic::Movsd | Mnemonic::Movsq => StringElements::Copied,
        Mnemonic::Stosb | Mnemonic::Stosw | Mnemonic::Stosd | Mnemonic::Stosq => StringElements::Constant,
        _ => return None,
    };
    Some(Action::WriteString { elements, repeat })
}

/// Fills in the operands of an instruction that the interpreter executes itself, if this is one.
fn integer_action(instruction: &Instruction, op: &mut Op) -> Option<Action> {
    use Mnemonic::*;
    let first = operand(instruction, 0, op)?;
    let second = operand(instruction, 1, op)?;
    op.first = first.operand;
    op.width = first.width;
    op.second = second.operand;
    let code = instruction.condition_code();
    let condition = Condition::new(code);
    Some(match instruction.mnemonic() {
        Mov => Action::Move,
        Movzx => Action::ZeroExtend(second.width),
        Movsx | Movsxd => Action::SignExtend(second.width),
        Lea => Action::LoadAddress,
        Add => Action::Add,
        Sub => Action::Subtract,
        Cmp => Action::Compare,
        And => Action::And,
        Or => Action::Or,
        Xor => Action::Xor,
        Test => Action::Test,
        Div => Action::Divide(Signedness::Unsigned),
        Idiv => Action::Divide(Signedness::Signed),
        Push if instruction.stack_pointer_increment() == -8 => Action::Push,
        Pop if instruction.stack_pointer_increment() != 8 => return None,
        Pop if instruction.op0_kind() == OpKind::Register => Action::Pop,
        Pop => Action::PopToMemory,
        Ret if instruction.code() == Code::Retnq_imm16 => Action::ReturnAndDrop,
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

struct SizedOperand {
    operand: Operand,
    width: Width,
}

/// Translates one operand, and puts its value in `op` if it is an immediate. An absent operand reads as one too.
/// Returns `None` for registers other than the general ones, and for `ah` to `bh`.
fn operand(instruction: &Instruction, index: u32, op: &mut Op) -> Option<SizedOperand> {
    const IMMEDIATE: SizedOperand = SizedOperand { operand: Operand::Immediate, width: Width::Qword };
    if index >= instruction.op_count() {
        return Some(IMMEDIATE);
    }
    match instruction.op_kind(index) {
        OpKind::Register => {
            let register = instruction.op_register(index);
            let is_plain = register.is_gpr() && !(Register::AH..=Register::BH).contains(&register);
            let width = Width::of_bytes(register.size())?;
            is_plain.then_some(SizedOperand { operand: Operand::Register(slot(register)), width })
        }
        OpKind::Memory => {
            let is_plain = matches!(op.location, Location { segment: Slot::ZERO, short: false, .. });
            let width = Width::of_bytes(instruction.memory_size().size()).unwrap_or(Width::Qword);
            Some(SizedOperand { operand: if is_plain { Operand::PlainMemory } else { Operand::Memory }, width })
        }
        kind => {
            let is_target = kind == OpKind::NearBranch64;
            op.immediate =
                if is_target { instruction.near_branch64() } else { instruction.try_immediate(index).ok()? };
            Some(IMMEDIATE)
        }
    }
}
