//! Which unit answers for an address.

use std::collections::BTreeMap;
use std::ops::Range;

use super::units::{UnitId, Units};
use crate::base::Address;
use crate::binary::scope::Located;

/// Sorted ranges that do not overlap.
#[derive(Default)]
pub(super) struct UnitMap(Vec<(Range<Address>, UnitId)>);

/// The addresses that each unit says it covers.
pub(super) type Claims = BTreeMap<UnitId, Vec<Range<Address>>>;

/// The units that `.debug_aranges` lists. A list that cannot be read is left out, so that the unit's own ranges count.
pub(super) fn address_table(units: &Units) -> Claims {
    let mut claims = Claims::new();
    for header in units.dwarf.debug_aranges.headers().map_while(Result::ok) {
        if let Some(id) = units.containing(header.debug_info_offset())
            && let Ok(entries) = header.entries().collect::<gimli::Result<Vec<_>>>()
        {
            let ranges = entries.iter().map(|entry| Address(entry.range().begin)..Address(entry.range().end));
            claims.entry(id).or_default().extend(ranges);
        }
    }
    claims
}

impl UnitMap {
    pub fn new(claims: &Claims) -> Self {
        let each = claims.iter().flat_map(|(&id, ranges)| ranges.iter().map(move |range| (range.clone(), id)));
        Self::settle(each.collect())
    }

    /// Where claims overlap, the unit that holds the addresses just below goes on; otherwise the first unit wins.
    /// So if unit 2 claims 10..30 and unit 1 claims 20..40, unit 2 gets 10..30 and unit 1 gets 30..40.
    fn settle(claims: Vec<(Range<Address>, UnitId)>) -> Self {
        let claims = claims.into_iter().filter(|(range, _)| !range.is_empty());
        // Each edge is an address, a unit, and the change in the number of that unit's claims there.
        let mut edges: Vec<_> = claims.flat_map(|(range, id)| [(range.start, id, 1), (range.end, id, -1)]).collect();
        edges.sort_unstable_by_key(|&(address, ..)| address);
        let mut settled = Vec::<(Range<Address>, UnitId)>::new();
        let mut claimants = BTreeMap::<UnitId, i64>::new();
        let mut previous = Address(0);
        for (address, id, change) in edges {
            if previous < address
                && let Some((&first, _)) = claimants.first_key_value()
            {
                match settled.last_mut() {
                    Some((range, holder)) if range.end == previous && claimants.contains_key(holder) => {
                        range.end = address
                    }
                    _ => settled.push((previous..address, first)),
                }
            }
            previous = address;
            let claims = claimants.entry(id).or_default();
            *claims += change;
            if *claims == 0 {
                claimants.remove(&id);
            }
        }
        Self(settled)
    }

    pub fn unit_at(&self, address: Address) -> Option<UnitId> {
        let (range, id) = self.0.get(self.0.partition_point(|(range, _)| range.end <= address))?;
        range.contains(&address).then_some(*id)
    }

    /// For each unit that holds any of the sorted `located`, its runs of them.
    pub fn group<'a>(&self, mut located: &'a mut [Located]) -> Vec<(UnitId, Vec<&'a mut [Located]>)> {
        let mut groups = BTreeMap::<UnitId, Vec<_>>::new();
        for (range, id) in &self.0 {
            if located.first().is_some_and(|next| next.address < range.end) {
                let [start, end] = [range.start, range.end].map(|bound| count_below(located, bound));
                let run;
                (run, located) = located.split_at_mut(end);
                if start < end {
                    groups.entry(*id).or_default().push(&mut run[start..]);
                }
            }
        }
        groups.into_iter().collect()
    }
}

/// Searches from the front, where the answer usually is.
fn count_below(located: &[Located], address: Address) -> usize {
    let mut bound = 16;
    while located.get(bound).is_some_and(|it| it.address < address) {
        bound *= 4;
    }
    located[..bound.min(located.len())].partition_point(|item| item.address < address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_below_keeps_an_overlap() {
        let claim = |start, end, unit| (Address(start)..Address(end), UnitId(unit));
        let UnitMap(settled) = UnitMap::settle(vec![claim(20, 40, 1), claim(10, 30, 2)]);
        assert_eq!(settled, [claim(10, 30, 2), claim(30, 40, 1)]);
    }
}
