//! Options that change what is printed, or how the job runs.

use crate::case::{Case, case};
use crate::{FLAT, TEXT};

pub fn disassembly() -> Vec<Case> {
    let listing = "--binary walk.probe --show-disassembly-only -o unused";
    vec![
        case("--show-disassembly-only", format!("{FLAT} {TEXT}")),
        case("--disassemble-functions=fib,step", listing),
        case("--show-source-locations", listing),
        case("--show-pseudo-probe", listing),
        case("--show-canonical-fname", "--binary renamed --show-disassembly-only -o unused")
            .after("objcopy --redefine-sym fib=fib.llvm.7 walk.dwarf renamed"),
        case("--x86-asm-syntax=intel", listing),
    ]
}

pub fn messages() -> Vec<Case> {
    let to_file = format!("{FLAT} -o out");
    let messages = format!("{FLAT} -o out 2>&1");
    // Opening a pipe for writing waits for its reader, which by then has its threads.
    let threads_beyond_processors = r#"--binary walk.dwarf --perfscript pipe -o out & program=$!
        timeout 60 bash -c "exec 3> pipe; ls /proc/$program/task > tasks; cat walk.dwarf.flat.perfscript >&3"
        wait $program && echo $(($(wc -l < tasks) >= $(nproc) + 20))"#;
    let summaries = format!("{messages} | awk '/samples read/ {{ count++ }} END {{ print count + 0 }}'");
    vec![
        case("--threads=$(($(nproc) + 20))", threads_beyond_processors).after("mkfifo pipe").prints_line("1"),
        case("--stats-json -", format!(r#"{to_file} | sed -n 's/.*"read": \([0-9]*\).*/\1/p'"#))
            .prints_like("grep -c /0x walk.dwarf.flat.perfscript"),
        case("--quiet", &summaries).prints_line("0"),
        case("-q", &summaries).prints_line("0"),
        case("--time", format!("{messages} | grep -cE '^ *[0-9.]+ s +total$'")).prints_line("1"),
        // The oracle's order is that of a hash table.
        case("--show-detailed-warning", format!("{messages} | grep ^warning | sort")),
        case("--show-mmap-events", &to_file),
        case("--show-density", &to_file),
        case("--profile-density-threshold=1e6", format!("{messages} | grep ^warning")),
        case("--profile-density-cutoff-hot=500000", format!("--show-density {to_file}")),
        case("--color", format!("{messages} | grep warning")),
        case("--stats", format!("{FLAT} {TEXT}")).changes_nothing(),
        case("--print-options", format!("{FLAT} {TEXT}")).changes_nothing(),
        case("--print-all-options", format!("{FLAT} {TEXT}")).changes_nothing(),
    ]
}

pub fn help() -> Vec<Case> {
    let common_and_rare = "| grep -oE '^  --(binary|use-md5) ' | xargs";
    vec![
        case("--help", common_and_rare).prints_line("--binary"),
        case("-h", common_and_rare).prints_line("--binary"),
        case("--help-list", common_and_rare).prints_line("--binary"),
        case("--help-hidden", common_and_rare).prints_line("--binary --use-md5"),
        case("--version", "| cut -d' ' -f2").prints_line(env!("CARGO_PKG_VERSION")),
    ]
}
