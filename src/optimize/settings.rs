//! Everything that an optimization can be told.

use std::path::{Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;

use super::builder::Builder;
use super::folder::Folder;
use super::workload::Workload;
use crate::base::{Message, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LayoutChoice {
    /// Those layouts take part that the compiler and the linker make, as far as there are builds to spare.
    Safe,
    Bolt,
    Propeller,
    None,
}

/// Which candidates there are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub only_samples: bool,
    /// Record a build with the first profile too, and optimize with that profile. This is for clang and rustc.
    pub second_round: bool,
    pub layout: LayoutChoice,
    pub most_builds: usize,
}

/// What production has given. If there is any, the profile is made from that, and not from the workload.
#[derive(Default)]
pub(crate) struct Production {
    pub recordings: Vec<PathBuf>,
    pub profiles: Vec<PathBuf>,
    /// The recorded builds or their debug files, or folders that have them by build id.
    pub builds: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// The builds take this many turns, however clear or unclear the answer is.
    pub turns: Option<usize>,
    /// Otherwise, no turn of one timing starts after this long.
    pub budget: Duration,
}

pub(crate) struct Settings {
    pub builder: Builder,
    /// Where the build leaves the program, and where the workload runs it.
    pub binary: PathBuf,
    pub output: PathBuf,
    pub folder: Folder,
    /// Where the symbols of outputs are kept, and looked for.
    pub symbols: PathBuf,
    /// Without one, nothing is timed, and without anything from production too, the kept recipe is followed.
    pub workload: Option<Workload>,
    /// The user's own tests, which the winner must pass.
    pub tests: Option<Workload>,
    /// Lines of the workload's output that match one of these are not compared.
    pub ignored_lines: Vec<Regex>,
    pub production: Production,
    pub field: Field,
    /// No further run is recorded for a profile after this long.
    pub longest_recording: Duration,
    pub timing: Timing,
    /// The limit on the plain build, and on its first runs. The other builds' limits follow from what those took.
    pub longest_command: Duration,
    /// The percentage of an earlier profile that must fit, unless the kept recipe is to say.
    pub fail_below: Option<f64>,
    /// Go on from the best build of the latest run.
    pub resumes: bool,
    /// Write the best build, although no timing has shown it to be faster.
    pub accepts_unproven: bool,
    /// Let a build from the kept recipe bring the folder up to date.
    pub updates_kept: bool,
}

impl Settings {
    pub const MOST_BUILDS: usize = 10;
    /// The plain build, one to record, and one with the profile.
    pub const FEWEST_BUILDS: usize = 3;

    pub fn new(builder: Builder, binary: PathBuf, output: PathBuf, folder: Folder) -> Self {
        Self {
            builder,
            binary,
            output,
            symbols: folder.work("symbols"),
            folder,
            workload: None,
            tests: None,
            ignored_lines: Vec::new(),
            production: Production::default(),
            field: Field {
                only_samples: false,
                second_round: true,
                layout: LayoutChoice::Safe,
                most_builds: Self::MOST_BUILDS,
            },
            longest_recording: Duration::MAX,
            timing: Timing { turns: None, budget: Duration::from_secs(60) },
            longest_command: Duration::from_secs(6 * 3600),
            fail_below: None,
            resumes: false,
            accepts_unproven: false,
            updates_kept: false,
        }
    }
}

impl Production {
    pub fn is_empty(&self) -> bool {
        self.recordings.is_empty() && self.profiles.is_empty()
    }
}

/// Is told how the work goes on.
pub(crate) trait Observer {
    fn step(&self, title: &str);
    /// What came of the step so far.
    fn detail(&self, text: &str);
    fn warn_of(&self, warning: Message);
    /// Writes the report on a profile of `binary`.
    fn write_page(&self, profile: &Path, binary: &Path, page: &Path) -> Result<()>;
}
