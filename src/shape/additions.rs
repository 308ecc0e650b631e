//! The profiles that the pre-inliner moves about, and the sums that it makes of them.

use std::slice::from_ref;

use profgen_profile::{Attributes, FunctionProfile};

use crate::base::prefetch;
use crate::profile_tools::NodeId;

/// For each node, the profile that started in it. That node is the profile's *origin*.
pub(super) struct Profiles(pub Vec<Option<Box<FunctionProfile>>>);

/// One profile is to be added to another. Both go by their origins.
#[derive(Clone, Copy)]
pub(super) struct Addition {
    pub moved: NodeId,
    pub kept: NodeId,
}

impl Profiles {
    pub fn get(&self, origin: NodeId) -> Option<&FunctionProfile> {
        self.0[origin.index()].as_deref()
    }

    /// Carries out `additions` in their order.
    pub fn add_all(&mut self, additions: &[Addition]) {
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
