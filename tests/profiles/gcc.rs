//! `--format=gcc`.

use crate::support::{Scratch, assert_same, have, skip};
use crate::{NESTED, PROFDATA, after, scratch_with};

const SMALL: (&str, &str) = ("p", "f.part.0:0:9\n 1: 7 g:5\n 1.2: 3\n 2: g:0\n  0: 4\n");

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The block of functions for `SMALL`, in which a counter is two words. The names are "", "f" and "g".
fn functions_of_small(time: &[u32]) -> Vec<u8> {
    let body = [
        &[1, 9, 0][..], // One function, and its head count.
        time,
        &[1, 2, 1],                           // f has two positions and one call site.
        &[1 << 16 | 2, 0, 3, 0],              // GCC 12 keeps a line's last count, so the smaller comes first.
        &[1 << 16, 1, 7, 0, 7, 2, 0, 5, 0],   // The target g, 5 times.
        &[2 << 16, 2, 1, 0, /**/ 0, 0, 4, 0], // g inlined, with one position.
    ]
    .concat();
    [words(&[0xac00_0000, body.len() as u32]), words(&body)].concat()
}

fn ending() -> Vec<u8> {
    [words(&[0xae00_0000, 0, 0, 0xaf00_0000, 384]), vec![0; 384 * 4]].concat()
}

fn small_in_version(version: u32) -> Vec<u8> {
    scratch_with(&[SMALL]).profgen(&format!("merge p --format=gcc --gcov-version {version} -o -")).succeeds().stdout
}

#[test]
fn version_1_pads_strings() {
    let start = words(&[0x6763_6461, 1, 0, 0xaa00_0000, 7, 3, 1, 0, 1, b'f'.into(), 1, b'g'.into()]);
    assert_eq!(small_in_version(1), [start, functions_of_small(&[]), ending()].concat());
}

#[test]
fn version_2_does_not() {
    let (start, names) = (words(&[0x6763_6461, 2, 0, 0xaa00_0000, 6, 3]), b"\x01\0\0\0\0\x02\0\0\0f\0\x02\0\0\0g\0");
    assert_eq!(small_in_version(2), [start, names.into(), functions_of_small(&[]), ending()].concat());
}

#[test]
fn version_3_has_a_summary_files_and_times() {
    let file = small_in_version(3);
    // Counts of 7, 4 and 3. A hundredth of their sum rounds to nothing, and a tenth is reached by the 7.
    let start = [0x6763_6461, 3, 0, 0xa800_0000, 14, 0, 7, 0, 9, 0, 3, 0, 1, 0, 16, 0];
    assert!(file.starts_with(&[words(&start), words(&[10_000, 0, 0, 0, 0, 100_000, 7, 0, 1, 0])].concat()));
    let names = b"\x01\0\0\0\0\xff\xff\xff\xff\x02\0\0\0f\0\xff\xff\xff\xff\x02\0\0\0g\0\xff\xff\xff\xff";
    let rest = [words(&[0xaa00_0000, 10, 0, 3]), names.into(), functions_of_small(&[0, 0]), ending()].concat();
    assert_eq!(file[(start.len() + 16 * 5) * 4..], rest);
}

#[test]
fn each_version_reads_back_and_cut_files_are_errors() {
    let scratch = scratch_with(&[SMALL]);
    for version in 1..=3 {
        let file = small_in_version(version);
        scratch.write("whole", &file);
        let text = scratch.must("profgen merge whole --format=text -o -");
        assert_eq!(text, "f:14:9\n 1: 7 g:5\n 1.2: 3\n 2: g:4\n  0: 4\n");
        for length in (6..file.len() - ending().len()).step_by(23) {
            scratch.write("cut", &file[..length]);
            scratch.profgen("report cut").fails_with(&["cut: the GCC profile is cut short or damaged at byte"]);
        }
    }
}

#[test]
fn llvm_reads_googles_version() {
    if !have(&[PROFDATA]) {
        return;
    }
    let scratch = scratch_with(&[("p", NESTED)]);
    scratch.must(&format!("profgen merge p --format=gcc --gcov-version {} -o afdo", 0x3430_372a));
    // The file has no totals, so the reader adds them up.
    let expected = NESTED.replace("9999", "600").replace("7777", "500").replace("5555", "200").replace("3333", "400");
    assert_same(&scratch.must(&format!("{PROFDATA} merge --sample afdo --text -o -")), &expected, "LLVM's reading");
}

#[test]
fn discriminators_are_plain_numbers_and_stacks_are_ignored() {
    let scratch = Scratch::with_fixture("shapes.gcc");
    let convert = "profgen --binary shapes.gcc --format=gcc --perfdata";
    scratch.must(&format!("{convert} shapes.gcc.flat.data -o flat && {convert} shapes.gcc.hybrid.data -o hybrid"));
    scratch.must(&format!("{convert} shapes.gcc.hybrid.data --ignore-stack-samples -o - | cmp - hybrid"));
    // LLVM's encoding would take this odd discriminator, which is GCC's for the test of main's loop, for none.
    assert!(
        after_line(&scratch.must("profgen merge flat --format=text -o -"), "main:").any(|it| it.starts_with(" 2.1: "))
    );
    assert!(
        !after_line(&scratch.read_text("expected/shapes.gcc.flat.txt"), "main:").any(|it| it.starts_with(" 2.1: "))
    );
}

/// The indented lines under the one that starts with `start`.
fn after_line<'a>(text: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().skip_while(move |it| !it.starts_with(start)).skip(1).take_while(|it| it.starts_with(' '))
}

#[test]
fn gcc_uses_the_counts() {
    if !have(&["g++", "gcc", "qemu-x86_64"]) {
        return;
    }
    let scratch = scratch_with(&[("counted.cpp", include_str!("counted.cpp"))]);
    if scratch.must("g++ -dumpversion").trim() != "12" {
        return skip("the dump that is checked is GCC 12's");
    }
    scratch.must("g++ -O2 -g counted.cpp -o counted");
    scratch.trace("counted", "period=101", "./counted");
    scratch.must("profgen --binary counted --perfdata counted.data --format=gcc -o afdo");
    let build = "g++ -O2 -Werror -fauto-profile=afdo -fdump-ipa-afdo-blocks-details=dump counted.cpp -o optimized";
    assert_eq!(scratch.shell(build).succeeds().stderr, "");
    assert_eq!(scratch.must("./optimized"), scratch.must("./counted"));

    let dump = scratch.read_text("dump");
    let count_of_store = |value: u32| {
        let blocks = dump.split(";;   basic block ").skip(1);
        let block = blocks.filter(|it| it.contains(&format!("sink ={{v}} {value};"))).last().unwrap();
        after(block, "count ").split_once(" (auto FDO)").expect(block).0.parse::<f64>().unwrap()
    };
    for period in [3, 4, 10] {
        let measured = count_of_store(1) / count_of_store(period);
        assert!((measured / f64::from(period) - 1.0).abs() < 0.15, "one in {measured} rounds, not one in {period}");
    }
    assert!(after(&dump, "optimized: Indirect call -> direct call").contains("=> often"));

    // GCC does read the file: it refuses another version.
    scratch.must("profgen merge afdo --format=gcc --gcov-version 1 -o afdo");
    scratch.shell(build).fails_with(&["version"]);
}

/// Runs `./p` under the tracer, and gives its profile for GCC as text.
fn profile_of_p(scratch: &Scratch, options: &str) -> String {
    scratch.trace("p", "period=53", "./p");
    scratch.profgen(&format!("convert p.data --binary p --format gcc {options} -o p.afdo")).succeeds();
    scratch.must("profgen merge p.afdo --format text -o -")
}

#[test]
fn a_lambda_counts_its_lines_from_its_own_start() {
    if !have(&["g++", "qemu-x86_64"]) {
        return;
    }
    let scratch = Scratch::new();
    let source = "#include <cstdlib>\nvolatile long sink;\n\n\n\nint main() {\n\
                  auto pick = [](long y) ATTRIBUTE\n{\nif (y % 7 == 0)\nreturn (long)rand();\nreturn y;\n};\n\
                  for (long i = 0; i < 20000; i++) sink = pick(i);\n}\n";
    for attribute in ["__attribute__((noinline))", ""] {
        scratch.write("p.cc", source.replace("ATTRIBUTE", attribute));
        scratch.must("g++ -O2 -g p.cc -o p");
        let profile = profile_of_p(&scratch, "");
        let call = profile.lines().find(|line| line.contains(" rand:")).unwrap_or_else(|| panic!("{profile}"));
        assert_eq!(call.trim_start().split([':', '.']).next(), Some("3"), "{profile}");
    }
}

/// The loop has two blocks for line 3, which run equally often. The first is marked as copy 1 with a multiplicity of 4,
/// and the second as copy 2. Line 2 has no marks, so line 3 must get five times its count.
#[test]
fn gcc_16s_copies_add_up_each_times_its_multiplicity() {
    if !have(&["gcc", "qemu-x86_64"]) || !cfg!(target_arch = "x86_64") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "p.c",
        "int main(void) { for (int i = 0; i < 50000; i++) {\n__asm__(\"nop\");\n__asm__(\"nop; nop\");\n} }\n",
    );
    let marks = "\\t.loc 1 3 1 discriminator 33792\\n\\tnop\\n\\t.loc 1 3 1 discriminator 65536\\n\\tnop";
    scratch.must(&format!("gcc -O1 -g1 -S p.c -o - | sed 's/^.nop; nop/{marks}/' >p.s && gcc p.s -o p"));
    let profile = profile_of_p(&scratch, "--gcov-version 3");
    let count_at = |offset: &str| -> Vec<u64> {
        let records = profile.lines().filter_map(|line| line.strip_prefix(' ')?.split_once(": "));
        records
            .filter(|(place, _)| place.split('.').next() == Some(offset))
            .map(|(_, count)| count.parse().unwrap())
            .collect()
    };
    assert_eq!(count_at("2"), [5 * count_at("1")[0]], "{profile}");
}
