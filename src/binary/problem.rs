//! The faults of a binary that a setting can get round. The command line adds the flag to each text.

use std::fmt;

use crate::base::{Cause, Guid};

#[derive(Debug)]
pub(crate) enum BinaryProblem {
    /// Its code sections have no contents, as in a separate debug file.
    NoCode,
    ProbesWithoutDescriptor(Guid),
    NoSymbolsToList,
    /// A listing was asked for this name.
    NoSuchSymbol(String),
}

impl Cause for BinaryProblem {}

impl fmt::Display for BinaryProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCode => write!(f, "it has no code"),
            Self::ProbesWithoutDescriptor(Guid(guid)) => write!(
                f,
                "the function with GUID {guid} has probes but no entry in .pseudo_probe_desc; rebuild the binary"
            ),
            Self::NoSymbolsToList => {
                write!(f, "The binary has no symbols, so no code is listed; give an unstripped one")
            }
            Self::NoSuchSymbol(name) => write!(f, "No symbol in the code is called '{name}'"),
        }
    }
}
