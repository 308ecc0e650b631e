//! Sample records, as far as the branch stack.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use profgen_perf_format::attribute::sample_type as field;
use profgen_perf_format::record::{CONTEXT_MAX, branch_entry};

use super::attributes::SampleLayout;
use super::batch::SampleBatch;
use super::compression::UnpackedAhead;
use super::framer::DataFramer;
use crate::base::bytes::Cursor;
use crate::base::{Pid, Result, RuntimeAddress};
use crate::recording::chunks::{Chunk, Parser};
use crate::recording::history::{History, Time, Viewer};
use crate::recording::{Branch, ReadOptions, Sample, SampleSink, Skipped, Stack};

/// One thread's state.
pub(super) struct SampleParser<'a, Sink> {
    viewer: Viewer<'a>,
    wanted_process: Option<Pid>,
    wants_mispredictions: bool,
    has_whole_frames: &'a AtomicBool,
    zstd_context: Option<zstd::zstd_safe::DCtx<'static>>,
    frames: Vec<RuntimeAddress>,
    branches: Vec<Branch>,
    mispredicted: Vec<Branch>,
    pub sink: Sink,
    pub skipped: Skipped,
}

impl<'a, Sink: SampleSink> SampleParser<'a, Sink> {
    pub fn new(history: &'a History<'a>, has_whole_frames: &'a AtomicBool, options: ReadOptions, sink: Sink) -> Self {
        Self {
            viewer: Viewer::new(history),
            wanted_process: options.pid,
            wants_mispredictions: options.wants_mispredictions,
            has_whole_frames,
            zstd_context: None,
            frames: Vec::new(),
            branches: Vec::new(),
            mispredicted: Vec::new(),
            sink,
            skipped: Skipped::default(),
        }
    }

    /// Hands a sample to the sink. Gives `None` if its record ends too early. If there are `user_frames`, they take
    /// the place of the marker and the cookie that end its call chain.
    #[inline]
    fn sample(
        &mut self,
        layout: SampleLayout,
        time: Time,
        body: &[u8],
        user_frames: Option<&[RuntimeAddress]>,
    ) -> Option<()> {
        let mut cursor = Cursor::at(body, layout.bytes_of(field::IDENTIFIER))?;
        let address = if layout.has(field::IP) { Some(RuntimeAddress(cursor.u64()?)) } else { None };
        let process = if layout.has(field::TID) { Some(Pid(cursor.u64()? as u32)) } else { None };
        if self.wanted_process.is_some_and(|wanted| Some(wanted) != process) {
            self.skipped.other_process += 1;
            return Some(());
        }
        let mut cursor = layout.at_call_chain(body)?;
        self.frames.clear();
        if layout.has(field::CALLCHAIN) {
            let count = cursor.u64()?;
            let words = cursor.take(count.checked_mul(8)?)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            let own = if user_frames.is_some() { count - 2 } else { count };
            self.frames.extend(words.take(own as usize).filter(|&word| word < CONTEXT_MAX).map(RuntimeAddress));
            if let Some(user_frames) = user_frames {
                self.frames.extend_from_slice(user_frames);
            }
        }
        if layout.has(field::RAW) {
            let size = cursor.u32()?;
            cursor.take(size.into())?;
        }
        self.branches.clear();
        self.mispredicted.clear();
        if layout.has_all_branches() {
            let count = cursor.u64()?;
            cursor.take(if layout.has_hardware_index() { 8 } else { 0 })?;
            self.read_branches(cursor.take(count.checked_mul(branch_entry::BYTES as u64)?)?);
        }
        let stack = if layout.has_call_stacks() { Stack::Addresses(&self.frames) } else { Stack::NotRecorded };
        self.sink.sample(
            &Sample { weight: 1, address, stack, branches: &self.branches, mispredicted: &self.mispredicted },
            &self.viewer.view(process, time).space,
        );
        Some(())
    }

    #[inline]
    fn read_branches(&mut self, bytes: &[u8]) {
        let entries: &[[[u8; 8]; 3]] = bytes.as_chunks().0.as_chunks().0;
        let is_wrong_path = |entry: &[[u8; 8]; 3]| {
            u64::from_le_bytes(entry[2]) & branch_entry::SPEC_MASK == branch_entry::SPEC_WRONG_PATH
        };
        let address = |word| RuntimeAddress(u64::from_le_bytes(word));
        let branch = |&[source, target, _]: &[[u8; 8]; 3]| Branch { source: address(source), target: address(target) };
        // One pass copies the branches and gathers their flags. Filtering is much slower, and rarely needed.
        let mut flags = 0;
        self.branches.extend(entries.iter().map(|entry| {
            flags |= u64::from_le_bytes(entry[2]);
            branch(entry)
        }));
        if flags & branch_entry::SPEC_WRONG_PATH != 0 && entries.iter().any(is_wrong_path) {
            self.branches.clear();
            self.branches.extend(entries.iter().filter(|entry| !is_wrong_path(entry)).map(branch));
        }
        if self.wants_mispredictions && flags & branch_entry::MISPREDICTED != 0 {
            let is_mispredicted = |entry: &&[[u8; 8]; 3]| {
                u64::from_le_bytes(entry[2]) & branch_entry::MISPREDICTED != 0 && !is_wrong_path(entry)
            };
            self.mispredicted.extend(entries.iter().filter(is_mispredicted).map(branch));
        }
    }
}

impl<Sink: SampleSink> Parser<DataFramer<'_>> for SampleParser<'_, Sink> {
    fn survey(&mut self, bytes: &[u8]) -> UnpackedAhead {
        if !self.has_whole_frames.load(Relaxed) {
            return UnpackedAhead::default();
        }
        UnpackedAhead::find(bytes, self.zstd_context.get_or_insert_default())
    }

    fn parse(&mut self, batch: SampleBatch) -> Result<Chunk> {
        for (index, found) in batch.samples.iter().enumerate() {
            let user_frames = batch.user_frames.get(index).map(|frames| &**frames);
            if self.sample(found.layout, found.time, &batch.chunk.bytes()[found.body.clone()], user_frames).is_none() {
                self.skipped.malformed += 1;
            }
        }
        Ok(batch.chunk)
    }
}
