//! The three of perf's feature sections that we use.

use profgen_perf_format::file::feature;
use profgen_perf_format::record::{FILE_IDENTITY_BYTES, HEADER_BYTES, MAX_BUILD_ID_BYTES, misc};

use crate::base::BuildId;
use crate::base::bytes::Cursor;
use crate::samples::BuildIdTable;

#[derive(Clone, Default)]
pub(super) struct Features {
    pub build_ids: BuildIdTable,
    /// They are in the order of the events.
    pub event_names: Vec<Box<[u8]>>,
    /// When the recording's clock stood at 0, in nanoseconds since 1970.
    pub date_of_time_zero: Option<u64>,
    pub damaged: bool,
}

/// The text up to the first NUL, if there is one.
pub(super) fn padded_string(bytes: &[u8]) -> &[u8] {
    Cursor::new(bytes).c_string().unwrap_or(bytes)
}

/// An id of all zeros is perf's way of having none.
pub(super) fn build_id(bytes: &[u8], length: usize) -> Option<BuildId> {
    let id = &bytes[..length.min(bytes.len()).min(MAX_BUILD_ID_BYTES)];
    id.iter().any(|&byte| byte != 0).then(|| BuildId(id.into()))
}

/// Whether a record with these flags is about a virtual machine, whose addresses and paths are not the host's.
#[inline]
pub(super) fn is_from_guest(flags: u16) -> bool {
    matches!(flags & misc::CPUMODE_MASK, misc::GUEST_KERNEL | misc::GUEST_USER)
}

impl Features {
    /// Reads a feature's section. Gives `None` if it is damaged.
    pub fn add(&mut self, number: u64, bytes: &[u8]) -> Option<()> {
        let mut cursor = Cursor::new(bytes);
        match number {
            feature::BUILD_ID => {
                while !cursor.is_empty() {
                    let _kind = cursor.u32()?;
                    let flags = cursor.u16()?;
                    let body_bytes = u64::from(cursor.u16()?).checked_sub(HEADER_BYTES as u64)?;
                    self.add_build_id(flags, cursor.take(body_bytes)?)?;
                }
            }
            feature::EVENT_DESC => {
                let events = cursor.u32()?;
                let attribute_bytes = cursor.u32()?;
                let mut names = Vec::new();
                for _ in 0..events {
                    cursor.take(attribute_bytes.into())?;
                    let ids = cursor.u32()?;
                    let name_bytes = cursor.u32()?;
                    names.push(padded_string(cursor.take(name_bytes.into())?).into());
                    cursor.take(u64::from(ids) * 8)?;
                }
                self.event_names = names;
            }
            feature::CLOCK_DATA => {
                let _version_and_clock = cursor.u64()?;
                let date = cursor.u64()?;
                self.date_of_time_zero = Some(date.wrapping_sub(cursor.u64()?));
            }
            _ => {}
        }
        Some(())
    }

    pub fn add_build_id(&mut self, flags: u16, body: &[u8]) -> Option<()> {
        let mut cursor = Cursor::new(body);
        let _pid = cursor.u32()?;
        let id = cursor.take(FILE_IDENTITY_BYTES as u64)?;
        let length = if flags & misc::BUILD_ID_SIZE == 0 { MAX_BUILD_ID_BYTES } else { id[MAX_BUILD_ID_BYTES].into() };
        if let Some(id) = build_id(id, length)
            && !is_from_guest(flags)
        {
            self.build_ids.add(padded_string(cursor.rest()), id);
        }
        Some(())
    }

    pub fn extend(&mut self, other: Self) {
        self.build_ids.extend(other.build_ids);
        self.date_of_time_zero = self.date_of_time_zero.or(other.date_of_time_zero);
        self.damaged |= other.damaged;
    }
}
