//! Tables of numbers. Rows are sorted, so most fields are close to those in the row before, and are stored as the
//! difference. The counts, which are not, come last in each row and are stored as they are.

use crate::base::bytes::{Cursor, push_uleb};

/// Maps the differences 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that small ones take few bytes.
fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference.cast_signed() >> 63).cast_unsigned()
}

fn undo_zigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

pub(super) fn write<const KEYS: usize, const COUNTS: usize>(
    out: &mut Vec<u8>,
    rows: impl ExactSizeIterator<Item = ([u64; KEYS], [u64; COUNTS])>,
) {
    push_uleb(out, rows.len() as u64);
    let mut previous = [0u64; KEYS];
    for (keys, counts) in rows {
        for (key, previous) in keys.into_iter().zip(previous) {
            push_uleb(out, zigzag(key.wrapping_sub(previous)));
        }
        counts.into_iter().for_each(|count| push_uleb(out, count));
        previous = keys;
    }
}

/// Gives `None` if the bytes run out, or if `row` refuses one. It is given the rows so far, too.
pub(super) fn read<Row, const KEYS: usize, const COUNTS: usize>(
    cursor: &mut Cursor,
    mut row: impl FnMut([u64; KEYS], [u64; COUNTS], &[Row]) -> Option<Row>,
) -> Option<Vec<Row>> {
    let mut rows = Vec::new();
    let mut keys = [0u64; KEYS];
    for _ in 0..cursor.uleb32()? {
        for key in &mut keys {
            *key = key.wrapping_add(undo_zigzag(cursor.uleb()?));
        }
        let mut counts = [0; COUNTS];
        for count in &mut counts {
            *count = cursor.uleb()?;
        }
        rows.push(row(keys, counts, &rows)?);
    }
    Some(rows)
}
