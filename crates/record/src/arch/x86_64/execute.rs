//! Executes operations. One that ends the look-ahead leaves the registers as they were before it.

use iced_x86::Mnemonic;

use super::flags::{self, Computed, Condition, Division, Signedness};
use super::machine::Machine;
use super::mnemonics::unpredictable;
use super::native::{Routine, Routines};
use super::op::{Action, Handler, Op, Operand, StringElements};
use super::registers::Slot;
use crate::ids::Address;
use crate::lookahead::{Branch, BranchKind, End, Width};

/// A longer `rep movs` or `rep stos` would touch the pages of a whole burst.
const MAX_STRING_BYTES: u64 = 1 << 20;
/// A string instruction moves about this many bytes in the time of one plain instruction.
const STRING_BYTES_PER_INSTRUCTION: u64 = 8;

/// A branch that an instruction takes.
struct Taken {
    target: u64,
    kind: BranchKind,
}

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
    specialize!(Prefetch, Push, Pop, Jump, JumpIf(_), Call, Return, Native(_), MoveIf(_), SetIf(_));
    general
}

impl Machine<'_> {
    /// Whether an operation needs neither a page to be fetched nor room for its branch. The compiler drops those
    /// cases from a handler that has asked, and with them all its calls and saved registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_ready_for(&mut self, op: &Op) -> bool {
        let top = self.registers.get(Slot::RSP);
        let stack_word = match op.action {
            Action::Nothing | Action::Prefetch | Action::LoadAddress | Action::Native(_) => return true,
            Action::Push | Action::Call => Some(top.wrapping_sub(8)),
            Action::Pop | Action::Return => Some(top),
            _ => None,
        };
        let may_branch = matches!(op.action, Action::Call | Action::Return | Action::Jump | Action::JumpIf(_));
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
            Some(Taken { target, kind }) => {
                let pushed = if let BranchKind::Call { .. } = kind { Width::Qword.bytes() as u64 } else { 0 };
                let stack_level = self.registers.stack_pointer().plus(pushed);
                let frame_pointer = self.registers.frame_pointer();
                self.branches.push(Branch { from, to: Address(target), kind, stack_level, frame_pointer });
                Address(target)
            }
        };
        #[cfg(test)]
        {
            self.completed += 1;
        }
        Ok(())
    }

    /// Does all but move `rip`. Returns the branch that it takes, if any.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn apply(&mut self, op: &Op, next: Address, routines: &Routines) -> Result<Option<Taken>, End> {
        let jump_if = |taken: bool| Ok(taken.then_some(Taken { target: op.immediate, kind: BranchKind::Jump }));
        match op.action {
            Action::Nothing => {}
            Action::Prefetch => self.memory.prefetch(self.address(&op.location)),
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
            Action::Divide(signedness) => self.divide(op, signedness)?,
            Action::MoveIf(condition) => self.move_if(op, condition)?,
            Action::SetIf(condition) => self.write_first(op, self.registers.flags.satisfy(condition).into())?,
            Action::Push => self.read(op, op.first, Width::Qword).and_then(|value| self.push(value))?,
            Action::Pop => self.pop_from(Slot::RSP).and_then(|value| self.write_first(op, value))?,
            Action::PopToMemory => self.pop_to_memory(op)?,
            Action::Leave => self.pop_from(Slot::RBP).map(|value| self.registers.set(Slot::RBP, value))?,
            Action::Jump => {
                let target = self.read(op, op.first, Width::Qword)?;
                return Ok(Some(Taken { target, kind: BranchKind::Jump }));
            }
            Action::JumpIf(condition) => return jump_if(self.registers.flags.satisfy(condition)),
            Action::JumpIfRcxZero => return jump_if(self.registers.get(Slot::RCX) == 0),
            Action::Call => {
                let target = self.read(op, op.first, Width::Qword)?;
                self.push(next.0)?;
                return Ok(Some(Taken { target, kind: BranchKind::Call { instruction_bytes: op.length } }));
            }
            Action::Return => return Ok(Some(Taken { target: self.pop_from(Slot::RSP)?, kind: BranchKind::Return })),
            Action::ReturnAndDrop => {
                let target = self.pop_from(Slot::RSP)?;
                self.registers.set(Slot::RSP, self.registers.stack_pointer().plus(op.immediate).0);
                return Ok(Some(Taken { target, kind: BranchKind::Return }));
            }
            Action::SetDirection { backwards } => self.registers.strings_run_backwards = backwards,
            Action::WriteString { elements, repeat: false } => self.write_string(elements, op.width, 1)?,
            Action::WriteString { elements, repeat: true } => {
                self.write_string(elements, op.width, self.registers.get(Slot::RCX))?;
                self.registers.set(Slot::RCX, 0);
            }
            Action::ZeroUpperVectors => self.registers.vectors[..16].iter_mut().for_each(|vector| vector[16..].fill(0)),
            Action::Native(id) => match routines.get(id) {
                routine if routine.operand_size() == 0 => routine.run(self.registers),
                routine => self.run_on_memory(op, routine)?,
            },
            Action::Rare => self.execute_rare()?,
            Action::End(end) => return Err(end),
        }
        Ok(None)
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
    fn update(&mut self, op: &Op, compute: impl Fn(u64, u64, Width) -> Computed) -> Result<(), End> {
        let left = self.read(op, op.first, op.width)?;
        let right = self.read(op, op.second, op.width)?;
        let Computed { value, flags } = compute(left, right, op.width);
        self.write_first(op, value)?;
        self.registers.flags = flags;
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn compare(&mut self, op: &Op, compute: impl Fn(u64, u64, Width) -> Computed) -> Result<(), End> {
        let left = self.read(op, op.first, op.width)?;
        let right = self.read(op, op.second, op.width)?;
        self.registers.flags = compute(left, right, op.width).flags;
        Ok(())
    }

    /// The source is read, and a 32-bit destination widened, whether or not the condition holds.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn move_if(&mut self, op: &Op, condition: Condition) -> Result<(), End> {
        let old = self.read(op, op.first, op.width)?;
        let new = self.read(op, op.second, op.width)?;
        self.write_first(op, if self.registers.flags.satisfy(condition) { new } else { old })
    }

    fn divide(&mut self, op: &Op, signedness: Signedness) -> Result<(), End> {
        let divisor = self.read(op, op.first, op.width)?;
        let low = self.registers.get(Slot::RAX);
        let high = if op.width == Width::Byte { low >> 8 } else { self.registers.get(Slot::RDX) };
        let Division { quotient, remainder } =
            flags::divide(high, low, divisor, op.width, signedness).ok_or(unpredictable(Mnemonic::Div))?;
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

    /// The address is computed after the stack pointer has moved.
    fn pop_to_memory(&mut self, op: &Op) -> Result<(), End> {
        let top = self.registers.get(Slot::RSP);
        let value = self.pop_from(Slot::RSP)?;
        self.write_first(op, value).inspect_err(|_| self.registers.set(Slot::RSP, top))
    }

    /// Executes `movs` or `stos` for `count` elements.
    #[inline(never)]
    fn write_string(&mut self, elements: StringElements, width: Width, count: u64) -> Result<(), End> {
        let element_bytes = width.bytes() as u64;
        if count > MAX_STRING_BYTES / element_bytes {
            return Err(End::LargeCopy);
        }
        let bytes = count * element_bytes;
        self.string_work += (bytes / STRING_BYTES_PER_INSTRUCTION) as u32;
        let is_backwards = self.registers.strings_run_backwards;
        let step = if is_backwards { element_bytes.wrapping_neg() } else { element_bytes };
        let source = Address(self.registers.get(Slot::RSI));
        let target = Address(self.registers.get(Slot::RDI));
        let constant = self.registers.get(Slot::RAX);

        // A copy that overlaps its source repeats its own output, so it has to go element by element.
        if is_backwards || elements == StringElements::Copied && target.0.wrapping_sub(source.0) < bytes {
            for offset in (0..count).map(|index| index.wrapping_mul(step)) {
                let value = match elements {
                    StringElements::Copied => self.memory.load(source.plus(offset), width)?,
                    StringElements::Constant => constant,
                };
                self.memory.store(target.plus(offset), width, value)?;
            }
        } else {
            let mut string = constant.to_le_bytes()[..width.bytes()].repeat(count as usize);
            if elements == StringElements::Copied {
                self.memory.read(source, &mut string)?;
            }
            self.memory.write(target, &string)?;
        }
        self.registers.set(Slot::RDI, target.plus(count.wrapping_mul(step)).0);
        if elements == StringElements::Copied {
            self.registers.set(Slot::RSI, source.plus(count.wrapping_mul(step)).0);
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
