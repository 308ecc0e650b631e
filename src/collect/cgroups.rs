//! Tells whether a process is in a control group that the user has named.
//!
//! `/proc` gives a process's group as seen from our own cgroup namespace. If that is `/system.slice/collector.scope`:
//!
//! ```text
//! the group on the host                    as /proc shows it
//! /system.slice/collector.scope/worker     /worker
//! /system.slice/redis.service              /../redis.service
//! ```
//!
//! So the names above our namespace are known only from a mount of the host's groups, if there is one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::processes::Process;

const MOUNT: &str = "/sys/fs/cgroup";

/// The ids of those among `processes` that are in or beneath the group.
pub(super) fn members(wanted: &Path, processes: &[Process]) -> BTreeSet<u32> {
    let matching = |is_match: fn(&Path, &Path) -> bool, wanted: &Path| -> BTreeSet<u32> {
        let is_member = |process: &&Process| groups_of(**process).iter().any(|group| is_match(group, wanted));
        processes.iter().filter(is_member).map(|process| process.id).collect()
    };
    let Ok(from_root) = wanted.strip_prefix("/") else { return matching(has_folders, wanted) };
    if let Some(listed) = listed_in(wanted) {
        return listed;
    }
    let from_root = wanted.strip_prefix(MOUNT).unwrap_or(from_root);
    let within_namespace = matching(is_within_namespace, from_root);
    if !within_namespace.is_empty() {
        return within_namespace;
    }
    listed_in(&Path::new(MOUNT).join(from_root)).unwrap_or_else(|| matching(is_beside_namespace, from_root))
}

/// A process has a group in each hierarchy. These paths are without the first slash.
fn groups_of(process: Process) -> Vec<PathBuf> {
    let table = fs::read(process.file("cgroup")).unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    table.lines().filter_map(|line| Some(line.splitn(3, ':').nth(2)?.strip_prefix('/')?.into())).collect()
}

/// The processes in and beneath a folder, if that is of a mounted group.
fn listed_in(folder: &Path) -> Option<BTreeSet<u32>> {
    let list = fs::read_to_string(folder.join("cgroup.procs")).ok()?;
    let mut ids: BTreeSet<u32> = list.lines().filter_map(|line| line.parse().ok()).collect();
    for entry in fs::read_dir(folder).ok()?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
    {
        ids.extend(listed_in(&entry.path()).unwrap_or_default());
    }
    Some(ids)
}

fn has_folders(group: &Path, wanted: &Path) -> bool {
    group.ancestors().any(|ancestor| ancestor.ends_with(wanted))
}

fn is_within_namespace(group: &Path, wanted: &Path) -> bool {
    group.strip_prefix(wanted).is_ok_and(|beneath| !beneath.starts_with(".."))
}

/// The path of such a group lacks the folders that it shares with our namespace, so the rest of `wanted` must do.
fn is_beside_namespace(group: &Path, wanted: &Path) -> bool {
    let own_part: PathBuf = group.components().skip_while(|&part| part == Component::ParentDir).collect();
    let is_end_of_wanted = |start: &Path| !start.as_os_str().is_empty() && wanted.ends_with(start);
    group.starts_with("..") && own_part.ancestors().any(is_end_of_wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(is_match: fn(&Path, &Path) -> bool, group: &str, matches: &[&str], others: &[&str]) {
        for wanted in matches.iter().chain(others) {
            assert_eq!(is_match(Path::new(group), Path::new(wanted)), matches.contains(wanted), "{wanted}");
        }
    }

    #[test]
    fn a_control_group_is_named_by_whole_folders() {
        let group = "system.slice/redis.service/worker";
        check(has_folders, group, &["redis.service", "system.slice/redis.service/"], &["redis", "system.slice/worker"]);
        check(is_within_namespace, group, &["", "system.slice"], &["redis.service", "system"]);
    }

    #[test]
    fn a_group_outside_our_namespace_is_not_beneath_its_root() {
        let group = "../redis.service/worker";
        check(is_within_namespace, group, &["../redis.service"], &["", "redis.service"]);
        check(is_beside_namespace, group, &["system.slice/redis.service"], &["", "system.slice", "a/worker"]);
        check(is_beside_namespace, "redis.service", &[], &["system.slice/redis.service"]);
    }
}
