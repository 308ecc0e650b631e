//! Folded functions get the counts that their callers show to be theirs.

use crate::support::{PROFILING_FLAGS, Scratch, have};
use crate::{CLANG, TOOLS, assert_ratio};

/// The twins have their statement on different lines. `often` is called three times as often as `seldom`.
const TWINS: &str = "volatile unsigned sum;
__attribute__((noinline)) void never(unsigned i) {
  if (i % 2) sum += i;
}
__attribute__((noinline)) void seldom(unsigned i) {

  if (i % 2) sum += i;
}
__attribute__((noinline)) void often(unsigned i) {


  if (i % 2) sum += i;
}
__attribute__((noinline)) void tail(unsigned i) { often(i); }
void (*volatile pointer)(unsigned) = seldom;
int main(int argc, char **argv) {
  for (unsigned i = 0; i < 40000; i++) {
    if (argc > 5) never(i);
    seldom(i);
    often(i);
    often(i + 1);
    tail(i);
    if (argc == 2) pointer(i);
  }
}";

fn build(command: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("app.c", TWINS);
    scratch.must(&format!("{command} {PROFILING_FLAGS} -ffunction-sections -Wl,--icf=all app.c -o app"));
    assert_eq!(scratch.must("nm app | grep -wE 'never|seldom|often' | cut -c1-16 | uniq | wc -l"), "1\n", "{command}");
    scratch
}

#[test]
fn each_twin_gets_its_calls_at_its_own_lines() {
    if !have(&TOOLS) || !have(&["mold"]) {
        return;
    }
    let gcc = "gcc -O2 -fno-ipa-icf -fuse-ld=gold";
    for command in [
        CLANG,
        &format!("{CLANG} -gdwarf-4"),
        &format!("{CLANG} -gsplit-dwarf"),
        &format!("{CLANG} -fuse-ld=mold"),
        gcc,
    ] {
        let scratch = build(command);
        scratch.trace("app", "period=211", "./app");
        let profile = scratch.converted("app.data");
        assert_ratio(profile.head("often"), profile.head("seldom"), 3.0, &profile);
        assert_ratio(profile.calls("main", "often"), profile.calls("main", "seldom"), 2.0, &profile);
        assert_eq!(profile.lines_of("never"), [""; 0], "{command}");
        assert_ratio(profile.count("seldom", 2), profile.head("seldom"), 1.0, &profile);
        assert_ratio(profile.count("often", 3), profile.head("often"), 1.0, &profile);
        scratch.profgen("--binary app --perfdata app.data -o out").says(&["has folded", "`profgen convert`"]);
    }
}

#[test]
fn each_context_goes_to_the_twin_that_its_call_names() {
    if !have(&TOOLS) {
        return;
    }
    for marks in ["-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling"] {
        let scratch = build(&format!("clang-22 -O2 -fuse-ld=lld {marks}"));
        scratch.trace("app", "period=211,stacks=1", "./app");
        let profile =
            scratch.converted("app.data --gen-cs-nested-profile=0 --csspgo-preinliner=0 --csprof-merge-cold-context=0");
        let entries = |twin: &str| -> u64 {
            let headers = profile.0.lines().filter(|line| line.contains(&format!("{twin}]:")));
            headers.map(|header| header.rsplit(':').next().unwrap().parse::<u64>().unwrap()).sum()
        };
        assert_ratio(entries("often"), entries("seldom"), 3.0, &profile);
        assert_eq!(entries("never"), 0, "{}", profile.0);
    }
}

#[test]
fn a_call_through_a_pointer_is_shared_equally_with_a_warning() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = build(CLANG);
    scratch.trace("app", "period=211", "./app indirect");
    let profile = scratch.converted("app.data");
    assert_ratio(profile.head("seldom"), profile.head("never"), 4.0, &profile);
    scratch.profgen("convert app.data -o out").succeeds().says(&["share the counts equally"]);
}
