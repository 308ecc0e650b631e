//! Sample records, as far as the branch stack.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use profgen_perf_format::attribute::sample_type as field;
use profgen_perf_format::record::{CONTEXT_MAX, branch_entry};

use super::attributes::SampleLayout;
use super::batch::{Batch, SampleBatch};
use super::compression::UnpackedAhead;
use super::framer::DataFramer;
use super::spe::{SampledBranch, SpeBatch};
use crate::base::bytes::Cursor;
use crate::base::{Pid, Result, RuntimeAddress};
use crate::samples::chunks::{Chunk, Parser};
use crate::samples::history::{History, Time, Viewer};
use crate::samples::{Branch, ReadOptions, Sample, SampleSink, Skipped, Stack, single_branch};

/// One thread's state.
pub(super) struct SampleParser<'a, Sink> {
    viewer: Viewer<'a>,
    wanted_process: Option<Pid>,
    wants_mispredictions: bool,
    wants_single_branches: bool,
    has_whole_frames: &'a AtomicBool,
    zstd_context: Option<zstd::zstd_safe::DCtx<'static>>,
    frames: Vec<RuntimeAddress>,
    branches: Vec<Branch>,
    mispredicted: Vec<Branch>,
    pub sink: Sink,
    pub skipped: Skipped,
    /// The earliest and the latest time of SPE's records, which the framer does not see.
    pub spe_times: Option<[Time; 2]>,
}

impl<'a, Sink: SampleSink> SampleParser<'a, Sink> {
    pub fn new(history: &'a History<'a>, has_whole_frames: &'a AtomicBool, options: ReadOptions, sink: Sink) -> Self {
        Self {
            viewer: Viewer::new(history),
            wanted_process: options.pid,
            wants_mispredictions: options.wants_mispredictions,
            wants_single_branches: options.wants_single_branches,
            has_whole_frames,
            zstd_context: None,
            frames: Vec::new(),
            branches: Vec::new(),
            mispredicted: Vec::new(),
            sink,
            skipped: Skipped::default(),
            spe_times: None,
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
        let mut run_start = None;
        if layout.has_all_branches() {
            let count = cursor.u64()?;
            cursor.take(if layout.has_hardware_index() { 8 } else { 0 })?;
            run_start = self.read_branches(cursor.take(count.checked_mul(branch_entry::BYTES as u64)?)?);
        }
        let stack = if layout.has_call_stacks() { Stack::Addresses(&self.frames) } else { Stack::NotRecorded };
        self.sink.sample(
            &Sample {
                weight: 1,
                address,
                stack,
                branches: &self.branches,
                mispredicted: &self.mispredicted,
                run_start,
            },
            &self.viewer.view(process, time).space,
        );
        Some(())
    }

    /// Gives the start of a single branch's run.
    #[inline]
    fn read_branches(&mut self, bytes: &[u8]) -> Option<RuntimeAddress> {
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
        if !self.wants_single_branches {
            return None;
        }
        single_branch::normalize(&mut self.branches, &mut self.mispredicted, || {
            let outcome = u64::from_le_bytes(entries[0][2]) & (branch_entry::NOT_TAKEN | branch_entry::TYPE_MASK);
            outcome == branch_entry::NOT_TAKEN | branch_entry::TYPE_CONDITIONAL
        })
    }

    fn parse_samples(&mut self, batch: SampleBatch) -> Chunk {
        for (index, found) in batch.samples.iter().enumerate() {
            let user_frames = batch.user_frames.get(index).map(|frames| &**frames);
            if self.sample(found.layout, found.time, &batch.chunk.bytes()[found.body.clone()], user_frames).is_none() {
                self.skipped.malformed += 1;
            }
        }
        batch.chunk
    }

    fn parse_spe(&mut self, batch: &SpeBatch, is_wanted: bool) {
        let unusable = batch.for_each_branch(|SampledBranch { branch, is_mispredicted, run_start, task, time }| {
            let [first, last] = self.spe_times.unwrap_or([time; 2]);
            self.spe_times = Some([first.min(time), last.max(time)]);
            let view = self.viewer.view(task, time);
            if !is_wanted {
                self.skipped.other_event += 1;
            } else if self.wanted_process.is_some_and(|wanted| Some(wanted) != view.process) {
                self.skipped.other_process += 1;
            } else {
                let branches = &[branch][..];
                let mispredicted = if is_mispredicted && self.wants_mispredictions { branches } else { &[] };
                let (address, stack) = (Some(branch.source), Stack::NotRecorded);
                self.sink.sample(&Sample { weight: 1, address, stack, branches, mispredicted, run_start }, &view.space);
            }
        });
        self.skipped += unusable;
    }
}

impl<Sink: SampleSink> Parser<DataFramer<'_>> for SampleParser<'_, Sink> {
    fn survey(&mut self, bytes: &[u8]) -> UnpackedAhead {
        if !self.has_whole_frames.load(Relaxed) {
            return UnpackedAhead::default();
        }
        UnpackedAhead::find(bytes, self.zstd_context.get_or_insert_default())
    }

    fn parse(&mut self, batch: Batch) -> Result<Chunk> {
        match batch {
            Batch::Samples(batch) => return Ok(self.parse_samples(batch)),
            Batch::Spe { batch, is_wanted } => self.parse_spe(&batch, is_wanted),
        }
        Ok(Chunk::default())
    }
}
