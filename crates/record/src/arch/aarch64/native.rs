//! Lets this processor do the computations with vectors and floating point, of which there are over a thousand.
//!
//! No instruction of that group touches memory or branches. Each gets a *routine* of itself and a `ret`, which is called
//! with copies of the vector registers and the flags. The few that use an integer register are changed to use x0.

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use foldhash::HashMap;

use super::INSTRUCTION_BYTES;
use super::flags::Flags;
use super::registers::Registers;
use super::unmodelled::Unmodelled;
use super::word::Word;
use crate::arch::code_space::CodeSpace;
use crate::lookahead::{End, Width};

const RETURN: u32 = 0xd65f_03c0;
/// The bits of the control register that choose how to round and what to do with tiny numbers. None enables a trap.
const HARMLESS_CONTROLS: u64 = 0x07c8_0007;

#[derive(Clone, Copy, PartialEq)]
enum IntegerOperand {
    None,
    Source,
    Destination,
}

impl IntegerOperand {
    /// Returns `None` for an unknown instruction among those that can have such an operand.
    fn of(word: Word) -> Option<Self> {
        let is_copy = word.0 & 0xbfe0_8400 == 0x0e00_0400;
        let is_conversion = word.0 & 0x5f00_0000 == 0x1e00_0000 && (!word.has(21) || word.bits(15, 10) == 0);
        if is_copy {
            return match word.bits(14, 11) {
                0 => Some(Self::None),
                1 | 3 => Some(Self::Source),
                5 | 7 => Some(Self::Destination),
                _ => None,
            };
        }
        if !is_conversion {
            return Some(Self::None);
        }
        match (word.bits(20, 19), word.bits(18, 16)) {
            (0, 2 | 3) | (0 | 1, 7) => Some(Self::Source),
            (_, 0 | 1) | (0, 4 | 5) | (0 | 1 | 3, 6) => Some(Self::Destination),
            _ => None,
        }
    }

    fn redirect_to_x0(self, word: Word) -> Word {
        match self {
            Self::None => word,
            Self::Source => Word(word.0 & !(31 << 5)),
            Self::Destination => Word(word.0 & !31),
        }
    }
}

#[derive(Clone, Copy)]
struct Routine {
    address: u64,
}

/// Every routine made so far.
pub struct Routines {
    /// This is `None` where a security policy forbids executable memory. Bursts are then shorter.
    space: Option<CodeSpace>,
    known: HashMap<Word, Option<Routine>>,
}

impl Default for Routines {
    fn default() -> Self {
        Self { space: CodeSpace::new().ok(), known: HashMap::default() }
    }
}

impl Routines {
    pub fn run(&mut self, word: Word, registers: &mut Registers) -> Result<(), End> {
        let operand = IntegerOperand::of(word).ok_or(Unmodelled::Vector)?;
        let redirected = operand.redirect_to_x0(word);
        let routine = self.known.get(&redirected).copied().unwrap_or_else(|| self.add(redirected));
        let source = registers.get(word.rn());
        // SAFETY: the routine is in our space, and this processor has run it before.
        let result = unsafe { routine.ok_or(Unmodelled::Vector)?.call(registers, source) };
        if operand == IntegerOperand::Destination {
            registers.set(word.rd(), Width::Qword, result);
        }
        Ok(())
    }

    #[cold]
    fn add(&mut self, word: Word) -> Option<Routine> {
        if self.space.as_ref()?.is_nearly_full() {
            *self = Self::default();
        }
        let start = self.space.as_mut()?.append([word.0, RETURN].map(u32::to_le_bytes).as_flattened())?;
        // SAFETY: these instructions only make new code visible to the processors. The routine lies in one cache line.
        unsafe { asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", "dsb ish", "isb", in(reg) start, options(nostack)) };
        let routine = Some(Routine { address: start.expose_provenance() as u64 }).filter(|routine| routine.is_legal());
        self.known.insert(word, routine);
        routine
    }
}

/// The address of the routine that is being tried, and whether the processor has refused it.
static ON_TRIAL: AtomicU64 = AtomicU64::new(0);
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

extern "C" fn skip_refused_routine(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives a handler with `SA_SIGINFO` the context that it will return to.
    let pc = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.pc };
    // Any other illegal instruction is tried again, until its own handler is back.
    if *pc == ON_TRIAL.load(SeqCst) {
        WAS_REFUSED.store(true, SeqCst);
        *pc += INSTRUCTION_BYTES;
    }
}

impl Routine {
    /// Runs it once, with `SIGILL` caught. A program can hold instructions that its processor lacks, to probe for them.
    fn is_legal(self) -> bool {
        static TRIAL: Mutex<()> = Mutex::new(());
        let _only_trial = TRIAL.lock();
        ON_TRIAL.store(self.address, SeqCst);
        // SAFETY: all zeroes is a valid action and an empty set, and every pointer is to a live value. The routine is in
        // our space, and the handler passes over it if it is illegal.
        unsafe {
            let [mut action, mut old_action]: [libc::sigaction; 2] = std::mem::zeroed();
            let [mut illegal, mut old_mask]: [libc::sigset_t; 2] = std::mem::zeroed();
            action.sa_sigaction = skip_refused_routine as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaddset(&mut illegal, libc::SIGILL);
            libc::sigaction(libc::SIGILL, &action, &mut old_action);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &illegal, &mut old_mask);
            self.call(&mut Registers::default(), 0);
            libc::pthread_sigmask(libc::SIG_SETMASK, &old_mask, std::ptr::null_mut());
            libc::sigaction(libc::SIGILL, &old_action, std::ptr::null_mut());
        }
        !WAS_REFUSED.swap(false, SeqCst)
    }

    /// Returns what x0 holds afterwards.
    ///
    /// # Safety
    ///
    /// The routine's space must be mapped, and its instruction must be legal or its `SIGILL` be handled.
    unsafe fn call(self, registers: &mut Registers, mut x0: u64) -> u64 {
        let mut status = registers.flags.to_status();
        // SAFETY: the routine changes only x0, the vectors, the flags and the floating-point status. It cannot trap with
        // these controls, and our own are put back. The only memory that is touched is that of `vectors`.
        unsafe {
            asm!(
                "mov x9, x4",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "ldr q\\n, [x9], #16",
                ".endr",
                "mrs x10, fpcr",
                "msr fpcr, x2",
                "msr fpsr, x3",
                "msr nzcv, x1",
                "blr x5",
                "mrs x1, nzcv",
                "mrs x3, fpsr",
                "msr fpcr, x10",
                ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
                "str q\\n, [x4], #16",
                ".endr",
                inout("x0") x0,
                inout("x1") status,
                in("x2") registers.float_control & HARMLESS_CONTROLS,
                inout("x3") registers.float_status,
                in("x4") registers.vectors.as_mut_ptr(),
                in("x5") self.address,
                clobber_abi("C"),
                options(nostack),
            );
        }
        registers.flags = Flags::from_status(status);
        x0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An instruction that is wrongly let through ends this test with a signal, or spoils its own arithmetic.
    #[test]
    fn random_instructions_leave_the_recorder_intact() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut routines = Routines::default();
        let mut registers = Registers::default();
        let mut legal = 0;
        for round in 0..20_000 {
            // Conversions to integers would be rare without the mask.
            let word = Word(random.u32(..) & if round % 4 == 0 { !0x4100_fc00 } else { !0 } | 0b111 << 25);
            registers.general.fill_with(|| random.u64(..));
            registers.float_control = random.u64(..);
            legal += u32::from(routines.run(word, &mut registers).is_ok());
            assert_eq!(std::hint::black_box(1.0) / std::hint::black_box(10.0), 0.1);
        }
        assert!((1000..19_000).contains(&legal), "{legal}");
    }
}
