//! Advice names the largest true cause first, and "record more" only when nothing else explains a thin profile.

use serde_json::{Value, json};

use super::support::Scratch;

/// The advice for a profile of this density, of a recording of 100 branches.
fn advice(density: u32, in_profile: u32, lost: Value) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("profile", format!("f:{density}:0\n 1: {density}\n"));
    let samples = json!({ "read": 4, "used": 4, "lost_by_kernel": 0 });
    let work =
        json!({ "in_profile": in_profile, "lost": lost, "other_objects": [{ "path": "/lib/libz.so", "work": 1 }] });
    scratch.write("stats", json!({ "samples": samples, "work": work }).to_string());
    let report: Value =
        serde_json::from_str(&scratch.must("profgen report profile --stats-json stats --json")).unwrap();
    serde_json::from_value(report["advice"].clone()).unwrap()
}

#[track_caller]
fn assert_advice(advice: Vec<String>, expected: &[&str]) {
    assert_eq!(advice.len(), expected.len(), "{advice:#?}");
    for (piece, part) in advice.iter().zip(expected) {
        assert!(piece.contains(part), "{advice:#?}");
    }
}

#[test]
fn losses_come_by_size_and_replace_the_call_for_more_samples() {
    let lost = json!({ "no_debug_info": 20, "voided_context": 78, "bogus_range": 1 });
    assert_advice(advice(1, 1, lost), &["--keep-partial-contexts", "compile it with -g"]);
}

#[test]
fn more_samples_are_asked_for_when_losses_do_not_explain_the_lack() {
    assert_advice(advice(10, 98, json!({ "bogus_range": 2 })), &["Record 5.0 times"]);
    assert_advice(advice(10, 40, json!({ "other_objects": 60 })), &["/lib/libz.so", "Record 5.0 times"]);
    assert_advice(advice(80, 98, json!({ "bogus_range": 2 })), &[]);
}

#[test]
fn the_converter_does_not_ask_for_more_samples_than_it_has_dropped() {
    if !super::support::have(&super::TOOLS) {
        return;
    }
    let scratch = super::build("-g", "");
    scratch.trace("app", "period=211", "./app");
    let run = scratch.profgen("--binary app --perfdata app.data --profile-density-threshold 1000000 -o out").succeeds();
    assert!(!run.says(&["too few samples, because", "no debug information"]).stderr.contains("x more samples"));
}
