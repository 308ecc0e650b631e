//! The words for the causes whose remedy is a flag. The phases report such a cause as a value.

use profgen_profile::unstable::Reason;

use super::losses::remedy_clause;
use crate::base::Message;
use crate::binary::BinaryProblem;
use crate::files::FileKind;
use crate::report::{BadStats, HashedNames, LostWork, ThinForUnknownCause};

/// The text of an error or a warning, as the command line prints it.
pub(super) fn worded(message: &Message) -> String {
    let wording = message
        .cause()
        .map(file_kind)
        .or_else(|| message.cause().map(binary_problem))
        .or_else(|| message.cause().map(profile_error))
        .or_else(|| message.cause().map(bad_stats))
        .or_else(|| message.cause().map(hashed_names))
        .or_else(|| message.cause().map(lost_work))
        .or_else(|| message.cause().map(thin_for_unknown_cause))
        .or_else(|| message.cause().map(super::optimizer_remedies::wording))
        .or_else(|| super::converter_remedies::wording(message));
    match wording {
        Some(wording) => message.with_cause_worded(&wording),
        None => message.to_string(),
    }
}

fn file_kind(kind: &FileKind) -> String {
    match kind {
        FileKind::PerfData => format!("{kind}: give it to --perfdata"),
        FileKind::Counters => format!("{kind}: give it to `profgen convert`"),
        FileKind::Program => format!("{kind}: give it to --binary"),
        FileKind::Profile => format!("{kind}: give it to --llvm-sample-profile"),
        _ => kind.to_string(),
    }
}

fn profile_error(error: &profgen_profile::Error) -> String {
    match error.reason() {
        Reason::UnfitForPlainBinary => {
            "Profile encoding format unsupported for writing operations: --format=binary holds neither probes nor \
             full contexts; use --format=extbinary"
        }
        Reason::UnfitForGcc => {
            "--format=gcc holds neither probes, full contexts nor hashed names; convert the recording itself with \
             --format=gcc"
        }
        Reason::BadInput(text) => text,
    }
    .to_owned()
}

fn bad_stats(problem: &BadStats) -> String {
    format!("{problem}; give the file that this profile's conversion wrote with --stats-json")
}

fn hashed_names(advice: &HashedNames) -> String {
    format!("{advice} Add --binary to `profgen report` to see the names.")
}

fn lost_work(advice: &LostWork) -> String {
    format!("{advice}{}.", remedy_clause(advice.loss))
}

fn thin_for_unknown_cause(advice: &ThinForUnknownCause) -> String {
    format!("{advice} `profgen report --stats-json` says it too.")
}

fn binary_problem(problem: &BinaryProblem) -> String {
    let remedy = match problem {
        BinaryProblem::NoCode => {
            "; if this is a separate debug file, give it to --debug-binary and the program to --binary"
        }
        BinaryProblem::ProbesWithoutDescriptor(_) => ", or pass --use-dwarf-correlation",
        BinaryProblem::NoSymbolsToList => " or --debug-binary.",
        BinaryProblem::NoSuchSymbol(_) => "; --disassemble-functions takes mangled names.",
    };
    format!("{problem}{remedy}")
}
