//! Bad files and failing writes give an error that names the file, and leave the old output whole.

use super::Case;

#[test]
fn a_bad_file_in_any_position() {
    let scratch = Case::flat().scratch;
    scratch.must(": > empty && mkdir folder && head -c 3000 /dev/urandom | tr -d '\\037\\050\\377\\376' > noise && printf '\\0' >> noise");
    scratch.must("head -c 2000 walk.dwarf > cut.elf && head -c 60 walk.dwarf.flat.data > cut.data && gzip < walk.dwarf.flat.perfscript > whole.gz");
    scratch.must("head -c 9000 whole.gz > cut.gz && head -n 20 expected/walk.dwarf.flat.counters > cut.counters");
    scratch.must("head -c 400 expected/walk.dwarf.flat.extbinary > cut.prof && head -c 150 expected/walk.dwarf.flat.binary > cut.binary");
    let recording = "--binary walk.dwarf --perfdata walk.dwarf.flat.data";
    for (position, wrong) in [
        ("--perfdata walk.dwarf.flat.data --binary", "cut.elf walk.c walk.dwarf.flat.data /dev/zero"),
        (&format!("{recording} --debug-binary"), "cut.elf walk.c"),
        (&format!("{recording} --dwp"), "cut.elf walk.c walk.dwarf"),
        (&format!("{recording} --data-access-perftrace"), "walk.dwarf cut.gz"),
        ("--binary walk.dwarf --perfdata", "cut.data walk.dwarf walk.dwarf.flat.perfscript /dev/zero"),
        (
            "--binary walk.dwarf --perfscript",
            "cut.gz walk.dwarf walk.dwarf.flat.data walk.c expected/walk.dwarf.flat.txt /dev/zero",
        ),
        ("--binary walk.dwarf --unsymbolized-profile", "cut.counters walk.dwarf walk.dwarf.flat.perfscript /dev/zero"),
        (
            "--binary walk.dwarf --llvm-sample-profile",
            "cut.prof cut.binary walk.dwarf walk.dwarf.flat.perfscript /dev/zero",
        ),
    ] {
        for file in wrong.split(' ').chain(["missing", "empty", "folder", "noise"]) {
            scratch.write("out", "old");
            scratch.profgen(&format!("{position} {file} -o out")).fails_with(&["error: ", file]);
            assert_eq!(scratch.read_text("out"), "old");
        }
    }
}

#[test]
fn limits_are_refused_by_name() {
    let scratch = Case::flat().scratch;
    for (option, endless) in [
        ("--perfscript", "tr '\\0' 7 < /dev/zero"),
        ("--unsymbolized-profile", "tr '\\0' 7 < /dev/zero"),
        ("--llvm-sample-profile", "tr '\\0' 7 < /dev/zero"),
        ("--perfscript", "yes $'\\t401000' | head -n 9000"),
    ] {
        scratch
            .profgen(&format!("--binary walk.dwarf {option} <({endless}) -o out"))
            .fails_with(&["than the limit of"]);
    }
    let nested: String = (1..10_005).map(|depth| format!("{}1: f:1\n", " ".repeat(depth))).collect();
    scratch.write("deep.txt", format!("f:1:1\n{nested}"));
    scratch
        .profgen("--binary walk.dwarf --llvm-sample-profile deep.txt -o out")
        .fails_with(&["deep.txt:10002", "levels of inlining"]);
}

#[test]
fn a_section_cannot_claim_memory() {
    let case = Case::new("shapes.gcc", "flat");
    let mut binary = case.scratch.read("shapes.gcc");
    // A compression header: zlib, a size, alignment 1, and the start of a zlib stream.
    let header =
        binary.windows(25).position(|it| it[..8] == [1, 0, 0, 0, 0, 0, 0, 0] && it[16] == 1 && it[24] == 0x78).unwrap();
    for (size, complaint) in [(1u64 << 24, "does not expand"), (1 << 35, "past the limit"), (1 << 50, "past the limit")]
    {
        binary[header + 8..][..8].copy_from_slice(&size.to_le_bytes());
        case.scratch.write("shapes.gcc", &binary);
        case.scratch
            .shell("ulimit -v 4000000; profgen --binary shapes.gcc --perfdata shapes.gcc.flat.data --threads 2 -o out")
            .fails_with(&[complaint]);
    }
}

#[test]
fn a_failed_write_leaves_nothing_partial() {
    let scratch = Case::flat().scratch;
    let convert = "profgen --binary walk.dwarf --perfdata walk.dwarf.flat.data --format text";
    scratch.write("to/out", "old");
    // The limit on file size stands in for a full disk.
    scratch.shell(&format!("trap '' XFSZ; ulimit -f 1; {convert} -o to/out")).fails_with(&["to/out", "File too large"]);
    scratch.shell(&format!("{convert} -o /dev/full")).fails_with(&["No space left"]);
    scratch.shell(&format!("{convert} -o nowhere/out")).fails_with(&["nowhere/out"]);
    scratch
        .shell(&format!("exec 3> >(true); wait $!; {convert} -o - >&3"))
        .fails_with(&["standard output", "Broken pipe"]);
    // Ctrl-C while the input is still open.
    let interrupted = scratch.shell("timeout --preserve-status -s INT 1 profgen --binary walk.dwarf --perfscript <(cat walk.dwarf.flat.perfscript; sleep 2) -o to/out");
    assert_eq!(interrupted.code, Some(130));
    assert_eq!((scratch.must("ls -A to"), scratch.read_text("to/out")), ("out\n".into(), "old".into()));
}

#[test]
fn an_output_keeps_its_link_and_its_mode() {
    let case = Case::flat();
    case.scratch.must("echo old > real && chmod 640 real && ln -s real link");
    case.scratch.profgen("--binary walk.dwarf --perfdata walk.dwarf.flat.data --format text -o link").succeeds();
    assert_eq!(
        (case.scratch.must("readlink link; stat -c %a real"), case.scratch.read_text("real")),
        ("real\n640\n".into(), case.expected)
    );
}

#[test]
fn escapes_in_a_recording_stay_text() {
    let case = Case::flat();
    case.scratch.write("made.txt", case.recording(&case.code.named("/bin/\x1b[2Jx")).script());
    let run = case
        .scratch
        .profgen("--binary walk.dwarf --perfscript made.txt --show-mmap-events -o out")
        .fails_with(&[r"\u{1b}[2Jx"]);
    assert!(!run.stderr.contains('\x1b') && !run.stdout.contains(&0x1b));
}
