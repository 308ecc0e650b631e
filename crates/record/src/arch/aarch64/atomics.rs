//! Exclusive, ordered and atomic accesses. No other thread runs in a private copy of memory, so each is a plain one.

use super::machine::{Machine, untagged};
use super::unmodelled::Unmodelled;
use super::word::{Number, Word, width_of_scale};
use crate::ids::Address;
use crate::lookahead::{End, Width};

impl Machine<'_> {
    pub(super) fn exclusive_or_ordered(&mut self, word: Word) -> Result<(), End> {
        let address = untagged(self.registers.get_or_stack(word.rn()));
        let width = width_of_scale(word.bits(31, 30));
        let width_in_pair = if word.has(30) { Width::Qword } else { Width::Dword };
        let loads = word.has(22);
        match (word.has(23), word.has(21)) {
            (false, false) => self.exclusive(word, address, width, &[word.rd()]),
            (false, true) if word.has(31) => self.exclusive(word, address, width_in_pair, &[word.rd(), word.ra()]),
            (false, true) => {
                let [expected, new] = [word.rm(), word.rd()].map(|first| [first, first.plus(1)]);
                self.compare_and_swap(address, width_in_pair, expected, new)
            }
            (true, false) if loads => self.load_each(address, width, &[word.rd()]),
            (true, false) => self.store_each(address, width, &[word.rd()]),
            (true, true) => self.compare_and_swap(address, width, [word.rm()], [word.rd()]),
        }
    }

    fn exclusive(&mut self, word: Word, address: Address, width: Width, numbers: &[Number]) -> Result<(), End> {
        if word.has(22) {
            self.exclusive = Some(address);
            return self.load_each(address, width, numbers);
        }
        let succeeds = self.exclusive.take() == Some(address);
        if succeeds {
            self.store_each(address, width, numbers)?;
        }
        self.registers.set(word.rm(), Width::Dword, (!succeeds).into());
        Ok(())
    }

    /// The registers with the `expected` values get the old ones.
    fn compare_and_swap<const COUNT: usize>(
        &mut self,
        address: Address,
        width: Width,
        expected: [Number; COUNT],
        new: [Number; COUNT],
    ) -> Result<(), End> {
        let mut is_as_expected = true;
        for (number, address) in side_by_side(address, width, &expected) {
            is_as_expected &= self.memory.load(address, width)? == self.registers.get(number) & width.mask();
        }
        if !is_as_expected {
            return self.load_each(address, width, &expected);
        }
        self.store_each(address, width, &new)?;
        expected.into_iter().for_each(|number| self.registers.set(number, width, self.registers.get(number)));
        Ok(())
    }

    /// `ldadd` and its like, `swp` and `ldapr`.
    pub(super) fn atomic(&mut self, word: Word) -> Result<(), End> {
        let address = untagged(self.registers.get_or_stack(word.rn()));
        let width = width_of_scale(word.bits(31, 30));
        let old = self.memory.load(address, width)?;
        let operand = self.registers.get(word.rm()) & width.mask();
        let signed = |&value: &u64| width.sign_extend(value) as i64;
        let new = match word.bits(15, 12) {
            0 => old.wrapping_add(operand),
            1 => old & !operand,
            2 => old ^ operand,
            3 => old | operand,
            4 => std::cmp::max_by_key(old, operand, signed),
            5 => std::cmp::min_by_key(old, operand, signed),
            6 => old.max(operand),
            7 => old.min(operand),
            8 => operand,
            12 => old,
            _ => return Err(Unmodelled::Unknown.into()),
        };
        self.memory.store(address, width, new)?;
        self.registers.set(word.rd(), width, old);
        Ok(())
    }

    fn load_each(&mut self, start: Address, width: Width, numbers: &[Number]) -> Result<(), End> {
        for (number, address) in side_by_side(start, width, numbers) {
            self.registers.set(number, width, self.memory.load(address, width)?);
        }
        Ok(())
    }

    fn store_each(&mut self, start: Address, width: Width, numbers: &[Number]) -> Result<(), End> {
        side_by_side(start, width, numbers)
            .try_for_each(|(number, address)| self.memory.store(address, width, self.registers.get(number)))
    }
}

/// Each register with its place in memory.
fn side_by_side(start: Address, width: Width, numbers: &[Number]) -> impl Iterator<Item = (Number, Address)> {
    numbers.iter().zip(0..).map(move |(&number, index)| (number, start.plus(index * width.bytes() as u64)))
}
