//! Tests the interpreter against QEMU: predict a burst, run the real program as far, and compare the path, every
//! register and all the memory that the burst touched. It needs qemu-user and GCC for AArch64, and no ptrace.

mod qemu;

use std::process::Command;

use foldhash::HashMap;

use super::{Interpreter, Registers, after, instruction_name};
use crate::ids::Address;
use crate::lookahead::{Allowance, Branch, End, Memory, Overlay, Source};
use qemu::Qemu;

/// QEMU stops at a breakpoint each time that it passes, so a burst is cut where its position is still fairly new.
const MOST_VISITS: u32 = 40;

#[derive(Clone, Copy, PartialEq)]
enum Signatures {
    /// The processor has no pointer authentication, and all must be equal.
    Absent,
    /// The interpreter does not sign, so the top 16 bits of each word may differ.
    Ignored,
}

#[test]
fn every_instruction_form_agrees_on_edge_values() {
    let predicted = check_program("aarch64/lock_step/forms.c", "-O1 -march=armv8.4-a+fp16", Signatures::Absent, 400);
    assert!(predicted > 100_000, "{predicted}");
}

#[test]
fn library_code_agrees() {
    for options in ["-O2", "-O3 -ffast-math -march=armv8.2-a"] {
        let predicted = check_program("library.c", options, Signatures::Absent, 2000);
        assert!(predicted > 50_000, "{predicted}");
    }
}

#[test]
fn code_with_signed_pointers_and_marked_targets_agrees() {
    for version in ["armv8-a", "armv8.5-a"] {
        let options = format!("-O2 -fno-inline -march={version} -mbranch-protection=standard");
        let predicted = check_program("library.c", &options, Signatures::Ignored, 2000);
        assert!(predicted > 50_000, "{predicted}");
    }
}

#[test]
#[ignore = "checks 10 million instructions of the single-threaded command in LOCK_STEP_COMMAND"]
fn any_command_agrees() {
    let words = std::env::var("LOCK_STEP_COMMAND").unwrap();
    let coverage = compare(&Vec::from_iter(words.split_whitespace()), Signatures::Absent, 160_000, 10_000_000);
    println!("{} instructions agree; not predicted: {:?}", coverage.predicted, coverage.unpredictable);
}

#[derive(Default)]
struct Coverage {
    predicted: u32,
    unpredictable: Vec<String>,
}

/// Returns the number of instructions that agree.
fn check_program(name: &str, options: &str, signatures: Signatures, longest_burst: u32) -> u32 {
    let folder = tempfile::tempdir().unwrap();
    let binary = format!("{}/program", folder.path().display());
    let source = format!("{}/src/arch/{name}", env!("CARGO_MANIFEST_DIR"));
    let mut compiler = Command::new("aarch64-linux-gnu-gcc");
    compiler.args(options.split(' ')).args(["-static", "-DRUNS_AT_ONCE", &source, "-lm", "-o", &binary]);
    assert!(compiler.status().unwrap().success());
    let coverage = compare(&[&binary], signatures, longest_burst, u32::MAX);
    // As it starts, the C library asks which processor this is. A few bursts begin in the middle of a copy with SVE.
    let (in_copies, others): (Vec<_>, Vec<_>) = coverage.unpredictable.into_iter().partition(|name| name == "SVE");
    assert!(others == ["system"] && in_copies.len() < 30, "{others:?}, and {} SVE", in_copies.len());
    coverage.predicted
}

struct Predicted {
    registers: Registers,
    branches: Vec<Branch>,
    /// The address of each instruction, and then the one after the last.
    positions: Vec<Address>,
    end: End,
}

#[derive(Default)]
struct Predictor {
    interpreter: Interpreter,
    overlay: Overlay,
}

impl Predictor {
    fn predict(&mut self, start: &Registers, qemu: &mut Qemu, work: u32) -> Predicted {
        let mut registers = start.clone();
        let mut branches = Vec::new();
        self.overlay.clear();
        let memory = Memory::new(&mut self.overlay, &mut qemu.memory);
        let allowance = Allowance { work, work_per_page: 0, deadline: None };
        let burst = self.interpreter.look_ahead(&mut registers, memory, &mut branches, allowance);
        let mut taken = branches.iter().peekable();
        let next =
            |&at: &Address| Some(taken.next_if(|branch| branch.from == at).map_or(after(at), |branch| branch.to));
        let positions = std::iter::successors(Some(start.pc), next).take(burst.instructions as usize + 1).collect();
        Predicted { registers, branches, positions, end: burst.end }
    }
}

/// Compares until the program ends, or `limit` instructions have been predicted in all.
fn compare(command: &[&str], signatures: Signatures, longest_burst: u32, limit: u32) -> Coverage {
    let mut qemu = Qemu::start(if signatures == Signatures::Absent { "pauth=off" } else { "pauth-impdef=on" }, command);
    let mask = if signatures == Signatures::Absent { u64::MAX } else { u64::MAX >> 16 };
    let mut random = fastrand::Rng::with_seed(1);
    let mut predictor = Predictor::default();
    let mut coverage = Coverage::default();
    let mut real = qemu.registers();
    while coverage.predicted < limit {
        let whole = predictor.predict(&real, &mut qemu, random.u32(1..=longest_burst));
        let (length, visits) = place_to_stop(&whole.positions);
        let is_cut = length + 1 < whole.positions.len();
        let predicted = if is_cut { predictor.predict(&real, &mut qemu, length as u32) } else { whole };
        let place = format!("in {length} instructions from {:?}", real.pc);
        if length > 0 {
            qemu.run_to(predicted.registers.pc, visits, real.pc == predicted.registers.pc);
        }
        real = Registers { thread_pointer: predicted.registers.thread_pointer, ..qemu.registers() };

        assert_same_path(&predicted, &qemu.blocks_run(), &place);
        let masked =
            |registers: &Registers| Registers { general: registers.general.map(|it| it & mask), ..registers.clone() };
        let (ours, theirs) = (masked(&predicted.registers), masked(&real));
        assert!(ours == theirs, "{place}:\n{ours:x?}\n{theirs:x?}");
        for (address, page) in predictor.overlay.pages() {
            let real_page = qemu.memory.read_bytes(address, page.len()).unwrap();
            let words =
                |page: &[u8]| Vec::from_iter(page.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it) & mask));
            assert!(page == real_page || words(page) == words(&real_page), "memory at {address:?} {place}");
        }
        coverage.predicted += length as u32;
        if let End::Unpredictable(kind) = predicted.end {
            coverage.unpredictable.push(instruction_name(kind));
        }
        if predicted.end != End::FullLength {
            assert_ne!(predicted.end, End::Fault, "{place}");
            if !qemu.step() {
                break;
            }
            qemu.blocks_run();
            real = Registers { thread_pointer: real.thread_pointer, ..qemu.registers() };
        }
    }
    coverage
}

/// The greatest number of instructions after which the position has been reached only a few times, and that number.
fn place_to_stop(positions: &[Address]) -> (usize, u32) {
    let mut visits: HashMap<Address, u32> = HashMap::default();
    let mut best = (0, 0);
    for (length, &position) in positions.iter().enumerate().skip(1) {
        let visits = visits.entry(position).or_default();
        *visits += 1;
        if *visits <= MOST_VISITS {
            best = (length, *visits);
        }
    }
    best
}

/// QEMU begins a block at each branch's target, and wherever else it likes. So this keeps each number of its blocks that
/// the path so far can account for.
fn assert_same_path(predicted: &Predicted, blocks: &[Address], place: &str) {
    let mut accounted = vec![0];
    let mut taken = predicted.branches.iter().peekable();
    let mut is_target = true;
    for position in &predicted.positions[..predicted.positions.len() - 1] {
        let earlier = accounted.len();
        for index in 0..earlier {
            if blocks.get(accounted[index]) == Some(position) {
                accounted.push(accounted[index] + 1);
            }
        }
        accounted.drain(..if is_target { earlier } else { 0 });
        accounted.sort_unstable();
        accounted.dedup();
        assert!(!accounted.is_empty(), "no branch led to {position:?} {place}");
        is_target = taken.next_if(|branch| branch.from == *position).is_some();
    }
    assert_eq!(accounted.last(), Some(&blocks.len()), "{place}");
}
