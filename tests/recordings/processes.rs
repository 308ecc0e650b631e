//! Address spaces: several processes, and mappings of every shape.

use super::recording::{Item, Layout, ROUND, Recording};
use super::support::{ORACLE_TOOLS, PROFILING_FLAGS, Scratch, assert_same, have};
use super::trace::{Mapping, Sample, Trace};
use super::{Case, statistics};

const FAR: u64 = 0x1500_0000_0000;

#[test]
fn concurrent_runs_at_different_bases() {
    for kind in ["flat", "hybrid"] {
        let case = Case::new("walk.dwarf", kind);
        let mut recording = Recording::default();
        (0..3).for_each(|run| recording.map(10 + run, &case.code.moved(FAR * run as u64)));
        for (sample, run) in case.samples.chunks(1).zip((0..3).cycle()) {
            recording.samples(10 + run, sample, FAR * run as u64);
        }
        case.check_both(&recording, "");
        case.scratch.must("sed -E 's/^ +app +[0-9]+ //' made.txt > no-columns.txt");
        case.check("--perfscript no-columns.txt");
    }
}

#[test]
fn a_forked_child_keeps_what_its_parent_had_mapped() {
    let case = Case::flat();
    let mut recording = Recording::default();
    recording.map(10, &case.code);
    recording.push(Item::Fork { child: 11, parent: 10 });
    recording.map(10, &case.code.named("/bin/other"));
    recording.samples(10, case.halves().0, 0);
    recording.samples(11, &case.samples, 0);
    case.check_both(&recording, "");
}

#[test]
fn exec_and_a_reused_pid_start_afresh() {
    for restart in [Item::Exec(10), Item::Fork { child: 10, parent: 1 }] {
        let case = Case::flat();
        let mut recording = Recording::default();
        recording.map(1, &case.libraries[0]);
        recording.map(10, &case.code);
        recording.samples(10, &case.samples, 0);
        recording.push(restart);
        recording.map(10, &case.libraries[1]);
        recording.samples(10, case.halves().0, 0);
        case.check_both(&recording, "");
    }
}

#[test]
fn a_library_that_is_opened_again_elsewhere() {
    let case = Case::flat();
    let mut recording = Recording::default();
    let (first, second) = case.halves();
    recording.map(10, &case.code);
    recording.samples(10, first, 0);
    recording.map(10, &case.code.named("/lib/other.so"));
    recording.map(10, &case.code.moved(FAR));
    recording.samples(10, first, 0);
    recording.samples(10, second, FAR);
    case.check_both(&recording, "");
}

#[test]
fn a_mapping_that_comes_after_its_samples() {
    let case = Case::flat();
    let late = |rounds: usize| {
        let mut recording = case.recording(&case.code);
        let mapping = recording.items.remove(case.libraries.len());
        recording.items.extend(vec![(0, ROUND); rounds]);
        // Enough of another process to fill the chunks in between.
        recording.samples(99, &case.samples, FAR);
        recording.items.push(mapping);
        recording
    };
    case.check_data(&late(1), Layout::default(), "");
    case.check("--perfdata <(cat made.data)");
    // Later than perf promises: a file can be read twice, and a pipe cannot.
    case.check_data(&late(3), Layout::default(), "");
    case.scratch
        .profgen("--binary walk.dwarf --perfdata <(cat made.data) --allow-empty -o out")
        .succeeds()
        .says(&["as a file, not a pipe"]);
}

#[test]
fn pid_selects_samples_at_the_same_addresses() {
    let case = Case::new("shapes.gcc", "flat");
    let mut recording = case.recording(&case.code);
    recording.map(8, &case.code);
    recording.samples(8, &case.samples[..50], 0);
    case.check_both(&recording, "--pid 7");
    assert_eq!(
        statistics(&case.scratch, "--binary shapes.gcc --perfscript made.txt --pid 7")["samples"]["unused"]["other_process"],
        50
    );
}

#[test]
fn data_mappings_huge_pages_and_deleted_files() {
    let case = Case::flat();
    let mut recording = Recording::default();
    // lld starts code and data in the same page of the file.
    recording.map(7, &Mapping { is_data: true, ..case.code.moved(-0x1000i64 as u64) });
    recording.map(7, &case.code.named(&format!("{} (deleted)", case.code.path)));
    recording.map(7, &Mapping { is_data: true, ..case.code.moved(0x3000) });
    recording.samples(7, case.halves().0, 0);
    for huge in ["//anon", "/anon_hugepage (deleted)", "/mnt/huge/libhugetlbfs.tmp.Ab12Cd (deleted)"] {
        recording.map(7, &Mapping { offset: 0, ..case.code.named(huge) });
    }
    recording.samples(7, case.halves().1, 0);
    case.check_both(&recording, "");
}

#[test]
fn kernel_frames_and_branches_within_a_user_sample() {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    let mut case = Case::new("walk.dwarf", "hybrid");
    for Sample { frames, branches } in &mut case.samples {
        frames.splice(0..0, [KERNEL + 0x40, KERNEL + 0x800]);
        branches.insert(5, (KERNEL + 0x10, KERNEL + 0x90));
    }
    case.check_both(&case.recording(&case.code), "");
}

/// Builds `walk.c` as `app`, and returns its trace and the oracle's profile of that.
fn walk(scratch: &Scratch, flags: &str) -> (Trace, String) {
    scratch.must(&format!("clang-22 -O2 {PROFILING_FLAGS} {flags} walk.c walk_more.c -o app"));
    scratch.trace("app", "period=199", "./app");
    let mut trace = Trace::parse(&scratch.read_text("app.perfscript"));
    trace.mappings.retain(|mapping| mapping.path.ends_with("/app"));
    // The oracle is told of the first code segment alone, which is all that it can take.
    let first = trace.mappings.iter().min_by_key(|mapping| mapping.start).unwrap().text(1);
    scratch.must(&format!("(echo '{first}'; grep -v PERF_RECORD app.perfscript) > clean.txt"));
    (trace, scratch.oracle_text("--binary app --perfscript clean.txt"))
}

#[track_caller]
fn check(
    scratch: &Scratch,
    mappings: &[(i32, Mapping)],
    samples: &[Sample],
    moved_by: u64,
    arguments: &str,
    expected: &str,
) {
    let mut recording = Recording::default();
    mappings.iter().for_each(|(pid, mapping)| recording.map(*pid, mapping));
    recording.samples(7, samples, moved_by);
    scratch.write("made.data", recording.perf_data(Layout::default()));
    assert_same(&scratch.our_text(&format!("--perfdata made.data {arguments}")), expected, arguments);
}

#[test]
fn large_pages_with_each_linker() {
    if !have(&ORACLE_TOOLS) || !have(&["mold"]) {
        return;
    }
    for (linker, page) in [("lld", 16 << 10), ("lld", 64 << 10), ("mold", 64 << 10), ("bfd", 64 << 10)] {
        let scratch = Scratch::new();
        // Read-only data pushes the code past the first small page of a large one.
        scratch.write("pad.c", "const char pad[0x2800] = {1};");
        let (trace, expected) = walk(&scratch, &format!("pad.c -fuse-ld={linker} -Wl,-z,max-page-size={page}"));
        let code = &trace.mappings[0];
        let below = trace.mappings[0].offset % page;
        let rounded = Mapping {
            offset: code.offset - below,
            size: (code.size + below).next_multiple_of(page),
            ..code.moved(below.wrapping_neg())
        };
        check(&scratch, &[(7, rounded)], &trace.samples, 0, "--binary app", &expected);
    }
}

#[test]
fn several_code_segments_and_sections_out_of_order() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.must("sed -i 's/^NOINLINE int fib/__attribute__((section(\".far\"))) &/' walk.c");
    let sections = || {
        let table = scratch.must("objdump -h app | awk '/CODE/ { print row } { row = $2 FS $3 FS $4 }' | sort");
        let fields = |row: &str| row.split(' ').skip(1).map(super::trace::hex).collect::<Vec<_>>();
        table.lines().map(fields).map(|it| it[1]..it[1] + it[0]).collect::<Vec<_>>()
    };
    for (linker, placement) in [
        ("bfd", "-Wl,--section-start=.far=0x9000000"),
        ("lld", "-Wl,--section-start=.text=0x900000,--section-start=.far=0x800000"),
    ] {
        // The clean equivalent is the same code in one segment. Its samples move with their sections.
        let (Trace { mut samples, .. }, expected) = walk(&scratch, &format!("-no-pie -fuse-ld={linker}"));
        let before = sections();
        scratch.must(&format!(
            "clang-22 -O2 {PROFILING_FLAGS} -no-pie -fuse-ld={linker} {placement} walk.c walk_more.c -o app"
        ));
        let after = sections();
        let moved = |address: u64| match before.iter().position(|section| section.contains(&address)) {
            Some(index) => address - before[index].start + after[index].start,
            None => address,
        };
        for (source, target) in samples.iter_mut().flat_map(|sample| &mut sample.branches) {
            (*source, *target) = (moved(*source), moved(*target));
        }
        scratch.trace("app", "period=199", "./app");
        let Trace { mappings, .. } = Trace::parse(&scratch.read_text("app.perfscript"));
        let mappings: Vec<_> = mappings.into_iter().filter(|it| it.path.ends_with("/app")).map(|it| (7, it)).collect();
        assert!((mappings.len() >= 2 || linker == "lld") && expected.contains("fib:"));
        check(&scratch, &mappings, &samples, 0, "--binary app", &expected);
    }
}

#[test]
fn the_kernel_at_a_random_address() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    let (trace, expected) = walk(&scratch, "-no-pie -Wl,--defsym=_text=_init,--defsym=_stext=main");
    let symbol = |name: &str| super::trace::hex(&scratch.must(&format!("nm app | grep ' {name}$' | cut -d' ' -f1")));
    const SLIDE: u64 = 0xffff_ffff_9a00_0000;
    let samples: Vec<_> = trace
        .samples
        .iter()
        .map(|sample| Sample {
            branches: sample.branches.iter().map(|&(a, b)| (a & 0xffff_ffff, b & 0xffff_ffff)).collect(),
            ..Sample::default()
        })
        .collect();
    for anchor in ["_text", "_stext"] {
        let start = symbol(anchor) + SLIDE;
        let kernel = Mapping {
            start,
            size: 1 << 20,
            offset: start,
            path: format!("[kernel.kallsyms]{anchor}"),
            ..Mapping::default()
        };
        check(&scratch, &[(-1, kernel.clone())], &samples, SLIDE, "--binary app --kernel", &expected);
        // Newer versions of perf leave its protection empty.
        check(
            &scratch,
            &[(-1, Mapping { is_data: true, ..kernel })],
            &samples,
            SLIDE,
            "--binary app --kernel",
            &expected,
        );
    }
    scratch.profgen("--binary app --kernel --perfdata app.data -o out").fails_with(&["no kernel is found"]);
}

#[test]
fn a_kernel_module() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    // The clean equivalent is the same object, linked as a program with its sections in the loader's order.
    let scratch = Scratch::new();
    scratch.write("info.c", "__attribute__((section(\".modinfo\"))) const char info[] = \"name=my_mod\";");
    scratch.must(&format!(
        "clang-22 -O2 {PROFILING_FLAGS} -c walk.c walk_more.c info.c && ld -r walk.o walk_more.o info.o -o my-mod.ko"
    ));
    scratch.must("objcopy --rename-section .text=.mod_a --rename-section .text.unlikely.=.mod_b my-mod.ko linked.o && clang-22 -no-pie linked.o -o app");
    scratch.trace("app", "period=199", "./app");
    let (trace, expected) = (
        Trace::parse(&scratch.read_text("app.perfscript")),
        scratch.oracle_text("--binary app --perfscript app.perfscript"),
    );
    const SLIDE: u64 = 0xffff_ff00_c000_0000;
    let start = super::trace::hex(&scratch.must("objdump -h app | awk '$2 == \".mod_a\" { print $4 }'")) + SLIDE;
    for path in ["/lib/modules/6.1.0/kernel/my-mod.ko.xz", "[my_mod]"] {
        let module = Mapping { start, size: 0x2000, path: path.into(), ..Mapping::default() };
        check(&scratch, &[(-1, module)], &trace.samples, SLIDE, "--binary my-mod.ko", &expected);
    }
    // Each module claims a size that takes in the next one's start.
    let module = |path: &str, start| (-1, Mapping { start, size: 0x9000, path: path.into(), ..Mapping::default() });
    let modules = [module("[below]", start - 0x3000), module("[my_mod]", start), module("[above]", start + 0x2000)];
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2], [0, 2, 1]] {
        let modules = order.map(|index| modules[index].clone());
        check(&scratch, &modules, &trace.samples, SLIDE, "--binary my-mod.ko", &expected);
    }
}
