//! The account of the recorded work: each kind of loss is booked under its true cause, with its true share.

mod advice;
mod causes;
mod counters;
mod manual;
mod outputs;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

use self::support::{Run, Scratch};

const TOOLS: [&str; 3] = ["clang-22", "qemu-x86_64", "gcc"];

/// Each round of either loop takes one branch, so `part` has three quarters of the work and `main` the rest.
const MAIN: &str = "
volatile unsigned sum;
void part(unsigned rounds);
int main(void) {
  for (int turn = 0; turn < 10; turn++) {
    for (unsigned round = 0; round < 20000; round++)
      sum += round;
    part(60000);
  }
}";
const PART: &str = "
extern volatile unsigned sum;
void part(unsigned rounds) {
  while (rounds--)
    sum += rounds;
}";
const COMPILE: &str = "clang-22 -O1 -fno-unroll-loops -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

/// Builds `app` from the two files, each with flags of its own.
fn build(main_flags: &str, part_flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("main.c", MAIN);
    scratch.write("part.c", PART);
    scratch.must(&format!("{COMPILE} {main_flags} -c main.c && {COMPILE} {part_flags} -c part.c"));
    scratch.must("clang-22 main.o part.o -Wl,--emit-relocs -o app");
    scratch
}

/// A conversion, whether or not it came out empty.
struct Converted {
    run: Run,
    work: Value,
}

impl Converted {
    fn with(scratch: &Scratch, arguments: &str) -> Self {
        let run = scratch.profgen(&format!("{arguments} --stats-json stats.json --format text -o out"));
        let mut statistics: Value = serde_json::from_slice(&scratch.read("stats.json")).expect(&run.stderr);
        Self { run, work: statistics["work"].take() }
    }

    /// Checks a share in percent, by its JSON field. The start of the process and the edges of samples blur it a little.
    #[track_caller]
    fn has(self, field: &str, expected: f64) -> Self {
        let amount = if field == "in_profile" { &self.work[field] } else { &self.work["lost"][field] };
        let share = 100.0 * amount.as_f64().unwrap() / self.work["total"].as_f64().unwrap();
        assert!((share - expected).abs() < 3.0, "{field} is {share:.1}%, not {expected}%:\n{}", self.run.stderr);
        self
    }

    #[track_caller]
    fn says(self, parts: &[&str]) -> Self {
        Self { run: self.run.says(parts), ..self }
    }
}
