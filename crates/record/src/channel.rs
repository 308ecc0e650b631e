//! What the supervisor and the tracing process tell each other: lines of JSON over a pair of sockets.

use std::io::{self, ErrorKind as IoErrorKind, Read, Write};
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::linux::signals::Arrival;
use crate::{ErrorKind, Pauses, Summary};

pub type ToTracingProcess = Channel<Arrival, Report>;
pub type ToSupervisor = Channel<Report, Arrival>;

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The command has started with this id, or it has ended.
    Command(Option<i32>),
    Warning(String),
    Finished(#[serde(with = "SummaryFields")] Summary),
    Failed(#[serde(with = "ErrorKinds")] ErrorKind, String),
}

/// One end. Neither sending nor receiving waits for the other process, which may be suspended.
pub struct Channel<Sent, Received> {
    socket: UnixStream,
    /// This is the start of a line whose end has yet to come.
    unread: Vec<u8>,
    is_open: bool,
    messages: PhantomData<fn(Sent) -> Received>,
}

pub fn pair() -> io::Result<(ToTracingProcess, ToSupervisor)> {
    let (one, other) = UnixStream::pair()?;
    Ok((Channel::new(one)?, Channel::new(other)?))
}

impl<Sent: Serialize, Received: DeserializeOwned> Channel<Sent, Received> {
    fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket, unread: Vec::new(), is_open: true, messages: PhantomData })
    }

    /// Whether the other process lived when [`Self::receive`] was last called.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Returns whether there was room for the message, and a process to read it.
    pub fn send(&self, message: &Sent) -> bool {
        let Ok(mut line) = serde_json::to_vec(message) else { return false };
        line.push(b'\n');
        (&self.socket).write_all(&line).is_ok()
    }

    pub fn receive(&mut self) -> Vec<Received> {
        let outcome = self.socket.read_to_end(&mut self.unread);
        self.is_open = outcome.is_err_and(|error| error.kind() == IoErrorKind::WouldBlock);
        let whole_lines = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> = self.unread.drain(..whole_lines).collect();
        serde_json::Deserializer::from_slice(&lines).into_iter().map_while(Result::ok).collect()
    }
}

impl<Sent, Received> AsFd for Channel<Sent, Received> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

// These mirror the public types, so that serde is no part of the crate's interface.

#[derive(Serialize, Deserialize)]
#[serde(remote = "Summary")]
struct SummaryFields {
    samples: u64,
    branches: u64,
    elapsed: Duration,
    overhead: Duration,
    processor_time: Duration,
    added_processor_time: Duration,
    #[serde(with = "PausesFields")]
    pauses: Pauses,
    stability: Option<f64>,
    burst_ends: Vec<(String, u64)>,
    notes: Vec<String>,
    #[serde(serialize_with = "write_status", deserialize_with = "read_status")]
    exit_status: Option<ExitStatus>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Pauses")]
struct PausesFields {
    count: u64,
    percentile_99: Duration,
    longest: Duration,
    in_system_calls: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind")]
enum ErrorKinds {
    PerfEventsForbidden,
    ReaderGone,
    Other,
}

fn write_status<S: Serializer>(status: &Option<ExitStatus>, serializer: S) -> Result<S::Ok, S::Error> {
    status.map(ExitStatus::into_raw).serialize(serializer)
}

fn read_status<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<ExitStatus>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(ExitStatus::from_raw))
}
