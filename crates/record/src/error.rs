use std::fmt;

/// Why there is no recording. Its text names the cause and the remedy.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The causes that a caller may want to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Perf events are forbidden, and [`Settings::allow_interrupts`](crate::Settings::allow_interrupts) is not set.
    PerfEventsForbidden,
    /// The recording went to a pipe, whose reader has closed it.
    ReaderGone,
    /// Any other cause.
    Other,
}

impl Error {
    /// The kind of cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    pub(crate) fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Describes a failure to get a descriptor, a thread or memory.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub(crate) fn out_of_resources(error: std::io::Error) -> Self {
        Self::new(format!(
            "the recorder cannot get what it needs: {error}; check `ulimit -n`, `ulimit -u` and `ulimit -v`"
        ))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
