//! The interpreter's operations: instructions in the form in which they are quickest to execute.

use super::flags::{Condition, Signedness};
use super::location::Location;
use super::machine::Machine;
use super::native::{RoutineId, Routines};
use super::registers::Slot;
use crate::lookahead::{End, Width};

/// Executes the first operation, which is at `rip`, and hands the others to the next one's handler. That call compiles
/// to a jump, and each handler's own jump is better predicted than one in a loop would be.
pub type Handler = fn(&mut Machine, &[Op], &Routines) -> Result<(), End>;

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
    Prefetch,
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
    Divide(Signedness),
    MoveIf(Condition),
    SetIf(Condition),
    Push,
    Pop,
    PopToMemory,
    Leave,
    Jump,
    JumpIf(Condition),
    JumpIfRcxZero,
    Call,
    Return,
    /// `ret` with a number of bytes of arguments to drop, which is the immediate.
    ReturnAndDrop,
    /// Makes string instructions run backwards, or forwards.
    SetDirection {
        backwards: bool,
    },
    WriteString {
        elements: StringElements,
        repeat: bool,
    },
    ZeroUpperVectors,
    Native(RoutineId),
    Rare,
    End(End),
}

/// What a string instruction stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StringElements {
    /// `movs` stores the elements at `rsi`.
    Copied,
    /// `stos` stores `rax` every time.
    Constant,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Slot),
    /// The operand is at [`Op::location`], which has no segment and is not short.
    PlainMemory,
    /// The operand is at [`Op::location`].
    Memory,
    /// The operand is [`Op::immediate`].
    Immediate,
}
