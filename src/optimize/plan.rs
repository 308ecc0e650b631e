//! What an optimization would do, worked out without building.

use super::flags::{Flags, Marks};
use super::injection::listing;
use super::layout::Layout;
use super::recorder::Recorder;
use super::settings::Settings;
use super::shell::command_line;
use super::toolchain::{Rustc, Toolchain};
use crate::base::Result;

pub(crate) fn describe_plan(settings: &Settings) -> Result<String> {
    // Only a built binary shows its compiler. Until then, the flags of all are shown.
    let known = Toolchain::of([settings.binary.as_path()]).ok().filter(|toolchain| !toolchain.describe().is_empty());
    let any = || Toolchain {
        clang: Some(u32::MAX),
        gcc: Some(u32::MAX),
        rustc: Some(Rustc::find()),
        is_linked_by_lld: false,
    };
    let toolchain = &known.unwrap_or_else(any);
    let indented = |flags: &Flags| {
        listing(flags, toolchain, &settings.folder).lines().map(|line| format!("\n     {line}")).collect::<String>()
    };
    let layout = Layout::choose(settings.layout, toolchain)?.filter(|_| settings.workload.is_some());
    let mut optimized = Flags::optimized(toolchain, Marks::OURS);
    if let Some(Layout::Bolt(_)) = layout {
        optimized = optimized.for_bolt();
    }

    let mut steps = vec![format!("Build {}: {}", settings.binary.display(), settings.builder.describe())];
    match &settings.workload {
        Some(workload) if settings.recordings.is_empty() => {
            steps.push(format!(
                "Build it again for profiling, adding:{}",
                indented(&Flags::profiled(toolchain, Marks::OURS))
            ));
            steps.push(format!(
                "Record {}, for up to {:.0} s, until the counts are stable: {}",
                Recorder::find().describe(),
                settings.longest_recording.as_secs_f64(),
                workload.describe()
            ));
            if settings.second_round && toolchain.has_llvm() {
                steps.push("Build it with that profile, and record that build for a better one".to_owned());
            }
        }
        _ => {
            steps.push(match &settings.recordings[..] {
                [] => "Take the kept profile".to_owned(),
                recordings => format!("Make the profile from {}", command_line(recordings)),
            });
            steps.push("Build it with debug information, and remap the profile if more of it fits then".to_owned());
        }
    }
    steps.push(format!("Build it with the profile, adding:{}", indented(&optimized)));
    steps.extend(layout.map(|layout| format!("Record that build, and lay it out with {}", layout.name())));
    let output = settings.output.display();
    steps.push(match settings.workload {
        Some(_) => format!("Time the builds in turns, and write the fastest to {output} if it beats the plain one"),
        None => format!("Write it to {output}, untimed"),
    });
    steps.push(format!(
        "Leave the profiles, the flags, the report and the log in {}",
        settings.folder.shown("").display()
    ));
    Ok(steps.iter().zip(1..).map(|(step, number)| format!("{number}. {step}\n")).collect())
}
