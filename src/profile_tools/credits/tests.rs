//! Credits must give what whole profiles give for the same counts.

use std::slice::from_ref;

use fastrand::Rng;

use super::*;
use crate::base::testing::for_seeds;
use crate::profile_tools::WholeProfiles;

const LOCATIONS: u32 = 6;

fn vocabulary(names: &[Name]) -> Vocabulary {
    Vocabulary {
        locations: (1..=LOCATIONS).map(|index| Location::new(index, 0)).collect(),
        names: names.iter().map(|name| (name.guid(), name.clone())).collect(),
    }
}

/// Gives the same few counts to a context of the draft, and to its whole profile.
fn credit_both(rng: &mut Rng, names: &[Name], draft: &mut Draft, node: NodeId, whole: &mut FunctionProfile) {
    whole.checksum = rng.u64(..3);
    draft.set_checksum(node, whole.checksum);
    for _ in 0..rng.u8(..5) {
        let location = Location::new(rng.u32(1..=LOCATIONS), rng.u32(..2));
        let count = rng.u64(..4);
        match rng.u8(..8) {
            0 => {
                draft.add_head(node, count);
                whole.add_head(count);
            }
            1 => {
                draft.mark_as_inlined(node);
                whole.attributes.insert(Attributes::WAS_INLINED);
            }
            2 => {
                draft.add_zeros(node, location.offset - 1..LOCATIONS);
                (location.offset..=LOCATIONS).for_each(|index| whole.record(Location::new(index, 0)).add(0));
            }
            3 | 4 => {
                let callee = &names[rng.usize(..names.len())];
                draft.add_calls(node, location, callee, count);
                whole.record(location).add_target(callee, count);
            }
            _ => {
                draft.add_count(node, location, count);
                whole.record(location).add(count);
                whole.add_total(count);
            }
        }
    }
}

fn calls(profiles: &impl ContextProfiles, origin: NodeId) -> Vec<(SiblingKey, u64)> {
    let mut calls = Vec::new();
    profiles.for_each_call(origin, |key, count| calls.push((key, count)));
    add_up(&mut calls);
    calls
}

#[test]
fn credits_add_up_as_whole_profiles_do() {
    let names = ["a", "b", "c", "d", "e", "f"].map(Name::new);
    let base = |tree: &mut ContextTree, name| tree.child(NodeId::ROOT, Location::default(), name);
    for_seeds(300, |rng| {
        let mut whole_tree = ContextTree::default();
        let mut parts = Vec::new();
        for _ in 0..3 {
            let mut draft = Draft::default();
            for _ in 0..rng.u8(..8) {
                let name = &names[rng.usize(..names.len())];
                let [node, whole_node] = [&mut draft.tree, &mut whole_tree].map(|tree| base(tree, name));
                credit_both(rng, &names, &mut draft, node, whole_tree.profile_mut(whole_node));
            }
            parts.push(draft.finish());
        }
        let mut tree = ContextTree::default();
        let mut credits = Credits::new(vocabulary(&names));
        let last = parts.split_off(2);
        credits.absorb(&mut tree, parts, 1);
        credits.absorb(&mut tree, last, 0);
        let mut wholes = WholeProfiles::take_from(&mut whole_tree);
        let [mut ours, mut theirs] = [tree, whole_tree].map(|tree| Vec::from_iter(tree.children(NodeId::ROOT)));
        assert_eq!(credits.total_count(), wholes.total_count());
        for cutoff in [100_000, 600_000, 999_999] {
            assert_eq!(
                credits.summary(from_ref(&ours)).min_count(cutoff),
                wholes.summary(from_ref(&theirs)).min_count(cutoff)
            );
        }

        while ours.len() > 2 {
            let [moved, kept] = [rng.usize(..ours.len()), rng.usize(..ours.len() - 1)];
            credits.add_all(&[Addition { moved: ours.remove(moved), kept: ours[kept] }]);
            wholes.add_all(&[Addition { moved: theirs.remove(moved), kept: theirs[kept] }]);
            assert_eq!(credits.entry_count(ours[kept]), wholes.entry_count(theirs[kept]));
            assert_eq!(credits.record_count(ours[kept]), wholes.record_count(theirs[kept]));
            assert_eq!(calls(&credits, ours[kept]), calls(&wholes, theirs[kept]));
        }
        assert_eq!(Vec::from_iter(credits.into_profiles(&ours)), Vec::from_iter(wholes.into_profiles(&theirs)));
    });
}

#[test]
fn a_sheet_is_one_cache_line() {
    assert_eq!(size_of::<Sheet>(), 64);
}
