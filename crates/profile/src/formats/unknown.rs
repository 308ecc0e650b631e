//! What a later release of LLVM or GCC may add to a file. It can change the meaning of all else, so it is refused.

use std::fmt::Display;

use crate::error::Error;
use crate::model::Attributes;

const KNOWN_ATTRIBUTES: u32 = Attributes::WAS_INLINED.0 | Attributes::SHOULD_INLINE.0 | Attributes::DUPLICATED.0;

/// `what` completes "the profile has …".
pub(super) fn unknown(what: impl Display) -> Error {
    Error::bad_input(format!(
        "the profile has {what}, which profgen does not know; update profgen, or write the profile in an older format"
    ))
}

pub(super) fn check_attributes(Attributes(flags): Attributes) -> Result<(), Error> {
    match flags & !KNOWN_ATTRIBUTES {
        0 => Ok(()),
        others => Err(unknown(format_args!("the attributes {others:#x} on a function"))),
    }
}
