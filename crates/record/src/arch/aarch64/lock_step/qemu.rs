//! Runs a program under qemu-user, and steers it by GDB's remote protocol.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use crate::arch::aarch64::Registers;
use crate::arch::aarch64::flags::Flags;
use crate::ids::{Address, Tid};
use crate::linux::procfs;
use crate::lookahead::MemoryFile;

/// The length of the emulated processor's SVE vectors.
const SCALABLE_BYTES: u64 = 32;
/// The numbers that QEMU's description of the processor gives.
const FIRST_VECTOR: usize = 34;
const FLOAT_STATUS: usize = 66;
const FLOAT_CONTROL: usize = 67;

pub struct Qemu {
    process: Child,
    connection: BufReader<UnixStream>,
    /// QEMU writes a line here for each block that it begins.
    log: BufReader<File>,
    /// The program has the same addresses in QEMU's memory as in its own.
    pub memory: MemoryFile,
    _folder: tempfile::TempDir,
}

impl Qemu {
    /// The program stands before its first instruction.
    pub fn start(features: &str, command: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [socket, log] = ["socket", "log"].map(|name| folder.path().join(name));
        let root = std::env::var("LOCK_STEP_ROOT").unwrap_or("/usr/aarch64-linux-gnu".into());
        let mut qemu = Command::new("qemu-aarch64");
        qemu.args(["-cpu", &format!("max,sve-max-vq={},sme=off,{features}", SCALABLE_BYTES / 16), "-L", &root]);
        qemu.args(["-d", "exec,nochain", "-D"]).arg(&log).arg("-g").arg(&socket).args(command);
        let mut process = qemu.stdout(Stdio::null()).spawn().unwrap();
        let connection = loop {
            match UnixStream::connect(&socket) {
                Ok(connection) => break BufReader::new(connection),
                Err(error) => assert!(process.try_wait().unwrap().is_none(), "{error}"),
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        };
        let memory = MemoryFile(procfs::open_memory(Tid(process.id() as i32)).unwrap());
        let mut qemu =
            Self { process, connection, log: BufReader::new(File::open(log).unwrap()), memory, _folder: folder };
        // QEMU shows the vector registers only to those who have asked for the description.
        qemu.ask("qXfer:features:read:target.xml:0,400");
        qemu
    }

    fn ask(&mut self, request: &str) -> String {
        let checksum = request.bytes().fold(0, u8::wrapping_add);
        self.connection.get_mut().write_all(format!("+${request}#{checksum:02x}").as_bytes()).unwrap();
        let mut answer = Vec::new();
        self.connection.skip_until(b'$').unwrap();
        self.connection.read_until(b'#', &mut answer).unwrap();
        self.connection.read_exact(&mut [0; 2]).unwrap();
        answer.pop();
        String::from_utf8(answer).unwrap()
    }

    /// Runs one instruction. Returns false if the program ended instead.
    pub fn step(&mut self) -> bool {
        self.ask("s").starts_with("T05")
    }

    /// Runs until the program has come to `address` so many times.
    pub fn run_to(&mut self, address: Address, visits: u32, mut is_there: bool) {
        self.ask(&format!("Z0,{:x},4", address.0));
        for _ in 0..visits {
            // A step passes over a breakpoint, and cannot come back to it at once.
            assert!(!is_there || self.step());
            assert!(self.ask("c").starts_with("T05"), "the program did not come to {address:?}");
            is_there = true;
        }
        self.ask(&format!("z0,{:x},4", address.0));
    }

    /// The thread pointer is not among them.
    pub fn registers(&mut self) -> Registers {
        let all = self.ask("g");
        let general = |index: usize| little_endian(&all[16 * index..(16 * index + 16).min(all.len())]) as u64;
        let mut other = |number: usize| {
            let mut digits = self.ask(&format!("p{number:x}"));
            digits.truncate(32);
            little_endian(&digits)
        };
        Registers {
            general: std::array::from_fn(general),
            pc: Address(general(32)),
            flags: Flags::from_status(general(33)),
            vectors: std::array::from_fn(|index| other(FIRST_VECTOR + index)),
            float_status: other(FLOAT_STATUS) as u64,
            float_control: other(FLOAT_CONTROL) as u64,
            scalable_bytes: Some(SCALABLE_BYTES),
            ..Registers::default()
        }
    }

    /// The starts of the blocks that were run since the last call. Each line has one as its second field.
    pub fn blocks_run(&mut self) -> Vec<Address> {
        let start = |line: String| Address(u64::from_str_radix(line.split('/').nth(1).unwrap(), 16).unwrap());
        (&mut self.log).lines().map(Result::unwrap).filter(|line| line.starts_with("Trace")).map(start).collect()
    }
}

fn little_endian(hexadecimal: &str) -> u128 {
    u128::from_str_radix(hexadecimal, 16).unwrap().swap_bytes() >> (128 - 4 * hexadecimal.len())
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
