//! Damage to one unit of the debug information costs that unit alone. What is odd but legal costs nothing.

use std::ops::Range;

use super::support::{ORACLE_TOOLS, Scratch, assert_same, have};
use super::{Converted, section};

/// `before`, `victim` and `after` are units in this order, and `plain` has none. The work is 10%, 40%, 30% and 20%.
const MAIN: &str = "
volatile unsigned sum;
void before(unsigned), victim(unsigned), after(unsigned), plain(unsigned);
int main(void) {
  for (int turn = 0; turn < 10; turn++)
    before(2000), victim(8000), after(6000), plain(4000);
}
__attribute__((section(\".text.apart\"))) int main_unused(int n) { return n * 7; }";
const VICTIM_UNIT: usize = 2;
const CONVERT: &str = "--binary app --perfscript app.perfscript";
const WARNING: &str = "the debug information is damaged in the unit at";

struct Program {
    scratch: Scratch,
    intact: Vec<u8>,
    /// The oracle's profile of the same code with no debug information for `victim`.
    without_victim: String,
}

impl Program {
    fn build(debug_flags: &str) -> Self {
        let scratch = Scratch::new();
        scratch.write("main.c", MAIN);
        for name in ["before", "victim", "after", "plain"] {
            // The unused function makes each unit refer to a list of ranges.
            let source = format!(
                "extern volatile unsigned sum;\nvoid {name}(unsigned rounds) {{\n  while (rounds--)\n    sum += rounds;\n}}\n\
                 __attribute__((section(\".text.apart\"))) int {name}_unused(int n) {{ return n * 7; }}"
            );
            scratch.write(&format!("{name}.c"), source);
        }
        let compile = "clang-22 -O1 -fno-unroll-loops -c";
        let link = "clang-22 main.o before.o victim.o after.o plain.o -o app";
        scratch
            .must(&format!("{compile} {debug_flags} main.c before.c after.c && {compile} victim.c plain.c && {link}"));
        scratch.trace("app", "period=211", "./app");
        let without_victim = scratch.oracle_text(CONVERT);
        scratch.must(&format!("{compile} {debug_flags} victim.c && {link}"));
        Self { intact: scratch.read("app"), scratch, without_victim }
    }

    /// The victim's part of a section in which each unit's part starts with its length.
    fn part_of(&self, name: &str) -> Range<usize> {
        let end_of =
            |start: usize| start + 4 + u32::from_le_bytes(*self.intact[start..].first_chunk().unwrap()) as usize;
        let start = (0..VICTIM_UNIT).fold(section(&self.intact, name).start, |start, _| end_of(start));
        start..end_of(start)
    }

    fn convert_with(&self, at: usize, bytes: &[u8]) -> Converted {
        let mut damaged = self.intact.clone();
        damaged[at..][..bytes.len()].copy_from_slice(bytes);
        self.scratch.write("app", damaged);
        Converted::with(&self.scratch, CONVERT)
    }

    /// Where the first entry of the victim's unit that mentions `text` starts in the file.
    fn entry_with(&self, text: &str) -> usize {
        self.scratch.write("app", &self.intact);
        let dump = self.scratch.must("llvm-dwarfdump-22 --debug-info app");
        section(&self.intact, ".debug_info").start + offset_of_entry(&dump, "victim.c", text)
    }
}

/// Finds the first entry that mentions `text` in the unit of `source`, in the output of llvm-dwarfdump.
fn offset_of_entry(dump: &str, source: &str, text: &str) -> usize {
    let is_root = |entry: &&str| entry.contains("DW_TAG_compile_unit") && entry.contains(source);
    let entry = dump.split("\n0x").skip_while(|entry| !is_root(entry)).find(|entry| entry.contains(text)).unwrap();
    usize::from_str_radix(&entry[..8], 16).unwrap()
}

#[track_caller]
fn check_loss(converted: &Converted, what: &str) {
    assert_eq!(converted.run.stderr.matches(WARNING).count(), 1, "{what}:\n{}", converted.run.stderr);
    converted.lost("unreadable_unit", 40.0).lost("no_debug_info", 20.0);
}

#[test]
fn damage_that_indexing_meets() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    for (flags, abbreviations_field, ranges) in
        [("-gdwarf-4", 6, ".debug_ranges"), ("-gdwarf-5 -gdwarf-aranges", 8, ".debug_rnglists")]
    {
        let program = Program::build(flags);
        let unit = program.part_of(".debug_info");
        let root = program.entry_with("victim.c");
        let function = program.entry_with("\"victim\"");
        let length = |change: i32| (unit.len() as i32 - 4 + change).to_le_bytes().to_vec();
        let abbreviations =
            u32::from_le_bytes(*program.intact[unit.start + abbreviations_field..].first_chunk().unwrap());
        let abbreviations = section(&program.intact, ".debug_abbrev").start + abbreviations as usize;
        let mut cases = vec![
            ("a length past the end", unit.start, vec![0xff, 0xff, 0xff, 0]),
            ("a length into the next unit", unit.start, length(20)),
            ("a length that is too short", unit.start, length(-9)),
            ("the version", unit.start + 4, vec![99]),
            ("the offset of the abbreviations", unit.start + abbreviations_field, vec![0xff; 4]),
            ("zeros for the whole unit", unit.start, vec![0; unit.len()]),
            ("a form in the abbreviations", abbreviations + 4, vec![0x7f]),
            ("the code of the root", root, vec![0x7f]),
            ("the code of a function", function, vec![0x7f]),
            ("zeros for an entry", function, vec![0; program.entry_with("\"victim_unused\"") - function]),
            ("the line table's version", program.part_of(".debug_line").start + 4, vec![99]),
        ];
        if ranges == ".debug_rnglists" {
            // The header has 12 bytes, and the table of offsets 4.
            cases.push(("the ranges", program.part_of(ranges).start + 16, vec![0x7f]));
        }
        for (what, at, bytes) in cases {
            let converted = program.convert_with(at, &bytes);
            check_loss(&converted, what);
            assert_same(&converted.profile, &program.without_victim, what);
        }
    }
}

#[test]
fn damage_that_only_symbolizing_meets() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let program = Program::build("-gdwarf-5");
    // The line program's last instruction is `00 01 01`. It now claims more bytes than there are.
    let converted = program.convert_with(program.part_of(".debug_line").end - 2, &[0x7f]);
    check_loss(&converted, "the line program");
    assert_same(&converted.profile, &program.without_victim, "the line program");
    program.scratch.profgen("--binary app --show-disassembly-only --show-source-locations").succeeds().says(&[WARNING]);
}

#[test]
fn a_damaged_split_file_costs_its_unit() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let program = Program::build("-gdwarf-5 -gsplit-dwarf");
    let intact = program.scratch.read("victim.dwo");
    let mut bad_root = intact.clone();
    bad_root[section(&intact, ".debug_info.dwo").start + 20] = 0x7f;
    for damaged in [&bad_root, &intact[..intact.len() / 2]] {
        program.scratch.write("victim.dwo", damaged);
        let converted = Converted::with(&program.scratch, CONVERT);
        check_loss(&converted, "victim.dwo");
        assert_same(&converted.profile, &program.without_victim, "victim.dwo");
        converted.run.says(&["victim.dwo: "]);
    }
    program.scratch.write("p.prof", &program.without_victim);
    program.scratch.profgen("report p.prof --binary app").succeeds().says(&[WARNING]);
}

#[test]
fn a_unit_that_refers_to_a_damaged_one_is_still_read() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    // Linking inlines the functions of the second file into the first, whose unit then refers to their entries.
    let scratch = Scratch::new();
    scratch.must("clang-22 -O2 -g -flto -fuse-ld=lld walk.c walk_more.c -o app");
    scratch.trace("app", "period=199", "./app");
    let whole = scratch.oracle_text(CONVERT);
    let dump = scratch.must("llvm-dwarfdump-22 --debug-info app");
    let intact = scratch.read("app");
    for entry in ["walk_more.c", "DW_AT_name\t(\"mix\")"] {
        let mut damaged = intact.clone();
        damaged[section(&intact, ".debug_info").start + offset_of_entry(&dump, "walk_more.c", entry)] = 0x7f;
        scratch.write("app", damaged);
        let converted = Converted::with(&scratch, CONVERT);
        assert_eq!(converted.run.stderr.matches(WARNING).count(), 1, "{}", converted.run.stderr);
        let main = whole.lines().find(|line| line.starts_with("main:")).unwrap();
        assert!(converted.profile.contains(main), "{main} is not in:\n{}", converted.profile);
    }
}

#[test]
fn indirect_forms_and_padded_numbers_are_read() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("padded.s", include_str!("padded.s"));
    // LLVM misreads a padded abbreviation code, so the oracle gets the same program without the padding.
    scratch.must("clang-22 -Wa,-defsym,PLAIN=1 padded.s -o app");
    scratch.trace("app", "period=211", "./app");
    let expected = scratch.oracle_text(CONVERT);
    assert!(expected.starts_with("main:") && expected.contains("\n 2: "), "{expected}");
    scratch.must("clang-22 padded.s -o app");
    let converted = Converted::with(&scratch, CONVERT);
    assert_same(&converted.profile, &expected, "padded.s");
    assert!(!converted.run.stderr.contains(WARNING));
}

/// In `walk.c`, `clamp` is inlined into `scaled`, which is inlined in turn. `fib` has code of its own.
#[test]
fn a_name_that_is_empty_in_the_string_pool_ends_the_inline_stack() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let scratch = Scratch::with_fixture("walk.dwarf");
    let intact = scratch.read("walk.dwarf");
    let pool = section(&intact, ".debug_str");
    let arguments = "--binary walk.dwarf --perfscript walk.dwarf.flat.perfscript";
    let whole = scratch.oracle_text(arguments);
    for name in ["clamp", "scaled", "fib"] {
        let offset = memchr::memmem::find(&intact[pool.clone()], format!("{name}\0").as_bytes()).unwrap();
        let mut damaged = intact.clone();
        damaged[pool.start + offset] = 0;
        scratch.write("walk.dwarf", damaged);
        let expected = scratch.oracle_text(arguments);
        assert_ne!(expected, whole);
        assert_same(&scratch.our_text(arguments), &expected, name);
    }
}
