//! Code that is not where a plain mapping of its file would put it, and processes with very many mappings.

use super::recording::{Item, Layout, Recording};
use super::support::assert_same;
use super::trace::{Mapping, Sample};
use super::{Case, statistics};

const PAGE: u64 = 0x1000;
const FAR: u64 = 0x1500_0000_0000;

/// A zip archive whose members are not compressed and start at whole pages, and the offset of each.
fn archive(members: &[(&str, &[u8])]) -> (Vec<u8>, Vec<u64>) {
    let short = |number: usize| (number as u16).to_le_bytes();
    let long = |number: usize| (number as u32).to_le_bytes();
    let mut bytes = Vec::new();
    let mut directory = Vec::new();
    let mut offsets = Vec::new();
    for &(name, contents) in members {
        // The version, the flags, the method, the time and the checksum may all be zero here.
        let common = [&[0; 14][..], &long(contents.len()), &long(contents.len()), &short(name.len())].concat();
        directory.extend([b"PK\x01\x02\0\0", &common[..], &[0; 12], &long(bytes.len()), name.as_bytes()].concat());
        let header_end = bytes.len() + 30 + name.len();
        let padding = header_end.next_multiple_of(PAGE as usize) - header_end;
        bytes.extend([b"PK\x03\x04", &common[..], &short(padding), name.as_bytes(), &vec![0; padding]].concat());
        offsets.push(bytes.len() as u64);
        bytes.extend(contents);
    }
    let count = short(members.len());
    let end = [b"PK\x05\x06\0\0\0\0", &count[..], &count, &long(directory.len()), &long(bytes.len()), &[0; 2]].concat();
    ([bytes, directory, end].concat(), offsets)
}

#[test]
fn a_library_within_an_archive() {
    let case = Case::flat();
    case.scratch.add_fixture("walk.probe");
    let [other, ours] = ["walk.probe", "walk.dwarf"].map(|name| case.scratch.read(name));
    let (bytes, offsets) = archive(&[("classes.dex", b"dex"), ("lib/libother.so", &other), ("lib/libapp.so", &ours)]);
    case.scratch.write("base.apk", bytes);
    let path = case.scratch.path("base.apk").to_str().unwrap().to_owned();
    let member = |index: usize| Mapping { offset: case.code.offset + offsets[index], ..case.code.named(&path) };

    let mut recording = case.recording(&member(2));
    recording.map(7, &Mapping { size: 3 * PAGE, ..member(1).moved(FAR) });
    recording.samples(7, &case.samples[500..510], FAR);
    case.check_both(&recording, "");
    let others = statistics(&case.scratch, "--binary walk.dwarf --perfdata made.data")["other_objects"].to_string();
    assert!(others.contains("base.apk!/lib/libother.so"), "{others}");

    // The archive stayed on the device.
    case.scratch.must("rm base.apk");
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&["--recorded-as", "base.apk"]);
    case.check_both(&recording, &format!("--recorded-as base.apk@{:#x}", offsets[2]));
    case.check_both(&recording, "--recorded-as base.apk");
    case.check_both(&case.recording(&Mapping { build_id: case.build_id(), ..member(2) }), "");
}

#[test]
fn a_damaged_archive_is_no_archive() {
    let case = Case::flat();
    let (bytes, offsets) = archive(&[("walk.dwarf", &case.scratch.read("walk.dwarf"))]);
    let code = Mapping { offset: offsets[0], ..case.code.named(case.scratch.path("base.apk").to_str().unwrap()) };
    case.scratch.write("made.data", case.recording(&code).perf_data(Layout::default()));
    // The last 22 bytes say where the directory is, and the 56 before them are its entry.
    for damaged in [bytes.len() - 6..bytes.len(), bytes.len() - 60..bytes.len() - 22, 26..30] {
        let mut bytes = bytes.clone();
        bytes[damaged].fill(0xff);
        case.scratch.write("base.apk", bytes);
        case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&["no mapping"]);
    }
}

/// The samples of a process that has these mappings.
fn with_mappings(case: &Case, mappings: &[&Mapping]) -> Recording {
    let mut recording = Recording::default();
    case.libraries.iter().chain(mappings.iter().copied()).for_each(|mapping| recording.map(7, mapping));
    recording.samples(7, &case.samples, 0);
    recording
}

#[test]
fn code_that_was_moved_to_anonymous_memory_before_the_recording() {
    let case = Case::flat();
    let moved = Mapping { offset: 0, ..case.code.named("//anon") };
    let first_page = Mapping { size: PAGE, ..case.code.clone() };
    let rest = Mapping { size: case.code.size - PAGE, ..moved.moved(PAGE) };
    case.check_both(&with_mappings(&case, &[&first_page, &rest]), "");
    case.check_both(&with_mappings(&case, &[&first_page, &rest.named("/mnt/huge/copy")]), "");

    // `perf record -d` shows the segments around the code, which all start in the file's first pages.
    let data = Mapping { is_data: true, ..first_page };
    let below = data.moved(PAGE.wrapping_neg());
    let above = Mapping { offset: PAGE, ..data.moved(case.code.size) };
    case.check_both(&with_mappings(&case, &[&below, &moved, &above]), "");
    case.check_both(&with_mappings(&case, &[&below, &moved]), "");
    case.check_both(&with_mappings(&case, &[&moved, &above]), "");

    let generated = Mapping { size: 5 * PAGE, ..moved.moved(FAR) };
    let recording = with_mappings(&case, &[&moved, &generated]);
    case.check_both(&recording, "--recorded-as //anon");
    case.check_both(&recording, &format!("--recorded-as //anon@{:#x}", below.start));
    case.scratch.profgen("--binary walk.dwarf --perfdata made.data -o out").fails_with(&["--recorded-as"]);

    // The processes of these recordings are named `app`.
    case.scratch.must("cp walk.dwarf app");
    let mut named = recording;
    named.items.insert(0, (0, Item::Exec(7)));
    let case = Case { binary: "app", ..case };
    case.check_both(&named, "");
    case.scratch.profgen("--binary app --perfdata made.data -o out").says(&["//anon is taken for it"]);
}

#[test]
fn anonymous_code_at_a_fixed_programs_addresses_is_taken_for_it() {
    const HUGE_PAGE: u64 = 2 << 20;
    let case = Case::new("shapes.gcc", "flat");
    let start = case.code.start / HUGE_PAGE * HUGE_PAGE;
    let moved = Mapping { start, size: HUGE_PAGE, offset: 0, ..case.code.named("/anon_hugepage (deleted)") };
    case.check_both(&with_mappings(&case, &[&moved]), "");
    case.scratch.profgen("--binary shapes.gcc --perfdata made.data -o out").says(&["/anon_hugepage is taken for it"]);

    // Where the program itself is mapped, another process's anonymous code is not taken for it.
    let mut recording = case.recording(&case.code);
    recording.map(8, &case.libraries[0]);
    recording.map(8, &moved);
    recording.samples(8, case.halves().1, 0);
    case.check_both(&recording, "");
}

#[test]
fn generated_code_beside_a_binary_is_not_the_binary() {
    let case = Case::flat();
    let data = Mapping { is_data: true, size: PAGE, ..case.code.moved(PAGE.wrapping_neg()) };
    let generated = Mapping { size: 8 * PAGE, ..data.moved((8 * PAGE).wrapping_neg()).named("//anon") };
    let mut recording = with_mappings(&case, &[&Mapping { is_data: false, ..generated }, &data, &case.code]);
    for pages in 2..8 {
        recording.samples(7, &case.samples[500..510], (pages * PAGE).wrapping_neg());
    }
    case.check_both(&recording, "");
}

#[test]
fn a_file_that_is_mapped_over_a_part_of_the_binary_takes_that_part() {
    let case = Case::flat();
    let other = Mapping { size: PAGE, ..case.code.moved(PAGE).named("/lib/other.so") };
    let elsewhere = |address: u64| address + if (other.start..other.start + PAGE).contains(&address) { FAR } else { 0 };
    let without_that_part = |sample: &Sample| Sample {
        branches: sample.branches.iter().map(|&(source, target)| (elsewhere(source), elsewhere(target))).collect(),
        ..Sample::default()
    };
    let lines: String = case.samples.iter().map(|sample| without_that_part(sample).text("") + "\n").collect();
    case.scratch.write("clean.txt", format!("{}\n{lines}", case.code.text(7)));
    let expected = case.scratch.our_text("--binary walk.dwarf --perfscript clean.txt");
    assert_ne!(expected, case.expected);
    let recording = with_mappings(&case, &[&case.code, &other]);
    Case { expected, ..case }.check_both(&recording, "");
}

/// Each sample follows new mappings: of other files, and of the binary at yet another address.
#[test]
fn thousands_of_mappings_in_any_order() {
    const STRIDE: u64 = 1 << 28;
    for kind in ["flat", "hybrid"] {
        let case = Case::new("walk.dwarf", kind);
        let count = case.samples.len() as u64;
        let ascending: Vec<_> = (0..count).collect();
        let mut shuffled = ascending.clone();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        for slots in [(0..count).rev().collect(), ascending, shuffled] {
            let mut recording = Recording::default();
            for (index, sample) in case.samples.chunks(1).enumerate() {
                let distance = slots[index] * STRIDE;
                recording.map(7, &case.code.moved(distance));
                for overlap in 0..3 {
                    let other = case.code.named(&format!("/jit/{index}-{overlap}.so"));
                    recording.map(7, &other.moved(distance + STRIDE / 2 + overlap * PAGE));
                }
                let child = 100 + index as i32;
                recording.push(Item::Fork { child, parent: 7 });
                recording.samples(child, sample, slots[index / 2] * STRIDE);
            }
            case.check_both(&recording, "--threads 3");
            case.scratch.must("sed -E 's/^ +app +[0-9]+ //' made.txt > no-columns.txt");
            case.check("--perfscript no-columns.txt");
        }
    }
}

/// An address space with many loads is placed sample by sample at first, and then whole.
#[test]
fn many_loads_give_the_same_counts_however_they_are_placed() {
    let case = Case::new("walk.probe", "hybrid");
    let mut recording = Recording::default();
    let distance = |load: u64| load << 28;
    (0..300).for_each(|load| recording.map(7, &Mapping { size: PAGE, ..case.code.moved(distance(load)) }));
    for (sample, load) in case.samples.chunks(1).zip((0..300).cycle()) {
        recording.samples(7, sample, distance(load));
    }
    case.scratch.write("made.data", recording.perf_data(Layout::default()));
    for threads in [1, 7] {
        let ours = case.scratch.our_text(&format!("--binary walk.probe --perfdata made.data --threads {threads}"));
        assert_same(&ours, &case.expected, "many loads");
    }
}
