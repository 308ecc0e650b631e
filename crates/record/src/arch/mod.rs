//! What is particular to a processor. A back end is a folder that provides the items below; the rest of the
//! recorder names no register or instruction, and only the system calls that every processor has.
//!
//! | Item | Job |
//! |---|---|
//! | [`Registers`] | A stopped thread's registers, and the system call that it is in or about to make |
//! | [`Interpreter`] | Predicts the thread's branches from those registers and its memory |
//! | [`instruction_name`] | Names an instruction whose result cannot be predicted |
//! | [`call_kind`], [`restart_call`] | What a system call number means, and how to have the call made again |
//! | [`dwarf`] | The numbers by which call frame information names registers |
//! | [`BREAKPOINT_BYTES`] | The length that the kernel expects of a hardware breakpoint |
//!
//! Of `Registers`, the rest uses `read`, the instruction, stack and frame pointers, `by_dwarf_number`,
//! `is_mid_instruction`, `next_call`, `after_next_call` and `finished_call`.
//!
//! Two shared files take it that a call puts its return address on the stack, and need more for a processor with a
//! link register: `lookahead/call_stack.rs` and `space/unwind.rs`. The `cfg`s in `lib.rs` and `error.rs` name the
//! processors that have a back end.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub use x86_64::{BREAKPOINT_BYTES, Interpreter, Registers, call_kind, dwarf, instruction_name, restart_call};
