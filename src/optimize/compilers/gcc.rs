//! GCC, for C, C++ and Fortran.

use std::path::Path;

use profgen_profile::{Encoding, Format, GcovVersion};

use super::{Compiler, CountsTool, FOLDER, Flags, RAW_COUNTS, ROOT, Rules, SampleFile};
use crate::base::{InFile, Result};
use crate::optimize::folder::Folder;
use crate::optimize::method::{Entry, Guidance, Layout, Method, Opener, Topping, Tuning};
use crate::optimize::process::Runner;

const FIRST_WITH_PREFIX_PATH: u32 = 11;
const FIRST_WITH_SOUND_SAMPLES: u32 = 16;

pub(super) struct Gcc;

impl Rules for Gcc {
    fn sample_file(&self, compiler: &Compiler) -> SampleFile {
        let mut encoding = Encoding::from(Format::Gcc);
        encoding.gcov_version = match (compiler.is_older_than(12), compiler.is_older_than(16)) {
            (true, _) => GcovVersion::One,
            (false, true) => GcovVersion::Two,
            (false, false) => GcovVersion::Three,
        };
        SampleFile { name: Folder::GCC_PROFILE, encoding }
    }

    fn flags(&self, compiler: &Compiler, method: &Method) -> Flags {
        let mut flags = Flags::default();
        // Only full debug information says where an inlined lambda starts.
        flags.add(if matches!(method.guidance, Guidance::Marked | Guidance::Samples) { "-g" } else { "-g1" });
        // The recorded switches would have a temporary folder's path, and no build could be repeated bit for bit.
        flags.add("-gno-record-gcc-switches").add_to_link("-Wl,--build-id");
        if method.tuning.lto {
            // Fat objects work with an `ar` that knows nothing of LTO.
            flags.add("-flto=auto -ffat-lto-objects");
        }
        if matches!(method.layout, Layout::ForBolt | Layout::Bolt) {
            // BOLT spoils the line tables of GCC's DWARF 5.
            flags.add("-fno-reorder-blocks-and-partition").add("-gdwarf-4").add_to_link("-Wl,--emit-relocs");
        }
        let is_by_counts = matches!(method.guidance, Guidance::Instrumenting | Guidance::Counts);
        if is_by_counts && !compiler.is_older_than(FIRST_WITH_PREFIX_PATH) {
            // The files of counts are named after the objects' paths, which then start at the root of the checkout.
            flags.add(format!("-fprofile-prefix-path={ROOT}"));
        }
        match method.guidance {
            Guidance::Plain | Guidance::Marked | Guidance::InstrumentingContexts => &mut flags,
            // In a long file, GCC warns of each line offset that passes 16 bits.
            Guidance::Samples => {
                flags.add("-Wno-overflow").add(format!("-fauto-profile={FOLDER}/{}", Folder::GCC_PROFILE))
            }
            Guidance::Instrumenting => flags.add(format!("-fprofile-generate={FOLDER}/{RAW_COUNTS}")),
            // Threads make the counts a little inconsistent. What no longer fits is for our own check to say.
            Guidance::Counts => flags
                .add("-fprofile-correction -Wno-missing-profile -Wno-coverage-mismatch")
                .add(format!("-fprofile-use={FOLDER}/{}", Folder::GCC_COUNTS)),
        };
        flags
    }

    /// With a profile, GCC splits and orders functions by itself.
    fn entries(&self, _: &Compiler, may_add_lto: bool) -> Vec<Entry> {
        let openers = [Opener::Instrumented(Tuning::default()), Opener::Samples(Tuning::default())];
        let lto = may_add_lto.then_some(Entry::Topping(Topping::Lto));
        openers.map(Entry::Opener).into_iter().chain(lto).collect()
    }

    fn counts_tool(&self, _: &Compiler, _: &Runner) -> Result<Box<dyn CountsTool>, String> {
        Ok(Box::new(Self))
    }

    fn harm_of_samples(&self, compiler: &Compiler) -> Option<&'static str> {
        let harm = "GCC before 16 keeps one count for each line, so samples can make its code slower";
        compiler.is_older_than(FIRST_WITH_SOUND_SAMPLES).then_some(harm)
    }

    fn lack_for_propeller(&self, _: &Compiler) -> Option<&'static str> {
        Some("Propeller takes clang or rustc")
    }
}

/// GCC reads the files as the program has written them.
impl CountsTool for Gcc {
    fn add_counts(&self, raw: &Path, kept: &Path, _: &Runner) -> Result<()> {
        std::fs::rename(raw, kept.join(Folder::GCC_COUNTS)).in_file(raw)
    }
}
