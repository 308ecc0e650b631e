//! rustc.

use std::path::Path;
use std::process::Command;

use super::llvm::{self, Profdata};
use super::{Compiler, CountsTool, FOLDER, Family, Flags, RAW_COUNTS, Rules, SampleFile, major_version};
use crate::optimize::folder::Folder;
use crate::optimize::method::{Entry, Guidance, Layout, Method, Opener, Topping, Tuning};
use crate::optimize::process::{Runner, on_path};

pub(super) struct Rustc;

/// The rustc that a build in this directory gets.
pub(super) fn on_the_path(runner: &Runner) -> Compiler {
    let program = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    let ask =
        |words: &[&str]| runner.ask(Command::new(&program).args(words).env("RUSTC_BOOTSTRAP", "1")).unwrap_or_default();
    let description = [ask(&["-vV"]), ask(&["-C", "help"]), ask(&["-Z", "help"])].concat();
    Compiler::described(Family::Rustc, &format!("{}\n{description}", program.display()))
}

/// Whether its help lists the option, such as `-C strip`.
fn has_option(compiler: &Compiler, kind: &str, name: &str) -> bool {
    compiler.description.lines().any(|line| {
        let mut words = line.split([' ', '=']).filter(|word| !word.is_empty());
        words.next() == Some(kind) && words.next() == Some(name)
    })
}

/// A field of what `rustc -vV` prints.
fn about<'a>(compiler: &'a Compiler, field: &str) -> Option<&'a str> {
    compiler.description.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(": "))
}

/// Since 1.90 it brings its own lld for this target, and uses that unless it is told otherwise.
fn links_with_lld(compiler: &Compiler) -> bool {
    let minor = about(compiler, "release").and_then(|release| major_version(release.strip_prefix("1.")?));
    minor >= Some(90) && about(compiler, "host") == Some("x86_64-unknown-linux-gnu")
}

fn has_llvm_tools(compiler: &Compiler) -> bool {
    about(compiler, "llvm-tools").is_some()
}

impl Rules for Rustc {
    fn sample_file(&self, _: &Compiler) -> SampleFile {
        llvm::sample_file()
    }

    fn flags(&self, compiler: &Compiler, method: &Method) -> Flags {
        let Method { guidance, marks, tuning, layout } = *method;
        let mut flags = Flags::default();
        flags.add("-Cdebuginfo=1").add_to_link("-Clink-arg=-Wl,--build-id");
        let is_stable = has_option(compiler, "-C", "profile-sample-use");
        if !is_stable && matches!(guidance, Guidance::Marked | Guidance::Samples) {
            let is_renamed = has_option(compiler, "-Z", "debuginfo-for-profiling");
            flags.add(if is_renamed { "-Zdebuginfo-for-profiling" } else { "-Zdebug-info-for-profiling" });
            // Of functions whose code is the same, the one that is left would get the counts of all.
            flags.add("-Zmerge-functions=disabled");
        }
        if marks.v0_names {
            flags.add("-Csymbol-mangling-version=v0");
        }
        for option in llvm::options(method) {
            flags.add(format!("-Cllvm-args={option}"));
        }
        if tuning.one_unit {
            flags.add("-Ccodegen-units=1");
            // LLVM turns this on by itself for instrumented counts.
            if guidance == Guidance::Samples {
                flags.add("-Cllvm-args=-inline-enable-cost-benefit-analysis");
            }
        }
        if tuning.lto {
            // Unlike `lto` in cargo's profile, this leaves the hashes in the symbols as they are.
            flags.add("-Cembed-bitcode=yes").add_to_link("-Clto=fat");
        }
        if matches!(layout, Layout::ForPropeller | Layout::Propeller) && !links_with_lld(compiler) {
            flags.add_to_link("-Clink-arg=-fuse-ld=lld");
        }
        match layout {
            Layout::None => &mut flags,
            Layout::Split => flags.add_to_link("-Clink-arg=-Wl,-z,keep-text-section-prefix"),
            Layout::ForPropeller => flags.add("-Cllvm-args=-basic-block-address-map"),
            Layout::Propeller => flags
                .add(format!("-Cllvm-args=-basic-block-sections={FOLDER}/{}", Folder::CLUSTERS))
                .add_to_link(format!(
                    "-Clink-arg=-Wl,--no-warn-symbol-ordering -Clink-arg=-Xlinker \
                     -Clink-arg=--symbol-ordering-file={FOLDER}/{}",
                    Folder::SYMBOL_ORDER
                )),
            Layout::ForBolt | Layout::Bolt => flags.add_to_link("-Clink-arg=-Wl,--emit-relocs"),
        };
        flags.marks_std = guidance == Guidance::Samples && has_llvm_tools(compiler);
        match guidance {
            Guidance::Plain | Guidance::Marked | Guidance::InstrumentingContexts => &mut flags,
            Guidance::Samples => flags.add("-Cllvm-args=-sample-profile-use-profi").add(format!(
                "-{}profile-sample-use={FOLDER}/{}",
                if is_stable { 'C' } else { 'Z' },
                Folder::LLVM_PROFILE
            )),
            Guidance::Instrumenting => flags.add(format!("-Cprofile-generate={FOLDER}/{RAW_COUNTS}")),
            Guidance::Counts => flags.add(format!("-Cprofile-use={FOLDER}/{}", Folder::LLVM_COUNTS)),
        };
        flags
    }

    fn entries(&self, _: &Compiler, may_add_lto: bool) -> Vec<Entry> {
        let best = Tuning { one_unit: true, lto: may_add_lto };
        let mut openers =
            vec![Opener::Samples(best), Opener::Instrumented(best), Opener::Instrumented(Tuning::default())];
        openers.extend(best.lto.then_some(Opener::Samples(Tuning { one_unit: true, lto: false })));
        let toppings = [Topping::SecondRound, Topping::Propeller, Topping::Split].map(Entry::Topping);
        let last = Entry::Opener(Opener::Samples(Tuning::default()));
        openers.into_iter().map(Entry::Opener).chain(toppings).chain([last]).collect()
    }

    fn counts_tool(&self, compiler: &Compiler, runner: &Runner) -> Result<Box<dyn CountsTool>, String> {
        let major = about(compiler, "LLVM version").and_then(major_version).ok_or("rustc's version is unknown")?;
        let ask = |program| runner.ask(Command::new(program).args(["--print", "target-libdir"])).ok();
        let libraries = compiler.program.as_ref().and_then(ask);
        let beside = libraries.map(|folder| Path::new(folder.trim_end()).with_file_name("bin").join("llvm-profdata"));
        match Profdata::find(major, beside, runner) {
            Some(tool) => Ok(Box::new(tool)),
            None => Err(format!("llvm-profdata {major} is missing; run `rustup component add llvm-tools`")),
        }
    }

    fn lack_for_samples_with_lto(&self, compiler: &Compiler) -> Option<&'static str> {
        let lack =
            "LTO cannot inline Rust's standard library without LLVM's tools; run `rustup component add llvm-tools`";
        (!has_llvm_tools(compiler)).then_some(lack)
    }

    fn lack_for_propeller(&self, compiler: &Compiler) -> Option<&'static str> {
        let has_lld = links_with_lld(compiler) || on_path("ld.lld").is_some();
        (!has_lld).then_some("Propeller takes lld, which is not installed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags_for_samples(help: &str) -> Vec<String> {
        let compiler = Compiler::described(Family::Rustc, &format!("rustc\nrustc 1.99.0\n{help}"));
        Rustc.flags(&compiler, &Method::default().with(Guidance::Samples)).always
    }

    #[test]
    fn a_rustc_with_the_stable_flag_gets_no_unstable_one() {
        let flags = flags_for_samples("    -C   profile-sample-use=val -- use the given file\n");
        assert!(flags.contains(&"-Cprofile-sample-use={folder}/llvm.prof".to_owned()), "{flags:?}");
        assert!(flags.iter().all(|flag| !flag.starts_with("-Z")), "{flags:?}");
    }

    #[test]
    fn another_gets_the_unstable_flag() {
        let flags = flags_for_samples("    -Z   profile-sample-use=val -- use the given file\n");
        assert!(flags.contains(&"-Zprofile-sample-use={folder}/llvm.prof".to_owned()), "{flags:?}");
    }
}
