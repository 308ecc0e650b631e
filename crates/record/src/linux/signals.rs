//! The recorder's own signals. They are blocked and waited for, so that none acts while a thread is held.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXFSZ};

use super::new_descriptor;
use crate::ids::Pid;

/// `SIGXFSZ` and `SIGPIPE` are here so that a failure to write gives an error, not a dead recorder.
const TAKEN: [c_int; 11] =
    [SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGXFSZ, SIGPIPE];

/// glibc takes this signal over when we start our first thread, and hides it from `sigaction`.
const SIGSETXID: c_int = 33;

/// A set of signals as the kernel keeps it: signal 1 is the lowest bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub fn of(signals: &[c_int]) -> Self {
        Self(signals.iter().fold(0, |set, signal| set | 1 << (signal - 1)))
    }

    pub fn contains(self, signal: c_int) -> bool {
        self.0 & Self::of(&[signal]).0 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// What a signal asks of the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// `SIGTERM`.
    Terminate,
    /// Ctrl-C or Ctrl-\, which the whole foreground job gets.
    QuitFromKeyboard,
    /// The same signals from another process, or `SIGHUP`.
    Quit,
    Suspend(c_int),
    Resume,
    /// The signal is only a reason to wake up.
    Nothing,
}

/// The signal state that we found, which a program that we start must inherit.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: libc::sigset_t,
    child_action: libc::sigaction,
    /// This is in the kernel's own layout.
    setxid_action: [u64; 4],
}

impl Inherited {
    /// This is for a child between `fork` and `exec`.
    pub fn restore_in_child(&self) {
        // SAFETY: the call is async-signal-safe, and the action came from the same call.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, &self.setxid_action, 0_usize, size_of::<SignalSet>())
        };
        self.restore();
    }

    fn restore(&self) {
        // SAFETY: both calls are async-signal-safe, and both values came from the same calls.
        unsafe {
            libc::sigaction(SIGCHLD, &self.child_action, ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

/// Keeps the signals blocked in the calling thread, and in threads that it starts, until it is dropped.
pub struct Signals {
    /// A signalfd(2).
    arrivals: File,
    pub inherited: Inherited,
}

impl Signals {
    pub fn take() -> io::Result<Self> {
        // An ignored signal stays ignored, as under `nohup`. But an ignored SIGCHLD would discard exit statuses.
        let taken = set_of(TAKEN.into_iter().filter(|&signal| signal == SIGCHLD || !is_ignored(signal)));
        // SAFETY: all zeroes is a valid action and set, every pointer is to a live value, and `signalfd` makes a
        // new descriptor.
        unsafe {
            let arrivals = new_descriptor(libc::signalfd(-1, &taken, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?.into();
            let mut inherited: Inherited = zeroed();
            let mut child_action: libc::sigaction = zeroed();
            // The threads that trace wait for their own stops, which need not wake this one.
            child_action.sa_flags = libc::SA_NOCLDSTOP;
            libc::sigaction(SIGCHLD, &child_action, &mut inherited.child_action);
            libc::pthread_sigmask(libc::SIG_BLOCK, &taken, &mut inherited.mask);
            libc::syscall(
                libc::SYS_rt_sigaction,
                SIGSETXID,
                0_usize,
                &mut inherited.setxid_action,
                size_of::<SignalSet>(),
            );
            Ok(Self { arrivals, inherited })
        }
    }

    /// Takes a signal that has arrived, if there is one.
    pub fn receive(&self) -> Option<Request> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.arrivals).read_exact(&mut info).ok()?;
        let field = |offset: usize| info[offset..].first_chunk().copied().map(c_int::from_ne_bytes);
        let signal = field(offset_of!(libc::signalfd_siginfo, ssi_signo))?;
        let code = field(offset_of!(libc::signalfd_siginfo, ssi_code))?;
        Some(match signal {
            SIGTERM => Request::Terminate,
            SIGINT | SIGQUIT if code == libc::SI_KERNEL => Request::QuitFromKeyboard,
            SIGINT | SIGQUIT | SIGHUP => Request::Quit,
            SIGTSTP | SIGTTIN | SIGTTOU => Request::Suspend(signal),
            SIGCONT => Request::Resume,
            _ => Request::Nothing,
        })
    }

    /// Lets a suspending signal have its effect. Returns when this process is continued.
    pub fn suspend(&self, signal: c_int) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::raise(signal) };
        unblock(signal);
        change_mask(libc::SIG_BLOCK, signal);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // A second Ctrl-C that came while the file was being finished has nothing left to end.
        while self.receive().is_some() {}
        self.inherited.restore();
    }
}

pub fn send(signal: c_int, process: Pid) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(process.0, signal) };
}

pub(super) fn unblock(signal: c_int) {
    change_mask(libc::SIG_UNBLOCK, signal);
}

fn change_mask(how: c_int, signal: c_int) {
    // SAFETY: the set is initialized.
    unsafe { libc::pthread_sigmask(how, &set_of([signal]), ptr::null_mut()) };
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: `sigemptyset` initializes the set before anything reads it.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
