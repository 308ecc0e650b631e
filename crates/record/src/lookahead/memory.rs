//! A private copy of the memory that a look-ahead touches: the *overlay*.
//!
//! A page is copied from the stopped thread when it is first touched. After that, loads and stores use the copy, so
//! the interpreted thread sees its own stores and the real one sees none:
//!
//! ```text
//! instruction         overlay                                    the process
//! load  [0x1008]      copies page 0x1000, and yields 7           [0x1008] = 7
//! store [0x1008], 8   changes the copy                           [0x1008] = 7
//! load  [0x1008]      yields 8, and asks the process nothing     [0x1008] = 7
//! ```

use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::{End, Width};
use crate::ids::Address;

/// Memory is copied by the page. Smaller pieces take nearly as long each, and more of them are needed.
pub const PAGE: usize = 4096;
/// Bounds the overlay's memory. An allowance is normally spent long before.
const MAX_PAGES: usize = 2048;
/// The number of entries in the cache of lately used pages.
const RECENT: usize = 1024;
const PREFETCHED: usize = 128;

/// The memory of a stopped thread.
pub trait Source {
    /// Fills all of `buffer`, or returns false.
    fn read(&mut self, address: Address, buffer: &mut [u8]) -> bool;

    fn read_bytes(&mut self, address: Address, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).then_some(bytes)
    }

    fn read_word(&mut self, address: Address) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word).then(|| u64::from_le_bytes(word))
    }
}

/// A process's `mem` in `/proc`. It reaches devices too, so it is only for addresses that are known to be safe.
pub struct MemoryFile(pub File);

impl Source for MemoryFile {
    fn read(&mut self, address: Address, buffer: &mut [u8]) -> bool {
        self.0.read_exact_at(buffer, address.0).is_ok()
    }
}

/// The pages copied so far. The allocations are reused from burst to burst.
pub struct Overlay {
    pages: Vec<[u8; PAGE]>,
    index_by_number: HashMap<u64, usize>,
    /// A direct-mapped cache of `index_by_number`.
    recent: [RecentPage; RECENT],
    /// This is a direct-mapped cache of the numbers of the pages that the thread has asked to prefetch.
    prefetched: [u64; PREFETCHED],
    /// These are the numbers of the other pages, in the order of their first touch.
    unforeseen: Vec<u64>,
}

#[derive(Clone, Copy)]
struct RecentPage {
    number: u64,
    index: usize,
}

const NO_PAGE: RecentPage = RecentPage { number: u64::MAX, index: 0 };

impl Default for Overlay {
    fn default() -> Self {
        Self {
            pages: Vec::with_capacity(MAX_PAGES / 2),
            index_by_number: HashMap::default(),
            recent: [NO_PAGE; RECENT],
            prefetched: [NO_PAGE.number; PREFETCHED],
            unforeseen: Vec::new(),
        }
    }
}

impl Overlay {
    pub fn clear(&mut self) {
        self.index_by_number.clear();
        self.recent.fill(NO_PAGE);
        self.prefetched.fill(NO_PAGE.number);
        self.unforeseen.clear();
    }

    pub fn pages_copied(&self) -> u32 {
        self.index_by_number.len() as u32
    }

    /// The numbers of the pages that were touched without having been prefetched, in that order.
    pub fn unforeseen_pages(&self) -> &[u64] {
        &self.unforeseen
    }

    #[inline(always)]
    fn recent_index(&self, number: u64) -> Option<usize> {
        let recent = self.recent[number as usize % RECENT];
        (recent.number == number).then_some(recent.index)
    }

    #[cfg(test)]
    pub fn pages(&self) -> impl Iterator<Item = (Address, &[u8])> {
        self.index_by_number.iter().map(|(number, &index)| (Address(number * PAGE as u64), &self.pages[index][..]))
    }
}

/// Memory as the interpreted thread sees it.
pub struct Memory<'a> {
    overlay: &'a mut Overlay,
    source: &'a mut dyn Source,
}

impl<'a> Memory<'a> {
    pub fn new(overlay: &'a mut Overlay, source: &'a mut dyn Source) -> Self {
        Self { overlay, source }
    }

    pub fn pages_copied(&self) -> u32 {
        self.overlay.pages_copied()
    }

    #[inline]
    pub fn prefetch(&mut self, address: Address) {
        let number = address.0 / PAGE as u64;
        self.overlay.prefetched[number as usize % PREFETCHED] = number;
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
    #[cfg(target_arch = "x86_64")]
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

    #[cfg(target_arch = "x86_64")]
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
        let index = match self.overlay.recent_index(number) {
            Some(index) => index,
            None => self.find_or_copy(number)?,
        };
        Ok(&mut self.overlay.pages[index][address.0 as usize % PAGE..])
    }

    #[cold]
    fn find_or_copy(&mut self, number: u64) -> Result<usize, End> {
        let index = match self.overlay.index_by_number.get(&number) {
            Some(&index) => index,
            None => self.copy(number)?,
        };
        self.overlay.recent[number as usize % RECENT] = RecentPage { number, index };
        Ok(index)
    }

    fn copy(&mut self, number: u64) -> Result<usize, End> {
        let index = self.overlay.index_by_number.len();
        if index == MAX_PAGES {
            return Err(End::LargeCopy);
        }
        if index == self.overlay.pages.len() {
            self.overlay.pages.push([0; PAGE]);
        }
        if !self.source.read(Address(number * PAGE as u64), &mut self.overlay.pages[index]) {
            return Err(End::Fault);
        }
        self.overlay.index_by_number.insert(number, index);
        if self.overlay.prefetched[number as usize % PREFETCHED] != number {
            self.overlay.unforeseen.push(number);
        }
        Ok(index)
    }
}

impl Source for Memory<'_> {
    fn read(&mut self, address: Address, buffer: &mut [u8]) -> bool {
        Memory::read(self, address, buffer).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process that has only the page at 0x1000, with a 7 in every word.
    struct OnePage {
        reads: u32,
    }

    impl Source for OnePage {
        fn read(&mut self, address: Address, buffer: &mut [u8]) -> bool {
            self.reads += 1;
            buffer.as_chunks_mut().0.fill(7_u64.to_le_bytes());
            address == Address(0x1000)
        }
    }

    #[test]
    fn a_page_is_copied_once_and_stores_stay_in_the_copy() {
        let mut overlay = Overlay::default();
        let mut process = OnePage { reads: 0 };
        let mut memory = Memory::new(&mut overlay, &mut process);
        assert_eq!(memory.load(Address(0x1008), Width::Qword), Ok(7));
        assert_eq!(memory.store(Address(0x1008), Width::Qword, 8), Ok(()));
        assert_eq!(memory.load(Address(0x1008), Width::Qword), Ok(8));
        assert_eq!(process.reads, 1);

        overlay.clear();
        let mut memory = Memory::new(&mut overlay, &mut process);
        assert_eq!(memory.load(Address(0x1008), Width::Qword), Ok(7));
        assert_eq!(memory.load(Address(0x1ffc), Width::Qword), Err(End::Fault));
    }
}
