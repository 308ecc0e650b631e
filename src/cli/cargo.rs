//! `cargo profgen`. cargo starts the program `cargo-profgen`, which passes its arguments on to `profgen cargo`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use super::jobs::print;
use super::optimize::{self, LoopOptions, Progress, RecordingLimit};
use super::terminal::Terminal;
use crate::base::Result;
use crate::optimize::{Builder, CargoSelection, Folder, Optimizer, Settings, TargetKind, Workload};

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub(super) struct Options {
    #[command(subcommand)]
    step: Step,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Build, record, rebuild, lay out and time, all in one
    Optimize {
        #[command(flatten)]
        target: TargetOptions,
        #[command(flatten)]
        output: OutputOption,
        #[command(flatten)]
        loop_options: LoopOptions,
        #[command(flatten)]
        workload: WorkloadOptions,
    },
    /// Build for profiling, and print the program's path
    Build {
        #[command(flatten)]
        target: TargetOptions,
    },
    /// Record that build; the recordings add up until the next `build`
    Record {
        #[command(flatten)]
        target: TargetOptions,
        #[command(flatten)]
        limit: RecordingLimit,
        #[command(flatten)]
        workload: WorkloadOptions,
    },
    /// Build with what was recorded, or else with the kept profile
    Use {
        #[command(flatten)]
        target: TargetOptions,
        #[command(flatten)]
        output: OutputOption,
        /// Make the profile from these recordings or counters of the profiled build
        #[arg(long, value_name = "FILE", num_args = 1..)]
        recording: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct OutputOption {
    /// Where to write the faster program [default: target/profgen/NAME/bin/NAME]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
struct WorkloadOptions {
    /// A shell command to run in place of the program, whose path it finds in $PROFGEN_BINARY
    #[arg(long, value_name = "COMMAND", conflicts_with = "arguments")]
    workload: Option<OsString>,
    /// The program's arguments; it is run many times, with no input
    #[arg(last = true, value_name = "ARGUMENTS")]
    arguments: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What to build, as for cargo")]
struct TargetOptions {
    /// The package that has the target
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// This binary
    #[arg(long, value_name = "NAME", conflicts_with_all = ["example", "bench"])]
    bin: Option<String>,
    /// This example
    #[arg(long, value_name = "NAME", conflicts_with = "bench")]
    example: Option<String>,
    /// This bench
    #[arg(long, value_name = "NAME")]
    bench: Option<String>,
    /// cargo's profile [default: release, or bench]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// This is the default
    #[arg(short, long, conflicts_with = "profile")]
    release: bool,
    /// The features to turn on
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<OsString>,
    /// Turn all features on
    #[arg(long)]
    all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    no_default_features: bool,
    /// Build for this target, which the machine must be able to run
    #[arg(long, value_name = "TRIPLE")]
    target: Option<OsString>,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<OsString>,
    /// Leave Cargo.lock as it is
    #[arg(long)]
    locked: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    /// Where to keep the profiles, flags, report and log [default: target/profgen/NAME]
    #[arg(long, value_name = "DIR", help_heading = None)]
    keep_in: Option<PathBuf>,
}

impl TargetOptions {
    fn into_settings(self, output: Option<PathBuf>) -> Result<Settings> {
        let switches = |all: [(bool, &'static str); 2]| {
            all.into_iter().filter(|&(is_on, _)| is_on).map(|(_, name)| OsString::from(name))
        };
        let with_value = |name: &'static str| move |value| [OsString::from(name), value];
        let mut shared_options: Vec<_> =
            self.manifest_path.into_iter().flat_map(with_value("--manifest-path")).collect();
        shared_options.extend(switches([(self.locked, "--locked"), (self.offline, "--offline")]));
        let mut build_options: Vec<_> = self.features.into_iter().flat_map(with_value("--features")).collect();
        build_options.extend(self.target.into_iter().flat_map(with_value("--target")));
        build_options.extend(switches([
            (self.all_features, "--all-features"),
            (self.no_default_features, "--no-default-features"),
        ]));
        let (kind, name) = match (self.example, self.bench) {
            (Some(name), _) => (TargetKind::Example, Some(name)),
            (_, Some(name)) => (TargetKind::Bench, Some(name)),
            (None, None) => (TargetKind::Binary, self.bin),
        };
        let target =
            CargoSelection { kind, name, package: self.package, profile: self.profile, shared_options, build_options }
                .resolve()?;

        let folder = Folder::at(&self.keep_in.unwrap_or_else(|| target.usual_folder()))?;
        let output = output.unwrap_or_else(|| folder.shown("bin").join(&target.name));
        let binary = folder.work("running").join(&target.name);
        Ok(Settings::new(Builder::Cargo(Box::new(target)), binary, output, folder))
    }
}

impl WorkloadOptions {
    fn is_given(&self) -> bool {
        self.workload.is_some() || !self.arguments.is_empty()
    }

    /// A bench is run as `cargo bench` runs it.
    fn into_workload(self, settings: &Settings) -> Workload {
        if let Some(command) = self.workload {
            return Workload { words: vec!["sh".into(), "-c".into(), command], directory: None };
        }
        let mut words: Vec<OsString> = [settings.binary.clone().into()].into_iter().chain(self.arguments).collect();
        let mut directory = None;
        if let Builder::Cargo(target) = &settings.builder
            && target.kind == TargetKind::Bench
        {
            words.push("--bench".into());
            directory = Some(target.package_root.clone());
        }
        Workload { words, directory }
    }
}

pub(super) fn run(options: Options, terminal: &Terminal) -> Result<ExitCode> {
    let progress = Progress::on(terminal);
    match options.step {
        Step::Optimize { target, output, loop_options, workload } => {
            let settings = target.into_settings(output.output)?;
            let workload =
                (workload.is_given() || loop_options.recording.is_empty()).then(|| workload.into_workload(&settings));
            optimize::optimize(Settings { workload, ..settings }, loop_options, terminal)
        }
        Step::Build { target } => {
            let program = Optimizer::new(&target.into_settings(None)?, &progress)?.only_build()?;
            terminal.say("Record this program, with `cargo profgen record` or where it is deployed. Then run `cargo profgen use`.");
            print(&[program.as_os_str().as_encoded_bytes(), b"\n"].concat()).map(|()| ExitCode::SUCCESS)
        }
        Step::Record { target, limit, workload } => {
            let settings = Settings { longest_recording: limit.record_for, ..target.into_settings(None)? };
            Optimizer::new(&settings, &progress)?
                .only_record(&workload.into_workload(&settings))
                .map(|()| ExitCode::SUCCESS)
        }
        Step::Use { target, output, recording } => {
            let settings = Settings { recordings: recording, ..target.into_settings(output.output)? };
            let outcome = Optimizer::new(&settings, &progress)?.only_use()?;
            Ok(optimize::conclude(&outcome, &settings, terminal))
        }
    }
}
