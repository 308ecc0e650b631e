//! Executes operations. One that ends the burst leaves the registers as they were before it.

use iced_x86::Mnemonic;

use super::decode::{Action, Location, Op, Operand};
use super::flags::{self, Flags, Width};
use super::memory::Memory;
use super::native::{Routine, Routines};
use super::registers::{Registers, Slot};
use super::{Branch, BranchKind, End};
use crate::ids::Address;

/// A longer `rep movs` or `rep stos` would take as long to follow as a whole burst.
const MAX_STRING_BYTES: u64 = 16 << 10;

pub struct Machine<'a> {
    pub registers: &'a mut Registers,
    pub memory: Memory<'a>,
    pub branches: Vec<Branch>,
    #[cfg(test)]
    pub executed: u32,
}

/// Executes the first operation, which is at `rip`, and hands the others to the next one's handler. That call compiles
/// to a jump, and each handler's own jump is better predicted than one in a loop would be.
pub type Handler = fn(&mut Machine, &[Op], &Routines) -> Result<(), End>;

/// Executes a block, or the start of one.
#[inline(always)]
pub fn run(machine: &mut Machine, ops: &[Op], routines: &Routines) -> Result<(), End> {
    ops.first().map_or(Ok(()), |op| (op.handler)(machine, ops, routines))
}

#[inline(never)]
pub fn general(machine: &mut Machine, ops: &[Op], routines: &Routines) -> Result<(), End> {
    let [op, rest @ ..] = ops else { return Ok(()) };
    machine.execute(op, routines)?;
    run(machine, rest, routines)
}

/// [`general`], or for common operations a copy of it in which the compiler knows the action and the operands' kinds.
/// Mispredicted choices among those would otherwise take most of the interpreter's time.
pub fn handler_for(op: &Op) -> Handler {
    use Action::*;
    use Operand::{Immediate, PlainMemory, Register};
    macro_rules! specialize {
        ($($action:pat),+) => {
            $(specialize!($action => (Register(_), Register(_)), (Register(_), PlainMemory), (Register(_), Immediate),
                (PlainMemory, Register(_)), (PlainMemory, Immediate), (Immediate, Immediate));)+
        };
        ($action:pat => $(($first:pat, $second:pat)),+) => {
            $(specialize!($action, $first, $second => Width::Qword, Width::Dword, _);)+
        };
        ($action:pat, $first:pat, $second:pat => $($width:pat),+) => {
            $(if let Op { action: $action, first: $first, second: $second, width: $width, .. } = op {
                return |machine, ops, routines| match ops {
                    [op @ Op { action: $action, first: $first, second: $second, width: $width, .. }, rest @ ..]
                        if machine.is_ready_for(op) =>
                    {
                        machine.execute(op, routines)?;
                        run(machine, rest, routines)
                    }
                    _ => general(machine, ops, routines),
                };
            })+
        };
    }
    specialize!(Nothing, Move, ZeroExtend(_), SignExtend(_), LoadAddress, Add, Subtract, Compare, And, Or, Xor, Test);
    specialize!(Push, Pop, Jump, JumpIf(_), Call, Return, Native(_), MoveIf(_), SetIf(_));
    general
}

impl Machine<'_> {
    /// Whether an operation needs neither a page to be fetched nor room for its branch. The compiler drops those
    /// cases from a handler that has asked, and with them all its calls and saved registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_ready_for(&mut self, op: &Op) -> bool {
        let top = self.registers.get(Slot::RSP);
        let (stack_word, may_branch) = match op.action {
            Action::Nothing | Action::LoadAddress | Action::Native(_) => return true,
            Action::Push => (Some(top.wrapping_sub(8)), false),
            Action::Call => (Some(top.wrapping_sub(8)), true),
            Action::Pop => (Some(top), false),
            Action::Return => (Some(top), true),
            Action::Jump | Action::JumpIf(_) => (None, true),
            _ => (None, false),
        };
        let uses_memory = matches!((op.first, op.second), (Operand::PlainMemory, _) | (_, Operand::PlainMemory));
        (!uses_memory || self.memory.is_at_hand(Address(self.sum(&op.location))))
            && stack_word.is_none_or(|address| self.memory.is_at_hand(Address(address)))
            && (!may_branch || self.branches.len() != self.branches.capacity())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn execute(&mut self, op: &Op, routines: &Routines) -> Result<(), End> {
        let from = self.registers.rip;
        let next = from.plus(op.length.into());
        self.registers.rip = match self.apply(op, next, routines)? {
            None => next,
            Some((to, kind)) => {
                let [stack_pointer, frame_pointer] = [Slot::RSP, Slot::RBP].map(|slot| Address(self.registers.get(slot)));
                self.branches.push(Branch { from, to: Address(to), kind, stack_pointer, frame_pointer });
                Address(to)
            }
        };
        #[cfg(test)]
        {
            self.executed += 1;
        }
        Ok(())
    }

    /// Does all but move `rip`. Returns the target and kind of a taken branch.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn apply(&mut self, op: &Op, next: Address, routines: &Routines) -> Result<Option<(u64, BranchKind)>, End> {
        let jump_if = |taken: bool| Ok(taken.then_some((op.immediate, BranchKind::Jump)));
        match op.action {
            Action::Nothing => {}
            Action::Move => self.assign(op, op.width, |value| value)?,
            Action::ZeroExtend(width) => self.assign(op, width, |value| value & width.mask())?,
            Action::SignExtend(width) => self.assign(op, width, |value| width.sign_extend(value))?,
            Action::LoadAddress => self.write_first(op, self.offset(&op.location))?,
            Action::Add => self.update(op, flags::add)?,
            Action::Subtract => self.update(op, flags::subtract)?,
            Action::And => self.update(op, |left, right, width| flags::logical(left & right, width))?,
            Action::Or => self.update(op, |left, right, width| flags::logical(left | right, width))?,
            Action::Xor => self.update(op, |left, right, width| flags::logical(left ^ right, width))?,
            Action::Compare => self.compare(op, flags::subtract)?,
            Action::Test => self.compare(op, |left, right, width| flags::logical(left & right, width))?,
            Action::Divide { signed } => self.divide(op, signed)?,
            Action::MoveIf(condition) => self.move_if(op, self.registers.flags.satisfy(condition))?,
            Action::SetIf(condition) => self.write_first(op, self.registers.flags.satisfy(condition).into())?,
            Action::Push => self.read(op, op.first, Width::Qword).and_then(|value| self.push(value))?,
            Action::Pop => self.pop_from(Slot::RSP).and_then(|value| self.write_first(op, value))?,
            Action::Leave => self.pop_from(Slot::RBP).map(|value| self.registers.set(Slot::RBP, value))?,
            Action::Jump => return Ok(Some((self.read(op, op.first, Width::Qword)?, BranchKind::Jump))),
            Action::JumpIf(condition) => return jump_if(self.registers.flags.satisfy(condition)),
            Action::JumpIfRcxZero => return jump_if(self.registers.get(Slot::RCX) == 0),
            Action::Call => {
                let target = self.read(op, op.first, Width::Qword)?;
                self.push(next.0)?;
                return Ok(Some((target, BranchKind::Call(op.length))));
            }
            Action::Return => return Ok(Some((self.pop_from(Slot::RSP)?, BranchKind::Return))),
            Action::CopyString { repeat } => self.write_string(op.width, repeat, true)?,
            Action::FillString { repeat } => self.write_string(op.width, repeat, false)?,
            Action::ZeroUpperVectors => self.registers.vectors[..16].iter_mut().for_each(|vector| vector[16..].fill(0)),
            Action::Native(id) => match routines.get(id) {
                routine if routine.operand_size() == 0 => routine.run(self.registers),
                routine => self.run_on_memory(op, routine)?,
            },
            Action::End(end) => return Err(end),
        }
        Ok(None)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn sum(&self, location: &Location) -> u64 {
        let scaled = self.registers.get(location.index).wrapping_mul(location.scale.into());
        self.registers.get(location.base).wrapping_add(scaled).wrapping_add(location.displacement)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn offset(&self, location: &Location) -> u64 {
        let sum = self.sum(location);
        if location.short { sum & Width::Dword.mask() } else { sum }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn address(&self, location: &Location) -> Address {
        Address(self.registers.get(location.segment)).plus(self.offset(location))
    }

    /// The bits above `width` are arbitrary.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn read(&mut self, op: &Op, operand: Operand, width: Width) -> Result<u64, End> {
        match operand {
            Operand::Register(slot) => Ok(self.registers.get(slot)),
            Operand::PlainMemory => self.memory.load(Address(self.sum(&op.location)), width),
            Operand::Memory => self.memory.load(self.address(&op.location), width),
            Operand::Immediate => Ok(op.immediate),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_first(&mut self, op: &Op, value: u64) -> Result<(), End> {
        match op.first {
            Operand::Register(slot) => self.write_register(slot, op.width, value),
            Operand::PlainMemory => self.memory.store(Address(self.sum(&op.location)), op.width, value)?,
            _ => self.memory.store(self.address(&op.location), op.width, value)?,
        }
        Ok(())
    }

    /// A 32-bit write clears the upper half; narrower ones keep the rest of the register.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_register(&mut self, slot: Slot, width: Width, value: u64) {
        let kept = if width == Width::Dword { 0 } else { self.registers.get(slot) & !width.mask() };
        self.registers.set(slot, kept | value & width.mask());
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn assign(&mut self, op: &Op, source_width: Width, convert: impl Fn(u64) -> u64) -> Result<(), End> {
        let value = self.read(op, op.second, source_width)?;
        self.write_first(op, convert(value))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn both(&mut self, op: &Op) -> Result<(u64, u64), End> {
        Ok((self.read(op, op.first, op.width)?, self.read(op, op.second, op.width)?))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn update(&mut self, op: &Op, compute: impl Fn(u64, u64, Width) -> (u64, Flags)) -> Result<(), End> {
        let (left, right) = self.both(op)?;
        let (result, flags) = compute(left, right, op.width);
        self.write_first(op, result)?;
        self.registers.flags = flags;
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn compare(&mut self, op: &Op, compute: impl Fn(u64, u64, Width) -> (u64, Flags)) -> Result<(), End> {
        let (left, right) = self.both(op)?;
        self.registers.flags = compute(left, right, op.width).1;
        Ok(())
    }

    /// The source is read, and a 32-bit destination widened, whether or not the condition holds.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn move_if(&mut self, op: &Op, holds: bool) -> Result<(), End> {
        let (old, new) = self.both(op)?;
        self.write_first(op, if holds { new } else { old })
    }

    fn divide(&mut self, op: &Op, signed: bool) -> Result<(), End> {
        let divisor = self.read(op, op.first, op.width)?;
        let low = self.registers.get(Slot::RAX);
        let high = if op.width == Width::Byte { low >> 8 } else { self.registers.get(Slot::RDX) };
        let (quotient, remainder) =
            flags::divide(high, low, divisor, op.width, signed).ok_or(End::Unpredictable(Mnemonic::Div))?;
        if op.width == Width::Byte {
            self.write_register(Slot::RAX, Width::Word, remainder << 8 | quotient & 0xff);
        } else {
            self.write_register(Slot::RAX, op.width, quotient);
            self.write_register(Slot::RDX, op.width, remainder);
        }
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, value: u64) -> Result<(), End> {
        let top = self.registers.get(Slot::RSP).wrapping_sub(8);
        self.memory.store(Address(top), Width::Qword, value)?;
        self.registers.set(Slot::RSP, top);
        Ok(())
    }

    /// Pops the word that `pointer` points to, leaving `rsp` just above it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pop_from(&mut self, pointer: Slot) -> Result<u64, End> {
        let top = Address(self.registers.get(pointer));
        let value = self.memory.load(top, Width::Qword)?;
        self.registers.set(Slot::RSP, top.plus(8).0);
        Ok(value)
    }

    /// `movs` if `copy`, else `stos`. Element by element, because an overlapping copy repeats its own output.
    #[inline(never)]
    fn write_string(&mut self, width: Width, repeat: bool, copy: bool) -> Result<(), End> {
        let count = if repeat { self.registers.get(Slot::RCX) } else { 1 };
        if count > MAX_STRING_BYTES / width.bytes() as u64 {
            return Err(End::MemoryLimit);
        }
        let step = width.bytes() as u64;
        let step = if self.registers.strings_run_backwards { step.wrapping_neg() } else { step };
        let [mut source, mut target] = [Slot::RSI, Slot::RDI].map(|slot| Address(self.registers.get(slot)));
        for _ in 0..count {
            let value = if copy { self.memory.load(source, width)? } else { self.registers.get(Slot::RAX) };
            self.memory.store(target, width, value)?;
            (source, target) = (source.plus(step), target.plus(step));
        }
        self.registers.set(Slot::RDI, target.0);
        if copy {
            self.registers.set(Slot::RSI, source.0);
        }
        if repeat {
            self.registers.set(Slot::RCX, 0);
        }
        Ok(())
    }

    /// The operand is read even for a store, since a masked store keeps some of it.
    fn run_on_memory(&mut self, op: &Op, routine: &Routine) -> Result<(), End> {
        let address = self.address(&op.location);
        self.memory.read(address, &mut self.registers.operand[..routine.operand_size()])?;
        routine.run(self.registers);
        if routine.writes_operand() {
            self.memory.write(address, &self.registers.operand[..routine.operand_size()])?;
        }
        Ok(())
    }
}
