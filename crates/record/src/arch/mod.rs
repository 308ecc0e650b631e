//! What is particular to a processor. A back end is a folder that provides the items below; the rest of the
//! recorder names no register or instruction, and only the system calls that every processor has.
//!
//! | Item | Job |
//! |---|---|
//! | [`Registers`] | A stopped thread's registers, and the system call that it is in or about to make |
//! | [`Interpreter`] | Predicts the thread's branches from those registers and its memory |
//! | [`instruction_name`] | Names an instruction whose result cannot be predicted |
//! | `own_call_kind`, [`restart_call`] | What its own system call numbers mean, and how to have a call made again |
//! | [`SYSTEM_CALL_INSTRUCTION`], [`begin_call`] | How to have a stopped thread make a call |
//! | [`SIGNAL_STOPS_SHOW_CALLS`] | Whether `Registers::finished_call` knows, or only guesses |
//! | [`dwarf`] | The numbers by which call frame information names registers |
//! | [`frame_of`], [`without_signature`] | What a frame record and a saved return address mean |
//! | [`BREAKPOINT_BYTES`] | The length that the kernel expects of a hardware breakpoint, if those are of use |
//!
//! Of `Registers`, the rest uses `read`, the instruction, stack and frame pointers, `by_dwarf_number`,
//! `is_mid_instruction`, `next_call`, `after_next_call`, `leave_call` and `finished_call`. The `cfg`s in `lib.rs`,
//! `error.rs` and `Cargo.toml` name the processors that have a back end.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod call_kinds;
mod code_space;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as back_end;
pub use back_end::{
    BREAKPOINT_BYTES, Interpreter, Registers, SIGNAL_STOPS_SHOW_CALLS, SYSTEM_CALL_INSTRUCTION, begin_call, dwarf,
    frame_of, instruction_name, restart_call, without_signature,
};
#[cfg(target_arch = "x86_64")]
use x86_64 as back_end;

use crate::linux::system_call::CallKind;

pub fn call_kind(number: i64) -> CallKind {
    call_kinds::shared_kind(number).unwrap_or_else(|| back_end::own_call_kind(number))
}
