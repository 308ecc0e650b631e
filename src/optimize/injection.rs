//! Gets flags into a build without any change to its files.
//!
//! Each stage has a script, `STAGE COMMAND…`, that sets the flags and runs the command under `tools/inject`. The one that a
//! release pipeline keeps is the one that built the output, so its flags are exact by construction.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::flags::{Flag, Flags, List};
use super::folder::Folder;
use super::shell::{command_line, quoted};
use super::toolchain::Toolchain;
use crate::base::{InFile, Result};
use crate::files::write_output;

const GCC_TOOL: &str = include_str!("tools/gcc-tool");

/// The files in the folder `tools`.
const TOOLS: [(&str, &str); 7] = [
    ("inject", include_str!("tools/inject")),
    ("gcc/cc1", GCC_TOOL),
    ("gcc/cc1plus", GCC_TOOL),
    ("gcc/lto1", GCC_TOOL),
    ("gcc/collect2", GCC_TOOL),
    ("rustc-wrapper", include_str!("tools/rustc-wrapper")),
    ("path/rustc", include_str!("tools/rustc")),
];

pub(super) fn write_tools(folder: &Folder) -> Result<()> {
    TOOLS.into_iter().try_for_each(|(name, text)| write_script(&folder.file(Folder::TOOLS).join(name), text))
}

pub(super) fn write_script(path: &Path, text: &str) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).in_file(path)?;
    write_output(path, text.as_bytes())?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).in_file(path)
}

/// The text of a script that runs its arguments with these flags. `to_folder` leads from the script's own folder to
/// ours, so that both can be moved.
pub(super) fn script(flags: &Flags, to_folder: &str) -> String {
    // Without this, clang would warn of the linker's flags whenever it only compiles.
    let (edits, quiet) = if flags.needs_lld { ("+-fuse-ld=lld", "-Qunused-arguments\n") } else { ("", "") };
    format!(
        "#!/bin/sh\n\
         # Runs the build command that is given as its arguments, with these flags added.\n\
         here=$(CDPATH='' cd \"$(dirname \"$0\"){to_folder}\" && pwd) || exit\n\
         temporary=$(mktemp -d /tmp/profgen-XXXXXX) || exit\n\
         PROFGEN_CLANG_FLAGS=\"{quiet}{}\"\n\
         PROFGEN_CLANG_EDITS={edits}\n\
         PROFGEN_GCC_FLAGS=\"{}\"\n\
         PROFGEN_GCC_LINK_FLAGS=\"{}\"\n\
         PROFGEN_RUSTC_FLAGS=\"{}\"\n\
         PROFGEN_KEEP_SYMBOLS={}\n\
         . \"$here/tools/inject\"\n",
        lines(&flags.clang),
        lines(&flags.gcc),
        lines(&flags.gcc_link),
        lines(&flags.rustc),
        if flags.keeps_symbols { "yes" } else { "" },
    )
}

/// The flags are our own, and hold nothing that a shell would expand.
fn lines(list: &List) -> String {
    let line = |Flag { text, file }: &Flag| match file {
        // rustc splits the options for LLVM at white space, so this goes by way of a link.
        Some(file) if text.starts_with("-Cllvm-args") => format!("{text}$temporary/here/{file}"),
        Some(file) => format!("{text}$here/{file}"),
        None => text.clone(),
    };
    list.0.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The same flags for people, to put into a build's own files.
pub(super) fn listing(flags: &Flags, toolchain: &Toolchain, folder: &Folder) -> String {
    let words = |list: &List| -> Vec<String> {
        let word = |flag: &Flag| {
            format!("{}{}", flag.text, flag.file.map(|file| folder.file(file)).unwrap_or_default().display())
        };
        list.0.iter().map(word).collect()
    };
    let linker_flags: Vec<String> = words(&flags.gcc_link).iter().map(|flag| format!("-Wl,{flag}")).collect();
    let mut text = String::new();
    if toolchain.clang.is_some() {
        let linker = flags.needs_lld.then(|| "-fuse-ld=lld".to_owned());
        text += &format!(
            "clang, to compile and to link: {}\n",
            command_line(words(&flags.clang).into_iter().chain(linker))
        );
    }
    if toolchain.gcc.is_some() {
        let all = words(&flags.gcc).into_iter().chain(linker_flags.iter().cloned());
        text += &format!("GCC, to compile and to link: {}\n", command_line(all));
    }
    if toolchain.rustc.is_some() {
        let own = ["-Cdebuginfo=1"].into_iter().chain(flags.keeps_symbols.then_some("-Cstrip=none")).map(str::to_owned);
        let all = own.chain(words(&flags.rustc)).chain(linker_flags.iter().map(|flag| format!("-Clink-arg={flag}")));
        text += &format!("rustc, with RUSTC_BOOTSTRAP=1: {}\n", command_line(all));
    }
    text
}

/// The lines of a script that have BOLT rewrite a file in place, from the directory in which the optimization ran.
pub(super) fn bolt_lines(bolt: &str, options: &[&str], file: &Path, profile: &str) -> String {
    let [file, rewritten] = [file.to_owned(), file.with_added_extension("bolt")].map(quoted);
    format!(
        "{bolt} {file} -o {rewritten} -data \"$here\"/{} {} &&\n  mv {rewritten} {file} || exit\n",
        quoted(profile),
        options.join(" ")
    )
}
