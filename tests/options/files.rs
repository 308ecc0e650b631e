//! Options that say what is read and written.

use crate::case::{Case, case};
use crate::support::{ORACLE_TOOLS, PROFILING_FLAGS};
use crate::{BYTES, FLAT, LINE_CONTEXTS, PROBE_CONTEXTS, TEXT};

const SHAPES: &str = "--binary shapes.gcc --perfscript shapes.gcc.flat.perfscript";
const APP: &str = "--binary app --perfscript app.perfscript";

/// Writes `loads`, in which `main` reads one vtable twice and another once.
const WRITE_LOADS: &str = r#"at() { printf %#x $((0x$(nm shapes.gcc | grep " $1$" | cut -d' ' -f1) + $2)); }
    for vtable in _ZTV6Square _ZTV6Stairs _ZTV6Square; do
      echo "1 0x8 [0x38]: PERF_RECORD_SAMPLE(IP, 0x4002): 7/7: $(at main 0) period: 9 addr: $(at $vtable 16)"
    done > loads"#;

/// Writes `edited`, the flat trace with `awk`'s changes.
fn edit(awk: &str) -> String {
    format!("awk '{awk}; {{ print }}' walk.dwarf.flat.perfscript > edited")
}

fn edited() -> String {
    format!("--binary walk.dwarf --perfscript edited {TEXT}")
}

/// Builds and traces `app`. `clang` is a shell function there.
fn build_app(commands: &str) -> String {
    format!(
        "clang() {{ clang-22 -O2 {PROFILING_FLAGS} \"$@\"; }}; {commands} -fuse-ld=lld -o app &&
        lbrsim out=app.data,script=app.perfscript,stacks=1,period=499 ./app"
    )
}

pub fn inputs() -> Vec<Case> {
    let walk = format!("--binary walk.dwarf {TEXT}");
    vec![
        case("--perfdata walk.dwarf.flat.data", &walk).needs(&["perf"]),
        case("-pd walk.dwarf.flat.data", &walk).needs(&["perf"]),
        case("--perfscript walk.dwarf.flat.perfscript", &walk),
        case("-ps walk.dwarf.flat.perfscript", &walk),
        case("--unsymbolized-profile expected/walk.dwarf.flat.counters", &walk),
        case("-up expected/walk.dwarf.flat.counters", &walk),
        case("--llvm-sample-profile expected/walk.dwarf.hybrid.contexts.txt", &walk),
        case("--data-access-perftrace loads", format!("{SHAPES} {TEXT}")).after(WRITE_LOADS),
    ]
}

pub fn binaries() -> Vec<Case> {
    const STRIP: &str = "mkdir -p bare && objcopy --strip-debug walk.dwarf bare/walk.dwarf";
    const FILE_BY_ID: &str = r"id=$(readelf -n walk.dwarf | sed -n 's/.*Build ID: //p') &&
        install -D walk.dwarf store/.build-id/${id:0:2}/${id:2}.debug";
    let bare = format!("--binary bare/walk.dwarf --perfscript walk.dwarf.flat.perfscript {TEXT}");
    let split = build_app("clang -gsplit-dwarf -c walk.c walk_more.c && clang walk.o walk_more.o");
    let half_described = build_app(
        "clang -fpseudo-probe-for-profiling -c walk.c walk_more.c && objcopy -g walk_more.o && clang walk.o walk_more.o",
    );
    vec![
        case("--binary walk.dwarf", format!("--perfscript walk.dwarf.flat.perfscript {TEXT}")),
        case("--debug-binary walk.dwarf", &bare).after(STRIP),
        case("--debug-file-directory store", &bare)
            .after(format!("{STRIP} && {FILE_BY_ID}"))
            .like_the_oracle_with(&format!("{FLAT} {TEXT}")),
        case("--dwp package", format!("{APP} {TEXT}"))
            .after(format!("{split} && llvm-dwp-22 -e app -o package && rm *.dwo"))
            .needs(&ORACLE_TOOLS),
        case("--kernel", edited()).after(edit(r#"{ sub("/tmp/fixtures/walk.dwarf", "[kernel.kallsyms]") }"#)),
        case("--recorded-as /opt/service", edited())
            .after(edit(r#"{ sub("/tmp/fixtures/walk.dwarf", "/opt/service") }"#))
            .like_the_oracle_with(&format!("{FLAT} {TEXT}")),
        case("--ignore-build-id", edited())
            .after(edit(r#"/walk.dwarf/ { sub(/00:00 [0-9]+ 0/, "<0123456789abcdef0123456789abcdef01234567>") }"#))
            .like_the_oracle_with(&edited()),
        case("--use-dwarf-correlation", format!("{PROBE_CONTEXTS} {TEXT}")),
        case("--load-function-from-symbol=0", format!("{APP} {TEXT}")).after(half_described).needs(&ORACLE_TOOLS),
        case("--enable-fs-discriminator", format!("{FLAT} {TEXT}")),
    ]
}

pub fn outputs() -> Vec<Case> {
    let counters = format!("{SHAPES} --skip-symbolization -o -");
    let mismatched = format!("--binary primes --perfscript walk.dwarf.flat.perfscript {BYTES}");
    vec![
        case("--output out", format!("{FLAT} && cat out")),
        case("-o out", format!("{FLAT} && cat out")),
        case("--output-dir all", format!("{FLAT} && cat all/*")).like_the_oracle_with(&format!("{FLAT} {BYTES}")),
        case("--format=binary", format!("{FLAT} {BYTES}")),
        // The version is a gcov file's second word.
        case("--gcov-version=1", format!("{SHAPES} --format=gcc -o out && od -An -j4 -N4 -tu4 out | tr -d ' '"))
            .prints_line("1"),
        case("--bolt-version=19", format!("{FLAT} --format=bolt -o - | cut -c1 | uniq | xargs")).prints_line("B F f"),
        case("--symbol-order order", format!("{APP} --format=propeller -o clusters && grep -x stir order"))
            .after(build_app("clang -fbasic-block-address-map walk.c walk_more.c"))
            .needs(&ORACLE_TOOLS)
            .prints_line("stir"),
        case("--skip-symbolization", format!("{FLAT} {TEXT}")),
        case("--allow-empty", &mismatched).after("cp shapes.gcc primes").like_the_oracle_with(&mismatched),
        case("--use-md5", format!("{FLAT} {BYTES}")),
        case("--populate-profile-symbol-list", format!("{FLAT} {BYTES}")),
        case("--extbinary-write-vtable-type-prof", format!("{SHAPES} --data-access-perftrace loads {BYTES}"))
            .after(WRITE_LOADS),
        case("--use-offset=0", &counters),
        case("--use-first-loadable-segment-as-base", &counters),
    ]
}

pub fn samples() -> Vec<Case> {
    let three_events = edit(r#"/\/0x/ { $0 = "event" NR % 3 ":u: " $0 }"#);
    let two_processes = edit(
        r#"/MMAP/ { copy = $0; gsub(4242, 7, copy); print copy }
        /\/0x/ { print "app 7/7 " $0; $0 = "app 4242/4242 " $0 }"#,
    );
    vec![
        case("--pid=7", edited()).after(two_processes).like_the_oracle_with(&format!("{FLAT} {TEXT}")),
        case("--perf-event=event2:u", edited()).after(&three_events).like_llvm_19(),
        case("--perf-events=event1:u,event2:u", edited()).after(&three_events).like_llvm_19(),
        case("--ignore-stack-samples", format!("{LINE_CONTEXTS} {TEXT}")),
        case("--leading-ip-only", format!("{FLAT} {TEXT}")).like_llvm_19(),
        case("--sample-period=1009", format!("{FLAT} {TEXT}")).like_llvm_19(),
    ]
}
