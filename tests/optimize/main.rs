//! `profgen optimize` and `cargo profgen`, on small projects in a folder with a space in its name.
//!
//! Whether a real gain shows through a machine's noise is no matter for a test. So a workload settles the verdict: it
//! waits on one of the builds for many times as long as it works. Tests of other things pass `--accept`, and every test
//! asserts what is written.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

mod build_systems;
mod calls;
mod cargo;
mod contest;
mod failures;
mod interruptions;
mod kept;
mod layouts;
mod outputs;
mod production;
#[path = "../support/mod.rs"]
mod support;

use support::{Run, Scratch};

/// The functions are in this order in the source. Told that only `stir` runs, a compiler puts it into `.text.hot`.
const WORK_C: &str = r#"
long idle(long value) { return value * 3 + 1; }

long stir(long rounds) {
  unsigned long state = 1, sum = 0;
  while (rounds--) {
    state = state * 6364136223846793005 + 1442695040888963407;
    if (state >> 60) sum += state >> 33;
    else sum = sum / (state >> 50 | 1) + sum % 7;
  }
  return sum % 1000;
}
"#;

const MAIN_C: &str = r#"
#include <stdio.h>
#include <stdlib.h>
long idle(long), stir(long);
int main(int argc, char **argv) {
  long sum = 0;
  for (long calls = atol(argv[1]); calls > 0; calls--) sum += argc > 2 ? idle(calls) : stir(100 + calls % 9);
  printf("%ld\n", sum);
}
"#;

const CLANG_BUILD: &str = "clang-22 -O2 work.c main.c -o app";
/// In a build command, this is true if the build is one with a sample profile.
const HAS_SAMPLES: &str = "[ -e \"$PROFGEN_DIR/llvm.prof\" ]";
/// The argument with which the program works for a few hundredths of a second.
const CALLS: u32 = 150_000;
/// One run is recorded, and the fewest are timed.
const BRIEFLY: &str = "--record-for 0.01 --runs 2";
const FOLDER: &str = "my project";

struct Project(Scratch);

impl Project {
    fn new() -> Self {
        let project = Self(Scratch::new());
        project.write("work.c", WORK_C);
        project.write("main.c", MAIN_C);
        project
    }

    /// It has the output and the kept folder of an earlier run.
    fn optimized(build: &str) -> Self {
        let project = Self::new();
        project.write_with_samples(build, "app");
        project
    }

    fn write(&self, name: &str, text: &str) {
        self.0.write(&format!("{FOLDER}/{name}"), text);
    }

    fn shell(&self, line: &str) -> Run {
        let run = self.0.shell(&format!("cd '{FOLDER}' || exit; {line}"));
        support::warnings::assert_documented(&run.stderr);
        run
    }

    #[track_caller]
    fn must(&self, line: &str) -> String {
        self.shell(line).succeeds().text()
    }

    /// Optimizes `binary` into `fast`. `rest` has more options, and the workload.
    fn optimize(&self, build: &str, binary: &str, rest: &str) -> Run {
        self.shell(&format!("profgen optimize --build '{build}' --binary {binary} -o fast {rest}"))
    }

    /// Writes the best of the candidates that `options` allow, however fast it is. None may be dropped.
    #[track_caller]
    fn write_best(&self, build: &str, binary: &str, options: &str) -> Run {
        let run =
            self.optimize(build, binary, &format!("{BRIEFLY} --accept {options} -- ./{binary} {CALLS}")).succeeds();
        assert!(!run.stderr.contains("dropped"), "{}", run.stderr);
        run.says(&["Wrote fast"])
    }

    /// Writes the one candidate that three builds give, which has samples by lines.
    #[track_caller]
    fn write_with_samples(&self, build: &str, binary: &str) -> Run {
        self.write_best(build, binary, "--builds 3")
    }

    /// Linkers put hot functions before the others.
    #[track_caller]
    fn has_hot_function_first(&self, file: &str) -> bool {
        let names = self.must(&format!("nm -n {file} | awk '$3 == \"stir\" || $3 == \"idle\" {{ print $3 }}'"));
        match names.as_str() {
            "stir\nidle\n" => true,
            "idle\nstir\n" => false,
            _ => panic!("{file} has {names:?}"),
        }
    }

    /// `name` is a file of the latest plain build, and `file` is where the optimized one is.
    #[track_caller]
    fn assert_profile_was_used(&self, name: &str, file: &str) {
        assert!(!self.has_hot_function_first(&format!("fast.profgen/work/latest/01-plain/linked/{name}")));
        assert!(self.has_hot_function_first(file));
    }

    fn has_section(&self, file: &str, name: &str) -> bool {
        self.must(&format!("readelf -SW {file}")).contains(&format!(" {name} "))
    }

    #[track_caller]
    fn code_of(&self, file: &str) -> String {
        let code = self.must(&format!("readelf -x .text {file}"));
        assert!(code.lines().count() > 5, "{file} has no code");
        code
    }

    /// A checksum of each file that is the user's: all but the log, and what is staged.
    fn users_files(&self) -> String {
        self.must(
            "find . -name work -prune -o ! -type d ! -name log ! -name '*.scratch' -print0 | sort -z | xargs -0 cksum",
        )
    }
}

/// A workload that runs `./app`, and then waits if `condition` holds.
fn waiting_if(condition: &str) -> String {
    format!("-- sh -c './app {CALLS} && if {condition}; then sleep 1; fi'")
}

/// In a workload, this is true of the plain build.
const IS_PLAIN: &str = "cmp -s app fast.profgen/work/latest/01-plain/finished/app";
