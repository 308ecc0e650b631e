//! Decoded basic blocks, kept between bursts.
//!
//! A block is compared with memory the first time that each look-ahead meets it. So `exec`, `dlclose`,
//! just-in-time compilers and other processes with other code at the same address need no handling of their own.

use std::ops::Range;

use foldhash::HashMap;
use iced_x86::FlowControl;

use super::decode::translate;
use super::fetch::{Fetched, fetch};
use super::native::Routines;
use super::op::Op;
use crate::ids::Address;
use crate::lookahead::{End, Memory};

const MAX_BLOCK_OPS: usize = 64;
/// The cache starts afresh beyond this, at about 40 MB.
const MAX_OPS: usize = 1 << 20;

#[derive(Default)]
pub struct Blocks {
    by_start: HashMap<Address, BlockId>,
    /// These three are in order of first execution, which later bursts tend to repeat: that spares cache misses.
    blocks: Vec<BasicBlock>,
    ops: Vec<Op>,
    code: Vec<u8>,
    routines: Routines,
    /// The number of the look-ahead in progress.
    look_ahead: u64,
    current: BlockId,
}

#[derive(Clone, Copy, Default)]
struct BlockId(u32);

struct BasicBlock {
    start: Address,
    ops: Range<u32>,
    code: Range<u32>,
    /// The last look-ahead that found the code unchanged.
    checked_in: u64,
    /// Guesses at the next block, latest first, which save most look-ups.
    successors: [BlockId; 2],
}

/// The operations of a block, of which there is at least one, and the routines that they refer to.
pub struct Executable<'a> {
    pub ops: &'a [Op],
    pub routines: &'a Routines,
}

fn part<'a, T>(all: &'a [T], range: &Range<u32>) -> &'a [T] {
    &all[range.start as usize..range.end as usize]
}

impl Blocks {
    /// Begins a look-ahead, for which the code may have changed.
    pub fn forget_checks(&mut self) {
        if self.ops.len() > MAX_OPS || self.routines.is_full() {
            *self = Self::default();
        }
        self.look_ahead += 1;
    }

    /// The block that runs from `start` up to a branch at most.
    #[inline]
    pub fn at(&mut self, start: Address, memory: &mut Memory) -> Result<Executable<'_>, End> {
        let successors = self.blocks.get(self.current.0 as usize).map(|block| block.successors);
        let guess = successors.into_iter().flatten().find(|id| self.blocks[id.0 as usize].start == start);
        self.current = match guess {
            Some(id) if self.is_current(id, memory) => id,
            _ => self.look_up(start, memory)?,
        };
        Ok(Executable { ops: part(&self.ops, &self.blocks[self.current.0 as usize].ops), routines: &self.routines })
    }

    #[inline]
    fn is_current(&mut self, id: BlockId, memory: &mut Memory) -> bool {
        let block = &mut self.blocks[id.0 as usize];
        if block.checked_in != self.look_ahead && memory.holds(block.start, part(&self.code, &block.code)) {
            block.checked_in = self.look_ahead;
        }
        block.checked_in == self.look_ahead
    }

    fn look_up(&mut self, start: Address, memory: &mut Memory) -> Result<BlockId, End> {
        let id = match self.by_start.get(&start).copied() {
            Some(id) if self.is_current(id, memory) => id,
            _ => self.decode(start, memory)?,
        };
        let successors = &mut self.blocks[self.current.0 as usize].successors;
        *successors = [id, successors[0]];
        Ok(id)
    }

    #[cold]
    fn decode(&mut self, start: Address, memory: &mut Memory) -> Result<BlockId, End> {
        let first_op = self.ops.len() as u32;
        let first_byte = self.code.len() as u32;
        let mut address = start;
        for _ in 0..MAX_BLOCK_OPS {
            let Fetched { instruction, bytes } = match fetch(address, memory) {
                Ok(fetched) => fetched,
                Err(end) if address == start => return Err(end),
                Err(_) => break,
            };
            self.ops.push(translate(&instruction, &mut self.routines));
            self.code.extend_from_slice(&bytes[..instruction.len()]);
            address = Address(instruction.next_ip());
            if instruction.flow_control() != FlowControl::Next {
                break;
            }
        }
        let ops = first_op..self.ops.len() as u32;
        let code = first_byte..self.code.len() as u32;
        let id = BlockId(self.blocks.len() as u32);
        self.blocks.push(BasicBlock { start, ops, code, checked_in: self.look_ahead, successors: [id; 2] });
        self.by_start.insert(start, id);
        Ok(id)
    }
}
