//! What is done with finished profiles: `report`, `diff`, `check`, `remap`, `merge` and GCC's format; and the completions and man page.

mod diff;
mod edits;
mod gcc;
mod manual;
mod merge;
mod names;
mod page;
mod report;
mod stale;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use support::Scratch;

const PROFDATA: &str = "llvm-profdata-22";

/// Small enough to work out by hand. Its 1,000 samples are: `main` 100, `parse` 300, `lex` 200 + 400.
const NESTED: &str = "\
main:9999:1
 1: 40
 2: 60 _Z3lexi:45 _Z5parsev:15
 3: _Z5parsev:7777
  1: 300
  2: _Z3lexi:5555
   1: 200
_Z3lexi:3333:45
 1: 45
 2: 355
";

/// The kinds of profile that a binary's traces make: the trace, and the options.
const KINDS: [(&str, &str); 4] = [
    ("flat", ""),
    ("hybrid", ""),
    ("hybrid", "--csspgo-preinliner=0 --gen-cs-nested-profile=0 --csprof-merge-cold-context=0"),
    ("hybrid", "--csspgo-preinliner=0 --generate-merged-base-profiles"),
];

/// For each kind of profile, by lines and by probes, calls `check` with `a.prof` and `b.prof` in place. They are of a
/// whole trace and of its start.
fn for_each_pair(check: impl Fn(&Scratch, &str)) {
    for binary in ["walk.dwarf", "walk.probe"] {
        let scratch = Scratch::with_fixture(binary);
        for (kind, options) in KINDS {
            let trace = scratch.read_text(&format!("{binary}.{kind}.perfscript"));
            scratch.write("start", trace.split_inclusive('\n').take(trace.lines().count() / 8).collect::<String>());
            let convert = format!("--binary {binary} {options} --format=text --perfscript");
            scratch.profgen(&format!("{convert} {binary}.{kind}.perfscript -o a.prof")).succeeds();
            scratch.profgen(&format!("{convert} start -o b.prof")).succeeds();
            check(&scratch, &format!("{binary} {kind} {options}"));
        }
    }
}

fn scratch_with(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    files.iter().for_each(|(name, contents)| scratch.write(name, contents));
    scratch
}

#[track_caller]
fn json_of(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_slice(&scratch.profgen(&format!("{arguments} --json")).succeeds().stdout).unwrap()
}

/// What follows `label` on its line.
#[track_caller]
fn after<'a>(text: &'a str, label: &str) -> &'a str {
    text.split_once(label).unwrap_or_else(|| panic!("no {label:?} in:\n{text}")).1.lines().next().unwrap().trim()
}
