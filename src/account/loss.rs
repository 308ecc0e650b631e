//! The causes for which work does not reach the output. Causes that need different cures are told apart.

use std::fmt;

/// They are in the order of the phases that find them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    OtherProcess,
    Guest,
    UnreadableSample,
    OtherObjects,
    OtherBuild,
    NoCallStack,
    InPrologOrEpilog,

    /// The address lies in the binary's code, and no instruction starts there.
    OffInstruction,
    BogusRange,
    /// No sample has two branches in the binary, and a range lies between two.
    NoRange,
    LinkerStubs,
    /// An assembler made the unit of the debug information that covers the code.
    Assembly,

    Stripped,
    NoDebugInfo,
    /// A unit of the debug information covers the code, and describes no function there.
    LineTablesOnly,
    MissingSplitFile,
    UnreadableUnit,
    /// A post-link optimizer has moved the code and left its debug information behind.
    Rewritten,
    NoProbes,
    VoidedContext,
    NoBlockMap,
    /// Propeller's files name functions, and another hot one has the same name.
    Namesake,

    PreInliner,
    ColdTrimming,
    AmbiguousName,
}

impl Loss {
    pub const ALL: [Self; 25] = [
        Self::OtherProcess,
        Self::Guest,
        Self::UnreadableSample,
        Self::OtherObjects,
        Self::OtherBuild,
        Self::NoCallStack,
        Self::InPrologOrEpilog,
        Self::OffInstruction,
        Self::BogusRange,
        Self::NoRange,
        Self::LinkerStubs,
        Self::Assembly,
        Self::Stripped,
        Self::NoDebugInfo,
        Self::LineTablesOnly,
        Self::MissingSplitFile,
        Self::UnreadableUnit,
        Self::Rewritten,
        Self::NoProbes,
        Self::VoidedContext,
        Self::NoBlockMap,
        Self::Namesake,
        Self::PreInliner,
        Self::ColdTrimming,
        Self::AmbiguousName,
    ];

    /// The name of its amount in the JSON statistics. Scripts rely on these.
    pub fn json_field(self) -> &'static str {
        match self {
            Self::OtherProcess => "other_process",
            Self::Guest => "guest",
            Self::UnreadableSample => "unreadable_sample",
            Self::OtherObjects => "other_objects",
            Self::OtherBuild => "other_build",
            Self::NoCallStack => "no_call_stack",
            Self::InPrologOrEpilog => "in_prolog_or_epilog",
            Self::OffInstruction => "off_instruction",
            Self::BogusRange => "bogus_range",
            Self::NoRange => "no_range",
            Self::LinkerStubs => "linker_stubs",
            Self::Assembly => "assembly",
            Self::Stripped => "stripped",
            Self::NoDebugInfo => "no_debug_info",
            Self::LineTablesOnly => "line_tables_only",
            Self::MissingSplitFile => "missing_dwo",
            Self::UnreadableUnit => "unreadable_unit",
            Self::Rewritten => "rewritten",
            Self::NoProbes => "no_probes",
            Self::VoidedContext => "voided_context",
            Self::NoBlockMap => "no_block_map",
            Self::Namesake => "namesake",
            Self::PreInliner => "preinliner",
            Self::ColdTrimming => "cold_trimming",
            Self::AmbiguousName => "ambiguous_name",
        }
    }

    /// What a user can do about it, other than with a flag of ours.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::Guest => "record inside the virtual machine",
            Self::UnreadableSample => "see the warnings",
            Self::OtherBuild => "convert each build with its own binary",
            Self::NoCallStack => "compile with -fno-omit-frame-pointer",
            Self::OffInstruction | Self::BogusRange => {
                "more than a few percent means that the binary is not the recorded build"
            }
            Self::NoRange => "record whole branch stacks, with `perf record -b` or `profgen record`",
            Self::Stripped => "give the unstripped binary",
            Self::NoDebugInfo => "compile it with -g and do not strip that",
            Self::LineTablesOnly => "add -fdebug-info-for-profiling to -gline-tables-only, or use -g",
            Self::MissingSplitFile => "keep the .dwo files where they were built, or beside the binary",
            Self::UnreadableUnit => "rebuild the binary, or copy it again",
            Self::Rewritten => "run llvm-bolt with -update-debug-sections, or record the binary from before it",
            Self::NoProbes => "compile it with -fpseudo-probe-for-profiling",
            Self::VoidedContext => "compile the callers with -g",
            Self::NoBlockMap => "compile it with -fbasic-block-address-map",
            Self::Namesake => "compile with -funique-internal-linkage-names",
            Self::OtherProcess
            | Self::InPrologOrEpilog
            | Self::OtherObjects
            | Self::LinkerStubs
            | Self::Assembly
            | Self::PreInliner
            | Self::ColdTrimming
            | Self::AmbiguousName => return None,
        })
    }

    /// Whether the work belongs in this binary's profile, and was not left out on purpose.
    pub fn thins_the_profile(self) -> bool {
        use Loss::*;
        !matches!(self, OtherProcess | Guest | OtherObjects | LinkerStubs | Assembly | ColdTrimming | AmbiguousName)
    }
}

/// Completes the sentence "This work is …".
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherProcess => "in other processes",
            Self::Guest => "in a virtual machine's guest",
            Self::UnreadableSample => "in samples that cannot be read",
            Self::OtherObjects => "in other objects",
            Self::OtherBuild => "in another file or build of the same name",
            Self::NoCallStack => "in samples without a call stack",
            Self::InPrologOrEpilog => "in samples from a prolog or epilog",
            Self::OffInstruction => "at addresses where no instruction starts",
            Self::BogusRange => "in ranges that cannot have run",
            Self::NoRange => "in samples with a single branch",
            Self::LinkerStubs => "in the linker's stubs, which have no source",
            Self::Assembly => "in assembly code, which no compiler optimizes",
            Self::Stripped => "in code whose symbols are stripped",
            Self::NoDebugInfo => "in code with no debug information",
            Self::LineTablesOnly => "in code whose debug information has lines but no functions",
            Self::MissingSplitFile => "in code whose split debug information is missing",
            Self::UnreadableUnit => "in code whose debug information is damaged",
            Self::Rewritten => "in code that BOLT has rewritten without its debug information",
            Self::NoProbes => "in code without pseudo probes",
            Self::VoidedContext => "under a caller with no debug information",
            Self::NoBlockMap => "in code without a block address map",
            Self::Namesake => "in functions that share their name with another hot one",
            Self::PreInliner => "in recursive contexts that the pre-inliner drops",
            Self::ColdTrimming => "trimmed as cold",
            Self::AmbiguousName => "in initializers whose names differ from file to file",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_in_the_order_of_the_variants() {
        assert!(Loss::ALL.into_iter().map(|loss| loss as usize).eq(0..=Loss::AmbiguousName as usize));
    }
}
