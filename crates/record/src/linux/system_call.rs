//! A recorded thread's system calls, sorted by what a signal without a handler does to them. See signal(7).

/// The kernel's own result for a call that it makes again unless a signal handler runs first.
pub const ERESTARTNOHAND: i64 = 514;
/// All the results that make the kernel restart a call. A program never sees them.
const RESTART_CODES: [i64; 4] = [512, 513, ERESTARTNOHAND, 516];

#[derive(Clone, Copy, Debug)]
pub struct SystemCall {
    pub number: i64,
    /// The first four are all that we look at.
    pub arguments: [u64; 4],
}

#[derive(Clone, Copy, Debug)]
pub struct FinishedCall {
    pub call: SystemCall,
    /// A failure is the negated error number.
    pub result: i64,
}

impl FinishedCall {
    pub fn will_be_restarted(&self) -> bool {
        RESTART_CODES.contains(&self.result.wrapping_neg())
    }

    pub fn was_interrupted(&self) -> bool {
        self.result == -i64::from(libc::EINTR)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// The call is done at once, or the kernel makes it again.
    Plain,
    /// A wait that the kernel takes up again, with the rest of its timeout.
    RobustWait,
    /// A wait that fails with `EINTR`, having done nothing.
    FragileWait,
    /// `accept` fails with `EINTR` on a socket that has a timeout. So do the transfers below, if they have done nothing.
    Accept,
    /// The call returns what there is, but a read from a device such as `/dev/zero` is cut short.
    Read(Size),
    /// The call is cut short if the argument numbered `flags` has `MSG_WAITALL`.
    Receive { size: Size, flags: usize },
    /// The call is cut short if it has to wait for room.
    Write(Size),
    /// The call fills a buffer, and is cut short after any page.
    Fill(Size),
    /// `sigprocmask`.
    SignalMask,
    /// The call may start or end programs, change rights or wait for signals, or we do not know it.
    Other,
}

/// Where a transfer says how many bytes it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// In the argument with this number, from 0.
    Argument(usize),
    /// In an array of `iovec`, which arguments 1 and 2 describe.
    Vector,
    /// In such an array, which the `msghdr` of argument 1 describes.
    Message,
}
