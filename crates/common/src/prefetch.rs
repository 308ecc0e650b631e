//! Asks for memory ahead of its use, so that several cache misses overlap.

/// Starts to bring `items[index]` into the cache. An index out of bounds does no harm.
#[inline(always)]
pub fn prefetch<Item>(items: &[Item], index: usize) {
    let item = items.as_ptr().wrapping_add(index);
    // SAFETY: a prefetch never faults, and every x86-64 processor has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(item.cast());
    }
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) item, options(nostack, readonly, preserves_flags));
    }
}
