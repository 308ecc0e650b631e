//! Whatever the vector code accepts, the scalar code reads the same way.

use fastrand::Rng;

use super::*;
use crate::base::number::hex;
use crate::base::testing::for_seeds;
use crate::samples::script::branches::parse_any;

/// The tests for AArch64 usually run under an emulator.
const SEEDS: u64 = if cfg!(target_arch = "aarch64") { 5_000 } else { 20_000 };

fn address(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u32(0..64)
}

/// Changes up to two bytes, to any value or to one that means something to the parsers.
fn spoil(text: &mut [u8], rng: &mut Rng) {
    for _ in 0..rng.usize(1..3) {
        let meaningful = b" \t\n\r/()0x9:@`afgAFGXW\0\x10\x19\xb0\xe1";
        text[rng.usize(..text.len())] = if rng.bool() { rng.u8(..) } else { meaningful[rng.usize(..meaningful.len())] };
    }
}

#[test]
fn branch_entries() {
    VectorParser::available().for_each(check_branch_entries);
}

fn check_branch_entries(vector: VectorParser) {
    for_seeds(SEEDS, |rng| {
        let length = if rng.u8(..50) == 0 { rng.usize(60..140) } else { rng.usize(1..8) };
        // Half of the lines have addresses of one length, as real ones do.
        let near = rng.bool().then(|| address(rng));
        let mut draw = || match near {
            Some(near) => near ^ rng.u64(..=near >> 4),
            None => address(rng),
        };
        let expected: Vec<_> = (0..length).map(|_| (draw(), draw())).collect();
        let words = expected.iter().map(|(source, target)| match rng.u8(..3) {
            0 => format!("{source:#x}/{target:#x}/P/-/-/0/  "),
            1 => format!("{source:#X}/{target:#x}/ "),
            _ => format!("{source:#x}/{target:#X}/M/-/-/12/COND/NON_SPEC_CORRECT_PATH "),
        });
        let mut text = words.collect::<String>().into_bytes();
        let mut length = text.len();
        text.extend(b"12/0x34/ ".repeat(12));

        let mut fast = Vec::new();
        assert_eq!(vector.branches(&text, length, &mut fast), !matches!(vector, VectorParser::Scalar));
        assert!(fast.is_empty() || fast.iter().map(|it| (it.source.0, it.target.0)).eq(expected));

        spoil(&mut text[..length], rng);
        length -= rng.usize(..length) * usize::from(rng.bool());
        let mut fast = Vec::new();
        let mut slow = Vec::new();
        if vector.branches(&text, length, &mut fast) {
            assert!(parse_any(&text[..length], &mut slow), "{}", text.escape_ascii());
            assert_eq!(fast, slow, "{}", text.escape_ascii());
        }
    });
}

#[test]
fn only_hex_digits_are_taken_in_an_entry_shaped_like_the_one_before() {
    for vector in VectorParser::available().skip(1) {
        for (byte, place) in (0..=u8::MAX).flat_map(|byte| [(byte, 16), (byte, 22)]) {
            let mut text = [b"0x123/0x456/ 0x123/0x456/".as_slice(), &[b'\n'; 64]].concat();
            text[place] = byte;
            let digit = char::from(byte).to_digit(16).map(|value| u64::from(value) << 4);
            let expected = digit.map(|it| if place == 16 { (0x103 | it, 0x456) } else { (0x123, 0x406 | it) });
            let mut out = Vec::new();
            let found = vector.branches(&text, 25, &mut out).then(|| (out[1].source.0, out[1].target.0));
            // A slash ends the target early.
            assert_eq!(found, if (byte, place) == (b'/', 22) { Some((0x123, 4)) } else { expected }, "{byte:#x}");
        }
    }
}

#[test]
fn frame_lines() {
    let vector = VectorParser::detect();
    for_seeds(SEEDS, |rng| {
        let mut text = (0..3).map(|_| format!("\t{:16x}\n", address(rng))).collect::<String>().into_bytes();
        spoil(&mut text, rng);
        let plain = |line: &[u8]| {
            let columns = line.strip_prefix(b"\t")?.strip_suffix(b"\n")?;
            hex(&columns[columns.iter().position(|&byte| byte != b' ')?..]).map(RuntimeAddress)
        };
        let slow: Vec<_> =
            text.chunks(FRAME_LINE).map_while(plain).filter(|_| !matches!(vector, VectorParser::Scalar)).collect();
        let mut fast = Vec::new();
        assert_eq!(vector.frames(&text, &mut fast), slow.len(), "{}", text.escape_ascii());
        assert_eq!(fast, slow);
    });
}
