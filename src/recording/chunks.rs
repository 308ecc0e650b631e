//! Reads an input on many threads.
//!
//! Each thread repeats three steps: it reads the next chunk; it lets the [`Framer`] cut that into batches of whole
//! samples; and it parses the batches. Only the middle step is serial, and it looks at a sliver of the bytes. A chunk
//! that arrives before its turn is left for whoever brings the one before it, since waking a thread that waited takes
//! longer than a chunk does. Chunks are read, not mapped, and fit a core's cache, so memory does not grow with the input.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::base::{Error, Result};
use crate::files::Source;

const CHUNK_BYTES: usize = 128 << 10;

/// Room before a chunk for the unfinished end of the one before.
const HEADROOM: usize = CHUNK_BYTES / 4;

/// Threads stop reading ahead when this many chunks wait for their turn.
const MAX_EARLY: usize = if cfg!(debug_assertions) { 2 } else { 32 };

/// A build with debug assertions starts each input with small chunks. So every test and fuzz target, even with a small
/// input, has borders within records, lines and samples.
fn chunk_bytes(ticket: usize) -> usize {
    if cfg!(debug_assertions) && ticket < 256 { 1009 } else { CHUNK_BYTES }
}

#[derive(Default)]
pub(super) struct Chunk {
    buffer: Vec<u8>,
    used: Range<usize>,
    /// Whether the input ends with it. The last chunk may be empty.
    pub is_last: bool,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.used.clone()]
    }

    /// The bytes with whatever follows them in the buffer, which lets vector loads run past their end.
    pub fn bytes_and_slack(&self) -> &[u8] {
        &self.buffer[self.used.start..]
    }

    pub fn prepend(&mut self, bytes: &[u8]) {
        match self.used.start.checked_sub(bytes.len()) {
            Some(start) => {
                self.buffer[start..self.used.start].copy_from_slice(bytes);
                self.used.start = start;
            }
            None => *self = Self { is_last: self.is_last, ..[bytes, self.bytes()].concat().into() },
        }
    }

    /// Moves the bytes from `at` on into `rest`.
    pub fn cut(&mut self, at: usize, rest: &mut Vec<u8>) {
        rest.clear();
        rest.extend_from_slice(&self.bytes()[at..]);
        self.used.end = self.used.start + at;
    }
}

impl From<Vec<u8>> for Chunk {
    fn from(buffer: Vec<u8>) -> Self {
        Self { used: 0..buffer.len(), buffer, is_last: false }
    }
}

/// The part of reading that has to see the input in order.
pub(super) trait Framer: Send {
    type Batch: Send;
    /// What can be learnt of a chunk before its turn.
    type Survey: Send;

    fn survey(bytes: &[u8]) -> Self::Survey;

    /// Takes the next chunk, and adds the batches that can be parsed now to `ready`.
    fn frame(&mut self, chunk: Chunk, survey: Self::Survey, ready: &mut VecDeque<Self::Batch>) -> Result<()>;
}

pub(super) trait Parser<Batch>: Send {
    /// Returns the batch's chunk, to be used again.
    fn parse(&mut self, batch: Batch) -> Result<Chunk>;
}

/// The bytes to read.
pub(super) enum Extent<'a> {
    File(&'a std::fs::File, Range<u64>),
    Stream(&'a mut (dyn Read + Send)),
}

impl<'a> Extent<'a> {
    pub fn whole(source: &'a mut Source) -> Self {
        match source {
            Source::File { file, length } => Self::File(file, 0..*length),
            Source::Stream(stream) => Self::Stream(stream),
        }
    }
}

struct Supply<'a> {
    extent: Extent<'a>,
    /// Chunks are numbered in the order of the input, and such a number is called a ticket.
    next_ticket: usize,
    position: usize,
    exhausted: bool,
}

struct Turns<'f, F: Framer> {
    framer: &'f mut F,
    /// The ticket of the next chunk to frame.
    current: usize,
    /// The chunks that have been read and wait for their turn, by ticket.
    early: BTreeMap<usize, Result<(Chunk, F::Survey)>>,
    /// The batches that framing the last chunk gave.
    ready: VecDeque<F::Batch>,
    failure: Option<Failure>,
}

struct Failure {
    ticket: usize,
    error: Error,
}

impl<F: Framer> Turns<'_, F> {
    /// Keeps the error that is earliest in the input, so that the message does not depend on the threads' timing.
    fn fail(&mut self, ticket: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|known| ticket <= known.ticket) {
            self.failure = Some(Failure { ticket, error });
        }
    }
}

struct Pipeline<'a, 'f, F: Framer> {
    path: &'a Path,
    supply: Mutex<Supply<'a>>,
    turns: Mutex<Turns<'f, F>>,
    /// Signalled when fewer than [`MAX_EARLY`] chunks wait, and at a failure.
    room: Condvar,
    progress: &'a (dyn Fn(u64) + Sync),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads all of `extent`, with one thread for each of `parsers`.
pub(super) fn read<'a, F: Framer>(
    path: &'a Path,
    extent: Extent<'a>,
    framer: &mut F,
    parsers: &mut [impl Parser<F::Batch>],
    progress: &'a (dyn Fn(u64) + Sync),
) -> Result<()> {
    let pipeline = Pipeline {
        path,
        supply: Mutex::new(Supply { extent, next_ticket: 0, position: 0, exhausted: false }),
        turns: Mutex::new(Turns { framer, current: 0, early: BTreeMap::new(), ready: VecDeque::new(), failure: None }),
        room: Condvar::new(),
        progress,
    };
    std::thread::scope(|scope| {
        let pipeline = &pipeline;
        let mut parsers = parsers.iter_mut();
        let own = parsers.next();
        for parser in parsers {
            // A thread that cannot start leaves its share to the others.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || pipeline.work(parser));
        }
        if let Some(parser) = own {
            pipeline.work(parser);
        }
    });
    lock(&pipeline.turns).failure.take().map_or(Ok(()), |failure| Err(failure.error))
}

impl<F: Framer> Pipeline<'_, '_, F> {
    /// One thread's loop. It parses if it can, else frames if it can, and only then reads another chunk.
    fn work(&self, parser: &mut impl Parser<F::Batch>) {
        const MAX_SPARE_CHUNKS: usize = 8;
        let mut spare = Vec::new();
        while let Some((ticket, fetched)) = self.fetch(spare.pop().unwrap_or_default()) {
            let surveyed = fetched.map(|chunk| {
                let survey = F::survey(chunk.bytes());
                (chunk, survey)
            });
            let mut turns = lock(&self.turns);
            turns.early.insert(ticket, surveyed);
            while turns.failure.is_none() {
                let Turns { framer, current, early, ready, .. } = &mut *turns;
                if let Some(batch) = ready.pop_front() {
                    let ticket = *current - 1;
                    drop(turns);
                    let parsed = parser.parse(batch);
                    turns = lock(&self.turns);
                    match parsed {
                        Ok(chunk) if spare.len() < MAX_SPARE_CHUNKS => spare.push(chunk),
                        Ok(_) => {}
                        Err(error) => turns.fail(ticket, error),
                    }
                } else if let Some(surveyed) = early.remove(current) {
                    if early.len() + 1 >= MAX_EARLY {
                        self.room.notify_all();
                    }
                    let ticket = *current;
                    *current += 1;
                    if let Err(error) = surveyed.and_then(|(chunk, survey)| framer.frame(chunk, survey, ready)) {
                        turns.fail(ticket, error);
                    }
                } else if early.len() >= MAX_EARLY {
                    turns = self.room.wait(turns).unwrap_or_else(PoisonError::into_inner);
                } else {
                    break;
                }
            }
            if turns.failure.is_some() {
                self.room.notify_all();
                return;
            }
        }
    }

    /// Reads the next chunk into an old one's buffer, and gives it with its ticket.
    fn fetch(&self, Chunk { mut buffer, .. }: Chunk) -> Option<(usize, Result<Chunk>)> {
        let mut supply = lock(&self.supply);
        if supply.exhausted {
            return None;
        }
        let ticket = supply.next_ticket;
        let position = supply.position;
        let wanted = chunk_bytes(ticket);
        supply.next_ticket += 1;
        supply.position += wanted;
        buffer.resize(HEADROOM + wanted, 0);
        let room = &mut buffer[HEADROOM..];
        let read = match &mut supply.extent {
            Extent::File(file, left) => {
                let file = *file;
                let start = left.start;
                let length = left.end.saturating_sub(start).min(wanted as u64) as usize;
                left.start += length as u64;
                supply.exhausted = length < wanted;
                // Several threads can read a file at once.
                drop(supply);
                file.read_exact_at(&mut room[..length], start).map(|()| length)
            }
            Extent::Stream(stream) => {
                let read = fill(*stream, room);
                supply.exhausted = !matches!(read, Ok(length) if length == wanted);
                read
            }
        };
        let chunk = match read {
            Ok(length) => {
                (self.progress)(length as u64);
                Ok(Chunk { buffer, used: HEADROOM..HEADROOM + length, is_last: length < wanted })
            }
            Err(error) => Err(Error::in_file(self.path, format!("reading failed after byte {position}: {error}"))),
        };
        Some((ticket, chunk))
    }
}

/// Reads until `room` is full or the stream ends.
fn fill(stream: &mut dyn Read, room: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < room.len() {
        match stream.read(&mut room[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
