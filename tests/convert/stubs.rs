//! A call through a PLT entry, a linker's thunk or a retpoline names the function that it reached.

use crate::support::{PROFILING_FLAGS, Scratch, have};
use crate::{CLANG, TOOLS, assert_ratio};

const LIBRARY: &str = "volatile unsigned sum;
__attribute__((noinline)) void leaf(unsigned i) { sum += i; }
__attribute__((noinline)) void tail(unsigned i) { leaf(i); }
void run(void) {
  for (unsigned i = 0; i < 3; i++)
    leaf(i);
  tail(sum);
  sum++;
}";
const USER: &str = "void run(void);
int main(void) {
  for (int i = 0; i < 20000; i++)
    run();
}";

fn check_plt(compiler: &str) {
    let scratch = Scratch::new();
    scratch.write("lib.c", LIBRARY);
    scratch.write("app.c", USER);
    scratch.must(&format!("{compiler} -shared -fPIC lib.c -o librun.so && {compiler} app.c ./librun.so -o app"));
    scratch.must("QEMU_LD_PREFIX=/usr/aarch64-linux-gnu lbrsim out=app.data,period=211 ./app");

    let library = scratch.converted("app.data --binary librun.so");
    assert_ratio(library.calls("run", "leaf"), library.head("run"), 3.0, &library);
    assert_ratio(library.calls("tail", "leaf"), library.head("run"), 1.0, &library);
    assert_ratio(library.head("leaf"), library.head("run"), 4.0, &library);
    scratch.profgen("--binary librun.so --perfdata app.data -o out").says(&["hides the function", "`profgen convert`"]);

    let program = scratch.converted("app.data");
    assert_ratio(program.calls("main", "run"), library.head("run"), 1.0, &program);
    assert_eq!(program.lines_of("run"), [""; 0], "a function of another object has no profile here");
}

#[test]
fn each_linkers_plt_is_seen_through() {
    if have(&TOOLS) && have(&["mold"]) {
        for flags in ["", "-fuse-ld=mold", "-fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt", "-Wl,-z,retpolineplt,-z,now"] {
            check_plt(&format!("{CLANG} {flags}"));
        }
    }
}

#[test]
fn aarch64s_plt_is_seen_through() {
    if have(&TOOLS) && have(&["aarch64-linux-gnu-gcc"]) {
        check_plt(&format!("{CLANG} --target=aarch64-linux-gnu"));
        check_plt("aarch64-linux-gnu-gcc -O2 -g");
    }
}

#[test]
fn a_range_thunk_is_seen_through() {
    if !have(&TOOLS) || !have(&["aarch64-linux-gnu-gcc"]) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("lib.c", LIBRARY.replacen("noinline", "noinline, section(\".far\")", 1));
    scratch.write("app.c", USER);
    for compiler in [&format!("{CLANG} --target=aarch64-linux-gnu"), "aarch64-linux-gnu-gcc -O2 -g"] {
        scratch.must(&format!(
            "{compiler} -static lib.c app.c -Wl,-Ttext=0x800000,--section-start=.far=0x20000000 -o app"
        ));
        scratch.must("llvm-nm-22 app | grep -E 'Thunk_leaf|leaf_veneer'");
        scratch.trace("app", "period=211", "./app");
        let profile = scratch.converted("app.data");
        assert_ratio(profile.calls("run", "leaf"), profile.head("run"), 3.0, &profile);
        assert_ratio(profile.head("leaf"), profile.head("run"), 4.0, &profile);
    }
}

/// Two call sites share the thunk, and each has targets of its own.
const INDIRECT: &str = "volatile unsigned sum;
__attribute__((noinline)) void add(unsigned i) { sum += i; }
__attribute__((noinline)) void flip(unsigned i) { sum ^= i; }
__attribute__((noinline)) void halve(unsigned i) { sum /= 2; }
void (*volatile table[3])(unsigned) = {add, flip, halve};
__attribute__((noinline)) void tail(unsigned i) { table[2](i); }
int main(void) {
  for (unsigned i = 0; i < 60000; i++) {
    table[i % 4 == 0](i);
    tail(i);
  }
}";

#[test]
fn each_call_through_a_shared_thunk_has_its_own_targets() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("app.c", INDIRECT);
    for compiler in [
        &format!("{CLANG} -mretpoline"),
        &format!("{CLANG} -mlvi-cfi"),
        "gcc -O2 -g -mindirect-branch=thunk -mfunction-return=thunk",
        "gcc -O2 -g -mindirect-branch=thunk-inline",
    ] {
        scratch.must(&format!("{compiler} app.c -o app"));
        scratch.trace("app", "period=211", "./app");
        let profile = scratch.converted("app.data");
        assert_ratio(profile.calls("main", "add"), profile.calls("main", "flip"), 3.0, &profile);
        assert_ratio(profile.calls("tail", "halve"), profile.head("tail"), 1.0, &profile);
        assert_eq!([profile.calls("main", "halve"), profile.calls("tail", "add")], [0, 0], "{compiler}");
        assert!(!profile.0.contains("__"), "{compiler}: a thunk is named:\n{}", profile.0);
    }
}

#[test]
fn a_retpolines_callee_has_its_caller_for_a_context() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("app.c", INDIRECT);
    scratch.must(&format!("{CLANG} {PROFILING_FLAGS} -mretpoline app.c -o app"));
    scratch.trace("app", "period=211,stacks=1", "./app");
    let profile =
        scratch.converted("app.data --gen-cs-nested-profile=0 --csspgo-preinliner=0 --csprof-merge-cold-context=0");
    let context = "[main:2 @ add]";
    assert_ratio(profile.head(context), profile.head("[main:2 @ flip]"), 3.0, &profile);
    assert_ratio(profile.count(context, 0), profile.head(context), 1.0, &profile);
}
