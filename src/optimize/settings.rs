//! Everything that an optimization can be told.

use std::path::PathBuf;
use std::time::Duration;

use super::builder::Builder;
use super::folder::Folder;
use super::workload::Workload;
use crate::base::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LayoutChoice {
    /// BOLT if it is installed, and else Propeller if the compiler and the linker can do that.
    Automatic,
    Bolt,
    Propeller,
    None,
}

pub(crate) struct Settings {
    pub builder: Builder,
    /// Where the build leaves the program, and where the workload runs it.
    pub binary: PathBuf,
    pub output: PathBuf,
    pub folder: Folder,
    /// Without one, nothing is laid out or timed, and without recordings too, the kept profile is used.
    pub workload: Option<Workload>,
    /// If there are any, the profile is made from these, and not from the workload.
    pub recordings: Vec<PathBuf>,
    pub layout: LayoutChoice,
    /// Record the build with the first profile too, and optimize with that profile. This is for clang and rustc.
    pub second_round: bool,
    /// No further run is recorded for a profile after this long.
    pub longest_recording: Duration,
    /// How often each build is timed. By default that follows from how long the workload takes.
    pub timed_runs: Option<usize>,
}

impl Settings {
    pub fn new(builder: Builder, binary: PathBuf, output: PathBuf, folder: Folder) -> Self {
        Self {
            builder,
            binary,
            output,
            folder,
            workload: None,
            recordings: Vec::new(),
            layout: LayoutChoice::Automatic,
            second_round: true,
            longest_recording: Duration::MAX,
            timed_runs: None,
        }
    }
}

/// Is told how the work goes on.
pub(crate) trait Observer {
    fn step(&self, title: &str);
    /// What came of the step so far.
    fn detail(&self, text: &str);
    fn warn_of(&self, warning: Message);
}
