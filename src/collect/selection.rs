//! Finds the processes to record.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::cgroups;
use super::processes::Process;

/// A process is recorded if it has any of these.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub names: Vec<PathBuf>,
    /// A whole path, or the names of some folders in a row anywhere in it. The groups beneath are included.
    pub cgroups: Vec<PathBuf>,
}

impl Selection {
    pub(super) fn processes(&self) -> io::Result<Vec<Process>> {
        let mut processes = Process::all()?;
        let in_groups: BTreeSet<u32> = self.cgroups.iter().flat_map(|it| cgroups::members(it, &processes)).collect();
        let has_name = |process: &Process| !self.names.is_empty() && process.has_any_name(&self.names);
        processes.retain(|process| (in_groups.contains(&process.id) || has_name(process)) && !process.is_recorder());
        Ok(processes)
    }
}
