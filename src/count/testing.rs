//! For unit tests: the checked-in builds of `tests/programs/walk.c`, and made-up samples of them.

use std::path::Path;
use std::sync::Arc;

use super::{
    Candidate, CountOptions, Counters, CountingSink, SampleTally, TargetBinary, TargetFinder, TargetId, Totals,
};
use crate::base::{Address, Diagnostics, Name, RuntimeAddress};
use crate::binary::{Binary, BinaryOptions, Flow, Image, ObjectFile};
use crate::samples::{AddressSpace, Branch, Mapping, Sample, SampleSink, Stack};

/// An address that is outside the fixtures.
pub(crate) const LIBRARY: Address = Address(0x7f00_0000_0000);

/// A sample of a binary that ran at its link-time addresses.
#[derive(Clone)]
pub(crate) struct TestSample {
    /// The leaf and then the return addresses. If this is empty, no stacks were recorded.
    pub stack: Vec<Address>,
    /// The sources and targets, newest first.
    pub branches: Vec<(Address, Address)>,
}

pub(crate) struct Fixture {
    pub binary: Arc<Binary>,
    target: Arc<TargetBinary>,
}

impl Fixture {
    pub fn lines() -> Self {
        Self::open("walk.dwarf")
    }

    pub fn probes() -> Self {
        Self::open("walk.probe")
    }

    fn open(name: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
        let options = BinaryOptions::default();
        let image = Arc::new(Image::of(&ObjectFile::open(&path).unwrap(), None, &options).unwrap());
        let binary = Binary::index(image, None, &options, &mut Diagnostics::default()).unwrap();
        let target = Arc::new(TargetBinary::new(TargetId(0), binary));
        Self { binary: target.indexed().binary.clone().unwrap(), target }
    }

    /// The build with probes has unique names for static functions.
    pub fn symbol<'a>(&self, function: &'a str) -> &'a str {
        let is_unique = function == "stir" && self.binary.image.has_probes();
        if is_unique { "_ZL4stiri.__uniq.272721984323546833645602138376991692524" } else { function }
    }

    fn instructions(&self, function: &str) -> Vec<Address> {
        let code = &self.binary.image.code;
        let id = self.binary.functions.named(&Name::new(self.symbol(function))).unwrap();
        code.within(self.binary.functions[id].ranges[0].clone()).map(|offset| code.address(offset)).collect()
    }

    pub fn start(&self, function: &str) -> Address {
        self.instructions(function)[0]
    }

    /// An instruction that is in neither prolog nor epilog, and follows no call.
    pub fn middle(&self, function: &str) -> Address {
        self.instructions(function)[2]
    }

    pub fn return_of(&self, function: &str) -> Address {
        let code = &self.binary.image.code;
        self.instructions(function).into_iter().find(|&at| code.flow(code.locate(at)) == Flow::Return).unwrap()
    }

    /// The direct calls and tail calls of `callee` in `caller`.
    pub fn calls(&self, caller: &str, callee: &str) -> Vec<Address> {
        let code = &self.binary.image.code;
        let leads_to_callee = |&at: &Address| code.static_target(code.locate(at)) == Some(self.start(callee));
        self.instructions(caller).into_iter().filter(leads_to_callee).collect()
    }

    pub fn after(&self, instruction: Address) -> Address {
        let code = &self.binary.image.code;
        code.address(code.next(code.locate(instruction)).unwrap())
    }

    /// The sample of the unwinder's example: `step` has called `mix`, which has just called `stir` for the second time.
    pub fn second_call_of_stir(&self) -> TestSample {
        let [mix_1, mix_2] = self.calls("mix", "stir")[..] else { panic!("mix calls stir twice") };
        TestSample {
            stack: vec![self.middle("stir"), self.after(mix_2), self.after(self.calls("step", "mix")[0])],
            branches: vec![
                (mix_2, self.start("stir")),
                (self.return_of("stir"), self.after(mix_1)),
                (mix_1, self.start("stir")),
            ],
        }
    }

    pub fn count(&self, samples: &[TestSample]) -> (Counters, SampleTally) {
        self.count_recordings(&[samples])
    }

    pub fn count_recordings(&self, recordings: &[&[TestSample]]) -> (Counters, SampleTally) {
        self.count_with_weight(recordings, 1)
    }

    /// Each sample stands for `weight` samples.
    pub fn count_with_weight(&self, recordings: &[&[TestSample]], weight: u64) -> (Counters, SampleTally) {
        let options = CountOptions::default();
        let mut totals = Totals::default();
        let mut tally = SampleTally::default();
        let mut richest_sample = Default::default();
        for &samples in recordings {
            let mut sink = CountingSink::new(self, options);
            for sample in samples {
                sample.give_to(&mut sink, weight);
            }
            for file in &sink.files {
                file.tally_branches(&mut tally);
            }
            richest_sample = sink.richest_sample.max(richest_sample);
            totals.add(sink.files);
        }
        (totals.into_counters(&self.binary.image.code, richest_sample, options), tally)
    }
}

impl TargetFinder for Fixture {
    fn candidate_for(&self, _: &Mapping) -> Option<Candidate> {
        None
    }

    fn assumed_unmoved(&self) -> Vec<Arc<TargetBinary>> {
        vec![self.target.clone()]
    }
}

impl TestSample {
    fn give_to(&self, sink: &mut CountingSink, weight: u64) {
        let loaded = |address: Address| RuntimeAddress(address.0);
        let frames: Vec<_> = self.stack.iter().copied().map(loaded).collect();
        let branches: Vec<_> =
            self.branches.iter().map(|&(from, to)| Branch { source: loaded(from), target: loaded(to) }).collect();
        let stack = if frames.is_empty() { Stack::NotRecorded } else { Stack::Addresses(&frames) };
        let sample = Sample {
            weight,
            address: frames.first().copied(),
            stack,
            branches: &branches,
            mispredicted: &[],
            run_start: None,
        };
        sink.sample(&sample, &AddressSpace::pooled_and_empty());
    }
}
