//! Adds whole profiles up, with the results of `llvm-profdata merge --sample`.

use std::collections::btree_map::Entry;
use std::mem::take;

use profgen_common::HashMap;

use crate::error::Error;
use crate::model::{CallSite, Context, Frame, FunctionProfile, Name, Profile};

impl Profile {
    /// Adds `other`'s counts to this profile. If either has hashed names, so has the sum.
    ///
    /// Returns the top-level functions of `other` that were left out, because their probe checksums show that they
    /// come from another version of the source.
    ///
    /// # Errors
    ///
    /// If only one of the two is probe-based, or only one has full contexts. This profile is then unchanged.
    pub fn merge(&mut self, mut other: Self) -> Result<Vec<Name>, Error> {
        self.reconcile(&mut other)?;
        if self.functions.is_empty() {
            self.traits = other.traits;
        }
        self.traits.preinlined |= other.traits.preinlined;
        self.traits.flow_sensitive |= other.traits.flow_sensitive;

        self.symbol_list.extend(other.symbol_list);
        self.symbol_list.sort();
        self.symbol_list.dedup();

        let mut left_out = Vec::new();
        for (context, theirs) in other.functions {
            match self.functions.entry(context) {
                Entry::Vacant(free) => drop(free.insert(theirs)),
                Entry::Occupied(mut ours) => {
                    ours.get_mut().add(&theirs);
                    if ours.get().checksum != theirs.checksum {
                        left_out.push(ours.key().function().clone());
                    }
                }
            }
        }
        Ok(left_out)
    }

    /// Multiplies every count by `weight`.
    pub fn scale(&mut self, weight: u64) {
        let scale = |count: &mut u64| *count = count.saturating_mul(weight);
        let mut scale_function = |function: &mut FunctionProfile| {
            scale(&mut function.total);
            scale(&mut function.head);
            for record in function.body.values_mut() {
                scale(&mut record.count);
                record.targets.values_mut().for_each(scale);
            }
            function.vtables.values_mut().flat_map(|counts| counts.values_mut()).for_each(scale);
        };
        self.functions.values_mut().for_each(|function| function.for_each_mut(&mut scale_function));
    }

    /// Gives every function and vtable a new name, except in the symbol list. Those that come to share one are added
    /// up. `new_name` is called once for each name.
    pub fn rename(&mut self, new_name: impl Fn(&Name) -> Name) {
        let mut known: HashMap<Name, Name> = HashMap::default();
        let mut new_name = |old: Name| known.entry(old).or_insert_with_key(&new_name).clone();
        for (context, mut function) in take(&mut self.functions) {
            rename_within(&mut function, &mut new_name);
            let rename_frame = |frame: &Frame| Frame { name: new_name(frame.name.clone()), location: frame.location };
            let callers = context.callers().iter().map(rename_frame).collect();
            self.add(Context::new(callers, new_name(context.function().clone())), function);
        }
    }

    /// Makes sure that the keys of both profiles mean the same: if one has hashes for names, the other gets them too.
    #[doc(hidden)]
    pub fn reconcile(&mut self, later: &mut Self) -> Result<(), Error> {
        if self.functions.is_empty() || later.functions.is_empty() {
            return Ok(());
        }
        require_same("pseudo probes", self.traits.probe_based, later.traits.probe_based)?;
        require_same("full contexts", self.traits.full_context, later.traits.full_context)?;
        let hashed = |name: &Name| Name::from_guid(name.guid());
        match (self.has_hashed_names(), later.has_hashed_names()) {
            (true, false) => later.rename(hashed),
            (false, true) => self.rename(hashed),
            _ => {}
        }
        Ok(())
    }
}

/// The error reads as a sentence about the later profile, whose name the caller puts before it.
fn require_same(feature: &str, in_earlier: bool, in_later: bool) -> Result<(), Error> {
    let difference = match (in_earlier, in_later) {
        (true, false) => format!("has no {feature}, and the profile before it has them"),
        (false, true) => format!("has {feature}, and the profile before it has none"),
        _ => return Ok(()),
    };
    Err(Error::bad_input(format!("{difference}; make both the same way")))
}

fn rename_within(function: &mut FunctionProfile, new_name: &mut impl FnMut(Name) -> Name) {
    for record in function.body.values_mut() {
        for (target, count) in take(&mut record.targets).into_entries() {
            record.add_target(&new_name(target), count);
        }
    }
    for (location, counts) in take(&mut function.vtables).into_entries() {
        for (vtable, count) in counts.into_entries() {
            function.add_vtable(location, &new_name(vtable), count);
        }
    }
    for (CallSite { location, callee }, mut inlinee) in take(&mut function.inlinees).into_entries() {
        rename_within(&mut inlinee, new_name);
        function.add_inlinee(CallSite { location, callee: new_name(callee) }, inlinee);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(text: &str) -> Profile {
        Profile::decode(text.as_bytes()).unwrap()
    }

    #[test]
    fn counts_add_up_at_every_depth_after_scaling() {
        let mut sum = profile("f:10:1\n 1: 4 g:4\n 2: h:6\n  1: 6\n");
        let mut other = profile("f:3:1\n 1: 2 g:1 k:1\n 2: h:1\n  1: 1\nk:1:1\n 1: 1\n");
        other.scale(10);
        assert_eq!(sum.merge(other).unwrap(), []);
        assert_eq!(sum, profile("f:40:11\n 1: 24 g:14 k:10\n 2: h:16\n  1: 16\nk:10:10\n 1: 10\n"));
    }

    #[test]
    fn counts_saturate() {
        let largest = profile(&format!("f:{0}:{0}\n 1: {0} g:{0}\n", u64::MAX));
        let mut sum = largest.clone();
        sum.merge(largest.clone()).unwrap();
        sum.scale(2);
        assert_eq!(sum, largest);
    }

    #[test]
    fn a_function_with_another_checksum_is_left_out() {
        let first = profile("f:5:0\n 1: 5\n !CFGChecksum: 11\n");
        let mut sum = first.clone();
        assert_eq!(sum.merge(profile("f:7:0\n 1: 7\n !CFGChecksum: 12\n")).unwrap(), [Name::new("f")]);
        assert_eq!(sum, first);
    }

    #[test]
    fn lines_and_probes_do_not_mix() {
        let error = profile("f:5:0\n 1: 5\n").merge(profile("f:5:0\n 1: 5\n !CFGChecksum: 1\n")).unwrap_err();
        assert!(error.to_string().starts_with("has pseudo probes, and the profile before it has none"));
    }

    #[test]
    fn names_are_hashed_to_meet_hashed_ones() {
        let mut hashed = profile("f:5:0\n 1: 5 g:5\n");
        hashed.rename(|name| Name::from_guid(name.guid()));
        let mut sum = profile("f:5:0\n 1: 5 g:5\n");
        sum.merge(hashed.clone()).unwrap();
        hashed.scale(2);
        assert_eq!(sum, hashed);
    }
}
