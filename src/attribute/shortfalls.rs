//! Says where llvm-profgen's rules spoil much of a profile, and ours would not. The work that they drop is in the account.

use rayon::prelude::*;

use super::problems::{AttributeProblem, Shortfall};
use crate::base::{Address, Diagnostics, Result, percent};
use crate::binary::Binary;
use crate::count::{Counters, RunKind};

/// A shortfall that touches less of the binary's work than this, in percent, is not worth a warning.
const LEAST_PERCENT: f64 = 2.0;

pub(crate) fn warn_of_shortfalls(binary: &Binary, counters: &Counters, diagnostics: &mut Diagnostics) -> Result<()> {
    let image = &binary.image;
    let mut work = counters.strays.clone();
    if counters.recorded_branches {
        let inside = counters.steps.iter().filter(|(step, _)| step.target != Address::EXTERNAL);
        work.extend(inside.map(|&(step, count)| (step.target, count)));
    } else {
        work.extend(&counters.addresses);
    }
    let work_where = |applies: &(dyn Fn(Address) -> bool + Sync)| {
        work.par_iter()
            .filter(|&&(address, _)| applies(address))
            .map(|&(_, count)| count)
            .reduce(|| 0, u64::saturating_add)
    };
    let all = work_where(&|_| true);
    let is_much = |amount: u64| percent(amount, all) >= LEAST_PERCENT;

    let misnamed = work_where(&|address| binary.is_misnamed_at(address));

    // A call into another object loses only a name that the compiler has little use for.
    let hides_own_function = |address| match image.import_at(address) {
        Some(import) => import.definition.is_some(),
        None => image.stub_at(address).is_some() && !image.code.locate(address).is_external(),
    };
    let in_stubs = if counters.recorded_branches { work_where(&hides_own_function) } else { 0 };

    let sampled = binary.functions.containing(work.par_iter().map(|&(address, _)| address));
    let work_in = |mut starts: Vec<Address>| {
        starts.sort_unstable();
        work_where(&|address| {
            binary.functions.range_at(address).is_some_and(|range| starts.binary_search(&range.start).is_ok())
        })
    };
    let mut folded =
        work_in(binary.functions_with_several_names(&sampled).iter().map(|(code, _)| code.start).collect());
    if is_much(folded) {
        folded = work_in(binary.folds(&sampled)?.iter().map(|fold| fold.code.start).collect());
    }

    let bogus = counters.runs().filter(|(run, _)| run.kind == RunKind::Bogus);
    let patched =
        bogus.filter(|(run, _)| image.can_run_through(image.code.locate(run.first), image.code.locate(run.last)));
    let patched = patched.map(|(_, count)| count).fold(0, u64::saturating_add);

    for (shortfall, amount) in [
        (Shortfall::Misnamed, misnamed),
        (Shortfall::Stubs, in_stubs),
        (Shortfall::Folded, folded),
        (Shortfall::Patched, patched),
    ] {
        if is_much(amount) {
            AttributeProblem::FallsShort(shortfall).warn_of_share(amount, all, diagnostics);
        }
    }
    Ok(())
}
