//! A recorded thread's system calls, sorted by what a signal without a handler does to them. See signal(7).

/// The kernel's own result for a call that it makes again unless a signal handler runs first.
pub const ERESTARTNOHAND: i64 = 514;
/// This one makes it call `restart_syscall` instead.
const ERESTART_RESTARTBLOCK: i64 = 516;
/// All the results that make the kernel restart a call. A program never sees them.
const RESTART_CODES: [i64; 4] = [512, 513, ERESTARTNOHAND, ERESTART_RESTARTBLOCK];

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

    pub fn needs_restart_syscall(&self) -> bool {
        self.result == -ERESTART_RESTARTBLOCK
    }

    pub fn was_interrupted(&self) -> bool {
        self.result == -i64::from(libc::EINTR)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// The call is done at once, or the kernel takes it up again, or it fails with `EINTR` having done nothing.
    Plain,
    /// A wait that always fails with `EINTR`, having done nothing.
    FragileWait(Timeout),
    /// The call returns what there is, but a read from a device such as `/dev/zero` is cut short.
    Read(Size),
    /// The call is cut short if the argument numbered `flags` has `MSG_WAITALL`.
    Receive { size: Size, flags: usize },
    /// The call is cut short if it has to wait for room.
    Write(Size),
    /// `recvmmsg` and `sendmmsg` are cut short if they have to wait between two messages.
    Messages,
    /// The call fills a buffer, and is cut short after any page.
    Fill(Size),
    /// `close` has done its work even if it fails with `EINTR`.
    Close,
    /// The call ends a signal handler, and so returns to another place.
    SignalReturn,
    /// The call ends or replaces the program, or needs a thread that is not traced.
    Final,
}

/// Where a wait says how long it may last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Never,
    /// In the argument with this number, unless that is negative.
    Milliseconds(usize),
    /// Behind the argument with this number, unless that is null.
    Pointer(usize),
    Unknown,
}

impl Timeout {
    pub fn is_set_in(self, call: &SystemCall) -> bool {
        match self {
            Self::Never => false,
            Self::Milliseconds(index) => call.arguments[index] as i32 >= 0,
            Self::Pointer(index) => call.arguments[index] != 0,
            Self::Unknown => true,
        }
    }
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
