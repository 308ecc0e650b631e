//! The hash containers used throughout.

/// A hash map with a fast hasher. Its iteration order must never reach an output.
pub type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The set that goes with [`HashMap`].
pub type HashSet<T> = std::collections::HashSet<T, foldhash::fast::RandomState>;
