//! What llvm-profgen drops or misplaces for no reason that the compiler relies on.

use crate::support::{PROFILING_FLAGS, Scratch, have};
use crate::{CLANG, TOOLS, assert_ratio};

const LISTED: &str = "--gen-cs-nested-profile=0 --csspgo-preinliner=0 --csprof-merge-cold-context=0";

fn work(scratch: &Scratch, arguments: &str) -> serde_json::Value {
    scratch.profgen(&format!("{arguments} --stats-json stats -o out")).succeeds();
    serde_json::from_slice::<serde_json::Value>(&scratch.read("stats")).unwrap()["work"].take()
}

#[test]
fn a_caller_without_debug_information_costs_no_work() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("start.c", "int real_main(void); int main(void) { return real_main() & 0; }");
    scratch.must(&format!(
        "clang-22 -c start.c && {CLANG} {PROFILING_FLAGS} -Dmain=real_main walk.c walk_more.c start.o -o app"
    ));
    scratch.trace("app", "period=499,stacks=1", "./app");
    let input = "--binary app --perfdata app.data";
    let kept = |arguments: &str| work(&scratch, &format!("{arguments} --allow-empty"))["in_profile"].as_f64().unwrap();
    let flat = kept(&format!("convert {input} --ignore-stack-samples"));
    assert!(kept(&format!("convert {input}")) > 0.99 * flat);
    assert!(kept(&format!("convert {input} --keep-partial-contexts=0")) < 0.5 * flat);
    scratch
        .profgen(&format!("{input} -o out"))
        .says(&["under a caller with no debug information", "`profgen convert`"]);
}

#[test]
fn a_sample_in_a_prolog_keeps_its_branches_and_gets_its_caller() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let input = "--binary walk.dwarf --perfdata walk.dwarf.hybrid.data";
    assert!(work(&scratch, input)["lost"]["in_prolog_or_epilog"].as_u64() > Some(1000));
    assert_eq!(work(&scratch, &format!("convert {input}"))["lost"]["in_prolog_or_epilog"], 0);

    // Only `mix` calls `stir`, so any other caller would come of a stack that lacks a frame.
    let profile = scratch.converted(&format!("{input} {LISTED}"));
    let contexts: Vec<_> = profile.0.lines().filter(|line| line.contains(" @ stir]")).collect();
    let caller = |context: &str| context.rsplit(" @ ").nth(1).unwrap().trim_start_matches('[').to_owned();
    assert!(!contexts.is_empty() && contexts.iter().all(|context| caller(context).starts_with("mix:")), "{contexts:?}");
}

#[test]
fn a_callees_entries_and_its_body_are_in_one_context() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    // The second call on the line of `mix` has the discriminator 2, of which the base is 1.
    let input = format!("--binary walk.dwarf --perfdata walk.dwarf.hybrid.data {LISTED}");
    assert!(scratch.our_text(&input).contains("mix:0.2 @ stir]:0:"));
    let profile = scratch.converted(&input);
    assert!(profile.0.contains("mix:0.1 @ stir]") && !profile.0.contains("mix:0.2 @ stir]"), "{}", profile.0);
}

#[test]
fn recordings_with_and_without_stacks_add_up() {
    let scratch = Scratch::with_fixture("walk.probe");
    let inputs = "walk.probe.flat.data walk.probe.hybrid.data --binary walk.probe";
    let kept = |inputs| work(&scratch, &format!("convert {inputs}"))["in_profile"].as_f64().unwrap();
    let apart = kept("walk.probe.flat.data --binary walk.probe") + kept("walk.probe.hybrid.data --binary walk.probe");
    assert!((kept(inputs) / apart - 1.0).abs() < 0.001);
    scratch.profgen(&format!("convert {inputs} -o out")).says(&["recorded without call stacks"]);
}

const DISPATCH: &str = "
volatile unsigned sum;
__attribute__((noinline)) void leaf(unsigned n) { sum += n; }
static inline void inner(unsigned n) { leaf(n); }
__attribute__((noinline)) void dispatch(void *place) {
  sum++;
  __asm__ volatile(\"jmp *%0\" : : \"r\"(place));
  sum++;
}
int main(void) {
  for (unsigned i = 0; i < 90000; i++)
    inner(i);
}";

/// Builds `app` at a fixed address, and gives that of the first instruction in `function` that holds `text`.
fn address_in(scratch: &Scratch, function: &str, text: &str) -> String {
    scratch.write("app.c", DISPATCH);
    scratch.must(&format!("{CLANG} {PROFILING_FLAGS} -no-pie app.c -o app"));
    let listing = scratch.must(&format!("llvm-objdump-22 -d --no-show-raw-insn --disassemble-symbols={function} app"));
    let line = listing.lines().find(|line| line.starts_with(' ') && line.contains(text)).unwrap();
    format!("0x{}", line.split(':').next().unwrap().trim())
}

#[test]
fn a_run_through_an_indirect_jump_is_bogus_and_one_through_an_interrupt_is_not() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    let [call, dispatch, dispatch_end, leaf, leaf_middle, leaf_end] =
        [("main", "call"), ("dispatch", ""), ("dispatch", "ret"), ("leaf", ""), ("leaf", "add"), ("leaf", "ret")]
            .map(|(function, text)| address_in(&scratch, function, text));
    let interrupt = format!("0xffffffff81000000/{leaf_middle}/P");
    let lines =
        format!(" 1 {dispatch_end}/0x1/P {call}/{dispatch}/P\n 1 {leaf_end}/0x1/P {interrupt} {call}/{leaf}/P\n");
    scratch.write("trace", lines.repeat(7));
    let profile = scratch.converted("trace --binary app");
    assert_eq!([profile.count("dispatch", 1), profile.count("dispatch", 3)], [0, 0], "{}", profile.0);
    assert_eq!(profile.count("leaf", 0), 7, "{}", profile.0);
    assert_eq!(crate::TextProfile(scratch.our_text("--perfscript trace --binary app")).count("dispatch", 3), 7);
}

#[test]
fn an_inlined_line_ran_as_often_as_it_called() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    address_in(&scratch, "main", "call");
    scratch.trace("app", "period=211", "./app");
    let profile = scratch.converted("app.data");
    let record = profile.lines_of("main").into_iter().find(|line| line.contains(" leaf:")).unwrap();
    assert!(record.starts_with("  0: "), "the call is not in an inlinee: {record}");
    assert_eq!(record, format!("  0: {0} leaf:{0}", profile.calls("main", "leaf")));
    assert_ratio(profile.head("leaf"), profile.count("leaf", 0), 1.0, &profile);
}

#[test]
fn a_call_from_outside_is_credited_to_no_discarded_function() {
    if !have(&TOOLS) {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "app.c",
        "#include <stdlib.h>
         int numbers[9000];
         int unused(int n) { return n * rand(); }
         static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
         int main(void) { qsort(numbers, 9000, sizeof(int), compare); }",
    );
    scratch.must(&format!("{CLANG} -fuse-ld=bfd -ffunction-sections -Wl,--gc-sections app.c -o app"));
    scratch.trace("app", "period=211", "./app");
    assert!(scratch.our_text("--binary app --perfdata app.data").contains("unused:"));
    let profile = scratch.converted("app.data");
    assert!(profile.head("compare") > 100 && !profile.0.contains("unused"), "{}", profile.0);
}
