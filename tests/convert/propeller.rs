//! The compiler and the linker obey our Propeller files, and the layout is that which the program's run calls for.

use crate::support::{Scratch, have};
use crate::{CLANG, TOOLS};

/// The compiler is told that the common case is the rare one. `never` does not run.
const MISLED: &str = r#"#include <stdio.h>
volatile unsigned sum;
__attribute__((noinline)) void never(unsigned i) { printf("never %u\n", i); }
__attribute__((noinline)) void rare(unsigned i) { sum ^= i; }
__attribute__((noinline)) void common(unsigned i) { sum += i; }
__attribute__((noinline)) void choose(unsigned i) {
  if (sum == 0x7fffffff)
    never(i), never(sum);
  if (__builtin_expect(i % 16 != 0, 0))
    common(i);
  else
    rare(i);
  sum++;
}
int main(void) {
  for (unsigned i = 0; i < 50000; i++)
    choose(i);
  printf("%u\n", sum);
}"#;

const CONVERT: &str = "convert app.data --format propeller -o clusters --symbol-order order";
const ORDERING: &str = "-Wl,--symbol-ordering-file=order,--no-warn-symbol-ordering";

/// The functions that a symbol's code calls, in the order of the calls.
fn callees(scratch: &Scratch, binary: &str, symbol: &str) -> Vec<String> {
    let listing =
        scratch.must(&format!("llvm-objdump-22 -d --no-show-raw-insn --disassemble-symbols={symbol} {binary}"));
    let calls = listing.lines().filter(|line| line.contains("\tcall") || line.contains("\tbl\t"));
    calls.map(|line| line.rsplit('<').next().unwrap().trim_end_matches('>').to_owned()).collect()
}

fn check_rebuild(compiler: &str) {
    let scratch = Scratch::new();
    scratch.write("app.c", MISLED);
    let compile = format!("{compiler} -ffunction-sections app.c");
    scratch.must(&format!("{compile} -fbasic-block-address-map -o app"));
    let output = scratch.must("lbrsim out=app.data,period=211 ./app");
    scratch.profgen(CONVERT).succeeds().says(&["the layout of 4 functions"]);
    scratch.must(&format!("{compile} -fbasic-block-sections=list=clusters {ORDERING} -o fast"));

    let position = |callees: &[String], name| callees.iter().position(|callee| callee == name);
    let before = callees(&scratch, "app", "choose");
    assert!(position(&before, "rare") < position(&before, "common"), "{compiler}: {before:?}");
    assert_eq!(callees(&scratch, "fast", "choose"), ["common", "rare"], "{compiler}");
    assert_eq!(callees(&scratch, "fast", "choose.cold"), ["never", "never"], "{compiler}");
    let ordered = scratch.must("llvm-nm-22 -n fast | grep -owE '(main|choose|common|rare|choose.cold)$'");
    assert_eq!(ordered, "main\nchoose\ncommon\nrare\nchoose.cold\n", "{compiler}");
    assert_eq!(scratch.must("lbrsim out=fast.data ./fast"), output);
}

#[test]
fn clang_lays_the_common_case_first_and_splits_off_what_never_ran() {
    if have(&TOOLS) && have(&["clang-19", "aarch64-linux-gnu-gcc"]) {
        check_rebuild(CLANG);
        check_rebuild("clang-19 -O2 -fuse-ld=/usr/bin/ld.lld-22");
        check_rebuild(&format!("{CLANG} --target=aarch64-linux-gnu -static"));
    }
}

#[test]
fn the_maps_optional_parts_change_nothing_and_neither_does_the_way_through_counters() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    let mut layouts = Vec::new();
    for parts in ["", "-mllvm -emit-bb-hash", "-mllvm -pgo-analysis-map=all", "-mllvm -pgo-analysis-map=br-prob"] {
        scratch.must(&format!("{CLANG} -fbasic-block-address-map {parts} walk.c walk_more.c -o app"));
        scratch.trace("app", "period=211,stacks=1", "./app");
        layouts.push(scratch.converted_bytes("app.data --format propeller"));
    }
    crate::counters::deal_out(&scratch, "app.perfscript", &mut fastrand::Rng::with_seed(2));
    scratch.must("profgen convert 0 2 --format counters -o c");
    layouts.push(scratch.converted_bytes("1 c --format propeller"));
    assert!(layouts[0].len() > 100 && layouts.iter().all(|layout| *layout == layouts[0]));
}

#[test]
fn a_build_that_is_split_already_gives_the_same_layout_again() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("app.c", MISLED);
    let mut layouts = Vec::new();
    for sections in ["", "-fbasic-block-sections=list=clusters"] {
        scratch.must(&format!("{CLANG} -ffunction-sections -fbasic-block-address-map {sections} app.c -o app"));
        scratch.trace("app", "period=211", "./app");
        scratch.profgen(CONVERT).succeeds();
        layouts.push(scratch.read_text("clusters"));
    }
    assert_eq!(layouts[0], layouts[1]);
}

#[test]
fn rustc_obeys_the_files() {
    if !have(&TOOLS) || !have(&["rustc"]) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "app.rs",
        "fn main() {
             let mut set = std::collections::BTreeSet::new();
             (0..30_000u32).for_each(|n| _ = set.insert(n.wrapping_mul(2_654_435_761).to_string()));
             println!(\"{:?}\", set.first());
         }",
    );
    let compile = "rustc -O app.rs -C linker=clang-22 -C link-arg=-fuse-ld=lld";
    scratch.must(&format!("{compile} -C llvm-args=-basic-block-address-map -o app"));
    let output = scratch.must("lbrsim out=app.data,period=211 ./app");
    scratch.profgen(CONVERT).succeeds();
    scratch.must(&format!("{compile} -C llvm-args=-basic-block-sections=clusters -C link-arg={ORDERING} -o app"));
    let order = scratch.read_text("order");
    assert!(order.contains(".cold\n"), "{order}");
    assert_eq!(scratch.must("llvm-nm-22 -n -j app | grep -Fxf order"), order);
    assert_eq!(scratch.must("./app"), output);
}

#[test]
fn what_cannot_be_laid_out_is_accounted_for() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    let file = |name: &str| {
        format!(
            "extern volatile int sum; __attribute__((noinline)) static void work(void) {{ sum++; }} void {name}(void) {{ work(); sum++; }}"
        )
    };
    scratch.write("one.c", file("one"));
    scratch.write("two.c", file("two"));
    scratch.write(
        "app.c",
        "volatile int sum; void one(void), two(void); int main(void) { for (int i = 0; i < 50000; i++) one(), two(); }",
    );
    scratch.must(&format!("clang-22 -O2 -c app.c && {CLANG} -fbasic-block-address-map one.c two.c app.o -o app"));
    scratch.trace("app", "period=211", "./app");
    scratch.profgen(CONVERT).succeeds().says(&["without a block address map", "-funique-internal-linkage-names"]);
    assert_eq!(scratch.must("grep ^f clusters | sort"), "f one\nf two\n");

    scratch.must("llvm-objcopy-22 --dump-section .llvm_bb_addr_map=map app");
    let map = scratch.read("map");
    for (damaged, message) in
        [([&[9], &map[1..]].concat(), "of version 9"), (map[..map.len() - 1].to_vec(), "is damaged")]
    {
        scratch.write("map", damaged);
        scratch.must("llvm-objcopy-22 --update-section .llvm_bb_addr_map=map app");
        scratch
            .profgen(&format!("{CONVERT} --binary app"))
            .fails_with(&["app: section .llvm_bb_addr_map, byte", message]);
    }
}
