//! Reads an input on many threads.
//!
//! Each thread repeats three steps: it reads the next chunk; it lets the [`Framer`] cut that into blocks of whole
//! samples; and it parses the blocks. Only the middle step is serial, and it looks at a sliver of the bytes. A chunk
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

/// Tests use a size that puts boundaries everywhere.
const CHUNK_BYTES: usize = if cfg!(any(test, fuzzing)) { 1000 } else { 128 << 10 };

/// Room before a chunk for the unfinished end of the one before.
const HEADROOM: usize = CHUNK_BYTES / 4;

/// Threads stop reading ahead when this many chunks wait for their turn.
const MAX_EARLY: usize = if cfg!(test) { 2 } else { 32 };

#[derive(Default)]
pub(super) struct Chunk {
    buffer: Vec<u8>,
    used: Range<usize>,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.used.clone()]
    }

    /// With whatever follows them in the buffer, which lets vector loads run past their end.
    pub fn bytes_and_slack(&self) -> &[u8] {
        &self.buffer[self.used.start..]
    }

    pub fn prepend(&mut self, bytes: &[u8]) {
        match self.used.start.checked_sub(bytes.len()) {
            Some(start) => {
                self.buffer[start..self.used.start].copy_from_slice(bytes);
                self.used.start = start;
            }
            None => *self = [bytes, self.bytes()].concat().into(),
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
        Self { used: 0..buffer.len(), buffer }
    }
}

/// The part of reading that has to see the input in order.
pub(super) trait Framer: Send {
    type Block: Send;
    /// What can be learnt of a chunk before its turn.
    type Survey: Send;

    fn survey(bytes: &[u8]) -> Self::Survey;

    /// Takes the next chunk. The last one, which may be empty, is marked.
    fn frame(
        &mut self,
        chunk: Chunk,
        survey: Self::Survey,
        is_last: bool,
        ready: &mut VecDeque<Self::Block>,
    ) -> Result<()>;
}

pub(super) trait Parser<Block>: Send {
    /// Returns the block's chunk, to be used again.
    fn parse(&mut self, block: Block) -> Result<Chunk>;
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
    next_ticket: usize,
    exhausted: bool,
}

struct Turns<'f, F: Framer> {
    framer: &'f mut F,
    /// The ticket of the next chunk to frame.
    current: usize,
    /// By ticket: chunks that were read, each with whether it is the last.
    early: BTreeMap<usize, Result<(F::Survey, Chunk, bool)>>,
    /// From the chunk that was framed last.
    ready: VecDeque<F::Block>,
    /// The earliest in the input, by ticket, of the errors so far.
    failure: Option<(usize, Error)>,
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
    parsers: &mut [impl Parser<F::Block>],
    progress: &'a (dyn Fn(u64) + Sync),
) -> Result<()> {
    let pipeline = Pipeline {
        path,
        supply: Mutex::new(Supply { extent, next_ticket: 0, exhausted: false }),
        turns: Mutex::new(Turns { framer, current: 0, early: BTreeMap::new(), ready: VecDeque::new(), failure: None }),
        room: Condvar::new(),
        progress,
    };
    std::thread::scope(|scope| {
        let (pipeline, mut parsers) = (&pipeline, parsers.iter_mut());
        let own = parsers.next();
        for parser in parsers {
            // A thread that cannot start leaves its share to the others.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || pipeline.work(parser));
        }
        own.into_iter().for_each(|parser| pipeline.work(parser));
    });
    lock(&pipeline.turns).failure.take().map_or(Ok(()), |(_, error)| Err(error))
}

impl<F: Framer> Pipeline<'_, '_, F> {
    fn work(&self, parser: &mut impl Parser<F::Block>) {
        let mut spare = Vec::new();
        while let Some((ticket, fetched)) = self.fetch(spare.pop().unwrap_or_default()) {
            let surveyed = fetched.map(|(chunk, is_last)| (F::survey(chunk.bytes()), chunk, is_last));
            let mut turns = lock(&self.turns);
            turns.early.insert(ticket, surveyed);
            while turns.failure.is_none() {
                let Turns { framer, current, early, ready, .. } = &mut *turns;
                let (ticket, result);
                if let Some(block) = ready.pop_front() {
                    ticket = *current - 1;
                    drop(turns);
                    result = parser.parse(block).map(|chunk| spare.extend((spare.len() < 8).then_some(chunk)));
                    turns = lock(&self.turns);
                } else if let Some(surveyed) = early.remove(current) {
                    if early.len() + 1 >= MAX_EARLY {
                        self.room.notify_all();
                    }
                    ticket = std::mem::replace(current, *current + 1);
                    result = surveyed.and_then(|(survey, chunk, is_last)| framer.frame(chunk, survey, is_last, ready));
                } else if early.len() >= MAX_EARLY {
                    turns = self.room.wait(turns).unwrap_or_else(PoisonError::into_inner);
                    continue;
                } else {
                    break;
                }
                if let Err(error) = result {
                    turns.failure =
                        turns.failure.take().filter(|(earlier, _)| *earlier < ticket).or(Some((ticket, error)));
                }
            }
            if turns.failure.is_some() {
                return self.room.notify_all();
            }
        }
    }

    /// The next chunk's ticket, its bytes and whether it is the last.
    fn fetch(&self, Chunk { mut buffer, .. }: Chunk) -> Option<(usize, Result<(Chunk, bool)>)> {
        let mut supply = Some(lock(&self.supply)).filter(|supply| !supply.exhausted)?;
        let ticket = supply.next_ticket;
        supply.next_ticket += 1;
        buffer.resize(HEADROOM + CHUNK_BYTES, 0);
        let room = &mut buffer[HEADROOM..];
        let length = match &mut supply.extent {
            Extent::File(file, left) => {
                let (file, start) = (*file, left.start);
                let length = left.end.saturating_sub(start).min(CHUNK_BYTES as u64) as usize;
                left.start += length as u64;
                supply.exhausted = length < CHUNK_BYTES;
                drop(supply);
                file.read_exact_at(&mut room[..length], start).map(|()| length)
            }
            Extent::Stream(stream) => {
                let length = fill(*stream, room);
                supply.exhausted = !matches!(length, Ok(CHUNK_BYTES));
                length
            }
        };
        let fetched = length.map(|length| {
            (self.progress)(length as u64);
            (Chunk { buffer, used: HEADROOM..HEADROOM + length }, length < CHUNK_BYTES)
        });
        let position = ticket * CHUNK_BYTES;
        Some((
            ticket,
            fetched
                .map_err(|error| Error::in_file(self.path, format!("reading failed after byte {position}: {error}"))),
        ))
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
