//! What a look-ahead works with on every processor: its copy of memory, its allowance, and the branches and call
//! stacks that it yields. The interpreter itself is in [`crate::arch`].

mod call_stack;
mod memory;
mod width;

use std::time::Instant;

use crate::ids::Address;
pub use call_stack::{CallStack, Frame, FrameRecord, MAX_CALLERS, Pointers};
pub use memory::{Memory, MemoryFile, Overlay, PAGE, Source};
pub use width::Width;

/// A taken branch.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub from: Address,
    pub to: Address,
    pub kind: BranchKind,
    /// The earlier calls that were made with a stack pointer at or below this are over. For a call or a return, it is
    /// the caller's stack pointer.
    pub stack_level: Address,
    /// This is the one at the target.
    pub frame_pointer: Address,
}

#[derive(Clone, Copy, Debug)]
pub enum BranchKind {
    Jump,
    Call { instruction_bytes: u8 },
    Return,
}

/// How far to look ahead. *Work* is counted in instructions, and stands for the time that looking ahead takes.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub work: u32,
    /// The first touch of a page counts as this many instructions, since the page has to be copied.
    pub work_per_page: u32,
    pub deadline: Option<Instant>,
}

impl Allowance {
    /// The work that is left when so much is `done`, or else why the look-ahead must end.
    pub fn left_after(self, done: u32) -> Result<u32, End> {
        if done >= self.work {
            Err(End::FullLength)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(End::Deadline)
        } else {
            Ok(self.work - done)
        }
    }
}

/// How far a look-ahead got.
pub struct Prediction {
    pub end: End,
    pub work: u32,
    #[cfg(test)]
    pub instructions: u32,
}

/// Why a look-ahead ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    /// Its work is done.
    FullLength,
    /// The thread has stood still for long enough.
    Deadline,
    /// The next instruction makes a system call.
    SystemCall,
    /// The next instruction touches memory that we leave alone, or that it will fault on.
    Fault,
    /// The next instruction copies or fills so much memory that it would take a whole burst's time.
    LargeCopy,
    /// What follows a `pause` or a `yield` depends on another thread.
    SpinWait,
    /// The next instruction's result cannot be known.
    Unpredictable(InstructionKind),
}

/// A back end's number for a mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstructionKind(pub u16);

impl End {
    pub fn describe(self, name_of: fn(InstructionKind) -> String) -> String {
        match self {
            Self::FullLength => "full length".into(),
            Self::Deadline => "pause limit".into(),
            Self::SystemCall => "system call".into(),
            Self::Fault => "unreadable memory".into(),
            Self::LargeCopy => "large copy".into(),
            Self::SpinWait => "spin wait".into(),
            Self::Unpredictable(kind) => format!("{} instruction", name_of(kind)),
        }
    }
}
