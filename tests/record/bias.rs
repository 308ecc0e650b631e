//! Two loops that run equally often get about equal shares of the samples, whatever else sets them apart.

use crate::support::{PROFGEN, Scratch, succeed, told};

fn assert_equal_shares(scenario: &str, seconds: &str) {
    assert_equal_shares_at("50", scenario, seconds);
}

/// The bounds leave room for a machine that is busy with other tests.
fn assert_equal_shares_at(overhead: &str, scenario: &str, seconds: &str) {
    let scratch = Scratch::with(&[]);
    scratch.build("pairs", "pairs", &["-O1", "-fno-ipa-icf", "-fno-toplevel-reorder"]);
    let stdout =
        succeed(scratch.command(PROFGEN).args(["record", "--overhead", overhead, "./pairs", scenario, seconds]));
    let plain = told(&stdout, "plain");
    let other = told(&stdout, "other");
    // The two functions are equally long, and side by side.
    let length = other - plain;
    let recording = scratch.recording();
    let branches_in = |start: u64| {
        let branches = recording.samples.iter().flat_map(|sample| &sample.branches);
        branches.filter(|branch| (start..start + length).contains(&branch.from)).count() as f64
    };
    let share = branches_in(other) / (branches_in(plain) + branches_in(other));
    assert!((0.3..0.7).contains(&share), "{share}");
}

#[test]
fn reading_the_clock_costs_no_samples() {
    assert_equal_shares("clock", "1");
}

#[test]
fn system_calls_cost_no_samples() {
    assert_equal_shares("ioctl", "2");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn gathers_cost_no_samples() {
    let widest = if is_x86_feature_detected!("avx512f") { "avx512" } else { "avx2" };
    assert_equal_shares(widest, "1");
}

#[test]
fn a_pool_of_sleeping_threads_costs_no_samples() {
    assert_equal_shares("threads", "2");
}

/// At this overhead, so many context switches leave the clocks only windows, at least in a virtual machine.
#[test]
fn a_pool_of_processes_with_short_requests_costs_no_samples() {
    assert_equal_shares_at("20", "processes", "1.5");
}
