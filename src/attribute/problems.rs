//! The errors and warnings of this phase that a setting can remedy.

use std::fmt;

use crate::base::{Cause, Diagnostics, Message, percent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AttributeProblem {
    StacksAreOffsets,
    StacksAreMixed,
    CallersLackDebugInfo,
    CallsOfFoldsAreUnclear,
    FallsShort(Shortfall),
    /// This and the following are about the text of an unsymbolized profile.
    TextIsEmpty,
    CountersAreMixed,
    RangeRunsBackwards,
    ContextsNeedProbes,
    ContextsNeedLines,
}

/// A way in which llvm-profgen's rules put counts where the compiler will not find them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortfall {
    Misnamed,
    Stubs,
    Folded,
    Patched,
}

impl Cause for AttributeProblem {}

impl fmt::Display for AttributeProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StacksAreOffsets => {
                "of call stacks are offsets into unnamed files, so a library's frame can be mistaken for the binary's."
            }
            Self::StacksAreMixed => "some samples have call stacks and some have none; convert them apart",
            Self::CallersLackDebugInfo => {
                "of ranges are left out, because they or one of their callers have no debug information."
            }
            Self::CallsOfFoldsAreUnclear => {
                "of calls are to folded functions and do not show to which, so those share the counts equally. Link the \
                 profiled build without `--icf` to tell them apart."
            }
            Self::FallsShort(Shortfall::Misnamed) => {
                "of the work is under names that the compiler will not look for, in coroutines or in functions with \
                 internal linkage."
            }
            Self::FallsShort(Shortfall::Stubs) => {
                "of the branches lead into a PLT entry, a thunk or a retpoline, which hides the function that is called."
            }
            Self::FallsShort(Shortfall::Folded) => {
                "of the work is in functions that the linker has folded, where one gets the counts of all."
            }
            Self::FallsShort(Shortfall::Patched) => {
                "of the work is left out as bogus, because it runs through code that the kernel patches."
            }
            Self::TextIsEmpty => "Invalid raw profile! It is empty",
            Self::CountersAreMixed => "some counters have calling contexts and some have none; convert them apart",
            Self::RangeRunsBackwards => "(the range starts after its end)",
            Self::ContextsNeedProbes => "(its contexts are addresses, which takes a binary with probes)",
            Self::ContextsNeedLines => "(expected addresses, as the binary has probes)",
        })
    }
}

impl AttributeProblem {
    /// Warns in the form of [`Diagnostics::warn_share`].
    pub(super) fn warn_of_share(self, part: u64, whole: u64, diagnostics: &mut Diagnostics) {
        if diagnostics.is_notable(part, whole) {
            let share = format!("{:.2}%({part}/{whole}) ", percent(part, whole));
            diagnostics.warn_of(Message::from(self).prefixed(share));
        }
    }
}
