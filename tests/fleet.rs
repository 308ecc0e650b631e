//! Runs the tests of the fleet job, which are in `python/tests`. The first run installs their tools into `target/python`.

mod support;

use std::process::Command;

use support::{PROFGEN, have, project_path, skip};

#[test]
fn the_fleet_job_passes_its_tests() {
    if !have(&["python3", "unshare", "ip"]) {
        return;
    }
    let succeeds = |command: &mut Command| command.status().is_ok_and(|status| status.success());
    if !succeeds(Command::new("unshare").args(["-rn", "true"])) {
        return skip("namespaces are forbidden");
    }
    if !succeeds(&mut Command::new(project_path(".ci/python-tools"))) {
        return skip("the Python packages cannot be installed");
    }
    // The servers get a network with only the loopback, and end with the tests.
    let script =
        "ip link set lo up && PATH=$PWD/target/python/bin:$PATH python -B -m pytest -q -rs -p no:cacheprovider";
    let mut tests = Command::new("unshare");
    tests.args(["-rnp", "--kill-child", "--mount-proc", "sh", "-c", script]);
    assert!(succeeds(tests.current_dir(project_path("")).env("PROFGEN", PROFGEN)));
}
