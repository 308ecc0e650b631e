//! Loads and stores of single registers and of pairs.

use super::integer::extend;
use super::machine::{Machine, untagged};
use super::processor::without_signature;
use super::unmodelled::Unmodelled;
use super::word::{Number, Word, width_of_scale};
use crate::ids::Address;
use crate::lookahead::{End, Width};

/// What an instruction does with one register.
#[derive(Clone, Copy)]
struct Transfer {
    kind: Kind,
    /// It moves `1 << scale` bytes.
    scale: u32,
}

#[derive(Clone, Copy)]
enum Kind {
    Store,
    Load,
    /// The value's sign is extended to this width.
    LoadSigned(Width),
    StoreVector,
    LoadVector,
    Prefetch,
}

/// How an offset goes with the base register.
#[derive(Clone, Copy, PartialEq)]
enum Indexing {
    Offset,
    /// The base is moved by the offset before the access, or after it.
    Before,
    After,
}

impl Indexing {
    #[inline(always)]
    fn of(field: u32) -> Self {
        [Self::Offset, Self::After, Self::Offset, Self::Before][field as usize % 4]
    }
}

impl Transfer {
    #[inline(always)]
    fn of_single(word: Word) -> Option<Self> {
        let scale = word.bits(31, 30);
        let (kind, scale) = match (word.has(26), word.bits(23, 22), scale) {
            (false, 0, _) => (Kind::Store, scale),
            (false, 1, _) => (Kind::Load, scale),
            (false, 2, 3) => (Kind::Prefetch, scale),
            (false, 2, _) => (Kind::LoadSigned(Width::Qword), scale),
            (false, 3, 0 | 1) => (Kind::LoadSigned(Width::Dword), scale),
            (true, 0, _) => (Kind::StoreVector, scale),
            (true, 1, _) => (Kind::LoadVector, scale),
            (true, 2, 0) => (Kind::StoreVector, 4),
            (true, 3, 0) => (Kind::LoadVector, 4),
            _ => return None,
        };
        Some(Self { kind, scale })
    }

    /// Pairs and literals say their size alike.
    #[inline(always)]
    fn of_pair_or_literal(word: Word, loads: bool) -> Option<Self> {
        let (kind, scale) = match (word.has(26), word.bits(31, 30)) {
            (true, size @ 0..=2) => (if loads { Kind::LoadVector } else { Kind::StoreVector }, 2 + size),
            (false, 0) => (if loads { Kind::Load } else { Kind::Store }, 2),
            _ => return None,
        };
        Some(Self { kind, scale })
    }
}

const SIGNED_WORD: Transfer = Transfer { kind: Kind::LoadSigned(Width::Qword), scale: 2 };

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn load_or_store(&mut self, word: Word) -> Result<(), End> {
        match (word.bits(29, 28), word.has(26), word.has(24)) {
            (0b11, _, true) => self.single(word, Indexing::Offset, |scale| u64::from(word.bits(21, 10)) << scale),
            (0b11, _, false) => self.single_with_other_offset(word),
            (0b10, ..) => self.pair(word),
            (0b01, _, false) => self.literal(word),
            // These are `ldapur` and `stlur`.
            (0b01, false, true) if !word.has(21) && word.bits(11, 10) == 0 => {
                self.single(word, Indexing::Offset, |_| word.signed(20, 12))
            }
            (0b00, false, false) => self.exclusive_or_ordered(word),
            (0b00, true, _) if !word.has(31) => self.structures(word),
            _ => Err(Unmodelled::Unknown.into()),
        }
    }

    #[inline(always)]
    fn single_with_other_offset(&mut self, word: Word) -> Result<(), End> {
        match (word.has(21), word.bits(11, 10)) {
            (false, indexing) => self.single(word, Indexing::of(indexing), |_| word.signed(20, 12)),
            (true, 0b10) => {
                let index = extend(self.registers.get(word.rm()), word.bits(15, 13));
                self.single(word, Indexing::Offset, |scale| index << (scale * word.bits(12, 12)))
            }
            (true, _) if word.has(26) => Err(Unmodelled::Unknown.into()),
            (true, 0b00) => self.atomic(word),
            (true, _) => self.load_authenticated(word),
        }
    }

    /// `offset` is given the transfer's scale.
    #[inline(always)]
    fn single(&mut self, word: Word, indexing: Indexing, offset: impl FnOnce(u32) -> u64) -> Result<(), End> {
        let transfer = Transfer::of_single(word).ok_or(Unmodelled::Unknown)?;
        self.indexed(word, indexing, offset(transfer.scale), |machine, address| {
            machine.transfer(transfer, word.rd(), address)
        })
    }

    #[inline(always)]
    fn pair(&mut self, word: Word) -> Result<(), End> {
        let loads = word.has(22);
        let transfer = match (word.has(26), word.bits(31, 30)) {
            (false, 1) if loads => SIGNED_WORD,
            (false, 2) => Transfer { kind: if loads { Kind::Load } else { Kind::Store }, scale: 3 },
            _ => Transfer::of_pair_or_literal(word, loads).ok_or(Unmodelled::Unknown)?,
        };
        self.indexed(
            word,
            Indexing::of(word.bits(24, 23)),
            word.signed(21, 15) << transfer.scale,
            |machine, address| {
                machine.transfer(transfer, word.rd(), address)?;
                machine.transfer(transfer, word.ra(), address.plus(1 << transfer.scale))
            },
        )
    }

    fn literal(&mut self, word: Word) -> Result<(), End> {
        let transfer = match (word.has(26), word.bits(31, 30)) {
            (false, 1) => Transfer { kind: Kind::Load, scale: 3 },
            (false, 2) => SIGNED_WORD,
            (false, 3) => Transfer { kind: Kind::Prefetch, scale: 0 },
            _ => Transfer::of_pair_or_literal(word, true).ok_or(Unmodelled::Unknown)?,
        };
        self.transfer(transfer, word.rd(), self.registers.pc.plus(word.signed(23, 5) << 2))
    }

    /// `ldraa` and `ldrab`.
    fn load_authenticated(&mut self, word: Word) -> Result<(), End> {
        let offset = (word.signed(22, 22) << 9 | u64::from(word.bits(20, 12))) << 3;
        let pointer = without_signature(Address(self.registers.get_or_stack(word.rn()))).plus(offset).0;
        self.transfer(Transfer { kind: Kind::Load, scale: 3 }, word.rd(), untagged(pointer))?;
        if word.has(11) {
            self.registers.set_or_stack(word.rn(), Width::Qword, pointer);
        }
        Ok(())
    }

    #[inline(always)]
    fn indexed(
        &mut self,
        word: Word,
        indexing: Indexing,
        offset: u64,
        access: impl FnOnce(&mut Self, Address) -> Result<(), End>,
    ) -> Result<(), End> {
        let base = self.registers.get_or_stack(word.rn());
        let moved = base.wrapping_add(offset);
        access(self, untagged(if indexing == Indexing::After { base } else { moved }))?;
        if indexing != Indexing::Offset {
            self.registers.set_or_stack(word.rn(), Width::Qword, moved);
        }
        Ok(())
    }

    #[inline(always)]
    fn transfer(&mut self, Transfer { kind, scale }: Transfer, number: Number, address: Address) -> Result<(), End> {
        let width = width_of_scale(scale);
        match kind {
            Kind::Store => self.memory.store(address, width, self.registers.get(number))?,
            Kind::Load => self.registers.set(number, Width::Qword, self.memory.load(address, width)?),
            Kind::LoadSigned(to) => {
                self.registers.set(number, to, width.sign_extend(self.memory.load(address, width)?))
            }
            Kind::StoreVector => {
                self.memory.write(address, &self.registers.vectors[number.index()].to_le_bytes()[..1 << scale])?
            }
            Kind::LoadVector => {
                let mut bytes = [0; 16];
                self.memory.read(address, &mut bytes[..1 << scale])?;
                self.registers.vectors[number.index()] = u128::from_le_bytes(bytes);
            }
            Kind::Prefetch => self.memory.prefetch(address),
        }
        Ok(())
    }
}
