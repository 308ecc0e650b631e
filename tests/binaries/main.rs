//! Binaries as people bring them: damaged, oddly encoded, compressed, kept elsewhere, or overwritten during the run.

mod causes;
mod changing;
mod damage;
mod debuginfod;
mod mock_server;
mod stores;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;

use object::{Object, ObjectSection};

use self::support::{Run, Scratch, assert_same};

/// Where a section's contents are in the file.
fn section(file: &[u8], name: &str) -> Range<usize> {
    let (start, size) = object::File::parse(file).unwrap().section_by_name(name).unwrap().file_range().unwrap();
    start as usize..(start + size) as usize
}

/// A conversion, whether or not it came out empty.
struct Converted {
    run: Run,
    profile: String,
    work: serde_json::Value,
}

impl Converted {
    fn with(scratch: &Scratch, arguments: &str) -> Self {
        let run = scratch.profgen(&format!("{arguments} --allow-empty --stats-json stats.json --format text -o -"));
        let run = run.succeeds();
        let mut statistics: serde_json::Value = serde_json::from_slice(&scratch.read("stats.json")).unwrap();
        Self { profile: run.text(), run, work: statistics["work"].take() }
    }

    /// Checks the percentage of the work that is lost for a cause. The start of the process blurs it a little.
    #[track_caller]
    fn lost(&self, cause: &str, expected: f64) -> &Self {
        let share = 100.0 * self.work["lost"][cause].as_f64().unwrap() / self.work["total"].as_f64().unwrap();
        assert!((share - expected).abs() < 3.0, "{cause} is {share:.1}%, not {expected}%:\n{}", self.run.stderr);
        self
    }
}

/// The fixture `walk.dwarf`, also split into `stripped` and `walk.debug`, and its recording `made.txt`, in which it is
/// `/gone/walk.dwarf` and has its build id.
struct Fixture {
    scratch: Scratch,
    id: String,
}

impl Fixture {
    fn new() -> Self {
        let scratch = Scratch::with_fixture("walk.dwarf");
        let file = scratch.read("walk.dwarf");
        let id = object::File::parse(&*file).unwrap().build_id().unwrap().unwrap();
        let fixture = Self { id: id.iter().map(|byte| format!("{byte:02x}")).collect(), scratch };
        fixture.scratch.must("objcopy --only-keep-debug walk.dwarf walk.debug && strip walk.dwarf -o stripped");
        fixture.record_with_id(&fixture.id);
        fixture
    }

    fn record_with_id(&self, id: &str) {
        self.scratch.must(&format!(
            "sed -E 's|00:00 [0-9]+ 0(]: r-xp ).*walk.dwarf|<{id}>\\1/gone/walk.dwarf|' walk.dwarf.flat.perfscript > made.txt"
        ));
    }

    /// Converts the recording with a home folder of its own, no proxy, and the given `variables`.
    fn convert(&self, variables: &str, arguments: &str) -> Run {
        self.scratch.shell(&format!(
            "rm -rf out; env -i PATH=\"$PATH\" HOME=$PWD/home {variables} \
             timeout 60 profgen --perfscript made.txt --format text {arguments}"
        ))
    }

    fn convert_stripped(&self, variables: &str) -> Run {
        self.convert(variables, "--binary stripped -o out")
    }

    /// Checks that the debug file of `stripped` is found.
    #[track_caller]
    fn finds_debug_file(&self, variables: &str) -> Run {
        let run = self.convert_stripped(variables).succeeds();
        self.check_profile("out");
        run
    }

    /// Checks that the binary is found, with its debug information, when none is given.
    #[track_caller]
    fn finds_binary(&self, variables: &str) {
        self.convert(variables, "--output-dir out").succeeds();
        self.check_profile("out/walk.dwarf.prof");
    }

    #[track_caller]
    fn check_profile(&self, path: &str) {
        assert_same(&self.scratch.read_text(path), &self.scratch.read_text("expected/walk.dwarf.flat.txt"), path);
    }
}
