//! Errors and warnings: a sentence for the user, which may end in a typed cause.
//!
//! A phase does not know the names of the command line's flags. Where a flag is the remedy, the phase reports a
//! [`Cause`] of a type of its own, and the command line, which recognizes the type, words it with the flag.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;

/// Something that went wrong, as a value. Its own text names no flag, and is what callers of the library see.
pub(crate) trait Cause: Any + Debug + Display + Send + Sync + UnwindSafe + RefUnwindSafe {}

/// The contents of an error or a warning.
#[derive(Debug, Clone)]
pub(crate) struct Message {
    /// The whole message, or all that comes before the cause.
    text: String,
    cause: Option<Arc<dyn Cause>>,
}

impl Message {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), cause: None }
    }

    /// Puts `text` before the message, with nothing in between.
    pub fn prefixed(self, text: impl Display) -> Self {
        Self { text: format!("{text}{}", self.text), ..self }
    }

    /// The message's cause, if it has one of this type.
    pub fn cause<C: Cause>(&self) -> Option<&C> {
        let cause: &dyn Any = self.cause.as_deref()?;
        cause.downcast_ref()
    }

    /// The message with `wording` in place of its cause's own text.
    pub fn with_cause_worded(&self, wording: &str) -> String {
        format!("{}{wording}", self.text)
    }
}

impl<C: Cause> From<C> for Message {
    fn from(cause: C) -> Self {
        Self { text: String::new(), cause: Some(Arc::new(cause)) }
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        match &self.cause {
            Some(cause) => Display::fmt(cause, f),
            None => Ok(()),
        }
    }
}

/// Why a job failed. Its text names the file, the place in it and, where there is one, the remedy.
#[derive(Debug, Clone)]
pub struct Error(Box<Message>);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(Box::new(Message::new(text)))
    }

    /// An error about the file at `path`. To name the file of an existing error, use [`Self::about`].
    pub(crate) fn in_file(path: &Path, text: impl Display) -> Self {
        Self::new(format!("{}: {text}", path.display()))
    }

    pub(crate) fn caused_by(cause: impl Cause) -> Self {
        Self(Box::new(cause.into()))
    }

    /// Puts `text` before the error, with nothing in between.
    pub(crate) fn prefixed(self, text: impl Display) -> Self {
        Self(Box::new(self.0.prefixed(text)))
    }

    /// Puts a file's name before the error.
    pub(crate) fn about(self, path: &Path) -> Self {
        self.prefixed(format_args!("{}: ", path.display()))
    }

    pub(crate) fn message(&self) -> &Message {
        &self.0
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.0, f)
    }
}

impl std::error::Error for Error {}

impl Cause for profgen_profile::Error {}

#[doc(hidden)]
impl From<profgen_profile::Error> for Error {
    fn from(error: profgen_profile::Error) -> Self {
        Self::caused_by(error)
    }
}

/// Puts a file's name before an error.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T> InFile<T> for Result<T, profgen_profile::Error> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::caused_by(error).about(path))
    }
}

impl<T> InFile<T> for Result<T> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.about(path))
    }
}

/// An error of another type, of which only the text is kept.
pub(crate) trait PlainError: Display {}

impl PlainError for &str {}
impl PlainError for String {}
impl PlainError for std::io::Error {}
impl PlainError for object::Error {}

impl<T, E: PlainError> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::in_file(path, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    struct TooLarge;

    impl Cause for TooLarge {}

    impl Display for TooLarge {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("is too large")
        }
    }

    #[test]
    fn a_cause_outlasts_the_text_put_before_it() {
        let result: Result<()> = Err(Error::caused_by(TooLarge).prefixed("it "));
        let error = result.in_file(Path::new("app")).unwrap_err();
        assert_eq!(error.to_string(), "app: it is too large");
        assert_eq!(error.message().cause(), Some(&TooLarge));
        assert_eq!(error.message().with_cause_worded("needs a flag"), "app: it needs a flag");
    }
}
