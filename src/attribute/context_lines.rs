//! A context-sensitive profile by source lines.

use profgen_profile::{Attributes, FunctionProfile, Location};
use rayon::prelude::*;

use super::AttributeOptions;
use super::callees::Callee;
use super::frames::{call_location, line_location};
use super::ranges::RangesAndBranches;
use super::records::{count_line, raise_lines_to_their_calls, update_total};
use super::unsymbolized::LineContext;
use crate::base::Name;
use crate::binary::{Binary, InlineStacks};
use crate::profile_tools::{ContextTree, NodeId};

/// What one context's own counts come to.
struct OwnProfile {
    node: NodeId,
    profile: Box<FunctionProfile>,
    /// These count towards the callees' contexts too.
    calls: Vec<Call>,
}

struct Call {
    site: Location,
    callee: Name,
    count: u64,
}

/// Fills the profiles into `tree`, which has the nodes of `contexts`.
pub(super) fn attribute(
    binary: &Binary,
    stacks: &InlineStacks,
    mut tree: ContextTree,
    contexts: &[(LineContext, RangesAndBranches)],
    options: AttributeOptions,
) -> ContextTree {
    let own_profiles: Vec<_> =
        contexts.par_iter().map(|(context, counts)| own_profile(binary, stacks, *context, counts, options)).collect();
    let mut calls_by_caller = Vec::new();
    for OwnProfile { node, profile, calls } in own_profiles {
        // The root has the counts without a context. Only its calls are kept, as entries of their callees.
        if node != NodeId::ROOT {
            tree[node].profile = Some(profile);
        }
        calls_by_caller.push((node, calls));
    }
    for (caller, calls) in calls_by_caller {
        for Call { site, callee, count } in calls {
            let callee = tree.child(caller, site, &callee);
            tree.profile_mut(callee).add_head(count);
        }
    }
    for node in tree.children_first() {
        credit_inlined_call(&mut tree, node);
    }
    tree.nodes_mut().filter_map(|(_, node)| node.profile.as_deref_mut()).for_each(|profile| {
        if options.update_totals {
            update_total(profile);
        }
        raise_lines_to_their_calls(profile);
    });
    tree
}

fn own_profile(
    binary: &Binary,
    stacks: &InlineStacks,
    context: LineContext,
    counts: &RangesAndBranches,
    options: AttributeOptions,
) -> OwnProfile {
    let mut profile = Box::<FunctionProfile>::default();
    if context.was_inlined {
        profile.attributes.insert(Attributes::WAS_INLINED);
    }
    for (range, count) in counts.coverage(std::iter::empty()) {
        if count == 0 {
            continue;
        }
        for position in stacks.within(range).filter_map(|instruction| instruction.position) {
            count_line(&mut profile, binary, position, count);
            profile.add_total(count);
        }
    }
    let mut calls = Vec::new();
    for &(branch, count) in &counts.branches {
        let Some(callee) = Callee::by_lines(binary, branch.target, options.names_imports) else { continue };
        let mut site = Location::default();
        if let Some(position) = stacks.at(branch.source) {
            profile.record(line_location(binary, position)).add_target(&callee.name, count);
            site = call_location(binary, position, options);
        }
        if callee.is_in_binary {
            calls.push(Call { site, callee: callee.name, count });
        }
    }
    OwnProfile { node: context.node, profile, calls }
}

/// An inlined function is entered without a branch, so the line that called it is credited with an estimate.
fn credit_inlined_call(tree: &mut ContextTree, node: NodeId) {
    let callee = &tree[node];
    let Some(profile) = &callee.profile else { return };
    if profile.head != 0 || callee.parent == NodeId::ROOT {
        return;
    }
    let estimate = if profile.body.is_empty() { 1 } else { profile.entry_count() };
    let caller = callee.parent;
    let site = callee.site;
    let name = callee.name.clone();
    tree.profile_mut(caller).add_inlined_call(site, &name, estimate);
}
