//! The words for lost work, which the converter's summary and the report's advice share.

use crate::account::Loss;

/// How the loss is described on the command line.
pub(super) fn describe(loss: Loss) -> String {
    let flag = match loss {
        Loss::OtherProcess => " (--pid)",
        Loss::ColdTrimming => " (--trim-cold-profile)",
        _ => "",
    };
    format!("{loss}{flag}")
}

/// All that a user can do about the loss, our flags included.
pub(super) fn remedy(loss: Loss) -> Option<String> {
    let with_flag = match loss {
        Loss::OtherObjects => Some("--output-dir writes a profile for each"),
        Loss::Stripped | Loss::NoDebugInfo => Some("give its debug file to --debug-binary"),
        Loss::MissingSplitFile => Some("give their package to --dwp"),
        Loss::NoProbes => Some("profile by lines with --use-dwarf-correlation"),
        Loss::VoidedContext => Some("pass --keep-partial-contexts, as `profgen convert` does"),
        Loss::NoCallStack | Loss::InPrologOrEpilog => Some("use `profgen convert`, which keeps them"),
        Loss::PreInliner => Some("--csspgo-preinliner=0 keeps them, and so does `profgen convert`"),
        _ => None,
    };
    let remedies: Vec<_> = loss.remedy().into_iter().chain(with_flag).collect();
    (!remedies.is_empty()).then(|| remedies.join(", or "))
}

/// The remedy, to be put at the end of a sentence.
pub(super) fn remedy_clause(loss: Loss) -> String {
    remedy(loss).map_or(String::new(), |remedy| format!("; {remedy}"))
}
