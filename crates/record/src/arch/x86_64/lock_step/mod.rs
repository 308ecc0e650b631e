//! Tests the interpreter against the processor: predict a burst, single-step the real program as far, and compare
//! the path, every register and all the memory that the burst touched.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Register};

use super::flags::Flags;
use super::{Interpreter, Registers};
use crate::ids::{Address, Pid, Task};
use crate::linux::procfs::{self, State};
use crate::linux::ptrace::{Progress, Tracee};
use crate::lookahead::{Allowance, End, Memory, Overlay, Source};

#[test]
fn every_instruction_form_agrees_on_edge_values() {
    let coverage = check_program("x86_64/lock_step/forms.c", &["-O1", "-mno-red-zone"], 8);
    assert!(coverage.predicted > 100_000, "{}", coverage.predicted);
    assert_eq!(coverage.unpredictable, [""; 0]);
}

#[test]
fn library_code_agrees() {
    let coverage = check_program("library.c", &["-O2"], 2000);
    assert!(coverage.predicted > 50_000, "{}", coverage.predicted);
    assert_eq!(coverage.unpredictable, [""; 0]);
}

#[test]
fn code_vectorized_for_this_processor_agrees() {
    let coverage = check_program("library.c", &["-O3", "-march=native", "-ffast-math"], 300);
    assert!(coverage.predicted > 50_000 && coverage.unpredictable.len() < 500, "{:?}", coverage.unpredictable);
}

#[test]
fn gathers_and_scatters_agree() {
    let coverage = check_program("x86_64/lock_step/gathers.c", &["-O1"], 50);
    assert!(coverage.predicted > 1000, "{}", coverage.predicted);
    assert_eq!(coverage.unpredictable, [""; 0]);
}

#[test]
#[ignore = "checks 5 million instructions of the single-threaded command in LOCK_STEP_COMMAND"]
fn any_command_agrees() {
    let words = std::env::var("LOCK_STEP_COMMAND").unwrap();
    let mut words = words.split_whitespace();
    let program = Program::start(Command::new(words.next().unwrap()).args(words));
    let mut coverage = Coverage::default();
    for stretch in 0..100 {
        std::thread::sleep(std::time::Duration::from_millis(10));
        let thread = program.stop();
        compare(&thread, 2000, 50_000 * (stretch + 1), &mut coverage);
        thread.tracee.detach(None).unwrap();
    }
    println!("{} instructions agree; not predicted: {:?}", coverage.predicted, coverage.unpredictable);
}

#[derive(Default)]
struct Coverage {
    predicted: u32,
    unpredictable: Vec<String>,
}

/// The program stops itself where the comparison is to begin.
fn check_program(name: &str, options: &[&str], longest_burst: u32) -> Coverage {
    let directory = tempfile::tempdir().unwrap();
    let binary = directory.path().join("program");
    let source = format!("{}/src/arch/{name}", env!("CARGO_MANIFEST_DIR"));
    let built = Command::new("cc").args(options).arg(source).args(["-lm", "-Wl,-z,now", "-o"]).arg(&binary).status();
    assert!(built.unwrap().success());

    let program = Program::start(&mut Command::new(binary));
    while procfs::stat(program.task()).unwrap().state != State::Suspended {
        std::thread::yield_now();
    }
    let mut coverage = Coverage::default();
    compare(&program.stop(), longest_burst, u32::MAX, &mut coverage);
    coverage
}

struct Program(Child);

impl Program {
    fn start(command: &mut Command) -> Self {
        // The kernel writes to a registered rseq area whenever the thread changes processor.
        command.env("GLIBC_TUNABLES", "glibc.pthread.rseq=0").env("LD_BIND_NOW", "1").stdout(Stdio::null());
        Self(command.spawn().unwrap())
    }

    fn task(&self) -> Task {
        Task::main_thread(Pid(self.0.id() as i32))
    }

    fn stop(&self) -> Stopped {
        let tracee = Tracee::seize(self.task(), false).unwrap();
        tracee.interrupt().unwrap();
        assert!(matches!(tracee.wait(), Progress::Stopped(_)), "the program ended too soon");
        Stopped { tracee, memory: procfs::open_memory(self.task().tid).unwrap() }
    }
}

struct Stopped {
    tracee: Tracee,
    memory: File,
}

impl Stopped {
    /// Returns false if the process ended instead.
    fn step(&self) -> bool {
        self.tracee.resume_for_one_step().unwrap();
        matches!(self.tracee.wait(), Progress::Stopped(_))
    }
}

impl Source for &Stopped {
    fn read(&mut self, address: Address, buffer: &mut [u8]) -> bool {
        self.memory.read_exact_at(buffer, address.0).is_ok()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.kill();
    }
}

/// Compares until the program ends, or `limit` instructions have been predicted in all.
fn compare(mut thread: &Stopped, longest_burst: u32, limit: u32, coverage: &mut Coverage) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut interpreter = Interpreter::default();
    let mut overlay = Overlay::default();
    while coverage.predicted < limit {
        let mut predicted = registers(thread);
        let start = predicted.rip;
        let mut branches = Vec::new();
        let allowance = Allowance { work: random.u32(1..=longest_burst), work_per_page: 0, deadline: None };
        overlay.clear();
        let burst =
            interpreter.look_ahead(&mut predicted, Memory::new(&mut overlay, &mut thread), &mut branches, allowance);
        let Stepped { path, undefined } = single_step(thread, burst.instructions);
        let place =
            format!("in {} instructions from {start:?} ({:?})", burst.instructions, fetch(thread, start).code());

        assert_eq!(branches.iter().map(|branch| (branch.from, branch.to)).collect::<Vec<_>>(), path, "{place}");
        assert_same_registers(&predicted, &registers(thread), undefined, &place);
        // A string instruction that ends a burst may have stored some of its elements.
        for (address, page) in overlay.pages().filter(|_| burst.end != End::Fault) {
            let mut real = vec![0; page.len()];
            assert!(thread.read(address, &mut real) && real == page, "memory at {address:?} {place}");
        }
        coverage.predicted += burst.instructions;
        if let End::Unpredictable(kind) = burst.end {
            coverage.unpredictable.push(super::instruction_name(kind));
        }
        if burst.end != End::FullLength && !thread.step() {
            return;
        }
    }
}

fn registers(thread: &Stopped) -> Registers {
    // A guess at the time could not be compared.
    let mut registers = Registers::read(&thread.tracee).unwrap();
    registers.time_stamp = None;
    registers
}

fn instruction_pointer(thread: &Stopped) -> Address {
    registers(thread).rip
}

fn fetch(mut thread: &Stopped, address: Address) -> Instruction {
    let mut bytes = [0; 15];
    // At the end of a mapping this fills what it can.
    thread.read(address, &mut bytes);
    Decoder::with_ip(64, &bytes, address.0, DecoderOptions::NONE).decode()
}

struct Stepped {
    /// The source and the target of each taken branch.
    path: Vec<(Address, Address)>,
    /// The flags that the manuals leave undefined at the end.
    undefined: Flags,
}

fn single_step(thread: &Stopped, count: u32) -> Stepped {
    let mut path = Vec::new();
    let mut undefined = 0;
    let mut rip = instruction_pointer(thread);
    for _ in 0..count {
        let from = rip;
        let instruction = fetch(thread, rip);
        while rip == from {
            assert!(thread.step());
            rip = instruction_pointer(thread);
        }
        let is_conditional = matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch);
        if !is_conditional || rip.0 != instruction.next_ip() {
            path.push((from, rip));
        }
        let may_shift_by_zero = (0..instruction.op_count()).any(|index| instruction.op_register(index) == Register::CL);
        let replaced = if may_shift_by_zero { 0 } else { instruction.rflags_modified() };
        undefined = undefined & !replaced | instruction.rflags_undefined();
    }
    Stepped { path, undefined: Flags::from_iced(undefined) }
}

fn assert_same_registers(predicted: &Registers, real: &Registers, undefined: Flags, place: &str) {
    assert_eq!(predicted.rip, real.rip, "{place}");
    assert_eq!(predicted.general, real.general, "{place}");
    assert_eq!(predicted.flags.merge(real.flags, undefined), real.flags, "{place}");
    assert_eq!(predicted.strings_run_backwards, real.strings_run_backwards, "{place}");
    assert_eq!(
        (predicted.vectors, predicted.masks, predicted.mxcsr),
        (real.vectors, real.masks, real.mxcsr),
        "{place}"
    );
    // The control, status and tag words, then the ten bytes of each stack register.
    let x87 = |image: [u8; 512]| (image[..5].to_vec(), image[32..160].chunks(16).map(|st| st[..10].to_vec()).collect());
    let (predicted, real): ((_, Vec<_>), _) = (x87(predicted.x87), x87(real.x87));
    assert_eq!(predicted, real, "{place}");
}
