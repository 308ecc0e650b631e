//! Adds up credits into the records of one function.

use profgen_profile::{Location, Record, SmallMap};

use crate::base::parallel::add_up;

/// Probes are numbered from 1, and few functions have more than this.
const MAX_DIRECT_INDEX: u32 = 4096;

#[derive(Default)]
pub(super) struct RecordSums {
    /// The counts of the usual locations, which have no discriminator, by the probe's index.
    by_index: Vec<Option<u64>>,
    others: Vec<(Location, u64)>,
}

impl RecordSums {
    #[inline]
    pub fn add(&mut self, location: Location, count: u64) {
        if location.discriminator != 0 || location.offset > MAX_DIRECT_INDEX {
            return self.others.push((location, count));
        }
        let index = location.offset as usize;
        if index >= self.by_index.len() {
            self.by_index.resize((index + 1).next_multiple_of(16), None);
        }
        let sum = self.by_index[index].get_or_insert(0);
        *sum = sum.saturating_add(count);
    }

    pub fn into_records(self) -> SmallMap<Location, Record> {
        let Self { by_index, others: mut sums } = self;
        sums.extend((0..).zip(by_index).filter_map(|(index, sum)| Some((Location::new(index, 0), sum?))));
        add_up(&mut sums);
        let with_record = |(location, sum)| {
            let mut record = Record::default();
            record.add(sum);
            (location, record)
        };
        SmallMap::from_sorted(sums.into_iter().map(with_record).collect())
    }
}
