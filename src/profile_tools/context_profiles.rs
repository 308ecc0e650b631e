//! The profiles of a tree's contexts, held apart from its nodes so that the pre-inliner can move them about.

use std::slice::from_ref;

use profgen_profile::unstable::Summary;
use profgen_profile::{Attributes, FunctionProfile};
use rayon::prelude::*;

use super::context_tree::{ContextTree, NodeId, SiblingKey, sibling_key};
use crate::base::parallel::drop_later;
use crate::base::prefetch;

/// What shaping asks of profiles. Each is known by its *origin*, the node that it started in. All methods but
/// [`Self::has`] take only the origins of profiles that have not been added to another.
pub(crate) trait ContextProfiles: Send + Sync {
    /// Whether a profile started in `node`.
    fn has(&self, node: NodeId) -> bool;

    /// The sum of all totals, before any addition.
    fn total_count(&self) -> u64;

    /// A summary with the thresholds that the counts give, after adding up each group.
    fn summary(&self, groups: &[Vec<NodeId>]) -> Summary;

    /// What [`FunctionProfile::entry_count`] gives.
    fn entry_count(&self, origin: NodeId) -> u64;

    fn was_inlined(&self, origin: NodeId) -> bool;

    fn record_count(&self, origin: NodeId) -> usize;

    /// Visits the calls that the context made. A callee and a site may come more than once.
    fn for_each_call(&self, origin: NodeId, visit: impl FnMut(SiblingKey, u64));

    /// Carries out `additions` in their order, by the rules of [`FunctionProfile::add`].
    fn add_all(&mut self, additions: &[Addition]);

    /// The profiles of `origins`, in their order. The others are dropped.
    fn into_profiles(self, origins: &[NodeId]) -> impl Iterator<Item = Box<FunctionProfile>>;

    /// Puts every profile into the node that it started in.
    fn put_into(self, tree: &mut ContextTree)
    where
        Self: Sized,
    {
        let origins: Vec<_> = tree.ids().filter(|&node| self.has(node)).collect();
        for (&node, profile) in origins.iter().zip(self.into_profiles(&origins)) {
            tree[node].profile = Some(profile);
        }
    }
}

/// One profile is to be added to another. Both go by their origins.
#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub moved: NodeId,
    pub kept: NodeId,
}

/// Profiles in their usual form, by origin.
pub(crate) struct WholeProfiles(Vec<Option<Box<FunctionProfile>>>);

impl WholeProfiles {
    pub fn take_from(tree: &mut ContextTree) -> Self {
        Self(tree.nodes_mut().map(|(_, node)| node.profile.take()).collect())
    }

    fn get(&self, origin: NodeId) -> Option<&FunctionProfile> {
        self.0[origin.index()].as_deref()
    }

    /// The profiles lie all over memory. Each stage here follows the pointers that the one before fetched.
    fn fetch_ahead(&self, additions: &[Addition]) {
        let origins = |turns_ahead: usize| additions.get(turns_ahead).into_iter().flat_map(|it| [it.moved, it.kept]);
        let profiles = |turns_ahead| origins(turns_ahead).filter_map(|origin| self.get(origin));
        origins(12).for_each(|origin| prefetch(&self.0, origin.index()));
        for profile in profiles(8) {
            prefetch(from_ref(&profile.total), 0);
            prefetch(from_ref(&profile.body), 0);
        }
        profiles(4).for_each(|profile| profile.body.prefetch());
        profiles(2).flat_map(|profile| profile.body.values().take(8)).for_each(|record| record.targets.prefetch());
    }
}

impl ContextProfiles for WholeProfiles {
    fn has(&self, node: NodeId) -> bool {
        self.get(node).is_some()
    }

    fn total_count(&self) -> u64 {
        self.0.par_iter().flatten().map(|profile| profile.total).reduce(|| 0, u64::saturating_add)
    }

    fn summary(&self, groups: &[Vec<NodeId>]) -> Summary {
        Summary::of_groups(groups.par_iter().map(|group| group.iter().filter_map(|&origin| self.get(origin)).collect()))
    }

    fn entry_count(&self, origin: NodeId) -> u64 {
        self.get(origin).map_or(0, FunctionProfile::entry_count)
    }

    fn was_inlined(&self, origin: NodeId) -> bool {
        self.get(origin).is_some_and(|profile| profile.attributes.has(Attributes::WAS_INLINED))
    }

    fn record_count(&self, origin: NodeId) -> usize {
        self.get(origin).map_or(0, |profile| profile.body.len())
    }

    fn for_each_call(&self, origin: NodeId, mut visit: impl FnMut(SiblingKey, u64)) {
        for (&site, record) in self.get(origin).into_iter().flat_map(|profile| profile.body.iter()) {
            record.targets.iter().for_each(|(callee, &count)| visit(sibling_key(site, callee), count));
        }
    }

    fn add_all(&mut self, additions: &[Addition]) {
        for (turn, addition) in additions.iter().enumerate() {
            self.fetch_ahead(&additions[turn..]);
            if let Ok([Some(moved), Some(kept)]) =
                self.0.get_disjoint_mut([addition.moved.index(), addition.kept.index()])
            {
                kept.add(moved);
                if moved.attributes.has(Attributes::SHOULD_INLINE) {
                    kept.attributes.insert(Attributes::SHOULD_INLINE);
                }
            }
        }
    }

    fn into_profiles(mut self, origins: &[NodeId]) -> impl Iterator<Item = Box<FunctionProfile>> {
        let wanted: Vec<_> = origins.iter().map(|origin| self.0[origin.index()].take().unwrap_or_default()).collect();
        drop_later(self);
        wanted.into_iter()
    }
}
