//! What the test suites share: running programs, finding tools, building and tracing the programs in `tests/programs`.
#![allow(dead_code, reason = "each suite uses a part")]

pub mod warnings;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const PROFGEN: &str = env!("CARGO_BIN_EXE_profgen");
pub const ORACLE: &str = "llvm-profgen-22";

/// What it takes to build a program, trace it and ask the oracle.
pub const ORACLE_TOOLS: [&str; 5] = [ORACLE, "clang-22", "ld.lld-22", "qemu-x86_64", "gcc"];

/// Flags under which call stacks and debug information are complete.
pub const PROFILING_FLAGS: &str = "-g -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

pub fn project_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Says that a test is skipped, past the test runner's capture. CI sets `PROFGEN_REQUIRE_TOOLS`, and then it fails.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("PROFGEN_REQUIRE_TOOLS").is_none(), "{reason}");
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", std::thread::current().name().unwrap_or_default());
}

/// Whether all `tools` are on the path. If not, the test should return; it has been reported as skipped.
pub fn have(tools: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let missing = tools.iter().find(|tool| !std::env::split_paths(&path).any(|folder| folder.join(tool).is_file()));
    missing.inspect(|tool| skip(&format!("{tool} is not installed"))).is_none()
}

/// The folder with other projects' recordings, which are not ours to commit. Tests that read it run only when asked to.
pub fn recordings_of_others() -> PathBuf {
    std::env::var_os("PROFGEN_RECORDINGS").expect("PROFGEN_RECORDINGS must name the folder").into()
}

/// A finished command.
#[derive(Debug)]
pub struct Run {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.command, self.stderr);
        self
    }

    /// Checks for exit code 1 and a message that holds each of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{}\n{}", self.command, self.stderr);
        self.says(parts)
    }

    /// Checks that standard error holds each of `parts`.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.stderr.contains(part), "{}\nexpected {part:?} in:\n{}", self.command, self.stderr);
        }
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}

/// A temporary folder, in which commands run and relative paths start.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// It starts with a copy of `tests/programs`.
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        for source in std::fs::read_dir(project_path("tests/programs")).unwrap().map(|entry| entry.unwrap().path()) {
            std::fs::copy(&source, scratch.0.path().join(source.file_name().unwrap())).unwrap();
        }
        scratch
    }

    /// Also has the fixture `binary`, its unpacked traces `BINARY.{flat,hybrid}.{data,perfscript}`, and `expected/`.
    pub fn with_fixture(binary: &str) -> Self {
        let scratch = Self::new();
        std::os::unix::fs::symlink(project_path("tests/fixtures/expected"), scratch.path("expected")).unwrap();
        scratch.add_fixture(binary);
        scratch
    }

    pub fn add_fixture(&self, binary: &str) {
        std::fs::copy(project_path("tests/fixtures").join(binary), self.path(binary)).unwrap();
        for suffix in ["flat.data", "flat.perfscript", "hybrid.data", "hybrid.perfscript"] {
            let packed = std::fs::File::open(project_path(&format!("tests/fixtures/{binary}.{suffix}.gz"))).unwrap();
            let mut trace = Vec::new();
            flate2::read::GzDecoder::new(packed).read_to_end(&mut trace).unwrap();
            self.write(&format!("{binary}.{suffix}"), trace);
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    #[track_caller]
    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    /// Runs a line of bash, in which `profgen` is the build under test and `lbrsim` the tracer.
    pub fn shell(&self, line: &str) -> Run {
        let ours = Path::new(PROFGEN).parent().unwrap().to_owned();
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths([ours, project_path("corpus")].into_iter().chain(std::env::split_paths(&inherited)));
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", line]).current_dir(self.0.path()).env("PATH", path.unwrap());
        // What profgen finds must not depend on the developer's servers and caches.
        command.env_remove("DEBUGINFOD_URLS").env_remove("PERF_BUILDID_DIR");
        let output = command.stdin(Stdio::null()).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Run { command: line.to_owned(), code: output.status.code(), stdout: output.stdout, stderr }
    }

    /// Like [`Self::shell`] for a line that must succeed. Returns its standard output.
    #[track_caller]
    pub fn must(&self, line: &str) -> String {
        self.shell(line).succeeds().text()
    }

    pub fn profgen(&self, arguments: &str) -> Run {
        let run = self.shell(&format!("profgen {arguments}"));
        warnings::assert_documented(&run.stderr);
        run
    }

    pub fn oracle(&self, arguments: &str) -> Run {
        self.shell(&format!("{ORACLE} {arguments}"))
    }

    /// Our text profile for `arguments`.
    #[track_caller]
    pub fn our_text(&self, arguments: &str) -> String {
        self.profgen(&format!("{arguments} --format=text -o -")).succeeds().text()
    }

    /// The oracle's text profile for `arguments`, which must not be empty.
    #[track_caller]
    pub fn oracle_text(&self, arguments: &str) -> String {
        let text = self.oracle(&format!("{arguments} --format=text -o -")).succeeds().text();
        assert!(!text.is_empty(), "the oracle made nothing of {arguments}");
        text
    }

    /// Runs `command` under the tracer, and writes `NAME.data` and `NAME.perfscript`. `options` are lbrsim's.
    #[track_caller]
    pub fn trace(&self, name: &str, options: &str, command: &str) {
        self.must(&format!("lbrsim out={name}.data,script={name}.perfscript,{options} {command}"));
    }
}

/// Like `assert_eq!` for long texts: shows the first line that differs.
#[track_caller]
pub fn assert_same(ours: &str, expected: &str, what: &str) {
    if let Some(difference) = first_difference(ours, expected) {
        panic!("{what}: {difference}");
    }
}

pub fn first_difference(ours: &str, expected: &str) -> Option<String> {
    let same = ours.lines().zip(expected.lines()).take_while(|(a, b)| a == b).count();
    (ours != expected)
        .then(|| format!("line {} is {:?}, not {:?}", same + 1, ours.lines().nth(same), expected.lines().nth(same)))
}
