//! What every reader refuses.

/// The deepest nesting of inlined callees that the readers accept.
pub(super) const MAX_NESTING: usize = 10_000;
