//! Addresses and task ids of the recorded program.

use std::fmt;

/// A virtual address in a recorded process.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    pub fn minus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

impl Tid {
    /// To the kernel, this stands for the calling thread.
    pub const CALLER: Self = Self(0);
}

/// A thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    pub pid: Pid,
    pub tid: Tid,
}

impl Task {
    pub fn main_thread(pid: Pid) -> Self {
        Self { pid, tid: Tid(pid.0) }
    }

    /// The recorder's own main thread.
    pub fn ours() -> Self {
        Self::main_thread(Pid(std::process::id() as i32))
    }

    pub fn is_main_thread(self) -> bool {
        self.pid.0 == self.tid.0
    }
}
