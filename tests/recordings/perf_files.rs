//! The forms of perf.data.

use profgen_perf_format::file::feature;
use profgen_perf_format::record::kind;

use super::recording::{Item, Layout, Recording, words};
use super::support::{Scratch, assert_same, have, recordings_of_others, skip};
use super::{Case, statistics};

#[test]
fn pipes_compression_and_every_sample_field() {
    let case = Case::new("walk.dwarf", "hybrid");
    let mut recording = case.recording(&case.code);
    recording.items.insert(300, (0, Item::Other(200, vec![9; 24], Vec::new())));
    let plain = Layout::default();
    for layout in [
        Layout { pipe: true, ..plain },
        Layout { compressed: Some(kind::COMPRESSED), ..plain },
        Layout { compressed: Some(kind::COMPRESSED2), pipe: true, ..plain },
        Layout { compressed: Some(kind::COMPRESSED), in_frames: true, ..plain },
        Layout { everything: true, ..plain },
        Layout { wrong_paths: true, ..plain },
    ] {
        case.check_data(&recording, layout, "");
        case.check("--perfdata - < made.data");
    }
    case.scratch.must("gzip made.data");
    case.check("--perfdata made.data.gz");
}

#[test]
fn stack_dumps_leave_a_flat_profile() {
    let case = Case::flat();
    case.check_data(&case.recording(&case.code), Layout { stack_dumps: true, ..Layout::default() }, "");
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").says(&["--call-graph fp"]);
}

#[test]
fn perf_reads_the_made_up_files_as_we_do() {
    if have(&["perf"]) {
        let case = Case::flat();
        case.scratch.write("made.data", case.recording(&case.code).perf_data(Layout::default()));
        case.check("--perfscript <(perf script -i made.data --show-mmap-events -F ip,brstack)");
    }
}

#[test]
fn a_directory_from_threads() {
    let case = Case::flat();
    let Recording { items, .. } = case.recording(&case.code);
    let (mappings, samples) = items.split_at(case.libraries.len() + 1);
    let mut header = Recording { items: mappings[..1].to_vec(), ..Recording::default() }.perf_data(Layout::default());
    const FEATURE_BITS_AT: usize = 72;
    header[FEATURE_BITS_AT + feature::DIR_FORMAT as usize / 8] |= 1 << (feature::DIR_FORMAT % 8);
    case.scratch.write("threads/data", header);
    case.scratch.write(
        "threads/data.0",
        Recording::records(&samples[..400], Layout { compressed: Some(kind::COMPRESSED), ..Layout::default() }),
    );
    case.scratch
        .write("threads/data.1", Recording::records(&[&mappings[1..], &samples[400..]].concat(), Layout::default()));
    case.check("--perfdata threads");
}

#[test]
fn events_add_up_or_are_chosen() {
    let case = Case::flat();
    let mut recording = case.recording(&case.code);
    for (_, item) in recording.items.iter_mut().step_by(2) {
        if let Item::Sample(_, event, _) = item {
            *event = 1;
        }
    }
    case.check_data(&recording, Layout::default(), "");
    let mut recording = case.recording(&case.code);
    case.samples[500..600].iter().for_each(|sample| recording.push(Item::Sample(7, 1, sample.clone())));
    case.check_data(&recording, Layout::default(), "--perf-event first");
    case.scratch
        .profgen("--binary walk.dwarf --perfdata made.data --perf-event third -o out")
        .fails_with(&["first, second"]);
}

#[test]
fn a_damaged_end_yields_what_comes_before_it() {
    let case = Case::flat();
    let mut recording = case.recording(&case.code);
    let features = Recording::default().perf_data(Layout::default()).len() - 408;
    let end_of_samples = recording.perf_data(Layout::default()).len() - features;
    recording.samples(7, &case.samples[500..502], 0);
    let longer = recording.perf_data(Layout::default());
    let with =
        |at: usize, bytes: &[u8], length: usize| [&longer[..at], bytes, &longer[at + bytes.len()..length]].concat();
    let mut bad_features = case.recording(&case.code).perf_data(Layout::default());
    bad_features[end_of_samples..].fill(0xee);
    for (bytes, warning) in [
        (longer[..end_of_samples + 100].to_vec(), "is cut short"),
        (with(48, &[0; 8], end_of_samples + 100), "unfinished"),
        (with(end_of_samples, &[0; 8], longer.len()), "is damaged at byte"),
        (bad_features, "feature sections are damaged"),
    ] {
        case.scratch.write("made.data", bytes);
        for input in ["made.data", "<(cat made.data)"] {
            let run =
                case.scratch.profgen(&format!("--binary walk.dwarf --perfdata {input} --format text -o -")).succeeds();
            assert_same(&run.says(&[warning]).text(), &case.expected, warning);
        }
    }
}

#[test]
fn raw_traces_and_partial_branch_stacks_say_what_to_do() {
    let case = Case::flat();
    let mut recording = Recording::default();
    recording.push(Item::Other(kind::AUXTRACE, words(&[1000, 0, 0, 0, 0]), vec![0; 1000]));
    case.scratch.write("made.data", recording.perf_data(Layout::default()));
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&["perf inject --itrace"]);
    // With the branch stacks already made, the trace is passed over.
    recording.items.extend(case.recording(&case.code).items);
    case.check_data(&recording, Layout::default(), "");

    let calls_only = Layout { calls_only: true, ..Layout::default() };
    case.scratch.write("made.data", case.recording(&case.code).perf_data(calls_only));
    case.scratch
        .profgen("--binary walk.dwarf --perfdata made.data -o out")
        .succeeds()
        .says(&["only some kinds of branch"]);
}

#[test]
fn samples_that_the_kernel_dropped_are_reported() {
    let case = Case::flat();
    let mut recording = case.recording(&case.code);
    recording.push(Item::Other(kind::LOST, words(&[100, 37, 0, 0, 100]), Vec::new()));
    case.check_data(&recording, Layout::default(), "");
    assert_eq!(statistics(&case.scratch, "--binary walk.dwarf --perfdata made.data")["samples"]["lost_by_kernel"], 37);
}

/// The counts are those of `perf report --stats` or, for a compressed file, of its sample records after `zstd -d`.
#[test]
#[ignore = "needs recordings of other projects, in the folder that PROFGEN_RECORDINGS names"]
fn files_from_other_machines() {
    let folder = recordings_of_others();
    let scratch = Scratch::with_fixture("walk.dwarf");
    for (name, samples) in [
        ("arm64-kernel-etm.data", 24),
        ("shared-library.data", 13),
        ("fibo.compressed2.pipe.data", 547),
        ("sleep.compressed.data", 8),
        ("sleep.compressed.pipe.data", 8),
        ("sleep.compressed2.data", 7),
        ("sleep.compressed2.pipe.data", 7),
    ] {
        let statistics =
            statistics(&scratch, &format!("--binary walk.dwarf --perfdata {}", folder.join(name).display()));
        assert_eq!(statistics["samples"]["read"], samples, "{name}");
        // The last one has perf's closing message appended.
        assert_eq!(statistics["warnings"].to_string().contains(name), name == "sleep.compressed2.pipe.data", "{name}");
    }
}

#[test]
fn timer_samples_from_perf_record() {
    if !have(&["perf", "gcc"]) {
        return;
    }
    let scratch = Scratch::new();
    if scratch.shell("perf record -e cpu-clock -o probe.data true").code != Some(0) {
        return skip("perf record is not allowed here");
    }
    scratch.must("gcc -O2 -g -fno-omit-frame-pointer walk.c walk_more.c -o app");
    for options in [
        "-e cpu-clock",
        "-e cpu-clock -g -d -z",
        "-e cpu-clock --threads",
        "-e '{cpu-clock,task-clock}:S' --buildid-mmap",
    ] {
        // Older kernels do not let children inherit a group that is read with each sample.
        let command = if options.contains(":S") { "./app 40000" } else { "sh -c './app 20000 & ./app 20000; wait'" };
        scratch.must(&format!("rm -rf perf.data*; perf record -o perf.data -N {options} -F 5000 {command}"));
        let theirs = scratch.must("perf script -i perf.data -G -F event,ip,dso | grep 'cpu-clock.*/app)' | wc -l");
        let ours = statistics(&scratch, "--binary app --perfdata perf.data");
        // Stubs in the PLT count as outside the binary.
        let own =
            ours["other_objects"].as_array().unwrap().iter().find(|it| it["path"].to_string().ends_with("/app\""));
        let in_stubs = own.map_or(0, |it| it["samples"].as_u64().unwrap());
        let used = ours["samples"]["used"].as_u64().unwrap();
        assert_eq!((used + in_stubs).to_string(), theirs.trim(), "{options}");
        assert!(used > in_stubs * 5);
        assert!(ours["warnings"].to_string().contains("no branch stacks"));

        let profile = scratch.our_text("--binary app --perfdata perf.data");
        assert!(profile.contains("\nstep:") || profile.starts_with("step:"), "{profile}");
        if !options.contains(":S") {
            assert_same(
                &scratch.our_text("--binary app --perfscript <(perf script -i perf.data --show-mmap-events)"),
                &profile,
                options,
            );
        }
    }
    scratch.must("perf record -N -e cpu-clock -o - sh -c './app 20000 >/dev/null' | profgen --binary app --perfdata - -o piped.prof");
}
