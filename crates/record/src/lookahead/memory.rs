//! A private copy of the memory that a burst touches. Stores go no further than the copy.

use foldhash::HashMap;

use super::End;
use super::flags::Width;
use crate::ids::Address;

/// Memory is copied by the page. Smaller pieces take nearly as long each, and more of them are needed.
const PAGE: usize = 4096;
/// Bounds the length of a stop, since each page costs a system call.
const MAX_PAGES: usize = 1024;
const RECENT: usize = 1024;

/// The memory of a stopped thread.
pub trait Source {
    /// Fills all of `buffer`, or returns false.
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool;
}

/// The pages copied so far. The allocations are reused from burst to burst.
pub struct Overlay {
    pages: Vec<[u8; PAGE]>,
    index_by_number: HashMap<u64, usize>,
    /// A direct-mapped cache of `index_by_number`.
    recent: [(u64, usize); RECENT],
}

const NO_PAGE: (u64, usize) = (u64::MAX, 0);

impl Default for Overlay {
    fn default() -> Self {
        Self { pages: Vec::with_capacity(MAX_PAGES), index_by_number: HashMap::default(), recent: [NO_PAGE; RECENT] }
    }
}

impl Overlay {
    pub fn clear(&mut self) {
        self.index_by_number.clear();
        self.recent.fill(NO_PAGE);
    }

    #[inline(always)]
    fn recent_index(&self, number: u64) -> Option<usize> {
        let (recent_number, index) = self.recent[number as usize % RECENT];
        (recent_number == number).then_some(index)
    }

    #[cfg(test)]
    pub fn pages(&self) -> impl Iterator<Item = (Address, &[u8])> {
        self.index_by_number.iter().map(|(number, &index)| (Address(number * PAGE as u64), &self.pages[index][..]))
    }
}

/// Memory as the interpreted thread sees it.
pub struct Memory<'a> {
    overlay: &'a mut Overlay,
    source: &'a dyn Source,
}

impl<'a> Memory<'a> {
    pub fn new(overlay: &'a mut Overlay, source: &'a dyn Source) -> Self {
        Self { overlay, source }
    }

    #[inline(always)]
    pub fn load(&mut self, address: Address, width: Width) -> Result<u64, End> {
        match self.recent_word(address) {
            Some(word) => Ok(u64::from_le_bytes(*word) & width.mask()),
            None => self.load_anywhere(address, width),
        }
    }

    #[inline(always)]
    pub fn store(&mut self, address: Address, width: Width, value: u64) -> Result<(), End> {
        let Some(word) = self.recent_word(address) else { return self.store_anywhere(address, width, value) };
        *word = (u64::from_le_bytes(*word) & !width.mask() | value & width.mask()).to_le_bytes();
        Ok(())
    }

    /// Whether [`Self::load`] and [`Self::store`] take their short way.
    #[inline(always)]
    pub fn is_at_hand(&mut self, address: Address) -> bool {
        self.recent_word(address).is_some()
    }

    /// The eight bytes at `address`, if they lie in one page that was used lately.
    #[inline(always)]
    fn recent_word(&mut self, address: Address) -> Option<&mut [u8; 8]> {
        let index = self.overlay.recent_index(address.0 / PAGE as u64)?;
        self.overlay.pages.get_mut(index)?[address.0 as usize % PAGE..].first_chunk_mut()
    }

    #[cold]
    #[inline(never)]
    fn load_anywhere(&mut self, address: Address, width: Width) -> Result<u64, End> {
        let mut word = [0; 8];
        self.read(address, &mut word[..width.bytes()])?;
        Ok(u64::from_le_bytes(word))
    }

    #[cold]
    #[inline(never)]
    fn store_anywhere(&mut self, address: Address, width: Width, value: u64) -> Result<(), End> {
        self.write(address, &value.to_le_bytes()[..width.bytes()])
    }

    pub fn read(&mut self, address: Address, buffer: &mut [u8]) -> Result<(), End> {
        self.visit(address, buffer.len(), |done, piece| buffer[done..][..piece.len()].copy_from_slice(piece))
    }

    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), End> {
        self.visit(address, bytes.len(), |done, piece| piece.copy_from_slice(&bytes[done..][..piece.len()]))
    }

    pub fn holds(&mut self, address: Address, bytes: &[u8]) -> bool {
        let mut equal = true;
        self.visit(address, bytes.len(), |done, piece| equal &= bytes[done..].starts_with(piece)).is_ok() && equal
    }

    /// Calls `each` with the offset and the bytes of every piece of a range that may straddle pages.
    #[inline]
    fn visit(&mut self, address: Address, length: usize, mut each: impl FnMut(usize, &mut [u8])) -> Result<(), End> {
        let mut done = 0;
        while done < length {
            let rest = self.rest_of_page(address.plus(done as u64))?;
            let size = rest.len().min(length - done);
            each(done, &mut rest[..size]);
            done += size;
        }
        Ok(())
    }

    /// The bytes from `address` to the end of its page: at least one.
    #[inline]
    pub fn rest_of_page(&mut self, address: Address) -> Result<&mut [u8], End> {
        let number = address.0 / PAGE as u64;
        let index = self.overlay.recent_index(number).map_or_else(|| self.find_or_copy(number), Ok)?;
        Ok(&mut self.overlay.pages[index][address.0 as usize % PAGE..])
    }

    #[cold]
    fn find_or_copy(&mut self, number: u64) -> Result<usize, End> {
        let index = match self.overlay.index_by_number.get(&number) {
            Some(&index) => index,
            None => self.copy(number)?,
        };
        self.overlay.recent[number as usize % RECENT] = (number, index);
        Ok(index)
    }

    fn copy(&mut self, number: u64) -> Result<usize, End> {
        let index = self.overlay.index_by_number.len();
        if index == MAX_PAGES {
            return Err(End::MemoryLimit);
        }
        if index == self.overlay.pages.len() {
            self.overlay.pages.push([0; PAGE]);
        }
        if !self.source.read(Address(number * PAGE as u64), &mut self.overlay.pages[index]) {
            return Err(End::Fault);
        }
        self.overlay.index_by_number.insert(number, index);
        Ok(index)
    }
}
