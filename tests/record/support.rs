//! Builds and records the test programs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::perf_data::Recording;
pub use crate::shared::{PROFGEN, skip};

/// The highest rate, so that short tests meet many stops.
pub const RECORD: [&str; 3] = ["record", "--overhead", "50"];

pub const NOBODY: u32 = 65534;

/// A directory in which commands run.
pub struct Scratch(TempDir);

impl Scratch {
    /// Makes one with these programs built in it.
    pub fn with(programs: &[&str]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        programs.iter().for_each(|name| scratch.build(name, name, &[]));
        scratch
    }

    pub fn build(&self, source: &str, output: &str, options: &[&str]) {
        let source = format!("{}/tests/record/programs/{source}.c", env!("CARGO_MANIFEST_DIR"));
        let usual = ["-O0", "-g", "-fexceptions", "-pthread", "-Wl,-z,now", &source, "-ldl", "-o", output];
        succeed(self.command("cc").args(usual).args(options));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command
    }

    /// `profgen record` with these further arguments.
    pub fn recorder(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(PROFGEN);
        command.args(RECORD).args(arguments);
        command
    }

    /// Like [`Self::recorder`] where perf events are forbidden. The program `wrapper` must have been built.
    pub fn recorder_without_perf(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("./wrapper");
        command.args(["no-perf", PROFGEN]).args(RECORD).arg("--allow-interrupts").args(arguments);
        command
    }

    /// Like [`Self::recorder`] for a user without privileges.
    pub fn unprivileged_recorder(&self, arguments: &[&str]) -> Command {
        if !is_root() {
            return self.recorder(arguments);
        }
        // The build folder may be closed to that user. Another process copies it, since a descriptor of ours that
        // is open for writing could be inherited by another test's child, and keep the copy from being executed.
        succeed(self.command("cp").args([PROFGEN, "profgen"]));
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o777)).unwrap();
        let mut command = self.command("./profgen");
        command.uid(NOBODY).gid(NOBODY).args(RECORD).args(arguments);
        command
    }

    /// Records a command that must succeed. Returns its standard output.
    pub fn record(&self, arguments: &[&str]) -> String {
        succeed(&mut self.recorder(arguments))
    }

    pub fn recording(&self) -> Recording {
        Recording::parse(&fs::read(self.path("perf.data")).unwrap())
    }

    /// The text profile of `binary` that the converter makes of the recording.
    pub fn convert(&self, binary: &str) -> String {
        succeed(self.command(PROFGEN).args(["--binary", binary, "--perfdata", "perf.data", "--format=text", "-o", "-"]))
    }

    /// The files of all recordings, finished or not.
    pub fn recordings(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().contains("perf.data")).collect()
    }
}

pub fn is_root() -> bool {
    // SAFETY: no memory is involved.
    unsafe { libc::geteuid() == 0 }
}

/// What a command that succeeded has printed.
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let printed = Printed { stdout: String::from_utf8_lossy(&output.stdout).into_owned(), stderr: stderr(&output) };
    assert!(output.status.success(), "{command:?}: {}\n{}{}", output.status, printed.stdout, printed.stderr);
    printed
}

/// Returns the command's standard output.
pub fn succeed(command: &mut Command) -> String {
    run(command).stdout
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The number that a program gave to `tell` under this name.
pub fn told(stdout: &str, name: &str) -> u64 {
    let value = stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {stdout:?}")).parse().unwrap()
}

/// Starts a command with pipes for its input and output, and waits for its first line.
pub fn start(command: &mut Command) -> (Child, String) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, line)
}

/// A negative `target` is a process group.
pub fn send(signal: i32, target: i32) {
    // SAFETY: no memory is involved.
    assert_eq!(unsafe { libc::kill(target, signal) }, 0);
}

/// The first letter of a process's state, unless it is gone.
pub fn state_of(process: i32) -> Option<char> {
    fs::read_to_string(format!("/proc/{process}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

/// Waits until a recorder has started its tracing process, and returns the id of that.
pub fn tracing_process_of(recorder: &Child) -> i32 {
    let find = || {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", recorder.id())).unwrap();
        let is_it = |child: &&str| fs::read(format!("/proc/{child}/comm")).is_ok_and(|it| it == b"branch-recorder\n");
        children.split_whitespace().find(is_it).map(|child| child.parse().unwrap())
    };
    wait_until("the recorder has begun", || find().is_some());
    find().unwrap()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The first of these programs that is installed. Without one the test is skipped, unless tools are required.
pub fn tool(names: &[&'static str]) -> Option<&'static str> {
    let runs = |name: &&str| {
        Command::new(name)
            .arg(if *name == "go" { "version" } else { "--version" })
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let found = names.iter().copied().find(runs);
    if found.is_none() {
        skip(&format!("{} is not installed", names[0]));
    }
    found
}
