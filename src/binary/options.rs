//! The settings of the binary's loader.

use std::path::PathBuf;

/// How to read a binary.
#[derive(Clone, Debug, Default)]
pub(crate) struct BinaryOptions {
    /// The package of its split DWARF, if that is not beside it.
    pub dwp: Option<PathBuf>,
    /// Treat a binary with pseudo probes as one without.
    pub ignore_probes: bool,
    /// In a binary with probes, complete DWARF's list of functions from the symbol table.
    pub functions_from_symbols: bool,
    pub ignore_duplication_factors: bool,
    /// Read each discriminator as one number, whatever the binary says of them.
    pub plain_discriminators: bool,
    /// Read them as GCC 16 packs them. This goes before the rule above.
    pub hierarchical_discriminators: bool,
    /// Count a call of a copy such as `f.isra.0` as a call of `f`.
    pub copies_are_entries: bool,
    /// Name a coroutine's parts, and a function that has no linkage name, as the compiler will look them up, and
    /// count the lines of GCC's lambdas as it does.
    pub compilers_names: bool,
    /// Without symbols, decode from the starts of functions that the table for unwinding shows.
    pub decode_stripped_code: bool,
}
