//! The account of every drawn case must add up, to what the trace is known to hold.

use serde_json::Value;

use super::support::Scratch;
use super::traces::Trace;

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn sum_of_fields(object: &Value) -> u64 {
    object.as_object().unwrap().values().map(number).sum()
}

/// Checks `stats.json` against the trace, and against the output `ours`. Says what is wrong.
pub fn check(scratch: &Scratch, trace: &Trace, options: &str) -> Result<(), String> {
    let statistics: Value = serde_json::from_slice(&scratch.read("stats.json")).unwrap();
    let Value::Object(work) = &statistics["work"] else { return Err("there is no account of the work".into()) };
    let samples = &statistics["samples"];
    let in_profile = number(&work["in_profile"]);
    let in_other_objects = number(&work["lost"]["other_objects"]);
    let by_object = work["other_objects"].as_array().unwrap().iter().map(|object| number(&object["work"])).sum();

    let equal = |what: &str, stated: u64, expected: u64| {
        if stated == expected { Ok(()) } else { Err(format!("the account has {stated} for {what}, not {expected}")) }
    };
    equal("the samples", number(&samples["used"]) + sum_of_fields(&samples["unused"]), number(&samples["read"]))?;
    equal("the parts of the work", in_profile + sum_of_fields(&work["lost"]), number(&work["total"]))?;
    equal("the work", number(&work["total"]), trace.count_branches(|_| true))?;
    equal("the other objects", in_other_objects, trace.count_branches(|target| !trace.is_in_app(target)))?;
    equal("the work by object", by_object, in_other_objects)?;
    if options.starts_with("--format=text") && scratch.read("ours").is_empty() {
        equal("an empty profile", in_profile, 0)?;
    }
    Ok(())
}
