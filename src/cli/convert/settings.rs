//! From options to typed settings.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use profgen_profile::Format;
use profgen_profile::unstable::Summary;

use super::syntax::{Form, Given, INPUT};
use crate::base::bytes::rsplit_once;
use crate::base::number::{decimal, hex};
use crate::base::{Error, Pid, Result};
use crate::cli::{Terminal, formats};
use crate::convert::{Destination, InputKind, OffsetBase, Product, Settings, WhenEmpty};
use crate::locate::RecordedAs;
use crate::post_link::bolt::Dialect;
use crate::samples::RecordingFormat;
use crate::shape::PreinlineOptions;

const MAX_THREADS: usize = 1024;

const INPUTS: [(&str, InputKind); 4] = [
    ("perfdata", InputKind::Recording(RecordingFormat::PerfData)),
    ("perfscript", InputKind::Recording(RecordingFormat::PerfScript)),
    ("unsymbolized-profile", InputKind::Unsymbolized),
    ("llvm-sample-profile", InputKind::Profile),
];

/// A line for each required option that is absent.
pub(super) fn missing(given: &Given, form: Form) -> Vec<String> {
    if form == Form::Convert && !given.flag("show-disassembly-only") {
        let has_input = given.has(INPUT) || INPUTS.iter().any(|(name, _)| given.has(name));
        let needs = [
            (has_input, "no input: name a recording, a counters file, a folder of them, or - for standard input"),
            (given.has("output") || given.has("output-dir"), "no output: name one with -o FILE or --output-dir DIR"),
        ];
        return needs.into_iter().filter(|(is_met, _)| !is_met).map(|(_, line)| line.to_owned()).collect();
    }
    let required: &[&str] = if given.has("output-dir") {
        &[]
    } else if given.flag("show-disassembly-only") {
        &["binary"]
    } else {
        &["binary", "output"]
    };
    let absent = required.iter().filter(|name| !given.has(name));
    absent.map(|name| format!("for the --{name} option: must be specified at least once!")).collect()
}

/// Sets `setting` if the option was given.
fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

pub(in crate::cli) fn from_options(given: &Given, form: Form, terminal: &Terminal) -> Result<Settings> {
    let (input_kind, inputs) = inputs(given, form)?;
    let destination = match (given.texts("output").next_back(), given.path("output-dir")) {
        (Some(_), Some(_)) => return Err(Error::new("`--output` and `--output-dir` cannot be used together.")),
        (_, Some(folder)) => Destination::Directory(folder),
        (file, None) => Destination::File(file.unwrap_or_default().into()),
    };
    let mut settings = Settings { inputs, ..Settings::new(input_kind, destination) };
    set_binaries(given, form, &mut settings, terminal)?;
    set_counting(given, &mut settings)?;
    set_shaping(given, &mut settings)?;
    set_output(given, &mut settings)?;
    if form == Form::Convert {
        settings.follow_own_rules();
    }
    set(&mut settings.attribute.limits.keep_partial, given.boolean("keep-partial-contexts"));
    if given.flag("show-source-locations") && !given.flag("show-disassembly-only") {
        return Err(Error::new("--show-source-locations should work together with --show-disassembly-only!"));
    }
    settings.when_empty = match given.boolean("allow-empty") {
        Some(true) => WhenEmpty::Warn,
        None if form == Form::Bare && terminal.program.starts_with("llvm-profgen") => WhenEmpty::LikeLlvmProfgen,
        _ => WhenEmpty::Fail,
    };
    if let Some(threads @ 1..) = given.integer::<usize>("threads") {
        settings.threads = threads.min(MAX_THREADS);
    }
    set(&mut settings.density_cutoff, given.integer("profile-density-cutoff-hot"));
    set(&mut settings.density_threshold, given.float("profile-density-threshold"));
    settings.detailed_warnings = given.flag("show-detailed-warning");
    settings.list_mappings = given.flag("show-mmap-events");
    settings.list_probe_descriptors = given.flag("show-pseudo-probe");
    Ok(settings)
}

fn require(what: &str, path: &Path) -> Result<()> {
    if path != Path::new("-") && matches!(path.try_exists(), Ok(false)) {
        return Err(Error::new(format!("Input {what}({}) doesn't exist.", path.display())));
    }
    Ok(())
}

fn inputs(given: &Given, form: Form) -> Result<(InputKind, Vec<PathBuf>)> {
    if given.flag("show-disassembly-only") {
        return Ok((InputKind::Unsymbolized, Vec::new()));
    }
    if form == Form::Convert {
        let samples = [INPUT, "perfdata", "perfscript", "unsymbolized-profile"].map(|name| given.paths(name)).concat();
        if !samples.is_empty() && given.has("llvm-sample-profile") {
            return Err(Error::new("--llvm-sample-profile takes no other input; add profiles up with `profgen merge`"));
        }
        if samples.iter().filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Error::new("standard input can be read only once, so give - only once"));
        }
        if !samples.is_empty() {
            samples.iter().try_for_each(|path| require("file", path))?;
            return Ok((InputKind::ByContents, samples));
        }
    }
    const KINDS: &str = "`--perfscript`, `--perfdata` and `--unsymbolized-profile`";
    let mut kinds =
        INPUTS.into_iter().map(|(name, kind)| (kind, given.paths(name))).filter(|(_, paths)| !paths.is_empty());
    let (kind, paths) = kinds
        .next()
        .ok_or_else(|| Error::new(format!("Perf input file is missing, please use one of {KINDS} for the input.")))?;
    if kinds.next().is_some() {
        return Err(Error::new(format!("{KINDS} cannot be used together.")));
    }
    paths.iter().try_for_each(|path| require("perf file", path))?;
    Ok((kind, paths))
}

fn set_binaries(given: &Given, form: Form, settings: &mut Settings, terminal: &Terminal) -> Result<()> {
    settings.binaries = given.texts("binary").map(PathBuf::from).collect();
    if matches!(settings.destination, Destination::File(_)) && settings.binaries.len() > 1 {
        if form == Form::Convert {
            return Err(Error::new("-o is for one binary; --output-dir writes a file for each --binary"));
        }
        terminal.warn("Only the last --binary is used; --output-dir writes a profile for each.");
        settings.binaries.drain(..settings.binaries.len() - 1);
    }
    settings.binaries.iter().try_for_each(|path| require("binary", path))?;
    let Settings { locator, binary_options: options, .. } = settings;
    locator.debug_binary = given.path("debug-binary");
    options.dwp = given.path("dwp");
    let describes_one_binary = locator.debug_binary.is_some() || options.dwp.is_some() || given.flag("kernel");
    if describes_one_binary && settings.binaries.len() != 1 {
        return Err(Error::new(
            "--debug-binary, --dwp and --kernel need exactly one --binary; for several, see --debug-file-directory",
        ));
    }
    locator.stores.folders = given.paths("debug-file-directory");
    locator.ignore_build_id = given.flag("ignore-build-id");
    options.ignore_probes = given.flag("use-dwarf-correlation");
    options.ignore_duplication_factors = given.flag("enable-fs-discriminator");
    set(&mut options.functions_from_symbols, given.boolean("load-function-from-symbol"));
    settings.kernel = given.flag("kernel");
    settings.recorded_as = given.texts("recorded-as").map(recorded_as).collect::<Result<_>>()?;
    if !settings.recorded_as.is_empty() && settings.binaries.len() != 1 {
        return Err(Error::new("--recorded-as needs exactly one --binary"));
    }
    Ok(())
}

/// Parses `PATH[@OFFSET]`. A path may hold `@` too, so only a number after the last one is an offset.
fn recorded_as(text: &OsStr) -> Result<RecordedAs> {
    let text = text.as_bytes();
    let number = |digits: &[u8]| digits.strip_prefix(b"0x").map_or_else(|| decimal(digits), hex);
    let with_offset = rsplit_once(text, b'@').and_then(|(path, digits)| Some((path, Some(number(digits)?))));
    let (path, offset) = with_offset.unwrap_or((text, None));
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    if path.is_empty() {
        return Err(Error::new("--recorded-as needs a path, as --show-mmap-events prints it"));
    }
    Ok(RecordedAs { path: path.into(), offset })
}

/// An event's own commas stand between slashes: `cpu/event=0xc4,umask=0x20/`.
fn split_events(list: &str) -> Vec<String> {
    let mut in_terms = false;
    let separates = |c: char| {
        in_terms ^= c == '/';
        c == ',' && !in_terms
    };
    list.split(separates).map(str::to_owned).collect()
}

fn set_counting(given: &Given, settings: &mut Settings) -> Result<()> {
    settings.data_access_traces = given.paths("data-access-perftrace");
    // The kernel's own mapping has this id, so scripts for llvm-profgen pass it to mean "any process".
    settings.pid = given.integer("pid").map(Pid).filter(|&pid| pid != Pid::KERNEL);
    settings.events = given.texts("perf-event").map(|name| name.to_string_lossy().into_owned()).collect();
    settings.events.extend(given.texts("perf-events").flat_map(|list| split_events(&list.to_string_lossy())));
    settings.count.ignore_stacks = given.flag("ignore-stack-samples");
    settings.count.leading_address_only = given.flag("leading-ip-only");
    settings.count.sample_period = given.integer("sample-period").filter(|&period| period > 1);

    let attribute = &mut settings.attribute;
    attribute.count_single_instructions = settings.count.leading_address_only;
    attribute.fill_all_functions = given.flag("fill-zero-for-all-funcs");
    attribute.update_totals = given.flag("update-total-samples");
    set(&mut attribute.tail_call_depth, given.integer("max-search-depth").map(Some));
    if given.boolean("infer-missing-frames") == Some(false) {
        attribute.tail_call_depth = None;
    }
    if given.integer::<i32>("compress-recursion").is_some_and(|longest| longest < -1) {
        return Err(Error::new("Value of --compress-recursion should >= -1"));
    }
    // A negative value is no `usize`, and so leaves the default: no limit.
    set(&mut attribute.limits.longest_recursion, given.integer("compress-recursion"));
    set(&mut attribute.limits.depth, given.integer("csprof-max-context-depth"));
    set(&mut attribute.limits.call_depth, given.integer("csprof-max-unsymbolized-context-depth"));
    Ok(())
}

fn set_shaping(given: &Given, settings: &mut Settings) -> Result<()> {
    let shape = &mut settings.shape;
    for (name, cutoff) in
        [("profile-summary-cutoff-hot", &mut shape.hot_cutoff), ("profile-summary-cutoff-cold", &mut shape.cold_cutoff)]
    {
        set(cutoff, given.integer::<i32>(name).map(i32::cast_unsigned));
        if *cutoff > Summary::MAX_CUTOFF {
            return Err(Error::new(format!("--{name} must be from 0 to {}", Summary::MAX_CUTOFF)));
        }
    }
    shape.hot_count = given.integer("profile-summary-hot-count");
    shape.cold_count = given.integer("profile-summary-cold-count");
    shape.trim_cold = given.flag("trim-cold-profile");
    shape.preinline = (given.boolean("csspgo-preinliner") != Some(false)).then(|| preinliner(given));
    let merge = given.boolean("csprof-merge-cold-context").unwrap_or(shape.preinline.is_none());
    shape.merge_cold_to_depth = merge.then(|| given.integer("csprof-max-cold-context-depth").unwrap_or(1));
    if shape.merge_cold_to_depth == Some(0) {
        return Err(Error::new("--csprof-max-cold-context-depth must be at least 1: it counts the function itself"));
    }
    set(&mut shape.nest, given.boolean("gen-cs-nested-profile"));
    shape.duplicate_into_base = given.flag("generate-merged-base-profiles");
    shape.mark_all_preinlined = given.flag("mark-all-context-preinlined");
    set(&mut settings.size_by_code, given.boolean("use-context-cost-for-preinliner"));
    Ok(())
}

fn preinliner(given: &Given) -> PreinlineOptions {
    let mut options = Settings::PREINLINE;
    options.replay = given.flag("csspgo-replay-preinline");
    set(&mut options.hot_threshold, given.integer("sample-profile-hot-inline-threshold"));
    set(&mut options.cold_threshold, given.integer("sample-profile-cold-inline-threshold"));
    set(&mut options.previously_inlined_factor, given.integer("csspgo-preinliner-multiplier-for-previous-inlining"));
    set(&mut options.growth_limit, given.integer("sample-profile-inline-growth-limit"));
    set(&mut options.min_budget, given.integer("sample-profile-inline-limit-min"));
    set(&mut options.max_budget, given.integer("sample-profile-inline-limit-max"));
    set(&mut options.sort_cycles, given.boolean("sort-profiled-scc-member"));
    options
}

fn product(given: &Given) -> Result<Product> {
    let format = given.choice("format").unwrap_or_default();
    for (option, needed) in [("symbol-order", "propeller"), ("bolt-version", "bolt")] {
        if given.has(option) && format != needed {
            return Err(Error::new(format!("--{option} needs --format={needed}")));
        }
    }
    if given.has("symbol-order") && given.has("output-dir") {
        return Err(Error::new("--symbol-order goes with -o; --output-dir writes NAME.order for each binary"));
    }
    let product = match format {
        "counters" => Product::Counters,
        "bolt" => Product::Bolt(given.integer("bolt-version").map_or(Dialect::Traces, Dialect::of_version)),
        "propeller" => Product::Propeller { symbol_order: given.path("symbol-order") },
        _ if given.flag("skip-symbolization") => return Ok(Product::Unsymbolized),
        _ => return Ok(Product::Profile),
    };
    if given.flag("skip-symbolization") {
        return Err(Error::new(format!("--skip-symbolization and --format={format} name different outputs; drop one")));
    }
    Ok(product)
}

fn set_output(given: &Given, settings: &mut Settings) -> Result<()> {
    settings.set_product(product(given)?);
    let format = given.choice("format").and_then(formats::named).unwrap_or_default();
    settings.encoding.format = format;
    settings.encoding.gcov_version = formats::gcov_version(format, given.integer("gcov-version"))?;
    if format == Format::Gcc {
        settings.follow_gcc_rules();
    }
    settings.encoding.md5_names = given.flag("use-md5");
    settings.encoding.vtables = given.flag("extbinary-write-vtable-type-prof");
    settings.encoding.summary_per_context = given.boolean("profile-summary-contextless") == Some(false);
    settings.store_symbol_list = given.flag("populate-profile-symbol-list");
    settings.text_is_flow_sensitive = given.flag("profile-isfs");
    settings.offsets_from = match (given.boolean("use-offset"), given.flag("use-first-loadable-segment-as-base")) {
        (Some(false), _) => OffsetBase::Zero,
        (_, true) => OffsetBase::FirstLoadableSegment,
        (_, false) => OffsetBase::FirstExecutableSegment,
    };
    Ok(())
}
