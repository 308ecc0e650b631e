//! Says why sampled objects get no profile, in a conversion that finds its binaries by itself.

use std::collections::BTreeMap;
use std::path::Path;

use super::discovery::{Unusable, is_named_like_a_program};
use super::problems::ConvertProblem;
use super::settings::{Settings, WhenEmpty};
use crate::account::WorkAccount;
use crate::base::{Diagnostics, Error, percent};

/// An object with a smaller share of the work is named only among the detailed warnings.
const LEAST_PERCENT: f64 = 1.0;

/// Why an object cannot be converted, by its recorded path.
pub(super) type UnusableObjects = BTreeMap<String, Unusable>;

/// Warns of each skipped object. Gives an error instead for the main one, which did more work than any other of the
/// user's own. `most_converted` is the most that a converted object did.
pub(super) fn explain(
    unusable: &UnusableObjects,
    work: &WorkAccount,
    most_converted: u64,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Option<Error> {
    let mut failure = None;
    let mut lesser = 0;
    for object in work.other_objects().into_iter().filter(|object| object.work != 0) {
        let Some(why) = unusable.get(&object.path).cloned() else { continue };
        let percent = percent(object.work, work.balance.total());
        let is_main = failure.is_none()
            && object.work > most_converted
            && !is_part_of_the_system(&object.path)
            && settings.when_empty != WhenEmpty::Warn;
        let problem = ConvertProblem::ObjectSkipped { path: object.path, percent, why, is_main };
        if is_main {
            failure = Some(Error::caused_by(problem));
        } else if percent >= LEAST_PERCENT || diagnostics.detailed {
            diagnostics.warn_of(problem);
        } else {
            lesser += 1;
        }
    }
    if lesser != 0 {
        diagnostics.warn_of(ConvertProblem::LesserObjectsSkipped { count: lesser });
    }
    failure
}

/// A program may well spend most of its time in the kernel or the C library, which few users build themselves.
pub(crate) fn is_part_of_the_system(path: &str) -> bool {
    const FOLDERS: [&str; 4] = ["/lib", "/usr/lib", "/system/lib", "/apex/"];
    let is_library_or_module = !is_named_like_a_program(Path::new(path));
    path.starts_with('[') || (is_library_or_module && FOLDERS.iter().any(|folder| path.starts_with(folder)))
}
