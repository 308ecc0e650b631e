//! What the framer collects on its way through a recording.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use profgen_perf_format::record::{aux, kind};

use super::attributes::Attributes;
use super::features::Features;
use super::records::Record;
use crate::base::Message;
use crate::base::bytes::Cursor;
use crate::samples::event::Event;
use crate::samples::history::Time;

/// What a pass learns besides samples.
#[derive(Default)]
pub(super) struct Findings {
    pub attributes: Attributes,
    pub features: Features,
    /// Every mapping, fork and exec is kept here, in case there is a second pass.
    pub events: Vec<(Time, Event)>,
    /// How many events came after a later sample had been passed on.
    pub late_events: u64,
    pub branch_samples: u64,
    /// From the earliest sample to the latest, in nanoseconds of the recording's clock.
    pub sample_times: Option<RangeInclusive<u64>>,
    pub unwanted_samples: u64,
    /// The indexes of the events that those are of.
    pub unwanted_events: BTreeSet<usize>,
    pub guest_samples: u64,
    /// How many samples' user frames were deferred, and never came.
    pub samples_without_user_frames: u64,
    /// How many samples name an event that the file does not describe.
    pub orphan_samples: u64,
    pub lost_records: u64,
    pub lost_samples: u64,
    pub truncated_buffers: u64,
    pub buffers_with_collisions: u64,
    /// Whether there is a hardware trace other than Arm SPE's.
    pub has_raw_trace: bool,
    pub warnings: Vec<Message>,
    pub listing: Vec<u8>,
}

impl Findings {
    #[inline]
    pub fn note_sample_time(&mut self, Time(time): Time) {
        let (first, last) = self.sample_times.take().map_or((time, time), RangeInclusive::into_inner);
        self.sample_times = Some(first.min(time)..=last.max(time));
    }

    /// Takes in a record that describes the recording. Most kinds are of no interest.
    pub fn note(&mut self, record: &Record) {
        let mut cursor = Cursor::new(record.body);
        match record.kind {
            kind::LOST => {
                self.lost_records = self.lost_records.saturating_add(cursor.u64().and(cursor.u64()).unwrap_or(0))
            }
            kind::LOST_SAMPLES => self.lost_samples = self.lost_samples.saturating_add(cursor.u64().unwrap_or(0)),
            kind::AUX => {
                let flags = cursor.take(16).and_then(|_| cursor.u64()).unwrap_or(0);
                self.truncated_buffers += u64::from(flags & (aux::TRUNCATED | aux::PARTIAL) != 0);
                self.buffers_with_collisions += u64::from(flags & aux::COLLISION != 0);
            }
            kind::HEADER_BUILD_ID => {
                self.features.damaged |= self.features.add_build_id(record.misc, record.body).is_none()
            }
            kind::HEADER_ATTR => {
                let size = cursor.u32().and(cursor.u32()).unwrap_or(0);
                if let Some((attribute, ids)) = record.body.split_at_checked(size as usize) {
                    self.attributes.add(attribute, ids);
                }
            }
            kind::HEADER_FEATURE => {
                self.features.damaged |=
                    cursor.u64().and_then(|feature| self.features.add(feature, cursor.rest())).is_none();
                self.attributes.name(&self.features.event_names);
            }
            _ => {}
        }
    }
}
