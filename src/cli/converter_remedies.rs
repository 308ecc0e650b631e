//! The words for the converter's causes whose remedy is a flag.

use super::losses::remedy_clause;
use crate::attribute::AttributeProblem;
use crate::base::Message;
use crate::convert::{ConvertProblem, EmptyCause, EmptyProfile};
use crate::count::DropReason;
use crate::locate::{Doubt, LocateProblem};
use crate::samples::RecordingProblem;

/// The text for the message's cause, if that is one of the converter's.
pub(super) fn wording(message: &Message) -> Option<String> {
    (message.cause().map(recording_problem))
        .or_else(|| message.cause().map(attribute_problem))
        .or_else(|| message.cause().map(locate_problem))
        .or_else(|| message.cause().map(convert_problem))
        .or_else(|| message.cause().map(empty_profile))
}

/// How summaries describe the samples that were dropped for `reason`.
pub(super) fn describe(reason: DropReason) -> String {
    format!("{reason}{}", flag_behind(reason))
}

fn flag_behind(reason: DropReason) -> &'static str {
    match reason {
        DropReason::OtherProcess => " (--pid)",
        DropReason::OtherEvent => " (--perf-event)",
        _ => "",
    }
}

fn recording_problem(problem: &RecordingProblem) -> String {
    match problem {
        RecordingProblem::TextAsPerfData => format!("{problem}: if it is from `perf script`, give it to --perfscript"),
        RecordingProblem::ScriptWithoutSamples => format!("{problem}, or give the perf.data file to --perfdata"),
        RecordingProblem::SpeIsUnwanted => format!("{problem}; give it to `profgen convert`"),
        RecordingProblem::EventsHaveNoNames => {
            "--perf-event needs the events' names, which this input lacks or has only at its end".into()
        }
        RecordingProblem::NoSuchEvent { names } => {
            format!("--perf-event names none of its events, which are: {}", names.join(", "))
        }
        RecordingProblem::SeveralBranchEvents { .. } => {
            format!("{problem}. Choose with --perf-event, or repeat that to add events up")
        }
        RecordingProblem::LineWithoutEvent { line, text } => {
            format!("A --perf-event filter was specified, but no \"event\" field found in line {line}: {text}")
        }
    }
}

fn attribute_problem(problem: &AttributeProblem) -> String {
    match problem {
        AttributeProblem::StacksAreOffsets => format!("{problem} Add dso to perf script -F, or use --perfdata."),
        AttributeProblem::StacksAreMixed => {
            format!("{problem}, or pass --ignore-stack-samples; `profgen convert` adds them up")
        }
        AttributeProblem::CallersLackDebugInfo => {
            format!("{problem} --keep-partial-contexts keeps the latter, as `profgen convert` does.")
        }
        AttributeProblem::CallsOfFoldsAreUnclear => problem.to_string(),
        AttributeProblem::FallsShort(_) => format!("{problem} `profgen convert` mends that."),
        AttributeProblem::TextIsEmpty => format!("{problem}; make one with --skip-symbolization"),
        AttributeProblem::CountersAreMixed => format!("{problem}, or make them all with --ignore-stack-samples"),
        AttributeProblem::RangeRunsBackwards => "(the range starts after its end; check --use-offset)".into(),
        AttributeProblem::ContextsNeedProbes => {
            "(its contexts are addresses, which takes a binary with probes and no --use-dwarf-correlation)".into()
        }
        AttributeProblem::ContextsNeedLines => {
            "(expected addresses, as the binary has probes; for source frames pass --use-dwarf-correlation)".into()
        }
    }
}

fn locate_problem(problem: &LocateProblem) -> String {
    match problem {
        LocateProblem::DebugFileOfOtherBuild { .. } => format!("{problem}, or pass --ignore-build-id"),
        LocateProblem::SeveralCandidates { recorded_as, .. } => format!(
            "{problem}, choose a process with --pid or, if all are copies of the binary, pass --recorded-as {recorded_as}"
        ),
        LocateProblem::OtherBuild { .. } | LocateProblem::Successor { .. } => {
            format!("{problem}, or pass --ignore-build-id if the code is the same")
        }
        LocateProblem::InDoubt { doubt, recorded_as, .. } => match doubt {
            Doubt::Mixed => format!("{problem}, or choose a process with --pid"),
            Doubt::Replaced => problem.to_string(),
            Doubt::Guessed => format!("{problem}; check that, or name the right file with --recorded-as"),
            Doubt::LeftOut => format!("{problem} or, if it is a copy, pass --recorded-as {recorded_as}"),
        },
    }
}

fn convert_problem(problem: &ConvertProblem) -> String {
    match problem {
        ConvertProblem::CannotStartThreads { .. } => format!("{problem}; lower --threads"),
        ConvertProblem::NeedsOneBinary => {
            "--unsymbolized-profile and --llvm-sample-profile need exactly one --binary".into()
        }
        ConvertProblem::ObjectSkipped { is_main: true, .. } => format!(
            "{problem}; give the recorded build to --binary, or its debug files to --debug-file-directory\n\
             (--allow-empty writes the other profiles all the same)"
        ),
        ConvertProblem::ObjectSkipped { .. } => problem.to_string(),
        ConvertProblem::LesserObjectsSkipped { .. } => format!("{problem}; --show-detailed-warning says why"),
        ConvertProblem::CountersOfOtherBuild { .. } => format!("{problem}; give that build to --binary"),
        ConvertProblem::SeveralBuilds { .. } => {
            format!("{problem}; choose one with --binary, or write a file for each with --output-dir")
        }
        ConvertProblem::SamplesAreCounted => {
            format!(
                "{problem}; give --pid, --perf-event, --leading-ip-only and --sample-period when the counters are made"
            )
        }
        ConvertProblem::SomeLackStacks { .. } => {
            format!("{problem}; --ignore-stack-samples makes a flat profile of all")
        }
        ConvertProblem::PassedOver { .. } | ConvertProblem::UnsymbolizedIsMixed | ConvertProblem::ProductNeedsSteps => {
            problem.to_string()
        }
        ConvertProblem::VtablesNeedFlatLines => {
            format!("{problem} Pass --ignore-stack-samples or --use-dwarf-correlation.")
        }
        ConvertProblem::HashedNamesNeedExtBinary => {
            "-use-md5 is ignored. Specify --format=extbinary to enable it".into()
        }
        ConvertProblem::ThinnedByLoss { loss, .. } => format!("{problem}{}.", remedy_clause(*loss)),
        ConvertProblem::NoDensity => "The output profile is empty or the --profile-density-cutoff-hot option is set \
                                      too low. Please check your command."
            .into(),
    }
}

fn empty_profile(empty: &EmptyProfile) -> String {
    let remedy = match empty.cause {
        EmptyCause::NoBinaryFound | EmptyCause::NoProgramFound => "; name one with --binary or --debug-file-directory",
        EmptyCause::NotMapped => {
            ". Check --binary, or name its file with --recorded-as; a perf script needs --show-mmap-events"
        }
        EmptyCause::Lost { loss, .. } => &remedy_clause(loss),
        EmptyCause::SamplesDropped { reason, .. } => flag_behind(reason),
        _ => "",
    };
    let way_out = if empty.could_be_allowed { "\n(--allow-empty writes the empty profile all the same)" } else { "" };
    empty.text_with(remedy) + way_out
}
