//! Reads an input on many threads.
//!
//! Each thread repeats three steps: it reads the next chunk; it lets the [`Framer`] cut that into batches of whole
//! samples; and it parses the batches. Only the middle step is serial, and it looks at a sliver of the bytes unless it
//! has to unpack them. A chunk that arrives before its turn is left for whoever brings the one before it, since waking
//! a thread that waited takes longer than a chunk does. Chunks are read, not mapped, and fit a core's cache, so memory
//! does not grow with the input.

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

/// Framing comes before parsing while fewer batches than this are ready, so that unpacking keeps the parsers fed.
const FEW_READY: usize = 32;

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

    /// Keeps its buffer for another chunk to be read into, if that is of the right size.
    fn keep_if_useful(self, spare_chunks: &mut Vec<Self>) {
        const MAX_SPARE_CHUNKS: usize = 8;
        if spare_chunks.len() < MAX_SPARE_CHUNKS && self.buffer.len() == HEADROOM + CHUNK_BYTES {
            spare_chunks.push(self);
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

    /// Takes the next chunk, and adds the batches that can be parsed now to `ready`.
    fn frame(&mut self, chunk: Chunk, survey: Self::Survey, ready: &mut VecDeque<Self::Batch>) -> Result<()>;
}

/// The part of reading that any thread can do.
pub(super) trait Parser<F: Framer>: Send {
    fn survey(&mut self, bytes: &[u8]) -> F::Survey;

    /// Returns the batch's chunk, to be used again.
    fn parse(&mut self, batch: F::Batch) -> Result<Chunk>;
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
    /// The thread that is framing has this for that time.
    framer: Option<&'f mut F>,
    /// The ticket of the next chunk to frame.
    current: usize,
    /// The chunks that have been read and wait for their turn, by ticket.
    early: BTreeMap<usize, Result<(Chunk, F::Survey)>>,
    /// The batches that can be parsed, each with the ticket of the chunk whose framing gave it.
    ready: VecDeque<(usize, F::Batch)>,
    waiting_threads: usize,
    failure: Option<Failure>,
}

struct Failure {
    ticket: usize,
    error: Error,
}

/// What a thread does next.
enum Task<'f, F: Framer> {
    Frame { framer: &'f mut F, ticket: usize, surveyed: Result<(Chunk, F::Survey)> },
    Parse { ticket: usize, batch: F::Batch },
    Fetch,
    Wait,
    Stop,
}

impl<'f, F: Framer> Turns<'f, F> {
    /// After a failure, the batches that are ready are still parsed, since an earlier error may be in one.
    fn next_task(&mut self, may_fetch: bool) -> Task<'f, F> {
        let may_frame =
            self.failure.is_none() && self.ready.len() < FEW_READY && self.early.contains_key(&self.current);
        if may_frame
            && let Some(framer) = self.framer.take()
            && let Some((ticket, surveyed)) = self.early.pop_first()
        {
            self.current += 1;
            Task::Frame { framer, ticket, surveyed }
        } else if let Some((ticket, batch)) = self.ready.pop_front() {
            Task::Parse { ticket, batch }
        } else if self.failure.is_some() {
            Task::Stop
        } else if may_fetch && self.early.len() < MAX_EARLY {
            Task::Fetch
        } else if self.early.is_empty() && self.framer.is_some() {
            Task::Stop
        } else {
            Task::Wait
        }
    }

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
    /// Signalled when a chunk has been framed, and at a failure.
    change: Condvar,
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
    parsers: &mut [impl Parser<F>],
    progress: &'a (dyn Fn(u64) + Sync),
) -> Result<()> {
    let pipeline = Pipeline {
        path,
        supply: Mutex::new(Supply { extent, next_ticket: 0, position: 0, exhausted: false }),
        turns: Mutex::new(Turns {
            framer: Some(framer),
            current: 0,
            early: BTreeMap::new(),
            ready: VecDeque::new(),
            waiting_threads: 0,
            failure: None,
        }),
        change: Condvar::new(),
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
    /// One thread's loop. It holds the lock only between tasks.
    fn work(&self, parser: &mut impl Parser<F>) {
        let mut spare_chunks = Vec::new();
        let mut batches = VecDeque::new();
        let mut may_fetch = true;
        let mut turns = lock(&self.turns);
        loop {
            match turns.next_task(may_fetch) {
                Task::Frame { framer, ticket, surveyed } => {
                    drop(turns);
                    let framed = surveyed.and_then(|(chunk, survey)| framer.frame(chunk, survey, &mut batches));
                    turns = lock(&self.turns);
                    turns.framer = Some(framer);
                    turns.ready.extend(batches.drain(..).map(|batch| (ticket, batch)));
                    if let Err(error) = framed {
                        turns.fail(ticket, error);
                    }
                    if turns.waiting_threads != 0 {
                        self.change.notify_all();
                    }
                }
                Task::Parse { ticket, batch } => {
                    drop(turns);
                    let parsed = parser.parse(batch).map(|chunk| chunk.keep_if_useful(&mut spare_chunks));
                    turns = lock(&self.turns);
                    if let Err(error) = parsed {
                        turns.fail(ticket, error);
                        self.change.notify_all();
                    }
                }
                Task::Fetch => {
                    drop(turns);
                    let with_survey = |chunk: Chunk| {
                        let survey = parser.survey(chunk.bytes());
                        (chunk, survey)
                    };
                    let fetched = self.fetch(spare_chunks.pop().unwrap_or_default());
                    let surveyed = fetched.map(|(ticket, chunk)| (ticket, chunk.map(with_survey)));
                    may_fetch = surveyed.is_some();
                    turns = lock(&self.turns);
                    turns.early.extend(surveyed);
                }
                Task::Wait => {
                    turns.waiting_threads += 1;
                    turns = self.change.wait(turns).unwrap_or_else(PoisonError::into_inner);
                    turns.waiting_threads -= 1;
                }
                Task::Stop => return,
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
