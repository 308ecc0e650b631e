//! Recordings as people bring them. Each must give the profile that llvm-profgen-22 gives for its clean equivalent,
//! or an error that names the cause.

mod accounting;
mod architectures;
mod bad_input;
mod binaries;
mod identity;
mod perf_definitions;
mod perf_files;
mod placement;
mod processes;
mod recording;
#[path = "../support/mod.rs"]
mod support;
mod text;
#[path = "../support/trace.rs"]
mod trace;

use self::recording::{Layout, Recording};
use self::support::{Scratch, assert_same};
use self::trace::{Mapping, Sample, Trace};

/// A fixture's trace, taken apart to be put together in other ways.
struct Case {
    scratch: Scratch,
    binary: &'static str,
    /// The binary's own mapping, and those of the libraries.
    code: Mapping,
    libraries: Vec<Mapping>,
    samples: Vec<Sample>,
    /// The oracle's profile of all the samples.
    expected: String,
}

impl Case {
    fn new(binary: &'static str, kind: &str) -> Self {
        let scratch = Scratch::with_fixture(binary);
        let Trace { mappings, samples } = Trace::parse(&scratch.read_text(&format!("{binary}.{kind}.perfscript")));
        let (mut own, libraries): (Vec<_>, _) = mappings.into_iter().partition(|it| it.path.ends_with(binary));
        let expected = scratch.read_text(&format!("expected/{binary}.{kind}.txt"));
        Self { scratch, binary, code: own.remove(0), libraries, samples, expected }
    }

    fn flat() -> Self {
        Self::new("walk.dwarf", "flat")
    }

    fn halves(&self) -> (&[Sample], &[Sample]) {
        self.samples.split_at(self.samples.len() / 2)
    }

    /// All samples, from one process that has the binary mapped as `code`.
    fn recording(&self, code: &Mapping) -> Recording {
        let mut recording = Recording::default();
        self.libraries.iter().chain([code]).for_each(|mapping| recording.map(7, mapping));
        recording.samples(7, &self.samples, 0);
        recording
    }

    #[track_caller]
    fn check(&self, arguments: &str) {
        assert_same(
            &self.scratch.our_text(&format!("--binary {} {arguments}", self.binary)),
            &self.expected,
            arguments,
        );
    }

    #[track_caller]
    fn check_data(&self, recording: &Recording, layout: Layout, options: &str) {
        self.scratch.write("made.data", recording.perf_data(layout));
        self.check(&format!("--perfdata made.data {options}"));
    }

    /// The id in the binary's GNU note of type 3.
    fn build_id(&self) -> Vec<u8> {
        let file = self.scratch.read(self.binary);
        let at = file.windows(8).position(|bytes| bytes == b"\x03\0\0\0GNU\0").unwrap();
        file[at + 8..][..usize::from(file[at - 4])].to_vec()
    }

    /// As perf.data, and as text with a process column.
    #[track_caller]
    fn check_both(&self, recording: &Recording, options: &str) {
        self.check_data(recording, Layout::default(), options);
        self.scratch.write("made.txt", recording.script());
        self.check(&format!("--perfscript made.txt {options}"));
    }
}

fn statistics(scratch: &Scratch, arguments: &str) -> serde_json::Value {
    scratch.profgen(&format!("{arguments} --allow-empty --stats-json stats.json -o out")).succeeds();
    serde_json::from_slice(&scratch.read("stats.json")).unwrap()
}
