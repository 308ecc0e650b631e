//! The table of options, from which parsing, help, completions and the man page all follow.

use Kind::{Choice, Count, Directory, File, Float, Names, Signed, Switch, Unsigned};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cli) enum Kind {
    Switch,
    File,
    Directory,
    Names,
    Choice(&'static [&'static str]),
    /// 32 bits.
    Signed,
    Unsigned,
    /// 64 bits.
    Count,
    Float,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::cli) struct Spec {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    pub kind: Kind,
    pub help: &'static str,
    /// Only `--help-hidden` shows it.
    pub is_rare: bool,
}

const fn common(name: &'static str, kind: Kind, help: &'static str) -> Spec {
    Spec { name, alias: None, kind, help, is_rare: false }
}

const fn rare(name: &'static str, kind: Kind, help: &'static str) -> Spec {
    Spec { is_rare: true, ..common(name, kind, help) }
}

impl Spec {
    const fn or(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }
}

pub(in crate::cli) fn all() -> impl Iterator<Item = &'static Spec> {
    GROUPS.iter().flat_map(|(_, specs)| *specs)
}

pub(super) fn find(name: &[u8]) -> Option<&'static Spec> {
    all().find(|spec| spec.name.as_bytes() == name || spec.alias.is_some_and(|alias| alias.as_bytes() == name))
}

#[rustfmt::skip]
pub(in crate::cli) const GROUPS: &[(&str, &[Spec])] = &[
    ("Input (repeat an option to add files up; - is standard input)", &[
        common("perfdata", File, "A perf.data file, pipe or directory").or("pd"),
        common("perfscript", File, "The text of `perf script --show-mmap-events`").or("ps"),
        common("unsymbolized-profile", File, "The text from --skip-symbolization").or("up"),
        common("llvm-sample-profile", File, "A finished profile, to trim, pre-inline or re-encode"),
        rare("data-access-perftrace", File, "`perf report -D` text of loads, to add vtable counts"),
    ]),
    ("The binary", &[
        common("binary", File, "The program or library that was recorded"),
        common("debug-binary", File, "Its separate debug file"),
        rare("debug-file-directory", Directory, "Look for debug files by build id here too"),
        rare("dwp", File, "Its split-DWARF package [default: BINARY.dwp]"),
        common("kernel", Switch, "The binary is the Linux kernel"),
        common("recorded-as", File, "Its path in the recording, as PATH or PATH@OFFSET; repeatable"),
        common("ignore-build-id", Switch, "Accept a recording or debug file of another build"),
        rare("use-dwarf-correlation", Switch, "Profile by lines even if the binary has pseudo probes"),
        rare("load-function-from-symbol", Switch, "With probes, complete DWARF's functions from symbols [default: on]"),
        rare("enable-fs-discriminator", Switch, "Take every duplication factor to be 1"),
    ]),
    ("Output", &[
        common("output", File, "The profile to write; - is standard output").or("o"),
        common("output-dir", Directory, "Write a profile per --binary or, with none, per sampled object"),
        common("format", Choice(&crate::cli::formats::CONVERTER_NAMES), "The output's format [default: extbinary]"),
        common("gcov-version", Unsigned, "With --format=gcc: 1 for GCC 5 to 11, 2 for 12 to 15, 3 for 16 [default: 2]"),
        common("symbol-order", File, "With --format=propeller: also write the linker's order of symbols"),
        rare("bolt-version", Unsigned, "With --format=bolt: the major version of BOLT that is to read it [default: 21]"),
        common("skip-symbolization", Switch, "Write LLVM's unsymbolized text, to add up and convert later"),
        common("allow-empty", Switch, "Succeed even if the samples give an empty profile"),
        rare("use-md5", Switch, "Store hashes in place of names (extbinary)"),
        rare("populate-profile-symbol-list", Switch, "Store the names of all the binary's functions (extbinary)"),
        rare("extbinary-write-vtable-type-prof", Switch, "Store vtable counts in extbinary, which takes LLVM 22 to read"),
        rare("use-offset", Switch, "Address counters are offsets from a segment [default: on]"),
        rare("use-first-loadable-segment-as-base", Switch, "That is the first loadable one, not the first executable one"),
    ]),
    ("Which samples count", &[
        common("pid", Unsigned, "Only those of this process"),
        common("perf-event", Names, "Only those of this event; repeat it to add events up"),
        rare("perf-events", Names, "The same, with commas between events"),
        common("ignore-stack-samples", Switch, "Make a flat profile from samples with call stacks"),
        rare("leading-ip-only", Switch, "Count each sample's own instruction, and no branches"),
        rare("sample-period", Count, "Scale counts, as one event in N was sampled"),
    ]),
    ("Counts", &[
        common("trim-cold-profile", Switch, "Drop cold functions and contexts"),
        rare("fill-zero-for-all-funcs", Switch, "Give unsampled functions records of zero too"),
        rare("update-total-samples", Switch, "Make each total the sum of its records"),
        rare("profile-summary-cutoff-hot", Signed, "The millionths of all samples that are hot [default: 990000]"),
        rare("profile-summary-cutoff-cold", Signed, "The millionths that are not cold [default: 999999]"),
        rare("profile-summary-hot-count", Count, "The hot threshold itself"),
        rare("profile-summary-cold-count", Count, "The cold threshold itself"),
        rare("profile-summary-contextless", Switch, "Summarize each function's contexts together [default: on]"),
        rare("profile-isfs", Switch, "A text --llvm-sample-profile has flow-sensitive discriminators"),
    ]),
    ("Calling contexts", &[
        rare("compress-recursion", Signed, "The longest repeated run of callers to fold [default: -1, any]"),
        rare("csprof-max-context-depth", Signed, "How many callers to keep [default: -1, all]"),
        rare("csprof-max-unsymbolized-context-depth", Signed, "The same before inlined frames are added, with probes"),
        rare("keep-partial-contexts", Switch, "Keep a context below a caller without debug information [default: on in convert]"),
        rare("infer-missing-frames", Switch, "With probes, restore frames lost to tail calls [default: on]"),
        rare("max-search-depth", Unsigned, "The most tail calls to restore in a row"),
        rare("csprof-merge-cold-context", Switch, "Merge cold contexts [default: on without the pre-inliner]"),
        rare("csprof-max-cold-context-depth", Unsigned, "How many frames a merged context keeps [default: 1]"),
        rare("gen-cs-nested-profile", Switch, "Nest callees in callers, rather than list contexts [default: on]"),
        rare("generate-merged-base-profiles", Switch, "Also add each nested profile to a top-level one"),
    ]),
    ("The pre-inliner", &[
        rare("csspgo-preinliner", Switch, "Decide which contexts are to be inlined [default: on]"),
        rare("use-context-cost-for-preinliner", Switch, "Measure callees in bytes of machine code [default: on]"),
        rare("csspgo-replay-preinline", Switch, "Repeat the inlining that the binary has"),
        rare("csspgo-preinliner-multiplier-for-previous-inlining", Signed, "The favour for what it has inlined [default: 100]"),
        rare("sample-profile-hot-inline-threshold", Signed, "The size limit at hot calls [default: 1500]"),
        rare("sample-profile-cold-inline-threshold", Signed, "The size limit at cold calls [default: 0]"),
        rare("sample-profile-inline-growth-limit", Signed, "A caller's budget, as a multiple of its size [default: 12]"),
        rare("sample-profile-inline-limit-min", Signed, "The smallest budget [default: 100]"),
        rare("sample-profile-inline-limit-max", Signed, "The largest budget [default: 50000]"),
        rare("sort-profiled-scc-member", Switch, "Order mutually recursive functions by their calls [default: on]"),
        rare("mark-all-context-preinlined", Switch, "Mark every context as one to inline"),
    ]),
    ("Disassembly", &[
        rare("show-disassembly-only", Switch, "Print the binary's code, and stop"),
        rare("disassemble-functions", Names, "Only these symbols, with commas between"),
        rare("show-source-locations", Switch, "With each instruction's inline stack"),
        rare("show-pseudo-probe", Switch, "With the pseudo probes"),
        rare("show-canonical-fname", Switch, "With names as a profile has them"),
        rare("x86-asm-syntax", Choice(&["att", "intel"]), "The syntax for x86 [default: att]"),
    ]),
    ("Running and reporting", &[
        common("threads", Unsigned, "How many threads to use [default: one per CPU, up to 8]"),
        common("stats-json", File, "Write what became of every sample"),
        common("quiet", Switch, "No closing summary and no progress bar").or("q"),
        common("time", Switch, "Print each phase's time"),
        rare("show-detailed-warning", Switch, "Warn of each odd range and function"),
        rare("show-mmap-events", Switch, "Print the recording's mappings"),
        rare("show-density", Switch, "Print the samples per record of the hot functions"),
        rare("profile-density-threshold", Float, "Warn if that is lower [default: 50]"),
        rare("profile-density-cutoff-hot", Signed, "The millionths of all samples that it is about [default: 990000]"),
        rare("color", Switch, "Colour warnings and errors [default: on a terminal]"),
        rare("stats", Switch, "No effect, as in llvm-profgen"),
        rare("print-options", Switch, "No effect, as in llvm-profgen"),
        rare("print-all-options", Switch, "No effect, as in llvm-profgen"),
        common("help", Switch, "Print the common options").or("h"),
        common("help-hidden", Switch, "Print all options").or("help-list-hidden"),
        rare("help-list", Switch, "The same as --help"),
        common("version", Switch, "Print the version"),
    ]),
];
