//! clang.

use std::process::Command;

use super::llvm::{self, Profdata};
use super::{Compiler, CountsTool, FOLDER, Flags, RAW_COUNTS, Rules, SampleFile, major_version};
use crate::optimize::folder::Folder;
use crate::optimize::method::{Entry, Guidance, Layout, Method, Opener, Topping, Tuning};
use crate::optimize::process::{Runner, on_path};

const FIRST_WITH_FAT_OBJECTS: u32 = 18;
const FIRST_WITH_BLOCK_MAPS: u32 = 19;

pub(super) struct Clang;

fn has_lld(compiler: &Compiler) -> bool {
    let major = compiler.version.as_deref().and_then(major_version);
    let real = compiler.program.as_ref().and_then(|program| program.canonicalize().ok());
    real.is_some_and(|program| program.with_file_name("ld.lld").exists())
        || major.is_some_and(|major| on_path(&format!("ld.lld-{major}")).is_some())
        || on_path("ld.lld").is_some()
}

impl Rules for Clang {
    fn sample_file(&self, _: &Compiler) -> SampleFile {
        llvm::sample_file()
    }

    fn flags(&self, compiler: &Compiler, method: &Method) -> Flags {
        let Method { guidance, marks, tuning, layout } = *method;
        let mut flags = Flags::default();
        // A call that only links has no use for most of these.
        flags.add("-Qunused-arguments").add("-gline-tables-only").add_to_link("-Wl,--build-id");
        flags.add(if marks.probes { "-fpseudo-probe-for-profiling" } else { "-fdebug-info-for-profiling" });
        if method.wants_call_stacks() {
            flags.add("-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer");
        }
        if marks.unique_names {
            flags.add("-funique-internal-linkage-names");
        } else if marks.probes {
            // Probes would turn them on.
            flags.add("-fno-unique-internal-linkage-names");
        }
        for option in llvm::options(method) {
            flags.add(format!("-mllvm {option}"));
        }
        if tuning.lto {
            // A static library that is installed must still have machine code, for other compilers.
            flags.add("-flto=thin -ffat-lto-objects").add_to_link("-fuse-ld=lld");
            // The machine code is now made by the linker.
            for option in llvm::options(method) {
                flags.add_to_link(format!("-Wl,-mllvm,{option}"));
            }
        }
        match layout {
            Layout::None => &mut flags,
            // With a section for each function, lld orders them by the profile's call graph.
            Layout::Split if has_lld(compiler) => flags
                .add("-ffunction-sections")
                .add_to_link("-fuse-ld=lld -Wl,-z,keep-text-section-prefix,-mllvm,-enable-split-machine-functions"),
            Layout::Split => &mut flags,
            Layout::ForPropeller => flags
                .add("-ffunction-sections -fbasic-block-address-map")
                .add_to_link("-fuse-ld=lld -Wl,--lto-basic-block-address-map"),
            // A path may hold a comma, at which `-Wl,` would split it.
            Layout::Propeller => flags
                .add(format!("-ffunction-sections -fbasic-block-sections=list={FOLDER}/{}", Folder::CLUSTERS))
                .add_to_link(format!(
                    "-fuse-ld=lld -Xlinker --lto-basic-block-sections={FOLDER}/{} \
                     -Wl,--no-warn-symbol-ordering -Xlinker --symbol-ordering-file={FOLDER}/{}",
                    Folder::CLUSTERS,
                    Folder::SYMBOL_ORDER
                )),
            Layout::ForBolt | Layout::Bolt => flags.add_to_link("-Wl,--emit-relocs"),
        };
        if matches!(guidance, Guidance::Instrumenting | Guidance::InstrumentingContexts | Guidance::Counts) {
            // A static function's counts would go by its source's whole path, which differs in another checkout.
            flags.add("-mllvm -static-func-full-module-prefix=false").add("-Wno-backend-plugin");
        }
        let use_counts = format!("-fprofile-use={FOLDER}/{}", Folder::LLVM_COUNTS);
        match guidance {
            Guidance::Plain | Guidance::Marked => &mut flags,
            Guidance::Samples => flags.add(format!("-fprofile-sample-use={FOLDER}/{}", Folder::LLVM_PROFILE)),
            Guidance::Instrumenting => flags.add(format!("-fprofile-generate={FOLDER}/{RAW_COUNTS}")),
            Guidance::InstrumentingContexts => {
                flags.add(format!("{use_counts} -fcs-profile-generate={FOLDER}/{RAW_COUNTS}"))
            }
            Guidance::Counts => flags.add(use_counts),
        };
        flags
    }

    fn entries(&self, compiler: &Compiler, may_add_lto: bool) -> Vec<Entry> {
        let openers = [Opener::Samples(Tuning::default()), Opener::Instrumented(Tuning::default()), Opener::Probes];
        let lto = (may_add_lto && !compiler.is_older_than(FIRST_WITH_FAT_OBJECTS) && has_lld(compiler))
            .then_some(Topping::Lto);
        let toppings =
            lto.into_iter().chain([Topping::Contexts, Topping::SecondRound, Topping::Propeller, Topping::Split]);
        openers.map(Entry::Opener).into_iter().chain(toppings.map(Entry::Topping)).collect()
    }

    fn counts_tool(&self, compiler: &Compiler, runner: &Runner) -> Result<Box<dyn CountsTool>, String> {
        let major = compiler.version.as_deref().and_then(major_version).ok_or("clang's version is unknown")?;
        let program = compiler.program.as_ref().and_then(|program| program.canonicalize().ok());
        if let Some(program) = &program {
            let mut link = Command::new(program);
            link.args(["-fprofile-generate", "-shared", "-x", "c", "/dev/null", "-o", "/dev/null"]);
            let package = format!("libclang-rt-{major}-dev on Debian, and compiler-rt elsewhere");
            runner.ask(&mut link).map_err(|_| format!("clang's runtime for profiles is missing; install {package}"))?;
        }
        let beside = program.map(|program| program.with_file_name("llvm-profdata"));
        match Profdata::find(major, beside, runner) {
            Some(tool) => Ok(Box::new(tool)),
            None => {
                Err(format!("llvm-profdata {major} is missing; install llvm-{major} on Debian, and llvm elsewhere"))
            }
        }
    }

    fn lack_for_propeller(&self, compiler: &Compiler) -> Option<&'static str> {
        if compiler.is_older_than(FIRST_WITH_BLOCK_MAPS) {
            return Some("Propeller takes clang 19 or later");
        }
        (!has_lld(compiler)).then_some("Propeller takes lld, which is not installed")
    }
}
