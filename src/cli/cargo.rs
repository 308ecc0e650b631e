//! `cargo profgen`. cargo starts the program `cargo-profgen`, which passes its arguments on to `profgen cargo`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use super::check::{VerdictOptions, check_by_building};
use super::jobs::print;
use super::optimize::{self, ContestOptions, PublishingOptions, RecordingLimit};
use super::optimize_summary::{conclude, run_job};
use super::terminal::Terminal;
use crate::base::{Error, Result};
use crate::optimize::{Builder, CargoSelection, Folder, Settings, TargetKind, Workload};

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub(super) struct Options {
    #[command(subcommand)]
    step: Step,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Build, record, and find the fastest build, all in one
    Optimize {
        #[command(flatten)]
        output: OutputOption,
        #[command(flatten)]
        publishing: PublishingOptions,
        #[command(flatten)]
        workload: WorkloadOptions,
        #[command(flatten)]
        target: TargetOptions,
        #[command(flatten)]
        contest: ContestOptions,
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
    /// Build with what was recorded, or else by the kept recipe
    Use {
        #[command(flatten)]
        output: OutputOption,
        #[command(flatten)]
        publishing: PublishingOptions,
        #[command(flatten)]
        target: TargetOptions,
    },
    /// Say how well the kept profile fits today's source
    Check {
        #[command(flatten)]
        verdict: VerdictOptions,
        #[command(flatten)]
        target: TargetOptions,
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
    /// The package's cdylib, such as a Python extension; it takes --workload
    #[arg(long, conflicts_with_all = ["bin", "example", "bench"])]
    lib: bool,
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
    target: Option<String>,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<OsString>,
    /// Leave Cargo.lock as it is
    #[arg(long)]
    locked: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    /// Where to keep the recipe, the profiles, the report and the log [default: target/profgen/NAME]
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
        build_options.extend(self.target.iter().map(OsString::from).flat_map(with_value("--target")));
        build_options.extend(switches([
            (self.all_features, "--all-features"),
            (self.no_default_features, "--no-default-features"),
        ]));
        let (kind, name) = match (self.example, self.bench) {
            (Some(name), _) => (TargetKind::Example, Some(name)),
            (_, Some(name)) => (TargetKind::Bench, Some(name)),
            (None, None) if self.lib => (TargetKind::SharedLibrary, None),
            (None, None) => (TargetKind::Binary, self.bin),
        };
        let (package, profile, triple) = (self.package, self.profile, self.target);
        let target =
            CargoSelection { kind, name, package, profile, shared_options, build_options, triple }.resolve()?;

        let folder = Folder::at(&self.keep_in.unwrap_or_else(|| target.usual_folder()))?;
        let output = output.unwrap_or_else(|| folder.shown("bin").join(target.file_name()));
        let binary = folder.work("running").join(target.file_name());
        Ok(Settings::new(Builder::Cargo(Box::new(target)), binary, output, folder))
    }
}

impl WorkloadOptions {
    fn is_given(&self) -> bool {
        self.workload.is_some() || !self.arguments.is_empty()
    }

    /// A bench is run as `cargo bench` runs it.
    fn into_workload(self, settings: &Settings) -> Result<Workload> {
        if let Some(command) = self.workload {
            return Ok(Workload::in_shell(command));
        }
        let mut workload =
            Workload::of_words([settings.binary.clone().into()].into_iter().chain(self.arguments).collect());
        match &settings.builder {
            Builder::Cargo(target) if target.kind == TargetKind::Bench => {
                workload.words.push("--bench".into());
                workload.directory = Some(target.package_root.clone());
            }
            Builder::Cargo(target) if target.kind == TargetKind::SharedLibrary => {
                return Err(Error::new(
                    "a library cannot be run; give --workload a command that loads $PROFGEN_BINARY",
                ));
            }
            _ => {}
        }
        Ok(workload)
    }
}

pub(super) fn run(options: Options, terminal: &Terminal) -> Result<ExitCode> {
    match options.step {
        Step::Optimize { target, output, publishing, contest, workload } => {
            let mut settings = target.into_settings(output.output)?;
            publishing.apply_to(&mut settings);
            if workload.is_given() || settings.production.is_empty() {
                settings.workload = Some(workload.into_workload(&settings)?);
            }
            optimize::optimize(settings, contest, terminal)
        }
        Step::Build { target } => {
            let program = run_job(&target.into_settings(None)?, terminal, |optimizer| optimizer.only_build())?;
            terminal.say("Record this program, with `cargo profgen record` or where it is deployed. Then run `cargo profgen use`.");
            print(&[program.as_os_str().as_encoded_bytes(), b"\n"].concat()).map(|()| ExitCode::SUCCESS)
        }
        Step::Record { target, limit, workload } => {
            let settings = Settings { longest_recording: limit.record_for, ..target.into_settings(None)? };
            let workload = workload.into_workload(&settings)?;
            run_job(&settings, terminal, |optimizer| optimizer.only_record(&workload)).map(|()| ExitCode::SUCCESS)
        }
        Step::Use { target, output, publishing } => {
            let mut settings = target.into_settings(output.output)?;
            publishing.apply_to(&mut settings);
            optimize::check_output(&settings)?;
            let outcome = run_job(&settings, terminal, |optimizer| optimizer.only_use())?;
            Ok(conclude(&outcome, &settings, terminal))
        }
        Step::Check { target, verdict } => check_by_building(&target.into_settings(None)?, &verdict, terminal),
    }
}
