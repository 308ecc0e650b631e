//! Everything that a conversion can be told. The defaults are llvm-profgen's.

use std::path::PathBuf;

use profgen_profile::{Encoding, GcovVersion};

use crate::attribute::AttributeOptions;
use crate::base::{Address, BuildId, Diagnostics, Pid};
use crate::binary::{Binary, BinaryOptions};
use crate::count::CountOptions;
use crate::locate::{Locator, RecordedAs};
use crate::post_link::bolt::Dialect;
use crate::samples::RecordingFormat;
use crate::shape::{PreinlineOptions, ShapeOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InputKind {
    Recording(RecordingFormat),
    Unsymbolized,
    /// A finished profile, which is only shaped.
    Profile,
    /// Each input is a recording, counters or a folder of those. Or else all are unsymbolized profiles.
    ByContents,
}

/// What is written for each binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    Profile,
    /// The profile's ranges and branches, before they are symbolized.
    Unsymbolized,
    Counters,
    Bolt(Dialect),
    /// Without a path for the order of the symbols, that is written only into a folder.
    Propeller {
        symbol_order: Option<PathBuf>,
    },
}

impl Product {
    /// Whether making it takes the binary's debug information.
    pub fn needs_functions(&self) -> bool {
        matches!(self, Self::Profile | Self::Unsymbolized)
    }

    /// What the names of its files end in, within a folder.
    pub(super) fn extension(&self) -> &'static str {
        match self {
            Self::Profile | Self::Unsymbolized => "prof",
            Self::Counters => "counters",
            Self::Bolt(_) => "preagg",
            Self::Propeller { .. } => "clusters",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Destination {
    File(PathBuf),
    /// Each binary gets a file in this folder, named after it.
    Directory(PathBuf),
}

/// What to do when samples give an empty profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhenEmpty {
    Fail,
    Warn,
    /// Fail only where llvm-profgen does.
    LikeLlvmProfgen,
}

/// What the addresses of an unsymbolized profile count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffsetBase {
    FirstExecutableSegment,
    FirstLoadableSegment,
    Zero,
}

#[derive(Clone, Debug)]
pub(crate) struct HeldFile {
    /// The path and the inode's number that the process's mappings show.
    pub mapped_as: PathBuf,
    pub inode: u64,
    pub build_id: Option<BuildId>,
    /// A path that leads to it for as long as the conversion lasts.
    pub opened_at: PathBuf,
}

/// The files of processes that are recorded as they run, which the caller holds open.
#[derive(Clone, Debug)]
pub(crate) struct LiveFiles {
    pub held: Vec<HeldFile>,
    pub wants_system_libraries: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// If there are none, a folder gets every sampled object that can be found, and a file the recorded program.
    pub binaries: Vec<PathBuf>,
    pub locator: Locator,
    pub binary_options: BinaryOptions,
    pub input_kind: InputKind,
    /// The inputs are added up.
    pub inputs: Vec<PathBuf>,
    pub data_access_traces: Vec<PathBuf>,
    /// The files that these settings were read from.
    pub option_files: Vec<PathBuf>,
    pub destination: Destination,
    pub threads: usize,

    /// Only the samples of this process count.
    pub pid: Option<Pid>,
    /// Only the samples of these events count, unless there are none.
    pub events: Vec<String>,
    /// The binary is the kernel, whatever its name.
    pub kernel: bool,
    pub recorded_as: Vec<RecordedAs>,
    /// As in llvm-profgen, samples count if their file had the binary's path or name, even if that was another file.
    pub trusts_paths: bool,
    /// With these, no binary is given, and none is taken from its recorded path on trust.
    pub live: Option<LiveFiles>,
    pub count: CountOptions,
    pub product: Product,
    pub offsets_from: OffsetBase,
    pub attribute: AttributeOptions,
    pub shape: ShapeOptions,
    /// The pre-inliner measures machine code, not records.
    pub size_by_code: bool,
    /// A text profile that is read has flow-sensitive discriminators.
    pub text_is_flow_sensitive: bool,
    pub encoding: Encoding,
    pub store_symbol_list: bool,

    pub when_empty: WhenEmpty,
    pub density_cutoff: i32,
    pub density_threshold: f64,
    pub detailed_warnings: bool,
    /// Samples that do not fit get a warning from this share on, in percent.
    pub least_percent_to_warn: f64,
    pub list_mappings: bool,
    pub list_probe_descriptors: bool,
}

/// Each thread has a heap of its own, and each that reads has tables too. With this many, a conversion takes up to twice
/// the memory that it does with two, and reads faster than a disk delivers. So no more are used by default, or for reading.
const FEW_THREADS: usize = 8;

pub(super) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(FEW_THREADS)
}

impl Settings {
    pub(super) fn reading_threads(&self) -> usize {
        self.threads.min(FEW_THREADS)
    }

    pub fn has_many_threads(&self) -> bool {
        self.threads > FEW_THREADS
    }

    pub const PREINLINE: PreinlineOptions = PreinlineOptions {
        replay: false,
        hot_threshold: 1500,
        cold_threshold: 0,
        previously_inlined_factor: 100,
        growth_limit: 12,
        min_budget: 100,
        max_budget: 50_000,
        sort_cycles: true,
        keeps_recursive_counts: false,
        ties_by_source_order: false,
    };

    pub fn new(input_kind: InputKind, destination: Destination) -> Self {
        Self {
            binaries: Vec::new(),
            locator: Locator::default(),
            binary_options: BinaryOptions { functions_from_symbols: true, ..BinaryOptions::default() },
            input_kind,
            inputs: Vec::new(),
            data_access_traces: Vec::new(),
            option_files: Vec::new(),
            destination,
            threads: default_threads(),
            pid: None,
            events: Vec::new(),
            kernel: false,
            recorded_as: Vec::new(),
            trusts_paths: true,
            live: None,
            count: CountOptions::default(),
            product: Product::Profile,
            offsets_from: OffsetBase::FirstExecutableSegment,
            attribute: AttributeOptions::default(),
            shape: ShapeOptions {
                hot_cutoff: 990_000,
                cold_cutoff: 999_999,
                hot_count: None,
                cold_count: None,
                trim_cold: false,
                merge_cold_to_depth: None,
                preinline: Some(Self::PREINLINE),
                nest: true,
                duplicate_into_base: false,
                mark_all_preinlined: false,
            },
            size_by_code: true,
            text_is_flow_sensitive: false,
            encoding: Encoding::default(),
            store_symbol_list: false,
            when_empty: WhenEmpty::Fail,
            density_cutoff: crate::shape::DENSITY_CUTOFF,
            density_threshold: crate::shape::ENOUGH_DENSITY,
            detailed_warnings: false,
            least_percent_to_warn: 0.0,
            list_mappings: false,
            list_probe_descriptors: false,
        }
    }

    /// Replaces llvm-profgen's rules with ours. This is the whole list of the differences, and no phase asks for more
    /// than its own rule.
    pub fn follow_own_rules(&mut self) {
        self.trusts_paths = false;
        self.count.as_recorded = true;
        self.binary_options.compilers_names = true;
        self.attribute.limits.keep_partial = true;
        self.attribute.outside_calls_have_no_line = true;
        self.attribute.calls_go_by_base_discriminator = true;
        self.attribute.raise_inlined_lines = true;
        self.attribute.names_imports = true;
        self.attribute.unfold = true;
        self.attribute.coroutines_stand_alone = true;
        if let Some(preinline) = &mut self.shape.preinline {
            preinline.keeps_recursive_counts = true;
            preinline.ties_by_source_order = true;
        }
        // Interrupts and faults of the hardware spoil a few percent of any recording, and the summary has those.
        self.least_percent_to_warn = 5.0;
    }

    /// Sets what is written, with the settings that this takes. llvm-profgen has no rules for the products of our own.
    pub fn set_product(&mut self, product: Product) {
        if !product.needs_functions() {
            self.follow_own_rules();
        }
        self.binary_options.decode_stripped_code = product == Product::Counters;
        self.count.ignore_stacks |= matches!(product, Product::Bolt(_) | Product::Propeller { .. });
        self.product = product;
    }

    /// Makes the profile one that GCC can use. GCC knows neither probes nor calling contexts, so this overrides the
    /// settings for those. The encoding must be set, since its version tells which GCC it is for.
    pub fn follow_gcc_rules(&mut self) {
        self.binary_options.plain_discriminators = true;
        self.binary_options.hierarchical_discriminators = self.encoding.gcov_version == GcovVersion::Three;
        self.binary_options.copies_are_entries = true;
        self.binary_options.compilers_names = true;
        self.binary_options.ignore_probes = true;
        self.count.ignore_stacks = true;
    }

    /// The files that the conversion reads, other than those that it finds by itself.
    pub fn named_inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let debug_files = self.locator.debug_binary.iter().chain(&self.binary_options.dwp);
        [&self.binaries, &self.inputs, &self.data_access_traces, &self.option_files]
            .into_iter()
            .flatten()
            .chain(debug_files)
    }

    pub fn new_diagnostics(&self) -> Diagnostics {
        Diagnostics {
            detailed: self.detailed_warnings,
            least_percent: self.least_percent_to_warn,
            ..Diagnostics::default()
        }
    }

    /// Whether any setting chooses among samples, or weighs them. That cannot be done once they have been counted.
    pub(super) fn looks_at_samples(&self) -> bool {
        self.pid.is_some()
            || !self.events.is_empty()
            || self.count.leading_address_only
            || self.count.sample_period.is_some()
    }

    pub(super) fn needs_code_sizes(&self) -> bool {
        self.size_by_code && self.shape.preinline.is_some()
    }

    pub(super) fn offset_base(&self, binary: &Binary) -> Address {
        match self.offsets_from {
            OffsetBase::FirstExecutableSegment => binary.image.layout.preferred_base,
            OffsetBase::FirstLoadableSegment => binary.image.layout.first_loadable,
            OffsetBase::Zero => Address(0),
        }
    }
}
