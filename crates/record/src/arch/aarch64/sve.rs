//! The few SVE instructions with which the C library copies and fills short pieces of memory. Every program runs those
//! on a processor that has SVE, however it was built.
//!
//! ```text
//! whilelo p0.b, xzr, x2           p0 has the first x2 bytes active
//! ld1b    z0.b, p0/z, [x1]        loads those
//! st1b    z0.b, p0, [x0]          and stores them
//! ```
//!
//! The thread's own SVE registers are not read, so only what a look-ahead has put into them itself is known.

use super::flags::Flags;
use super::machine::{Machine, untagged};
use super::registers::MOST_VECTOR_BYTES;
use super::unmodelled::Unmodelled;
use super::word::Word;
use crate::lookahead::{End, Width};

/// The NEON register of the same number is the start of an SVE register.
const NEON_BYTES: usize = 16;
const WHOLE_VECTOR: u32 = 31;

impl Machine<'_> {
    pub(super) fn scalable(&mut self, word: Word) -> Result<(), End> {
        let vector_bytes = self.registers.scalable_bytes.filter(|&bytes| bytes <= MOST_VECTOR_BYTES as u64);
        let vector_bytes = vector_bytes.ok_or(Unmodelled::Sve)?;
        let is_load = word.0 & 0xfff0_e000 == 0xa400_a000;
        let is_store = word.0 & 0xfff0_e000 == 0xe400_e000;
        if word.0 & 0xff30_fc00 == 0x0420_e000 && word.bits(9, 5) == WHOLE_VECTOR {
            // This is `cntb` or its like.
            let elements = vector_bytes >> word.bits(23, 22);
            self.registers.set(word.rd(), Width::Qword, elements * u64::from(word.bits(19, 16) + 1));
        } else if word.0 & 0xffe0_ec10 == 0x2520_0c00 {
            self.while_lower(word, vector_bytes);
        } else if is_load || is_store {
            self.move_active_bytes(word, vector_bytes, is_load)?;
        } else {
            return Err(Unmodelled::Sve.into());
        }
        Ok(())
    }

    fn while_lower(&mut self, word: Word, vector_bytes: u64) {
        let width = if word.has(12) { Width::Qword } else { Width::Dword };
        let [first, limit] = [word.rn(), word.rm()].map(|number| self.registers.get(number) & width.mask());
        let active = limit.saturating_sub(first).min(vector_bytes);
        self.scalable.predicates[word.bits(3, 0) as usize] = Some(active as usize);
        self.registers.flags = Flags::of_predicate(active > 0, active == vector_bytes);
    }

    fn move_active_bytes(&mut self, word: Word, vector_bytes: u64, is_load: bool) -> Result<(), End> {
        let active = self.scalable.predicates[word.bits(12, 10) as usize].ok_or(Unmodelled::Sve)?;
        let loaded = self.scalable.loaded.get_mut(word.rd().index()).ok_or(Unmodelled::Sve)?;
        let offset = word.signed(19, 16).wrapping_mul(vector_bytes);
        let address = untagged(self.registers.get_or_stack(word.rn()).wrapping_add(offset));
        let neon = &mut self.registers.vectors[word.rd().index()];
        if is_load {
            let bytes = loaded.insert([0; _]);
            self.memory.read(address, &mut bytes[..active])?;
            *neon = u128::from_le_bytes(bytes.as_chunks().0[0]);
            return Ok(());
        }
        let start = neon.to_le_bytes();
        match loaded {
            _ if active <= NEON_BYTES => self.memory.write(address, &start[..active]),
            Some(bytes) if bytes.starts_with(&start) => self.memory.write(address, &bytes[..active]),
            _ => Err(Unmodelled::Sve.into()),
        }
    }
}
