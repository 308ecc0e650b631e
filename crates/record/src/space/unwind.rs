//! Finds a stopped thread's callers by `.eh_frame`, for programs without frame pointers.
//!
//! The tables are read from the process's memory, an entry at a time, so nothing is loaded for code that never runs.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, EndianSlice, EvaluationResult, LittleEndian, Location, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};

use super::ProcessMemory;
use crate::arch::{Registers, dwarf, without_signature};
use crate::ids::Address;
use crate::lookahead::{CallStack, Frame, FrameRecord, MAX_CALLERS, Source};

const WORD: u64 = 8;
const MOST_ENTRY_BYTES: u32 = 1 << 20;
const MOST_EXPRESSION_STEPS: u32 = 100;

/// A function's registers by their DWARF numbers.
type FrameRegisters = [u64; dwarf::REGISTER_COUNT];
type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

/// The entries that have been read, by the start of their functions.
#[derive(Default)]
pub struct Entries(BTreeMap<Address, Entry>);

/// A function's frame description entry (FDE) after its common information entry (CIE): a tiny `.eh_frame`.
#[derive(Clone)]
struct Entry {
    function: Range<Address>,
    bytes: Vec<u8>,
    description_offset: usize,
    /// Where the tiny section would start if the description were at its real address, to which it is relative.
    base: Address,
}

pub fn unwind(registers: &Registers, memory: &mut ProcessMemory) -> CallStack {
    let mut context = UnwindContext::new();
    let mut frames = Vec::new();
    let mut current = registers.by_dwarf_number();
    while frames.len() < MAX_CALLERS {
        // A return address may lie past the end of a function that ends with a call.
        let position = Address(current[dwarf::POSITION]).minus(if frames.is_empty() { 0 } else { 1 });
        let caller = match entry_for(position, memory) {
            Some(entry) => entry.caller_of(&current, position, &mut context, memory),
            None => caller_by_frame_pointer(&current, memory),
        };
        let Some(mut caller) = caller else { break };
        let return_address = without_signature(Address(caller[dwarf::RETURN_ADDRESS]));
        caller[dwarf::POSITION] = return_address.0;
        // With a link register, the innermost function may need no stack at all.
        let least_stack = current[dwarf::STACK_POINTER].saturating_add(if frames.is_empty() { 0 } else { 1 });
        if caller[dwarf::STACK_POINTER] < least_stack || memory.code_at(return_address).is_none() {
            break;
        }
        frames.push(Frame { callers_stack: Address(caller[dwarf::STACK_POINTER]), return_address });
        current = caller;
    }
    CallStack::from_innermost_first(frames)
}

/// Code without tables, such as Go's or a just-in-time compiler's, usually keeps a frame pointer.
fn caller_by_frame_pointer(current: &FrameRegisters, memory: &mut dyn Source) -> Option<FrameRegisters> {
    let record = FrameRecord::read(Address(current[dwarf::FRAME_POINTER]), memory)?;
    let mut caller = *current;
    caller[dwarf::FRAME_POINTER] = record.callers_record.0;
    caller[dwarf::RETURN_ADDRESS] = record.return_address.0;
    caller[dwarf::STACK_POINTER] = record.end.0;
    Some(caller)
}

fn entry_for(position: Address, memory: &mut ProcessMemory) -> Option<Entry> {
    let covers = |entry: &Entry| entry.function.contains(&position);
    if let Some((_, known)) = memory.space.unwind_entries.0.range(..=position).next_back()
        && covers(known)
    {
        return Some(known.clone());
    }
    let index = memory.code_at(position)?.unwind_index.clone()?;
    let entry = Entry::read(search_index(&index, position, memory)?, memory).filter(covers)?;
    memory.space.unwind_entries.0.insert(entry.function.start, entry.clone());
    Some(entry)
}

/// Finds the description of the last function that starts at or before `position`, in an `.eh_frame_hdr`. That has 12
/// bytes of header and then sorted pairs of 32-bit offsets from its own start: a function's, and its description's.
fn search_index(index: &Range<Address>, position: Address, memory: &mut dyn Source) -> Option<Address> {
    /// These are the version and the three encodings that every linker writes.
    const USUAL_START: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let header = memory.read_bytes(index.start, 12)?;
    let count = u32::from_le_bytes(*header.strip_prefix(&USUAL_START)?.last_chunk()?);
    let absolute = |offset: u64| index.start.plus(offset as i32 as u64);

    let mut candidates = 0..u64::from(count);
    let mut description = None;
    while !candidates.is_empty() {
        let middle = candidates.start.midpoint(candidates.end);
        let pair = memory.read_word(index.start.plus(12 + WORD * middle))?;
        if absolute(pair) <= position {
            description = Some(absolute(pair >> 32));
            candidates.start = middle + 1;
        } else {
            candidates.end = middle;
        }
    }
    description
}

impl Entry {
    fn read(description_address: Address, memory: &mut dyn Source) -> Option<Self> {
        // Each entry starts with its length. In a description, the distance back to its CIE comes next.
        let mut read_entry = |address| {
            let length =
                Some(memory.read_word(address)? as u32).filter(|length| (4..MOST_ENTRY_BYTES).contains(length))?;
            memory.read_bytes(address, 4 + length as usize)
        };
        let mut description = read_entry(description_address)?;
        let distance = description[4..].first_chunk_mut()?;
        let mut bytes = read_entry(description_address.plus(4).minus(u32::from_le_bytes(*distance).into()))?;
        let description_offset = bytes.len();
        *distance = (description_offset as u32 + 4).to_le_bytes();
        bytes.append(&mut description);

        let base = description_address.minus(description_offset as u64);
        let mut entry = Self { function: base..base, bytes, description_offset, base };
        let parsed = entry.description()?;
        entry.function = Address(parsed.initial_address())..Address(parsed.end_address());
        Some(entry)
    }

    fn section(&self) -> Section<'_> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_vendor(dwarf::VENDOR);
        section
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.base.0)
    }

    fn description(&self) -> Option<gimli::FrameDescriptionEntry<EndianSlice<'_, LittleEndian>>> {
        self.section()
            .fde_from_offset(&self.bases(), EhFrameOffset(self.description_offset), EhFrame::cie_from_offset)
            .ok()
    }

    /// Returns `None` at the end of the stack, and at a signal handler's return: what it interrupted did not call it.
    fn caller_of(
        &self,
        current: &FrameRegisters,
        position: Address,
        context: &mut UnwindContext<usize>,
        memory: &mut dyn Source,
    ) -> Option<FrameRegisters> {
        let description = self.description().filter(|description| !description.is_signal_trampoline())?;
        let row = description.unwind_info_for_address(&self.section(), &self.bases(), context, position.0).ok()?;
        // The canonical frame address (CFA) is the caller's stack pointer. The rules are relative to it.
        let cfa = Address(match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                value_of(*register, current)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None, current, memory)?,
        });
        let mut caller = *current;
        caller[dwarf::STACK_POINTER] = cfa.0;
        caller[dwarf::POSITION] = 0;
        for (register, rule) in row.registers() {
            let Some(place) = caller.get_mut(usize::from(register.0)) else { continue };
            *place = match rule {
                RegisterRule::Offset(offset) => memory.read_word(cfa.plus(*offset as u64))?,
                RegisterRule::ValOffset(offset) => cfa.plus(*offset as u64).0,
                RegisterRule::Register(other) => value_of(*other, current)?,
                RegisterRule::Expression(expression) => {
                    let address = self.evaluate(expression, Some(cfa), current, memory)?;
                    memory.read_word(Address(address))?
                }
                RegisterRule::ValExpression(expression) => self.evaluate(expression, Some(cfa), current, memory)?,
                RegisterRule::Undefined => 0,
                _ => continue,
            };
        }
        Some(caller)
    }

    /// Compilers need expressions for PLT entries, and for functions that align their stacks.
    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<Address>,
        current: &FrameRegisters,
        memory: &mut dyn Source,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&self.section()).ok()?.evaluation(self.description()?.cie().encoding());
        evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa.0);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            let resumed = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(value_of(register, current)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory.read_word(Address(address))?))
                }
                _ => return None,
            };
            state = resumed.ok()?;
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}

fn value_of(register: Register, registers: &FrameRegisters) -> Option<u64> {
    registers.get(usize::from(register.0)).copied()
}
