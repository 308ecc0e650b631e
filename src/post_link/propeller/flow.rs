//! Counts how often each block ran, how often control passed from one to another, and the calls between functions.
//!
//! ```text
//! blocks      [ 0     ][ 1   call ][ 2 ][ 3    ]
//! a jump from 0 to 3                               gives the edge 0→3
//! a run from 0 to the call in 1                    gives the edge 0→1
//! a return to the start of 2, and a run into 3     gives the edges 1→2 and 2→3
//! ```

use std::collections::BTreeMap;

use crate::account::{Balance, Loss};
use crate::base::Address;
use crate::binary::{self, Image, MappedBlock, MappedFunction};
use crate::count::{Counters, RunKind, Step, StepParts};

pub(super) struct Flow {
    /// The functions that ran, by their indexes in the block map.
    pub by_function: BTreeMap<usize, FunctionFlow>,
    /// How often the first function called the second.
    pub calls: BTreeMap<(usize, usize), u64>,
    /// This has the work that is in none of the functions.
    pub balance: Balance,
}

/// Blocks go by their indexes in the function.
pub(super) struct FunctionFlow {
    pub counts: Vec<u64>,
    pub edges: BTreeMap<(usize, usize), u64>,
    /// How many branches led into the function.
    pub work: u64,
}

#[derive(Clone, Copy)]
struct BlockRef {
    function: usize,
    block: usize,
}

struct FlowCounter<'a> {
    image: &'a Image,
    functions: &'a [MappedFunction],
    /// All blocks that are not empty, by address.
    blocks: Vec<BlockRef>,
    flow: Flow,
}

pub(super) fn count(image: &Image, functions: &[MappedFunction], counters: &Counters) -> Flow {
    let mut blocks = Vec::new();
    for (function, mapped) in functions.iter().enumerate() {
        let with_code = (0..mapped.blocks.len()).filter(|&block| !mapped.blocks[block].code.is_empty());
        blocks.extend(with_code.map(|block| BlockRef { function, block }));
    }
    blocks.sort_by_key(|at| functions[at.function].blocks[at.block].code.start);

    let flow = Flow { by_function: BTreeMap::new(), calls: BTreeMap::new(), balance: Balance::default() };
    let mut counter = FlowCounter { image, functions, blocks, flow };
    for &(address, count) in &counters.strays {
        counter.flow.balance.lose(counter.why_unmapped(address), count);
    }
    for &(step, count) in counters.steps.iter().filter(|&&(step, count)| step.target != Address::EXTERNAL && count != 0)
    {
        counter.add_step(step, count);
    }
    counter.flow.by_function.values_mut().for_each(FunctionFlow::raise_counts_to_edges);
    counter.flow
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

impl FlowCounter<'_> {
    fn mapped(&self, at: BlockRef) -> &MappedBlock {
        &self.functions[at.function].blocks[at.block]
    }

    fn block_holding(&self, address: Address) -> Option<BlockRef> {
        let at_or_below = &self.blocks[..self.blocks.partition_point(|&at| self.mapped(at).code.start <= address)];
        at_or_below.last().copied().filter(|&at| address < self.mapped(at).code.end)
    }

    /// The block that a jump or a call to `target` enters. Of the empty blocks at its address, that is the first.
    fn block_entered(&self, target: Address) -> Option<BlockRef> {
        let next = *self.blocks.get(self.blocks.partition_point(|&at| self.mapped(at).code.end <= target))?;
        let blocks = &self.functions[next.function].blocks[..=next.block];
        let starts_there = |block: &usize| {
            blocks[*block].code.start >= target && (blocks[*block].code.is_empty() || *block == next.block)
        };
        let first = (0..blocks.len()).rev().take_while(starts_there).last().unwrap_or(next.block);
        (blocks[first].code.start <= target).then_some(BlockRef { block: first, ..next })
    }

    fn why_unmapped(&self, address: Address) -> Loss {
        if self.image.stub_at(address).is_some() {
            Loss::LinkerStubs
        } else if !self.image.code.has_symbols() {
            Loss::Stripped
        } else if self.image.code.locate(address).is_external() {
            Loss::OffInstruction
        } else {
            Loss::NoBlockMap
        }
    }

    fn function(&mut self, index: usize) -> &mut FunctionFlow {
        let blocks = self.functions[index].blocks.len();
        let new = || FunctionFlow { counts: vec![0; blocks], edges: BTreeMap::new(), work: 0 };
        self.flow.by_function.entry(index).or_insert_with(new)
    }

    fn add_step(&mut self, step: Step, count: u64) {
        let code = &self.image.code;
        let kind = self.image.flow_when_taken(code.locate(step.source));
        // After a return, the run goes on in the block of the call, even if that ends there.
        let may_return = step.source == Address::EXTERNAL || kind == binary::Flow::Return;
        let call = code.call_before(code.locate(step.target)).filter(|_| may_return).map(|call| code.address(call));
        let is_entry = self.functions.binary_search_by_key(&step.target, MappedFunction::entry).is_ok();
        let first = match call {
            Some(call) if !is_entry => self.block_holding(call),
            _ => self.block_entered(step.target),
        };

        let is_work = step.parts != StepParts::BranchOnly;
        let Some(first) = first else {
            self.flow.balance.lose(self.why_unmapped(step.target), if is_work { count } else { 0 });
            return;
        };
        if let Some(source) = self.block_holding(step.source).filter(|_| step.parts != StepParts::RunOnly) {
            if is_entry {
                add(self.flow.calls.entry((source.function, first.function)).or_default(), count);
            } else if source.function == first.function && !may_return && kind != binary::Flow::Call {
                add(self.function(first.function).edges.entry((source.block, first.block)).or_default(), count);
            }
        }
        if !is_work {
            return;
        }
        let last = step.run().filter(|run| run.kind == RunKind::Range).and_then(|run| self.block_holding(run.last));
        let last = last.filter(|last| last.function == first.function && last.block >= first.block);
        if step.run().is_some() && last.is_none() {
            self.flow.balance.lose(Loss::BogusRange, count);
            return;
        }
        self.function(first.function).add_run(first.block, last.unwrap_or(first).block, count);
    }
}

impl FunctionFlow {
    fn add_run(&mut self, first: usize, last: usize, count: u64) {
        add(&mut self.work, count);
        // A block with calls has a run after each, so only the edges say how often it ran. This says that it did.
        self.counts[first] = self.counts[first].max(count);
        for block in first..last {
            add(self.edges.entry((block, block + 1)).or_default(), count);
        }
    }

    /// A block ran at least as often as it was entered, and as often as it was left.
    fn raise_counts_to_edges(&mut self) {
        let mut entered = vec![0; self.counts.len()];
        let mut left = vec![0; self.counts.len()];
        for (&(from, to), &count) in &self.edges {
            add(&mut left[from], count);
            add(&mut entered[to], count);
        }
        for (block, count) in self.counts.iter_mut().enumerate() {
            *count = (*count).max(entered[block]).max(left[block]);
        }
    }
}
