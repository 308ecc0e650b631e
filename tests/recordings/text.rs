//! Text as perf prints it with other options, and as people save it.

use super::support::{assert_same, have};
use super::trace::Mapping;
use super::{Case, statistics};

#[test]
fn any_columns_of_perf_script() {
    if !have(&["perf"]) {
        return;
    }
    for (binary, kind) in [("walk.dwarf", "flat"), ("walk.dwarf", "hybrid"), ("shapes.gcc", "hybrid")] {
        let case = Case::new(binary, kind);
        for fields in [
            "ip,brstack",
            "pid,ip,brstack",
            "period,ip,brstack",
            "tid,ip,dso,brstack",
            "comm,pid,tid,time,period,event,ip,sym,dso,brstack",
        ] {
            case.scratch.must(&format!("perf script --header -i {binary}.{kind}.data --show-mmap-events --show-task-events -F {fields} > made.txt"));
            let ours = case.scratch.our_text(&format!("--binary {binary} --perfscript made.txt"));
            assert_same(&ours, &case.expected, &format!("{binary}.{kind} with {fields}"));
        }
    }
}

#[test]
fn stack_frames_as_file_offsets() {
    let mut case = Case::new("walk.probe", "hybrid");
    let mappings: Vec<Mapping> = case.libraries.iter().chain([&case.code]).cloned().collect();
    for frame in case.samples.iter_mut().flat_map(|sample| &mut sample.frames) {
        let mapping = mappings.iter().find(|it| (it.start..it.start + it.size).contains(frame)).unwrap();
        *frame = *frame - mapping.start + mapping.offset;
    }
    case.scratch.write("made.txt", case.recording(&case.code).script());
    case.check("--perfscript made.txt");
}

#[test]
fn wrong_path_entries() {
    let case = Case::flat();
    case.scratch.must(r"sed -E 's|(0x\w+)/(0x\w+)/P/-/-/0/|\2/\1/M/-/-/0//SPEC_WRONG_PATH &COND/NON_SPEC_CORRECT_PATH|g' walk.dwarf.flat.perfscript > made.txt");
    case.check("--perfscript made.txt");
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

/// The ways to save `text` that keep its meaning.
fn savings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("a byte-order mark", format!("\u{feff}{text}").into()),
        ("UTF-16LE", utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(text, u16::to_be_bytes)),
        ("no last line feed", text.trim_end().into()),
        ("blank lines", format!("\n\n{}\n", text.replace('\n', "\n\n")).into()),
        ("trailing spaces", text.replace('\n', " \t \n").into()),
        ("comments", format!("# recorded on Friday\n{}", text.replace('\n', "\n# 0x1/0x2/P\n")).into()),
        ("zstd", zstd::encode_all(text.as_bytes(), 1).unwrap()),
    ]
}

#[test]
fn text_inputs_as_people_save_them() {
    for (kind, option, file) in [
        ("flat", "--perfscript", "walk.probe.flat.perfscript"),
        ("hybrid", "--perfscript", "walk.probe.hybrid.perfscript"),
        ("hybrid", "--unsymbolized-profile", "expected/walk.probe.hybrid.counters"),
        ("flat", "--llvm-sample-profile", "expected/walk.probe.flat.txt"),
    ] {
        let case = Case::new("walk.probe", kind);
        for (how, bytes) in savings(&case.scratch.read_text(file)) {
            case.scratch.write("-my trace (é), 2.TXT", bytes);
            let ours = case.scratch.our_text(&format!("--binary walk.probe {option} '-my trace (é), 2.TXT'"));
            assert_same(&ours, &case.expected, &format!("{file} with {how}"));
        }
        case.scratch.write("old-mac", case.scratch.read_text(file).replace('\n', "\r"));
        let run = case.scratch.profgen(&format!("--binary walk.probe {option} old-mac -o p"));
        run.fails_with(&["old-mac", "carriage returns", "save it with line feeds"]);
    }
}

#[test]
fn tabs_and_spaces_for_each_other() {
    let case = Case::new("walk.probe", "hybrid");
    for edit in ["expand", "sed 's/^[ \t]*/  /'", "sed 's|/  0x|/\t0x|g'"] {
        case.check(&format!("--perfscript <({edit} walk.probe.hybrid.perfscript)"));
    }
}

#[test]
fn pipes_for_every_input_and_output() {
    let case = Case::flat();
    case.check("--perfscript - < <(gzip < walk.dwarf.flat.perfscript)");
    case.check("--unsymbolized-profile <(profgen --binary walk.dwarf --perfdata - --skip-symbolization -o - < walk.dwarf.flat.data)");
    case.check(
        "--llvm-sample-profile - < <(profgen --binary walk.dwarf --perfdata walk.dwarf.flat.data -o /dev/stdout)",
    );
    let through_pipe =
        case.scratch.our_text("--binary <(cat walk.dwarf) --unsymbolized-profile expected/walk.dwarf.flat.counters");
    assert_same(&through_pipe, &case.expected, "the binary from a pipe");
}

#[test]
fn repeated_inputs_add_up() {
    for mut case in [Case::flat(), Case::new("walk.probe", "hybrid")] {
        let all = std::mem::take(&mut case.samples);
        for (name, part) in ["a", "b"].into_iter().zip(all.chunks(all.len() / 2 + 1)) {
            case.samples = part.to_vec();
            case.scratch.write(name, case.recording(&case.code).script());
            case.scratch
                .profgen(&format!(
                    "--binary {} --perfscript {name} --skip-symbolization -o {name}.counters",
                    case.binary
                ))
                .succeeds();
        }
        case.check("--perfscript a --perfscript b");
        case.check("--unsymbolized-profile a.counters --unsymbolized-profile b.counters");
        case.check("--unsymbolized-profile <(cat a.counters b.counters)");
        assert_eq!(
            statistics(&case.scratch, &format!("--binary {} --ps a --ps b", case.binary))["samples"]["read"],
            all.len()
        );
    }
}

#[test]
fn stray_lines_are_quoted_with_their_numbers() {
    let case = Case::flat();
    case.scratch
        .must("sed -e '1000i Warning: some perf message' -e '900s|$| 0x12/zz|' walk.dwarf.flat.perfscript > made.txt");
    let run = case.scratch.profgen("--binary walk.dwarf --perfscript made.txt --format text -o -").succeeds();
    let run =
        run.says(&["Line 1000 is not part of a sample: Warning: some", "Invalid address in LBR record at line 900"]);
    assert_same(&run.text(), &case.expected, "stray lines");
}
