//! `cargo profgen`: hands over to the `profgen` that was installed beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = std::env::current_exe().map(|path| path.with_file_name("profgen"));
    let profgen = beside.ok().filter(|path| path.is_file()).unwrap_or("profgen".into());
    // cargo repeats the subcommand's name as the first argument.
    let mut arguments = std::env::args_os().skip(1).peekable();
    arguments.next_if(|first| first == "profgen");
    let error = Command::new(&profgen).arg("cargo").args(arguments).exec();
    eprintln!(
        "cargo-profgen: error: cannot start {}: {error}; install it again with `cargo install`",
        profgen.display()
    );
    ExitCode::FAILURE
}
