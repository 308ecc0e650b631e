//! Ctrl-C and its kin only set a flag. The run sees that, puts the user's files back, and then ends by the signal.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use crate::base::{Error, Result};

/// The number of the signal that has come, or 0.
#[derive(Clone, Default)]
pub(crate) struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn catch() -> Result<Self> {
        let signals = Self::default();
        let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
        for signal in [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup) {
            signal_hook::flag::register_usize(signal, signals.0.clone(), signal as usize).map_err(uncatchable)?;
        }
        // With this caught, a file that passes the user's limit gives an error, as a full disk does.
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(uncatchable)?;
        Ok(signals)
    }

    fn received(&self) -> Option<i32> {
        Some(self.0.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<()> {
        match self.received().and_then(signal_hook::low_level::signal_name) {
            Some(name) => Err(Error::new(format!("stopped by {name}"))),
            None => Ok(()),
        }
    }

    /// Ends the process by the signal that has come, if one has, so that a shell's loop stops too.
    pub fn pass_on(&self) {
        if let Some(signal) = self.received() {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }
}

fn uncatchable(error: std::io::Error) -> Error {
    Error::new(format!("cannot catch signals: {error}"))
}

/// `nohup` has a program ignore the end of its terminal.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`. With no new action given, the call only writes the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
