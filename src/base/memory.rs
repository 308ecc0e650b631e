//! Keeps the resident set close to the memory that is in use.

/// Returns freed memory to the system.
///
/// The executable's allocator holds on to it for a second, and does not make small blocks out of large ones. So one
/// phase's garbage would count towards the next one's peak. Returning each block as it is freed would save another tenth,
/// and take a fifth longer where there are many contexts.
pub(crate) fn give_back() {
    #[cfg(feature = "cli")]
    mimalloc::collect(true);
}

/// Lets [`give_back`] return less than a whole huge page at a time. This holds for the whole process.
#[cfg(feature = "cli")]
pub(crate) fn allow_small_returns() {
    const LEAST_KIB: std::ffi::c_long = 64;
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, LEAST_KIB);
}

/// Turns huge pages off for this process, and for any that it starts.
///
/// Each thread sets room aside for every size of block. With huge pages all of that room is resident, some megabytes a
/// thread, even if the thread hardly works. Without them, tables miss the TLB more often.
#[cfg(feature = "cli")]
pub(crate) fn use_small_pages() {
    // A refusal only leaves things as they are.
    let _ = nix::sys::prctl::set_thp_disable(true);
}
