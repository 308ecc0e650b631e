//! The flags that each build needs, for each compiler. `docs/optimize.md` has the measurements behind them.

use std::fmt;

use super::folder::Folder;
use super::toolchain::Toolchain;
use crate::base::Name;
use crate::profile::Profile;

/// The builds, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The user's build, as it is.
    Plain,
    /// The same code, with the debug information that a profile takes.
    Profiled,
    /// Like the profiled build, for a profile that was made earlier to be held against.
    Current,
    /// The build with the first profile, which is recorded for the second.
    Trial,
    Optimized,
    /// The optimized build with a block map, which Propeller's layout is made from.
    Mapped,
    LaidOut,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::Profiled => "profiled",
            Self::Current => "current",
            Self::Trial => "trial",
            Self::Optimized => "optimized",
            Self::Mapped => "mapped",
            Self::LaidOut => "laid-out",
        })
    }
}

#[derive(Clone)]
pub(super) struct Flag {
    pub text: String,
    /// The path of this file in the folder follows the text.
    pub file: Option<&'static str>,
}

/// A list of flags that is being put together.
#[derive(Clone, Default)]
pub(super) struct List(pub Vec<Flag>);

impl List {
    /// Adds flags that have spaces between them.
    fn add(&mut self, flags: &str) -> &mut Self {
        self.0.extend(flags.split(' ').map(|text| Flag { text: text.to_owned(), file: None }));
        self
    }

    fn add_file(&mut self, text: &str, file: &'static str) -> &mut Self {
        self.0.push(Flag { text: text.to_owned(), file: Some(file) });
        self
    }
}

#[derive(Clone, Default)]
pub(super) struct Flags {
    /// These are for compiling and for linking, since with LTO the link optimizes too.
    pub clang: List,
    pub gcc: List,
    /// These go to the linker itself, when GCC starts it.
    pub gcc_link: List,
    pub rustc: List,
    /// Take the linker's options that strip out of the build.
    pub keeps_symbols: bool,
    /// Link with lld, whatever the build says.
    pub needs_lld: bool,
}

/// How the binary that a profile was made from marked its code. The optimized build must do the same.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub unique_names: bool,
    pub probes: bool,
    pub flow_sensitive: bool,
}

impl Marks {
    /// Those of our own profiled build.
    pub const OURS: Self = Self { unique_names: true, probes: false, flow_sensitive: false };

    pub fn of(profile: &Profile) -> Self {
        let mut unique_names = false;
        let is_unique = |name: &Name| memchr::memmem::find(name.as_bytes(), b".__uniq.").is_some();
        for (context, top_level) in &profile.functions {
            unique_names |= is_unique(context.function());
            top_level.for_each(&mut |function| unique_names |= function.callees().any(is_unique));
        }
        Self { unique_names, probes: profile.traits.probe_based, flow_sensitive: profile.traits.flow_sensitive }
    }
}

impl Flags {
    fn with_marks(toolchain: &Toolchain, marks: Marks) -> Self {
        let mut flags = Self::default();
        flags.clang.add("-gline-tables-only");
        flags.clang.add(if marks.probes { "-fpseudo-probe-for-profiling" } else { "-fdebug-info-for-profiling" });
        if marks.unique_names {
            flags.clang.add("-funique-internal-linkage-names");
        }
        flags.gcc.add("-g1");
        if let Some(rustc) = &toolchain.rustc {
            flags.rustc.add(rustc.for_profiling);
        }
        if marks.flow_sensitive {
            flags.add_for_llvm("-enable-fs-discriminator");
            flags.add_for_llvm("-improved-fs-discriminator");
        }
        flags
    }

    fn add_for_llvm(&mut self, option: &str) {
        self.clang.add("-mllvm").add(option);
        self.rustc.add(&format!("-Cllvm-args={option}"));
    }

    pub fn profiled(toolchain: &Toolchain, marks: Marks) -> Self {
        Self::with_marks(toolchain, marks).for_recording()
    }

    /// rustc merges functions whose code is the same, and the one that is left would get the counts of all.
    pub fn for_recording(mut self) -> Self {
        self.rustc.add("-Zmerge-functions=disabled");
        Self { keeps_symbols: true, ..self }
    }

    pub fn optimized(toolchain: &Toolchain, marks: Marks) -> Self {
        let mut flags = Self::with_marks(toolchain, marks);
        if toolchain.has_llvm() {
            flags.clang.add_file("-fprofile-sample-use=", Folder::LLVM_PROFILE);
        }
        if let Some(rustc) = &toolchain.rustc {
            flags.rustc.add_file(rustc.use_profile, Folder::LLVM_PROFILE).add("-Cllvm-args=-sample-profile-use-profi");
        }
        if toolchain.gcc.is_some() {
            // In a long file, GCC warns of each line offset that passes 16 bits.
            flags.gcc.add_file("-fauto-profile=", Folder::GCC_PROFILE).add("-Wno-overflow");
        }
        flags
    }

    /// BOLT needs the symbols and the relocations, and functions that GCC has left whole.
    pub fn for_bolt(mut self) -> Self {
        self.clang.add("-Wl,--emit-relocs");
        self.gcc.add("-fno-reorder-blocks-and-partition");
        self.gcc_link.add("--emit-relocs");
        Self { keeps_symbols: true, ..self }
    }

    fn for_propeller(mut self, toolchain: &Toolchain) -> Self {
        self.clang.add("-ffunction-sections");
        if !toolchain.is_linked_by_lld {
            self.rustc.add("-Clink-arg=-fuse-ld=lld");
        }
        Self { needs_lld: true, ..self }
    }

    pub fn with_block_map(self, toolchain: &Toolchain) -> Self {
        let mut flags = self.for_propeller(toolchain);
        flags.clang.add("-fbasic-block-address-map -Wl,--lto-basic-block-address-map");
        flags.rustc.add("-Cllvm-args=-basic-block-address-map");
        Self { keeps_symbols: true, ..flags }
    }

    pub fn with_layout(self, toolchain: &Toolchain) -> Self {
        let mut flags = self.for_propeller(toolchain);
        // A path may hold a comma, at which `-Wl,` would split it.
        flags.clang.add_file("-fbasic-block-sections=list=", Folder::CLUSTERS);
        flags.clang.add("-Xlinker").add_file("--lto-basic-block-sections=", Folder::CLUSTERS);
        flags
            .clang
            .add("-Wl,--no-warn-symbol-ordering -Xlinker")
            .add_file("--symbol-ordering-file=", Folder::SYMBOL_ORDER);
        flags.rustc.add_file("-Cllvm-args=-basic-block-sections=", Folder::CLUSTERS);
        flags.rustc.add("-Clink-arg=-Wl,--no-warn-symbol-ordering -Clink-arg=-Xlinker");
        flags.rustc.add_file("-Clink-arg=--symbol-ordering-file=", Folder::SYMBOL_ORDER);
        flags
    }
}
