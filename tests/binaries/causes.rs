//! Code without a description is put down to its true cause, also where a wrong one lies near.

use super::Converted;
use super::support::{ORACLE_TOOLS, Scratch, have};

/// Nearly all of the work is in `spin`.
const MAIN: &str = "void spin(int);\nint main(void) {\n  for (int turn = 0; turn < 10; turn++)\n    spin(5000);\n}\n";
const SPIN_IN_C: &str = "void spin(int rounds) { for (volatile int round = 0; round < rounds; round++); }\n";
const SPIN_IN_ASSEMBLY: &str = ".text\n.globl spin\nspin:\ndec %edi\njnz spin\nret\n";

fn convert_after(build: &str) -> Converted {
    let scratch = Scratch::new();
    scratch.write("main.c", MAIN);
    scratch.write("spin.c", SPIN_IN_C);
    scratch.write("spin.s", SPIN_IN_ASSEMBLY);
    scratch.must(build);
    scratch.trace("app", "period=211", "./app");
    Converted::with(&scratch, "--binary app --perfdata app.data")
}

#[test]
fn assembly_is_not_blamed_on_line_tables_only() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    for compiler in ["clang-22", "gcc"] {
        convert_after(&format!("{compiler} -O1 -g main.c spin.s -o app")).lost("assembly", 100.0);
    }
}

#[test]
fn a_gap_in_a_full_unit_is_not_blamed_on_line_tables_only() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    // GCC's unit covers all of its `.text`, and so the inline assembly too.
    let source = r#"(cat main.c; sed 's/.*/__asm__("&");/' spin.s)"#;
    convert_after(&format!("{source} | gcc -O1 -g -x c - -o app")).lost("no_debug_info", 100.0);
}

#[test]
fn a_debug_link_shows_that_the_debug_information_was_stripped() {
    if !have(&ORACLE_TOOLS) {
        return;
    }
    let build = "clang-22 -O1 -g main.c spin.c -o app && objcopy --only-keep-debug app app.debug";
    convert_after(&format!("{build} && objcopy --strip-debug --add-gnu-debuglink=app.debug app && rm app.debug"))
        .lost("stripped", 100.0);
}

#[test]
fn bolt_is_blamed_only_if_it_dropped_the_debug_information() {
    if !have(&ORACLE_TOOLS) || !have(&["llvm-bolt-22"]) {
        return;
    }
    for (link_flags, bolt_flags, cause) in [
        ("-Wl,--emit-relocs", "-update-debug-sections", "no_debug_info"),
        ("-Wl,--emit-relocs", "-bolt-info=0", "rewritten"),
        // Without relocations BOLT rewrites each function in its place.
        ("", "", "rewritten"),
    ] {
        convert_after(&format!(
            "clang-22 -O1 -c spin.c && clang-22 -O1 -g main.c spin.o {link_flags} -o built && \
             llvm-bolt-22 built {bolt_flags} -o app"
        ))
        .lost(cause, 100.0);
    }
}
