//! The one error type.

use std::fmt;

/// Why a profile could not be read, written or merged. Its text is a sentence for the user, and may change.
#[derive(Clone, Debug)]
pub struct Error(Reason);

/// What an [`Error`] is about, so that `profgen` can name the flag that helps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The profile has something that LLVM's plain binary format cannot hold.
    UnfitForPlainBinary,
    /// The profile has something that GCC's format cannot hold.
    UnfitForGcc,
    /// An input is at fault, as the text says.
    BadInput(String),
}

impl Error {
    pub(crate) fn bad_input(text: impl Into<String>) -> Self {
        Self(Reason::BadInput(text.into()))
    }

    pub(crate) fn new(reason: Reason) -> Self {
        Self(reason)
    }

    #[doc(hidden)]
    pub fn reason(&self) -> &Reason {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &self.0 {
            Reason::UnfitForPlainBinary => {
                "the plain binary format holds neither probes nor full contexts; use the extensible one"
            }
            Reason::UnfitForGcc => "GCC's format holds neither probes, full contexts nor hashed names",
            Reason::BadInput(text) => text,
        })
    }
}

impl std::error::Error for Error {}
