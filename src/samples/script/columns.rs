//! The columns before a sample's branch stack or call stack.
//!
//! perf prints those that were asked for in a fixed order: command, process and thread, `[cpu]`, mode, `time:`, period,
//! `event:`, address, symbol and `(object)`. Bare numbers are told apart by their neighbours and their widths.

use super::events::ids;
use crate::base::number::{decimal, hex};
use crate::base::{Pid, RuntimeAddress};

/// The widths that perf pads to.
const PERIOD_WIDTH: usize = 10;
pub(super) const ADDRESS_WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Columns<'a> {
    /// The process or, if it stands alone, perhaps a thread.
    pub id: Option<Pid>,
    pub event: Option<&'a [u8]>,
    pub address: Option<RuntimeAddress>,
    /// Whether the mode, which `-F +misc` prints, is that of a virtual machine's kernel or program.
    pub is_from_guest: bool,
    /// Whether anything in the text is unmistakably a column.
    pub recognized: bool,
}

/// The words of `text`, each with its width: its length and that of the padding before it.
fn words(text: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let before = rest.len();
        let trimmed = rest.trim_ascii_start();
        let word;
        (word, rest) = trimmed.split_at(trimmed.iter().position(u8::is_ascii_whitespace).unwrap_or(trimmed.len()));
        (!word.is_empty()).then_some((word, before - rest.len()))
    })
}

fn is_time(word: &[u8]) -> bool {
    word.strip_suffix(b":")
        .is_some_and(|time| time.contains(&b'.') && time.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')))
}

fn is_cpu(word: &[u8]) -> bool {
    matches!(word, [b'[', number @ .., b']'] if decimal::<u32>(number).is_some() || number == b"-01")
}

impl<'a> Columns<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Self {
        match text.trim_ascii() {
            [] => Self::default(),
            word => match hex(word) {
                Some(address) if text.len() >= ADDRESS_WIDTH => {
                    Self { address: Some(RuntimeAddress(address)), recognized: true, ..Self::default() }
                }
                _ => Self::parse_words(text),
            },
        }
    }

    fn parse_words(text: &'a [u8]) -> Self {
        let mut columns = Self::default();
        let mut past_ids = false;
        // Where the padding is gone, the address is the first number after the event, or else the last word.
        let mut unpadded = None;
        for (word, width) in words(text) {
            let number = hex(word).map(RuntimeAddress);
            if number.is_some()
                && width >= ADDRESS_WIDTH
                && (columns.recognized || columns.id.is_some() || width > ADDRESS_WIDTH)
            {
                return Self { address: number, recognized: true, ..columns };
            }
            if columns.event.is_some() {
                unpadded = unpadded.or(number);
                continue;
            }
            unpadded = None;
            if let Some((process, _)) = ids(word, b'/').filter(|_| !past_ids) {
                (columns.id, past_ids) = (Some(process), true);
                columns.is_from_guest = false;
            } else if is_cpu(word) || is_time(word) {
                past_ids = true;
            } else if let Some(event) =
                word.strip_suffix(b":").filter(|_| past_ids || columns.id.is_some() || word[0].is_ascii_alphabetic())
            {
                (columns.event, past_ids) = (Some(event), true);
            } else if let Some(id) = decimal(word).filter(|_| !past_ids && width < PERIOD_WIDTH) {
                columns.id = Some(Pid(id));
                columns.is_from_guest = false;
            } else if matches!(word, b"G" | b"g") && (past_ids || columns.id.is_some()) {
                columns.is_from_guest = true;
            } else if decimal::<u64>(word).is_none() {
                unpadded = number;
            }
            columns.recognized |= past_ids;
        }
        Self { address: unpadded, ..columns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_perf_script() {
        // Printed by perf 6.1, under the fields in the comments.
        for (text, id, event, address) in [
            // ip
            ("       40002e1aab ", None, None, Some(0x40002e1aab)),
            // period,ip
            ("      2003        40002e1aab ", None, None, Some(0x40002e1aab)),
            // pid,ip
            (" 4873            401130 ", Some(4873), None, Some(0x401130)),
            // comm,tid,ip
            ("        worker 2  4873  ffffffff823c45e5 ", Some(4873), None, Some(0xffffffff823c45e5)),
            // The default, before a call stack.
            ("python3  8389  1597.957515:     250000 cpu-clock: ", Some(8389), Some("cpu-clock"), None),
            // comm,pid,tid,cpu,time,period,event,ip,sym,dso
            (
                "              dd  4873/4880  [001]     0.000000:       2003 branches:uh:        40002e1aab f (/bin/dd) ",
                Some(4873),
                Some("branches:uh"),
                Some(0x40002e1aab),
            ),
        ] {
            let columns = Columns::parse(text.as_bytes());
            assert_eq!(columns.id, id.map(Pid), "{text}");
            assert_eq!(columns.event, event.map(str::as_bytes), "{text}");
            assert_eq!(columns.address, address.map(RuntimeAddress), "{text}");
        }
    }
}
