//! Joins samples with their deferred user call chains.
//!
//! A kernel that defers the unwinding ends a sample's call chain with a marker and a cookie. It writes the user's frames
//! when the thread returns to user mode, in one record for all samples since it entered the kernel:
//!
//! ```text
//! sample, thread 7:   KERNEL vfs_read  USER_DEFERRED cookie 5      becomes   vfs_read read main
//! sample, thread 7:   KERNEL schedule  USER_DEFERRED cookie 5      becomes   schedule read main
//! chain,  thread 7:   cookie 5: read main
//! ```
//!
//! The thread may have moved to another processor by then, whose buffer perf may write first. So samples wait for their
//! chain, and chains are kept for samples that are still to come.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use profgen_perf_format::record::CONTEXT_MAX;

use super::attributes::SampleLayout;
use super::batch::{FoundSample, SampleBatch};
use crate::base::bytes::Cursor;
use crate::base::{HashMap, Pid, RuntimeAddress};
use crate::samples::history::Time;

/// How much memory the waiting samples may take, and the kept chains likewise. Beyond that, the oldest are given up.
const MAX_BYTES: usize = 64 << 20;
/// About what it takes to keep a sample or a chain, besides its contents.
const OVERHEAD_BYTES: usize = 128;
const BATCH_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ChainKey {
    /// This is absent if the recording's chains do not name their threads.
    pub thread: Option<Pid>,
    pub cookie: u64,
}

struct WaitingSample {
    key: ChainKey,
    body: Box<[u8]>,
    layout: SampleLayout,
    time: Time,
}

struct Chain {
    frames: Arc<[RuntimeAddress]>,
    time: Time,
}

#[derive(Default)]
pub(super) struct DeferredChains {
    /// The samples that wait, by the order of their arrival.
    waiting: BTreeMap<u64, WaitingSample>,
    waiting_for: HashMap<ChainKey, VecDeque<u64>>,
    waiting_bytes: usize,
    arrivals: u64,
    chains: HashMap<ChainKey, Chain>,
    /// The keys of `chains` with their sizes, oldest first.
    chain_order: VecDeque<(ChainKey, usize)>,
    chain_bytes: usize,
    joined: Joined,
    given_up: u64,
}

impl DeferredChains {
    #[inline(never)]
    pub fn add_sample(&mut self, key: ChainKey, body: &[u8], layout: SampleLayout, time: Time) {
        if let Some(chain) = self.chains.get(&key).filter(|chain| time <= chain.time) {
            return self.joined.add(body, layout, time, chain.frames.clone());
        }
        self.arrivals += 1;
        self.waiting.insert(self.arrivals, WaitingSample { key, body: body.into(), layout, time });
        self.waiting_for.entry(key).or_default().push_back(self.arrivals);
        self.waiting_bytes += body.len() + OVERHEAD_BYTES;
        self.give_up_beyond(MAX_BYTES);
    }

    /// Takes the body of a chain's record. The samples of a damaged one go on waiting, and are given up in the end.
    pub fn add_chain(&mut self, body: &[u8], thread: Option<Pid>, time: Time) -> Option<()> {
        let mut cursor = Cursor::new(body);
        let key = ChainKey { thread, cookie: cursor.u64()? };
        let count = cursor.u64()?;
        let words = cursor.take(count.checked_mul(8)?)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let frames: Arc<[_]> = words.filter(|&word| word < CONTEXT_MAX).map(RuntimeAddress).collect();

        for arrival in self.waiting_for.remove(&key).unwrap_or_default() {
            if let Some(sample) = self.waiting.remove(&arrival) {
                self.release(&sample, frames.clone());
            }
        }
        self.chains.insert(key, Chain { frames, time });
        self.chain_order.push_back((key, body.len() + OVERHEAD_BYTES));
        self.chain_bytes += body.len() + OVERHEAD_BYTES;
        while self.chain_bytes > MAX_BYTES {
            let (oldest, bytes) = self.chain_order.pop_front()?;
            self.chains.remove(&oldest);
            self.chain_bytes -= bytes;
        }
        Some(())
    }

    /// Gives up the samples that still wait. Returns how many went without their chain, these and earlier ones.
    pub fn finish(&mut self) -> u64 {
        self.give_up_beyond(0);
        self.given_up
    }

    /// The samples that wait no longer.
    pub fn take_batches(&mut self) -> Vec<SampleBatch> {
        self.joined.close_batch();
        std::mem::take(&mut self.joined.batches)
    }

    /// The oldest samples go on with no user frames.
    fn give_up_beyond(&mut self, bytes: usize) {
        while self.waiting_bytes > bytes
            && let Some((_, sample)) = self.waiting.pop_first()
        {
            if let Some(arrivals) = self.waiting_for.get_mut(&sample.key) {
                arrivals.pop_front();
                if arrivals.is_empty() {
                    self.waiting_for.remove(&sample.key);
                }
            }
            self.given_up += 1;
            self.release(&sample, Arc::default());
        }
    }

    fn release(&mut self, sample: &WaitingSample, user_frames: Arc<[RuntimeAddress]>) {
        self.waiting_bytes -= sample.body.len() + OVERHEAD_BYTES;
        self.joined.add(&sample.body, sample.layout, sample.time, user_frames);
    }
}

/// Gathers samples that have their user frames into batches.
#[derive(Default)]
struct Joined {
    batches: Vec<SampleBatch>,
    bodies: Vec<u8>,
    samples: Vec<FoundSample>,
    user_frames: Vec<Arc<[RuntimeAddress]>>,
}

impl Joined {
    fn add(&mut self, body: &[u8], layout: SampleLayout, time: Time, user_frames: Arc<[RuntimeAddress]>) {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.samples.push(FoundSample { body: start..self.bodies.len(), layout, time });
        self.user_frames.push(user_frames);
        if self.bodies.len() >= BATCH_BYTES {
            self.close_batch();
        }
    }

    fn close_batch(&mut self) {
        if !self.samples.is_empty() {
            self.batches.push(SampleBatch {
                chunk: std::mem::take(&mut self.bodies).into(),
                samples: std::mem::take(&mut self.samples),
                user_frames: std::mem::take(&mut self.user_frames),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_whose_chains_never_come_take_bounded_memory_and_are_all_passed_on() {
        let mut deferred = DeferredChains::default();
        let body = vec![0; 60_000];
        let mut passed_on = 0;
        let mut count_passed_on = |deferred: &mut DeferredChains| {
            passed_on += deferred.take_batches().iter().map(|batch| batch.samples.len()).sum::<usize>();
            passed_on
        };
        for number in 0..2000 {
            deferred.add_sample(
                ChainKey { thread: None, cookie: number / 3 },
                &body,
                SampleLayout::default(),
                Time(number),
            );
            assert!((number as usize + 1 - count_passed_on(&mut deferred)) * body.len() <= MAX_BYTES);
        }
        assert_eq!(deferred.finish(), 2000);
        assert_eq!(count_passed_on(&mut deferred), 2000);
        assert!(deferred.waiting_for.is_empty());
    }
}
