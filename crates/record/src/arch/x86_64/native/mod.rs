//! Lets this processor compute what the interpreter does not model: shifts, products, vectors and floating point.
//!
//! Each such instruction gets a *routine* that loads the registers it uses from [`Registers`], runs it with its memory
//! operand redirected to [`Registers::operand`], and stores them back. That covers thousands of instructions, exactly.
//! No byte of the recorded program is executed: an instruction must pass [`admission`] and is then encoded afresh.

mod admission;
mod assemble;

use foldhash::HashMap;
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess};

use super::flags::Flags;
use super::registers::{Registers, X87_EXCEPTION_MASKS};
use crate::arch::code_space::CodeSpace;
use assemble::Redirected;

/// Returns RFLAGS as the instruction left them.
type Entry = unsafe extern "sysv64" fn(&mut Registers) -> u64;

#[derive(Clone, Copy, Debug)]
pub struct RoutineId(u32);

pub struct Routine {
    entry: Entry,
    modified_flags: Flags,
    operand_size: u8,
    writes_operand: bool,
    loads_x87_control: bool,
}

impl Routine {
    pub fn operand_size(&self) -> usize {
        self.operand_size.into()
    }

    pub fn writes_operand(&self) -> bool {
        self.writes_operand
    }

    #[inline]
    pub fn run(&self, registers: &mut Registers) {
        if self.loads_x87_control {
            registers.operand[0] |= X87_EXCEPTION_MASKS;
        }
        // SAFETY: the code lives as long as the `Routines` that `self` is borrowed from. `assemble` made it follow the
        // calling convention and touch no memory but `registers` and its own stack frame. The instruction within
        // was admitted, so this processor has it and it cannot trap while exceptions are masked, as they are.
        let rflags = unsafe { (self.entry)(registers) };
        registers.flags = registers.flags.merge(Flags::from_rflags(rflags), self.modified_flags);
    }
}

/// Every routine made so far.
pub struct Routines {
    /// This is `None` where a security policy forbids executable memory. Bursts are then shorter.
    space: Option<CodeSpace>,
    routines: Vec<Routine>,
    /// The key is the redirected instruction, so that all addresses share one routine.
    known: HashMap<Instruction, Option<RoutineId>>,
    info: InstructionInfoFactory,
}

impl Default for Routines {
    fn default() -> Self {
        let space = CodeSpace::new().ok();
        Self { space, routines: Vec::new(), known: HashMap::default(), info: InstructionInfoFactory::new() }
    }
}

impl Routines {
    pub fn is_full(&self) -> bool {
        self.space.as_ref().is_some_and(CodeSpace::is_nearly_full)
    }

    #[inline]
    pub fn get(&self, id: RoutineId) -> &Routine {
        &self.routines[id.0 as usize]
    }

    /// The routine for an instruction, unless it cannot safely have one.
    pub fn compile(&mut self, instruction: &Instruction) -> Option<RoutineId> {
        let Redirected { instruction: redirected, base } = assemble::redirect(instruction)?;
        if let Some(&known) = self.known.get(&redirected) {
            return known;
        }
        let id = self.build(&redirected, base).map(|routine| {
            self.routines.push(routine);
            RoutineId(self.routines.len() as u32 - 1)
        });
        self.known.insert(redirected, id);
        id
    }

    fn build(&mut self, instruction: &Instruction, base: iced_x86::Register) -> Option<Routine> {
        let info = self.info.info(instruction);
        let unit = admission::admit(instruction, info, base)?;
        let code = assemble::routine(instruction, info, base, unit).ok()?;
        let start = self.space.as_mut()?.append(&code)?;
        let operand = info.used_memory().first();
        Some(Routine {
            // SAFETY: `start` is the first byte of a whole function with this signature, in executable memory.
            entry: unsafe { std::mem::transmute::<*const u8, Entry>(start) },
            modified_flags: Flags::from_iced(instruction.rflags_modified()),
            operand_size: operand.map_or(0, |operand| operand.memory_size().size() as u8),
            writes_operand: operand.is_some_and(|operand| is_write(operand.access())),
            loads_x87_control: instruction.mnemonic() == Mnemonic::Fldcw,
        })
    }
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;
    use crate::arch::x86_64::registers::GeneralRegisters;

    fn decode(bytes: &[u8]) -> Instruction {
        Decoder::new(64, bytes, DecoderOptions::NONE).decode()
    }

    #[test]
    fn what_could_trap_or_escape_is_refused() {
        let dangerous: [(&str, &[u8]); 10] = [
            ("syscall", &[0x0f, 0x05]),
            ("div ah", &[0xf6, 0xf4]),
            ("bts [rax], rcx", &[0x48, 0x0f, 0xab, 0x08]),
            ("mov ds, eax", &[0x8e, 0xd8]),
            ("shl rsp, 1", &[0x48, 0xd1, 0xe4]),
            ("std", &[0xfd]),
            ("ldmxcsr [rax]", &[0x0f, 0xae, 0x10]),
            ("maskmovdqu xmm0, xmm1", &[0x66, 0x0f, 0xf7, 0xc1]),
            ("mov al, [0]", &[0xa0, 0, 0, 0, 0, 0, 0, 0, 0]),
            ("vpgatherdd xmm0, [rax + xmm1], xmm2", &[0xc4, 0xe2, 0x69, 0x90, 0x04, 0x08]),
        ];
        let mut routines = Routines::default();
        for (text, bytes) in dangerous {
            assert!(!decode(bytes).is_invalid() && routines.compile(&decode(bytes)).is_none(), "{text}");
        }
    }

    /// A mistake in admission or assembly ends this test with a signal, or spoils its own arithmetic.
    #[test]
    fn random_instructions_leave_the_recorder_intact() {
        #[rustfmt::skip]
        let prefixes: [&[u8]; 12] = [
            &[], &[0x48], &[0x67], &[0xf0], &[0x0f], &[0x66, 0x0f], &[0xf3, 0x0f], &[0xf2, 0x4d, 0x0f],
            &[0x66, 0x0f, 0x38], &[0x66, 0x0f, 0x3a], &[0xc4, 0xe2], &[0x62, 0xf1],
        ];
        let mut random = fastrand::Rng::with_seed(2);
        let mut routines = Routines::default();
        let mut registers = Registers::new(&GeneralRegisters::ZEROES, &[]);
        let mut admitted = 0;
        for _ in 0..400_000 {
            let mut bytes = random.choice(prefixes).unwrap().to_vec();
            bytes.resize_with(15, || random.u8(..));
            let Some(id) = routines.compile(&decode(&bytes)) else { continue };
            registers.general.fill_with(|| random.u64(..));
            random.fill(&mut registers.operand);
            routines.get(id).run(&mut registers);
            assert_eq!(std::hint::black_box(1.0) / std::hint::black_box(10.0), 0.1);
            admitted += 1;
        }
        assert!(admitted > 50_000, "{admitted}");
    }
}
