//! `profgen optimize` and `cargo profgen`, on small projects in a folder with a space in its name.
//!
//! Whether a real gain shows through a machine's noise is no matter for a test. Where the verdict counts, the workload
//! waits on one of the builds for many times as long as it works.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

mod build_systems;
mod cargo;
mod failures;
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

/// The argument with which the program works for about a tenth of a second.
const CALLS: u32 = 500_000;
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

    fn write(&self, name: &str, text: &str) {
        self.0.write(&format!("{FOLDER}/{name}"), text);
    }

    fn shell(&self, line: &str) -> Run {
        let run = self.0.shell(&format!("cd '{FOLDER}' && {line}"));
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

    /// Runs the loop as far as the verdict, whichever that is.
    #[track_caller]
    fn run_loop(&self, build: &str, binary: &str, layout: &str) -> Run {
        reaches_a_verdict(self.optimize(build, binary, &format!("{BRIEFLY} --layout {layout} -- ./{binary} {CALLS}")))
    }

    /// GNU ld puts hot functions before the others.
    fn has_hot_function_first(&self, file: &str) -> bool {
        let names = self.must(&format!("nm -n '{file}' | awk '$3 == \"stir\" || $3 == \"idle\" {{ print $3 }}'"));
        match names.as_str() {
            "stir\nidle\n" => true,
            "idle\nstir\n" => false,
            _ => panic!("{file} has {names:?}"),
        }
    }

    #[track_caller]
    fn assert_profile_was_used(&self, name: &str) {
        assert!(!self.has_hot_function_first(&format!("fast.profgen/work/profiled/{name}")));
        assert!(self.has_hot_function_first(&format!("fast.profgen/work/optimized/{name}")));
    }
}

#[track_caller]
fn reaches_a_verdict(run: Run) -> Run {
    assert!(matches!(run.code, Some(0 | 2)), "{}", run.stderr);
    assert!(!run.stderr.contains("going on without a layout"), "{}", run.stderr);
    run.says(&["Against the plain build, over 2 turns"])
}

/// A workload that runs `./app`, and then waits if that is the plain build, or else if it is not.
fn waiting_workload(on_plain: bool) -> String {
    let otherwise = if on_plain { "&&" } else { "||" };
    format!("-- sh -c './app {CALLS}; cmp -s app fast.profgen/work/plain/app {otherwise} sleep 1.5; true'")
}
