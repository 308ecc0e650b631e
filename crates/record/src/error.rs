use std::fmt;

/// Why there is no recording. Its text names the cause and the remedy.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// Describes a failure to get a descriptor, a thread or memory.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub(crate) fn out_of_resources(error: std::io::Error) -> Self {
        Self(format!("the recorder cannot get what it needs: {error}; check `ulimit -n`, `ulimit -u` and `ulimit -v`"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
