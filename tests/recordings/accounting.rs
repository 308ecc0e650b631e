//! Every sample is accounted for, and an empty profile is an error.

use super::support::PROFGEN;
use super::{Case, statistics};

#[test]
fn the_parts_add_up_to_the_whole() {
    let case = Case::new("walk.dwarf", "hybrid");
    let in_binary = |address: u64| (case.code.start..case.code.start + case.code.size).contains(&address);
    let outside = case
        .samples
        .iter()
        .filter(|sample| !sample.branches.iter().any(|&(source, target)| in_binary(source) || in_binary(target)))
        .count();
    let inside =
        case.samples[600..].iter().find(|sample| sample.branches.iter().all(|&(_, target)| in_binary(target))).unwrap();
    let extra =
        format!("5\n{}\n\n 0xbad/\n\n\t{:16x}\n", inside.text("").lines().last().unwrap(), inside.branches[0].1);
    case.scratch.write("made.txt", case.scratch.read_text("walk.dwarf.hybrid.perfscript") + &extra);

    let statistics = statistics(&case.scratch, "--binary walk.dwarf --perfscript made.txt");
    let samples = &statistics["samples"];
    let count = |value: &serde_json::Value| value.as_u64().unwrap();
    assert_eq!(samples["read"], case.samples.len() + 7);
    assert_eq!(
        count(&samples["read"]),
        count(&samples["used"]) + samples["unused"].as_object().unwrap().values().map(count).sum::<u64>()
    );
    for (reason, expected) in
        [("outside_binary", outside), ("no_call_stack", 5), ("no_branch_stack", 1), ("malformed", 1)]
    {
        assert_eq!(samples["unused"][reason], expected, "{reason}");
    }
    assert_eq!(
        statistics["other_objects"].as_array().unwrap().iter().map(|object| count(&object["samples"])).sum::<u64>(),
        outside as u64
    );

    let summary = format!("{} samples read, {} used", samples["read"], samples["used"]);
    case.scratch
        .profgen("--binary walk.dwarf --perfscript made.txt -o out")
        .says(&[&summary, "5 without a call stack"]);
    assert!(
        !case
            .scratch
            .profgen("--binary walk.dwarf --perfscript made.txt -o out --quiet")
            .succeeds()
            .stderr
            .contains("samples read")
    );
}

#[test]
fn an_empty_profile_is_an_error_that_names_the_cause() {
    let case = Case::flat();
    case.scratch.must(&format!(
        "mkdir bare && strip --strip-debug walk.dwarf -o bare/walk.dwarf && ln -s {PROFGEN} llvm-profgen"
    ));
    case.scratch.must("grep -v PERF_RECORD walk.dwarf.flat.perfscript > unmapped.txt && printf '1\\n100000-100004:3\\n0\\n' > far.txt");
    for (arguments, cause) in [
        ("--binary bare/walk.dwarf --perfdata walk.dwarf.flat.data", "no debug information"),
        ("--binary walk.dwarf --perfscript unmapped.txt", "--show-mmap-events"),
        ("--binary walk.dwarf --perfdata walk.dwarf.flat.data --pid 1", "other processes"),
        ("--binary walk.dwarf --unsymbolized-profile far.txt", "no counter lands in a function"),
    ] {
        case.scratch.write("out", "old");
        case.scratch.profgen(&format!("{arguments} -o out")).fails_with(&["the profile is empty", cause]);
        assert_eq!(case.scratch.read_text("out"), "old");
        for lenient in ["profgen --allow-empty", "./llvm-profgen"] {
            let run = case
                .scratch
                .shell(&format!("{lenient} {arguments} --format text -o -"))
                .succeeds()
                .says(&["warning: ", cause]);
            assert_eq!(run.text(), "");
        }
    }
}

#[test]
fn counters_that_are_empty_by_design_succeed() {
    let case = Case::flat();
    case.scratch.write("none.txt", "0\n0\n");
    assert_eq!(case.scratch.our_text("--binary walk.dwarf --unsymbolized-profile none.txt"), "");
    assert!(
        case.scratch
            .our_text("--binary walk.dwarf --unsymbolized-profile none.txt --fill-zero-for-all-funcs")
            .contains("unused:0:0\n")
    );
}

#[test]
fn contexts_that_all_drop_out_leave_an_empty_context_profile() {
    let mut case = Case::new("walk.dwarf", "hybrid");
    case.samples.iter_mut().for_each(|sample| *sample = sample.moved(1 << 44));
    case.scratch.write("made.txt", case.recording(&case.code).script());
    // Flat counters would be two lines of 0.
    assert_eq!(case.scratch.our_text("--binary walk.dwarf --ps made.txt --skip-symbolization --allow-empty"), "");
}

#[test]
fn time_lists_the_phases() {
    Case::flat().scratch.profgen("--binary walk.dwarf --perfdata walk.dwarf.flat.data -o out --time").says(&[
        "s  read and count",
        "s  symbolize",
        "s  total",
    ]);
}
