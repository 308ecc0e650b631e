//! What is not known is refused by name, and counts that do not fit saturate.

use profgen_profile::{Format, Profile};

const SMALL: &str = "[main:1 @ f]:9:1\n 1: 9 g:9\n !CFGChecksum: 5\n !Attributes: 2\n";
const FLAT: &str = "f:9:1\n 1: 9 g:9\n";

/// The magic number takes nine bytes, and the version one. The number of sections follows, in eight.
const VERSION_AT: usize = 9;
const SECTION_TABLE_AT: usize = 18;
/// An entry has a type, flags, an offset and a size, of eight bytes each.
const ENTRY_BYTES: usize = 32;

fn profile(text: &str) -> Profile {
    Profile::decode(text.as_bytes()).unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], name: &str) {
    let error = Profile::decode(bytes).unwrap_err().to_string();
    assert!(error.contains(name), "{error}");
}

#[test]
fn other_versions_and_formats_are_refused() {
    for format in [Format::Binary, Format::ExtBinary] {
        let mut bytes = profile(FLAT).encode(format).unwrap();
        bytes[VERSION_AT] = 104;
        assert_refused(&bytes, "version 104");
    }
    let mut bytes = profile(FLAT).encode(Format::ExtBinary).unwrap();
    bytes[0] = 0x82;
    assert_refused(&bytes, "format number 2");

    let mut bytes = profile(FLAT).encode(Format::Gcc).unwrap();
    bytes[4] = 4;
    assert_refused(&bytes, "gcov version 4");
}

#[test]
fn unknown_sections_and_flags_are_refused() {
    let mut with_all_sections = profile(SMALL);
    with_all_sections.symbol_list.push(profgen_profile::Name::new("f"));
    let whole = with_all_sections.encode(Format::ExtBinary).unwrap();
    for entry in (0..7).map(|index| SECTION_TABLE_AT + index * ENTRY_BYTES) {
        let kind = whole[entry];
        for bit in [2, 31, 38, 63] {
            let mut bytes = whole.clone();
            bytes[entry + 8 + bit / 8] |= 1 << (bit % 8);
            assert_refused(&bytes, &format!("the flags {:#x} on section {kind},", 1u64 << bit));
        }
        let mut bytes = whole.clone();
        bytes[entry] = 33;
        assert_refused(&bytes, "a section of type 33");
    }
}

#[test]
fn unknown_attributes_are_refused() {
    assert_refused(
        SMALL.replace("Attributes: 2", "Attributes: 10").as_bytes(),
        "line 4: the profile has the attributes 0x8",
    );
    assert_refused(b"f:1:0\n 1: g:1\n  !Attributes: 16\n", "the attributes 0x10");
    assert_refused(b"f:1:0\n !Hotness: 1\n", "!Hotness");

    // The metadata come last in the file, and end with the attributes.
    let mut bytes = profile(SMALL).encode(Format::ExtBinary).unwrap();
    *bytes.last_mut().unwrap() |= 8;
    assert_refused(&bytes, "the attributes 0x8");
}

#[test]
fn an_unknown_histogram_is_refused() {
    let mut bytes = profile(FLAT).encode(Format::Gcc).unwrap();
    let count_and_kind = [9u64.to_le_bytes().as_slice(), &7u32.to_le_bytes()].concat();
    let at = bytes.windows(count_and_kind.len()).position(|window| window == count_and_kind).unwrap();
    bytes[at + 8] = 3;
    assert_refused(&bytes, "a histogram of kind 3");
}

/// A profile with `count` in every place that has one.
fn with_counts(count: impl std::fmt::Display) -> String {
    format!("f:{count}:{count}\n 1: {count} g:{count} h:{count}\n 2: k:{count}\n  1: {count}\n  2: {count}\n")
}

#[test]
fn counts_saturate_in_reading_and_merging() {
    let largest = profile(&with_counts(u64::MAX));
    assert_eq!(profile(&with_counts(u128::from(u64::MAX) + 1)), largest);
    assert_eq!(profile(&with_counts(1u64 << 63).repeat(2)), largest);

    let mut weighted = profile(&with_counts(1u64 << 62));
    weighted.scale(4);
    assert_eq!(weighted, largest);
    let mut sum = profile(&with_counts(1));
    sum.merge(weighted).unwrap();
    assert_eq!(sum, largest);
}

#[test]
fn the_largest_counts_can_be_written_and_compared() {
    let largest = profile(&with_counts(u64::MAX));
    for format in [Format::Text, Format::Binary, Format::ExtBinary] {
        assert_eq!(Profile::decode(&largest.encode(format).unwrap()).unwrap(), largest);
    }
    // The summary of the plain format starts with the sum of the counts.
    let largest_in_leb128 = [[0xff; 9].as_slice(), &[1]].concat();
    assert!(largest.encode(Format::Binary).unwrap()[VERSION_AT + 1..].starts_with(&largest_in_leb128));

    // GCC's counters are signed, and its totals are the sums of those.
    let through_gcc = Profile::decode(&largest.encode(Format::Gcc).unwrap()).unwrap();
    let function = through_gcc.functions.values().next().unwrap();
    assert_eq!((function.head, function.total), (i64::MAX as u64, u64::MAX));

    assert!((largest.similarity(&profile(&with_counts(1))).unwrap() - 1.0).abs() < 1e-12);
}
