//! Folds a tree of contexts into nested profiles, in which a callee's context is an inlinee of its caller's.
//!
//! ```text
//! [main]:15:1               main:45:1
//!  1: 5                      1: 5
//!  2: 10 f:10       ──►      2: f:40       the call's record goes, and the callee's total comes
//! [main:2 @ f]:40:10          1: 40
//!  1: 40
//! ```

use profgen_profile::{Attributes, CallSite, Context, FunctionProfile, Location, Profile};

use super::options::ShapeOptions;
use crate::base::Name;
use crate::base::parallel::drop_later;
use crate::profile_tools::{ContextNode, ContextTree};

/// A context whose caller has no profile is added to its function's top-level profile.
pub(super) fn nest(mut tree: ContextTree, options: &ShapeOptions, profile: &mut Profile) {
    for node in tree.children_first() {
        let Some(mut callee) = tree[node].profile.take() else { continue };
        let ContextNode { parent, site, .. } = tree[node];
        let name = tree[node].name.clone();
        let Some(caller) = &mut tree[parent].profile else {
            profile.add(Context::base(name), *callee);
            continue;
        };
        if options.duplicate_into_base {
            profile.add(Context::base(name.clone()), (*callee).clone());
            callee.attributes.insert(Attributes::DUPLICATED);
        }
        caller.add_total(callee.total);
        remove_call(caller, site, &name);
        *caller.inlinees.entry(CallSite { location: site, callee: name }) = *callee;
    }
    drop_later(tree);
}

/// As in llvm-profgen, a record that is left at 0 goes, even if it has other targets.
fn remove_call(caller: &mut FunctionProfile, site: Location, callee: &Name) {
    let Some(record) = caller.body.get_mut(&site) else { return };
    let calls = record.targets.remove(callee).unwrap_or(0).min(record.count);
    record.count -= calls;
    caller.total = caller.total.saturating_sub(calls);
    if record.count == 0 {
        caller.body.remove(&site);
    }
}
