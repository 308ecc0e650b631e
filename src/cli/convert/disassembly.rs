//! `--show-disassembly-only`.

use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::syntax::Given;
use crate::base::{Error, InFile, Printable, Result};
use crate::binary::{ListingOptions, X86Syntax, write_listing};
use crate::cli::Terminal;
use crate::convert::{Settings, load_binary, with_threads};

pub(super) fn show(settings: &Settings, given: &Given, terminal: &Terminal) -> Result<()> {
    let [path] = &settings.binaries[..] else {
        return Err(Error::new("--show-disassembly-only needs exactly one --binary"));
    };
    let options = options(given);
    let mut diagnostics = settings.new_diagnostics();
    let mut reader_has_left = false;
    let mut print = |text: &str| {
        let written = std::io::stdout().write_all(text.as_bytes());
        reader_has_left = written.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe);
        written.in_file(Path::new("standard output"))
    };
    let result = with_threads(settings.threads, || {
        let binary = load_binary(path, settings, &mut diagnostics)?;
        print(&Printable(&String::from_utf8_lossy(&diagnostics.listing)).to_string())?;
        write_listing(&binary, &options, &mut diagnostics, &mut print)
    });
    terminal.warn_of_all(&diagnostics);
    // A listing is often read with `head` or `less`, and leaving those early is no failure.
    if reader_has_left { Ok(()) } else { result }
}

fn options(given: &Given) -> ListingOptions {
    let names = given.texts("disassemble-functions").flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    ListingOptions {
        only: names.map(<[u8]>::to_vec).collect(),
        source_locations: given.flag("show-source-locations"),
        probes: given.flag("show-pseudo-probe"),
        canonical_names: given.flag("show-canonical-fname"),
        syntax: if given.choice("x86-asm-syntax") == Some("intel") { X86Syntax::Intel } else { X86Syntax::Att },
    }
}
