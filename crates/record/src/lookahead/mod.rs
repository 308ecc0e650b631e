//! Predicts the branches that a stopped thread is about to take, by interpreting it.
//!
//! Moves, plain arithmetic and everything that touches the stack or steers execution are interpreted ([`execute`]).
//! Other computations are run by this processor on copies of their operands ([`native`]). Nothing is guessed: a burst
//! ends before the first instruction whose result cannot be known.

mod blocks;
mod decode;
mod execute;
mod flags;
#[cfg(test)]
mod lock_step;
mod memory;
mod native;
mod registers;
mod stacks;

use iced_x86::Mnemonic;

use crate::ids::Address;
use blocks::Blocks;
use execute::Machine;
pub use memory::Source;
use memory::{Memory, Overlay};
pub use registers::Registers;
pub use stacks::CallStack;

/// A taken branch.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub from: Address,
    pub to: Address,
    kind: BranchKind,
    /// `rsp` and `rbp` at the target.
    stack_pointer: Address,
    frame_pointer: Address,
}

#[derive(Clone, Copy, Debug)]
enum BranchKind {
    Jump,
    /// With the length of the instruction.
    Call(u8),
    Return,
}

/// Why a burst ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    FullLength,
    SystemCall,
    /// Memory that cannot be read from outside, such as the kernel's clock page, or a real fault ahead.
    Fault,
    /// Going on would copy more memory than one stop may take time for.
    MemoryLimit,
    /// What follows a `pause` depends on another thread.
    SpinWait,
    Unpredictable(Mnemonic),
}

impl End {
    pub fn describe(self) -> String {
        match self {
            Self::FullLength => "full length".into(),
            Self::SystemCall => "system call".into(),
            Self::Fault => "unreadable memory".into(),
            Self::MemoryLimit => "large copy".into(),
            Self::SpinWait => "spin wait".into(),
            Self::Unpredictable(mnemonic) => format!("{mnemonic:?} instruction").to_lowercase(),
        }
    }
}

/// A stretch of a thread's future.
pub struct Burst {
    /// Oldest first.
    pub branches: Vec<Branch>,
    pub end: End,
    #[cfg(test)]
    instructions: u32,
}

/// The interpreter, with what it keeps from burst to burst. One serves all processes.
#[derive(Default)]
pub struct Interpreter {
    blocks: Blocks,
    overlay: Overlay,
    spare_branches: Vec<Branch>,
}

impl Interpreter {
    /// Advances `registers` by up to `length` instructions. `source` is only read.
    pub fn look_ahead(&mut self, registers: &mut Registers, source: &dyn Source, length: u32) -> Burst {
        self.overlay.clear();
        self.blocks.begin_burst();
        let mut branches = std::mem::take(&mut self.spare_branches);
        branches.reserve(length as usize / 4);
        let mut machine = Machine { registers, memory: Memory::new(&mut self.overlay, source), branches, #[cfg(test)] executed: 0 };
        let end = run(&mut self.blocks, &mut machine, length as usize).err().unwrap_or(End::FullLength);
        Burst { branches: machine.branches, end, #[cfg(test)] instructions: machine.executed }
    }

    /// Lets the next burst use this one's memory, since fresh pages are dear in a virtual machine.
    pub fn recycle(&mut self, burst: Burst) {
        self.spare_branches = burst.branches;
        self.spare_branches.clear();
    }

    /// The call stack at the start of the latest burst, which left `registers` behind. The thread must not have moved.
    pub fn call_stack(&mut self, burst: &Burst, registers: &Registers, source: &dyn Source) -> CallStack {
        CallStack::before(&burst.branches, registers, &mut Memory::new(&mut self.overlay, source))
    }
}

fn run(blocks: &mut Blocks, machine: &mut Machine, mut remaining: usize) -> Result<(), End> {
    while remaining > 0 {
        let (ops, routines) = blocks.at(machine.registers.rip, &mut machine.memory)?;
        let ops = &ops[..ops.len().min(remaining)];
        execute::run(machine, ops, routines)?;
        remaining -= ops.len();
    }
    Ok(())
}
