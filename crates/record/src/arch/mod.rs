//! All that is particular to a processor. A back end is a folder that provides the items below; the rest of the
//! recorder names no register, instruction or system call number.
//!
//! | Item | Job |
//! |---|---|
//! | [`Registers`] | A stopped thread's registers, and the system call that it is in or about to make |
//! | [`Interpreter`] | Predicts the thread's branches from those registers and its memory |
//! | [`instruction_name`] | Names an instruction whose result cannot be predicted |
//! | [`call_kind`], [`restart_call`] | What a system call number means, and how to have the call made again |
//! | [`dwarf`] | The numbers by which call frame information names registers |
//! | [`BREAKPOINT_BYTES`] | The length that the kernel expects of a hardware breakpoint |

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub use x86_64::{BREAKPOINT_BYTES, Interpreter, Registers, call_kind, dwarf, instruction_name, restart_call};
