//! Columns of numbers for the terminal.

/// The names of C++ templates run to pages.
const MAX_TEXT_CHARS: usize = 100;

/// `1234567` as `1,234,567`.
pub(super) fn with_commas(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A titled table after an empty line, or nothing if it has no rows. The last column is text; the others align right.
pub(super) fn table<const N: usize>(title: &str, header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }
    let widths: Vec<_> = (0..N - 1).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    let mut text = format!("\n{title}\n");
    for row in rows {
        text.extend(row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:>width$}")));
        let cut = if row[N - 1].chars().count() > MAX_TEXT_CHARS { "..." } else { "" };
        text += &format!("  {:.MAX_TEXT_CHARS$}{cut}\n", row[N - 1]);
    }
    text
}

/// The title of a table that shows the first `shown` of `all` rows.
pub(super) fn title(subject: &str, shown: usize, all: usize) -> String {
    if shown < all { format!("{subject} ({shown} of {})", with_commas(all as u64)) } else { subject.to_owned() }
}
