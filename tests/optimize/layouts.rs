//! BOLT and Propeller.

use crate::support::have;
use crate::{BRIEFLY, CALLS, CLANG_BUILD, Project, waiting_if};

const BOLT_TOOLS: [&str; 3] = ["clang-22", "llvm-bolt-22", "llvm-strip-22"];

fn lay_out(project: &Project, build: &str, layout: &str, is_laid_out: &str) -> crate::support::Run {
    let workload = waiting_if(&format!("! {is_laid_out}"));
    project.optimize(build, "app", &format!("{BRIEFLY} --accept --builds 5 --layout {layout} {workload}")).succeeds()
}

#[test]
fn bolt_runs_at_the_link_so_that_the_laid_out_program_is_installed() {
    if !have(&BOLT_TOOLS) || !have(&["make"]) {
        return;
    }
    let project = Project::new();
    project.write("Makefile", &format!("app: work.c main.c\n\t{CLANG_BUILD}\ninstall: app\n\tcp app installed\n"));
    lay_out(&project, "make -B", "bolt", "grep -q bolt_info app").says(&[
        "BOLT)",
        "It still worked after",
        "llvm-strip-22",
    ]);
    assert!(project.must("stat -c %s fast").trim().parse::<u64>().unwrap() < 100_000, "it is padded");

    project.must("mv fast.profgen 'kept here'; rm -r 'kept here/work' app; 'kept here/rebuild' make install");
    assert_eq!(project.code_of("installed"), project.code_of("fast"));
    project.shell("rm installed; 'kept here/rebuild' make install").succeeds().says(&["nothing was compiled"]);
    assert!(project.has_section("installed", ".note.bolt_info"));
    project
        .shell("sed -i s/llvm-bolt-22/llvm-bolt-99/ 'kept here/tools/settings'; 'kept here/rebuild' make -B")
        .fails_with(&["needs llvm-bolt-99"]);
}

#[test]
fn bolt_lays_out_what_gcc_built_with_compressed_debug_information() {
    if !have(&BOLT_TOOLS) || !have(&["gcc"]) {
        return;
    }
    let project = Project::new();
    lay_out(&project, "gcc -O2 -g -gz work.c main.c -o app", "bolt", "grep -q bolt_info app");
    assert!(project.has_section("fast", ".note.bolt_info"));
    assert!(
        project.must("llvm-addr2line-22 -e fast 0x$(nm fast | awk '$3 == \"stir\" { print $1 }')").contains("work.c:")
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn bolt_is_kept_from_what_it_would_break() {
    if !have(&BOLT_TOOLS) || !have(&["gcc"]) {
        return;
    }
    let labels = "int jump(int op) { static const int to[] = {&&a - &&a, &&b - &&a}; goto *(&&a + to[op]); a: return 1; b: return op * 7; }";
    let table =
        "__asm__(\".text; .type first,@function; first: movl 1f(%rip), %eax; ret; 1: .long 7; .size first, .-first\");";
    for (flags, extra, reason) in [
        ("-static", "", "it is linked statically"),
        ("-static-pie", "", "it is linked statically"),
        ("", labels, "jump takes the address of a label"),
        ("-fno-pie -no-pie", labels, "jump takes the address of a label"),
        ("", table, "first takes the address of a label, or of data within code"),
    ] {
        let project = Project::new();
        project.write("extra.c", extra);
        let build = format!("gcc -O2 {flags} work.c main.c extra.c -o app");
        let run =
            project.optimize(&build, "app", &format!("{BRIEFLY} --accept --builds 5 --layout bolt -- ./app {CALLS}"));
        run.succeeds().says(&["BOLT could break app", reason]);
        assert!(!project.has_section("fast", ".note.bolt_info"));
    }
}

#[test]
fn propeller_lays_out_with_and_without_link_time_optimization() {
    if !have(&["clang-22", "ld.lld-22"]) {
        return;
    }
    for flag in ["", "-flto=thin -fuse-ld=lld"] {
        let project = Project::new();
        // Only a cluster file splits the blocks that never ran, here the call of `idle`, from `main`.
        lay_out(&project, &format!("{CLANG_BUILD} {flag}"), "propeller", "grep -q main.cold app");
        assert!(project.must("nm fast").contains("main.cold"), "{flag}");
    }
}
