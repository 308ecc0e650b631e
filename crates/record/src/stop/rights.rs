//! Gives a set-user-ID program the rights that `exec` has withheld because its thread was traced.
//!
//! No burst goes on through an `exec` that it foresees, but a thread can make one before its first stop. It then stops
//! before the new program's first instruction, with the path, the arguments and the environment on its stack. So it is
//! made to call `exec` with those once more, untraced.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crate::arch::{Registers, SYSTEM_CALL_INSTRUCTION, begin_call};
use crate::ids::{Address, Task};
use crate::linux::alarm::Alarm;
use crate::linux::procfs;
use crate::linux::ptrace::{Progress, Stop, Tracee};
use crate::linux::system_call::SystemCall;
use crate::lookahead::{MemoryFile, PAGE, Source};

pub const LONGEST_REPAIR: Duration = Duration::from_secs(1);
const WORD: u64 = 8;

/// The kernel withholds nothing if the tracer could trace the new program too.
pub fn are_at_stake() -> bool {
    !procfs::own_status().is_some_and(|own| own.may_trace_any_process)
}

/// Detaches a thread that stands at the end of `exec`.
pub fn restore(task: Task, alarm: &Alarm) {
    let tracee = Tracee::after_exec(task);
    call_exec_again(&tracee, alarm);
    // This fails only if the thread has been killed.
    let _ = tracee.detach(None);
}

fn call_exec_again(tracee: &Tracee, alarm: &Alarm) -> Option<()> {
    let task = tracee.task();
    let from_kernel = |key| procfs::auxiliary_value(task, key).filter(|&value| value != 0);
    from_kernel(libc::AT_SECURE)?;
    let mut memory = MemoryFile(procfs::open_memory(task.tid).ok()?);
    let path = Address(from_kernel(libc::AT_EXECFN)?);
    // There is no program to go back to if the second call fails.
    leads_to_program(task, Path::new(OsStr::from_bytes(&read_string(path, &mut memory)?))).then_some(())?;
    let instruction = find_call_instruction(Address(from_kernel(libc::AT_SYSINFO_EHDR)?), &mut memory)?;

    // The result of the first call would overwrite a register that is set before that is over.
    tracee.resume_until_system_call().ok()?;
    (alarm.limit(LONGEST_REPAIR, || tracee.wait()) == Progress::Stopped(Stop::SystemCall)).then_some(())?;
    // The stack starts with the number of arguments, and then has both lists, each ended by a null pointer.
    let stack = Registers::read(tracee)?.stack_pointer();
    let arguments = stack.plus(WORD);
    let environment = arguments.plus((memory.read_word(stack)? + 1) * WORD);
    let call = SystemCall { number: libc::SYS_execve, arguments: [path.0, arguments.0, environment.0, 0] };
    begin_call(tracee, instruction, &call).ok()
}

fn read_string(start: Address, memory: &mut MemoryFile) -> Option<Vec<u8>> {
    let bytes = (0..libc::PATH_MAX as u64).map(|offset| Some(memory.read_bytes(start.plus(offset), 1)?[0]));
    bytes.take_while(|&byte| byte != Some(0)).collect()
}

fn leads_to_program(task: Task, path: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let process = Path::new("/proc").join(task.pid.0.to_string());
    let as_seen_by_thread = match path.strip_prefix("/") {
        Ok(below_root) => process.join("root").join(below_root),
        Err(_) => process.join("cwd").join(path),
    };
    identity(&as_seen_by_thread).is_some_and(|file| Some(file) == identity(&process.join("exe")))
}

/// The vDSO has one, for when it cannot answer by itself.
fn find_call_instruction(vdso: Address, memory: &mut MemoryFile) -> Option<Address> {
    const MOST_PAGES: u64 = 2;
    (0..MOST_PAGES).map(|page| vdso.plus(page * PAGE as u64)).find_map(|page| {
        let bytes = memory.read_bytes(page, PAGE)?;
        let index = bytes.windows(SYSTEM_CALL_INSTRUCTION.len()).position(|it| it == SYSTEM_CALL_INSTRUCTION)?;
        Some(page.plus(index as u64))
    })
}
