//! Works on the units of a compressed `.debug_info` while the later ones are still being unpacked.
//!
//! That section is most of the debug information, and only one thread can unpack it. Meanwhile the others unpack the
//! smaller sections, and then take each unit as it appears. This is only a head start: a unit that refers to another, or
//! in which anything is wrong, is left for when the whole section is there.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::mpsc::{self, Sender};

use gimli::SectionId;
use rayon::prelude::*;

use super::sections::Sections;
use super::units::{Unit, UnitId, Units};
use crate::base::{HashMap, Result};
use crate::binary::object_file::ObjectFile;

/// A unit starts with the number of bytes that follow. The greatest values have other meanings.
const LENGTH_BYTES: usize = 4;
/// No header is shorter than this.
const LEAST_UNIT_LENGTH: usize = 7;

/// What came of each unit that could be worked on early, by its place in the section.
pub(super) type EarlyResults<T> = HashMap<Range<usize>, T>;

struct UnpackedUnit<'a> {
    offset: usize,
    bytes: &'a [u8],
}

/// Does what [`Sections::load`] does, and calls `work` with as many units as that leaves time for.
pub(super) fn load_and_work<T: Send>(
    file: &ObjectFile,
    work: impl Fn(&Unit) -> Option<T> + Sync,
) -> Result<(Sections, EarlyResults<T>)> {
    let packed = file.packed_section(SectionId::DebugInfo.name());
    let Some((Ok(decoder), Some(size))) = packed.map(|packed| (packed.decoder(), packed.plausible_size())) else {
        return Ok((Sections::load(file)?, EarlyResults::default()));
    };
    let mut info = vec![0; size];
    let (sender, unpacked_units) = mpsc::channel();
    let work_on_arrivals = || -> Result<_> {
        let sections = Sections::load_without_info(file)?;
        let work_alone = |UnpackedUnit { offset, bytes }| {
            let units = Units::of_lone_unit(sections.borrow(), offset, bytes).ok()?;
            let result = work(&units.open(UnitId(0)).ok()?)?;
            (!units.has_missed_another()).then_some((offset..offset + bytes.len(), result))
        };
        let results = unpacked_units.into_iter().par_bridge().filter_map(work_alone).collect();
        Ok((sections, results))
    };
    // The first of these runs at once and never waits, so the second may wait for it.
    let (unpacked, worked) = rayon::join(|| unpack(decoder, &mut info, sender), work_on_arrivals);
    let (sections, results) = worked?;
    match unpacked {
        Ok(()) => Ok((sections.with_info(info.into()), results)),
        // The usual way says what is wrong with the section.
        Err(_) => Ok((Sections::load(file)?, EarlyResults::default())),
    }
}

/// Fills `room`, which must be the section's size, and sends each unit off for as long as their lengths make sense.
fn unpack<'a>(mut decoder: impl Read, mut room: &'a mut [u8], units: Sender<UnpackedUnit<'a>>) -> io::Result<()> {
    let mut offset = 0;
    while let Some(length) = room.first_chunk_mut::<LENGTH_BYTES>() {
        decoder.read_exact(length)?;
        let length = u32::from_le_bytes(*length) as usize;
        if !(LEAST_UNIT_LENGTH..=room.len() - LENGTH_BYTES).contains(&length) {
            room = &mut room[LENGTH_BYTES..];
            break;
        }
        let bytes;
        (bytes, room) = room.split_at_mut(LENGTH_BYTES + length);
        decoder.read_exact(&mut bytes[LENGTH_BYTES..])?;
        // Nobody listens if another section is damaged.
        let _ = units.send(UnpackedUnit { offset, bytes });
        offset += LENGTH_BYTES + length;
    }
    decoder.read_exact(room)?;
    // Reading on checks the checksum too.
    if decoder.read(&mut [0])? == 0 { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(length: u8) -> Vec<u8> {
        [&[length, 0, 0, 0], &vec![1; length.into()][..]].concat()
    }

    fn places_of_units(section: &[u8]) -> Vec<Range<usize>> {
        let mut room = vec![0; section.len()];
        let (sender, units) = mpsc::channel();
        unpack(section, &mut room, sender).unwrap();
        let places = units.into_iter().map(|unit| unit.offset..unit.offset + unit.bytes.len()).collect();
        assert_eq!(room, section);
        places
    }

    #[test]
    fn units_are_sent_until_a_length_makes_no_sense_and_the_rest_is_still_unpacked() {
        assert_eq!(places_of_units(&[unit(7), unit(20), vec![9, 9]].concat()), [0..11, 11..35]);
        assert_eq!(places_of_units(&[unit(7), unit(7), unit(0), unit(20)].concat()), [0..11, 11..22]);
        assert_eq!(places_of_units(&[unit(7), unit(7), unit(20)].concat()[..45]), [0..11, 11..22]);
    }

    #[test]
    fn a_section_of_another_size_than_it_claims_is_refused() {
        for claimed in [10, 12] {
            assert!(unpack(&unit(7)[..], &mut vec![0; claimed], mpsc::channel().0).is_err());
        }
    }
}
