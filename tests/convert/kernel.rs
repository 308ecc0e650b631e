//! Code that a kernel patches is not taken for a bogus range. The kernel, its tables and the traces are made up.

use crate::support::{Scratch, have};
use crate::{TOOLS, TextProfile};

/// Each function has one patched instruction, at the label `site`, between its lines 1 and 3.
const SOURCE: &str = r#"
#define PATCHED(instruction, table, entry) \
  asm volatile("site: " instruction "\n2:\n.pushsection " table ",\"a\"\n" entry "\n.popsection" ::: "memory")
volatile unsigned before, after;
__attribute__((noinline)) void callee(void) { before++; }
void patched(void) {
  before++;
  SITE;
  after++;
}
void caller(void) { patched(); after++; }
"#;

const SCRIPT: &str = "ENTRY(caller) SECTIONS { . = 0xffffffff81000000; .text : { _text = .; *(.text) }
  .rodata : { __start___jump_table = .; *(__jump_table) __stop___jump_table = .;
    __start_static_call_sites = .; *(.static_call_sites) __stop_static_call_sites = .;
    __start_mcount_loc = .; *(__mcount_loc) __stop_mcount_loc = .; }
  .altinstructions : { *(.altinstructions) } .parainstructions : { *(.parainstructions) } .other : { *(.other .modinfo) }
  .retpoline_sites : { *(.retpoline_sites) } .return_sites : { *(.return_sites) } }";

struct Kernel {
    scratch: Scratch,
    is_module: bool,
}

impl Kernel {
    fn with(site: &str, is_module: bool) -> Self {
        let scratch = Scratch::new();
        let module_info =
            if is_module { "__attribute__((section(\".modinfo\"))) const char info[] = \"x\";" } else { "" };
        scratch.write("k.c", SOURCE.replace("SITE", &format!("PATCHED({site})")) + module_info);
        scratch.write("k.lds", SCRIPT);
        scratch.must(
            "clang-22 -O2 -g -fno-inline -mcmodel=kernel -fno-pic -fno-asynchronous-unwind-tables -c k.c -o k.ko",
        );
        scratch.must("ld.lld-22 -T k.lds k.ko -o vmlinux");
        Self { scratch, is_module }
    }

    /// The address of the first instruction after the label that holds `text`. The module is loaded where the kernel is.
    fn address(&self, label: &str, text: &str) -> u64 {
        let listing = self.scratch.must("llvm-objdump-22 -d --no-show-raw-insn vmlinux");
        let from_label = listing.lines().skip_while(|line| !line.contains(&format!("<{label}>:"))).skip(1);
        let line = from_label.into_iter().find(|line| line.contains(text) && !line.ends_with(">:")).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap()
    }

    /// Writes 100 samples of a call of `patched`, with these branches in it, oldest first.
    fn trace(&self, within: &[(u64, u64)]) -> &str {
        let call = (self.address("caller", "call"), self.address("patched", ":"));
        let branches = [call].into_iter().chain(within.iter().copied()).rev();
        let line: String = branches.map(|(source, target)| format!(" {source:#x}/{target:#x}/P/-/-/0/ ")).collect();
        let file = if self.is_module {
            "@ 0]: x /lib/modules/k.ko"
        } else {
            "@ 0xffffffff81000000]: x [kernel.kallsyms]_text"
        };
        let mapping = format!("PERF_RECORD_MMAP -1/0: [0xffffffff81000000(0x100000) {file}\n");
        self.scratch.write("trace", mapping + &format!(" ffffffff81000000{line}\n").repeat(100));
        if self.is_module { "--binary k.ko --perfscript trace" } else { "--kernel --binary vmlinux --perfscript trace" }
    }

    fn last_return(&self) -> (u64, u64) {
        (self.address("site", "ret"), self.address("caller", "call") + 5)
    }
}

fn counts(profile: &TextProfile) -> [u64; 2] {
    [profile.count("patched", 1), profile.count("patched", 3)]
}

#[test]
fn a_run_goes_through_a_jump_or_a_call_that_became_no_operation() {
    if !have(&TOOLS) {
        return;
    }
    for site in [
        r#""jmp 2f", "__jump_table", ".long site - ., 2b - .; .quad 0""#,
        r#""call callee", ".static_call_sites", ".long site - ., 0""#,
        r#""call callee", "__mcount_loc", ".quad site""#,
        r#""call callee", ".parainstructions", ".quad site, 0""#,
        r#""nop; jmp 2f", ".altinstructions", ".long site - ., 0, 7; .byte 2b - site, 0""#,
        r#""nop; jmp 2f", ".altinstructions", ".long site - ., 0; .short 7; .byte 2b - site, 0""#,
    ] {
        for is_module in [false, true] {
            let kernel = Kernel::with(site, is_module);
            let input = kernel.trace(&[kernel.last_return()]);
            assert_eq!(counts(&kernel.scratch.converted(input)), [100, 100], "{site}, module: {is_module}");
            kernel.scratch.profgen(&format!("{input} -o out")).says(&["the kernel patches", "`profgen convert`"]);
        }
    }
}

#[test]
fn a_run_through_a_jump_that_no_table_lists_is_still_bogus() {
    if have(&TOOLS) {
        let kernel = Kernel::with(r#""jmp 2f", ".other", ".long site - .""#, false);
        assert_eq!(counts(&kernel.scratch.converted(kernel.trace(&[kernel.last_return()]))), [0, 0]);
    }
}

#[test]
fn a_call_of_a_retpoline_that_became_an_indirect_call_keeps_its_runs_and_its_target() {
    if !have(&TOOLS) {
        return;
    }
    let kernel = Kernel::with(r#""call caller", ".retpoline_sites", ".long site - .""#, false);
    let site = kernel.address("site", ":");
    // The new call is either the first two of the five bytes, or the last two.
    for (call, back) in [(site, site + 2), (site + 3, site + 5)] {
        let branches =
            [(call, kernel.address("callee", ":")), (kernel.address("callee", "ret"), back), kernel.last_return()];
        let profile = kernel.scratch.converted(kernel.trace(&branches));
        assert_eq!((counts(&profile), profile.calls("patched", "callee")), ([100, 100], 100), "{}", profile.0);
    }
}

#[test]
fn a_jump_to_the_return_thunk_that_became_a_return_leaves_the_context() {
    if !have(&TOOLS) {
        return;
    }
    let kernel = Kernel::with(r#""jmp callee", ".return_sites", ".long site - .""#, false);
    let (_, back) = kernel.last_return();
    let input = kernel.trace(&[(kernel.address("site", ":"), back)]);
    let with_stacks = kernel.scratch.read_text("trace").replace("\n ffffffff81000000", &format!("\n\n\t{back:16x}\n"));
    kernel.scratch.write("trace", with_stacks);
    let profile = kernel.scratch.converted(&format!("{input} --gen-cs-nested-profile=0 --csspgo-preinliner=0"));
    assert_eq!(profile.count("[caller:0 @ patched]", 1), 100, "{}", profile.0);
}
