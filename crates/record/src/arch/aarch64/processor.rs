//! What the recorder asks of the processor that it runs on, whose answers hold for the recorded program too.

use std::arch::asm;

use crate::ids::Address;

/// Reads a system register of this thread.
macro_rules! own {
    ($name:literal) => {{
        let value: u64;
        // SAFETY: Linux lets every program read the registers that this file names, and reading them has no effect.
        unsafe { asm!(concat!("mrs {}, ", $name), out(reg) value, options(nomem, nostack, preserves_flags)) };
        value
    }};
}

pub fn read_timer() -> u64 {
    own!("cntvct_el0")
}

pub fn timer_frequency() -> u64 {
    own!("cntfrq_el0")
}

pub fn cache_type() -> u64 {
    own!("ctr_el0")
}

pub fn zeroing_block() -> u64 {
    own!("dczid_el0")
}

/// Takes pointer authentication's signature off a code address. This is the same for every process of a machine.
pub fn without_signature(mut pointer: Address) -> Address {
    // SAFETY: this is `xpaclri`, which changes only the link register, and is no operation where there are no signatures.
    unsafe { asm!("hint #7", inout("lr") pointer.0, options(pure, nomem, nostack, preserves_flags)) };
    pointer
}
