//! `profgen diff`.

use serde_json::json;

use crate::support::{Scratch, have};
use crate::{NESTED, PROFDATA, after, for_each_pair, json_of, scratch_with};

/// `f` scores 50% within and 75% by share, with a weight of 3/8; `g` 100% and 75% with 5/8. That makes 60.9375%.
const BEFORE: (&str, &str) = ("before", "f:0:0\n 1: 60\n 2: 40\ng:0:0\n 1: 100\n");
const AFTER: (&str, &str) = ("after", "f:0:0\n 1: 10\n 2: 90\ng:0:0\n 1: 300\n");

#[track_caller]
fn assert_same_similarity(scratch: &Scratch, what: &str) -> f64 {
    let number = |text: &str| text.trim_end_matches('%').parse::<f64>().unwrap();
    let theirs = scratch.must(&format!("{PROFDATA} overlap --sample a.prof b.prof"));
    let ours = number(after(&scratch.must("profgen diff a.prof b.prof"), "Similarity:"));
    // The last digit of a tie can go either way.
    assert!((ours - number(after(&theirs, "profile similarity:"))).abs() < 0.0011, "{what}: {ours}\n{theirs}");
    ours
}

#[test]
fn similarity_of_each_kind_is_llvms() {
    if have(&[PROFDATA]) {
        for_each_pair(|scratch, what| assert!(assert_same_similarity(scratch, what) < 99.0, "{what}"));
    }
}

#[test]
fn similarity_of_random_profiles_is_llvms() {
    fn contents(random: &mut fastrand::Rng, depth: usize) -> String {
        let mut line = |_| {
            let start = format!("{}{}.{}:", " ".repeat(depth), random.u8(..3), random.u8(..2));
            match random.u8(..4) {
                0 if depth < 4 => format!("{start} {}:9\n{}", random.char('f'..='g'), contents(random, depth + 1)),
                1 => format!("{start} 0\n"),
                _ => format!("{start} {}\n", random.u32(..1000)),
            }
        };
        (0..4 - depth.min(3)).map(&mut line).collect()
    }
    if !have(&[PROFDATA]) {
        return;
    }
    let scratch = Scratch::new();
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        for name in ["a.prof", "b.prof"] {
            let functions = (0..8).map(|_| format!("{}:9:9\n{}", random.char('a'..='f'), contents(&mut random, 1)));
            scratch.write(name, functions.collect::<String>());
        }
        assert_same_similarity(&scratch, &format!("seed {seed}"));
    }
}

#[test]
fn hotter_and_colder() {
    let scratch = scratch_with(&[BEFORE, AFTER]);
    let expected = "\
Same work:  72.500%
Similarity: 60.938%

Hotter
  points  before   after  function
  +25.00  50.00%  75.00%  g

Colder
  points  before   after  function
  -25.00  50.00%  25.00%  f
";
    assert_eq!(scratch.must("profgen diff before after"), expected);
    let change = |name, after| json!([{ "name": name, "demangled": name, "before": 50.0, "after": after }]);
    let expected = json!({ "work_similarity": 72.5, "only_before": [], "only_after": [], "similarity": 60.938, "hotter": change("g", 75.0), "colder": change("f", 25.0) });
    assert_eq!(json_of(&scratch, "diff before after"), expected);
}

#[test]
fn size_format_and_hashing_make_no_difference() {
    let scratch = scratch_with(&[("p", NESTED)]);
    scratch.must("profgen merge --weighted-input 7,p --use-md5 -o q");
    assert_eq!(scratch.must("profgen diff p q --fail-below 100"), "Same work:  100.000%\nSimilarity: 100.000%\n");
}

#[test]
fn fail_below() {
    let scratch = scratch_with(&[BEFORE, AFTER]);
    scratch.profgen("diff before after --fail-below 60.9").succeeds();
    let run = scratch.profgen("diff before after --fail-below 61%").says(&["60.938% is below 61%"]);
    assert_eq!(run.code, Some(2));
    assert!(run.text().contains("Hotter"));
    for limit in ["101", "NaN", "many"] {
        scratch.profgen(&format!("diff before after --fail-below {limit}")).fails_with(&["from 0 to 100"]);
    }
}

#[test]
fn profiles_that_cannot_be_compared() {
    let probes = ("probes", "f:1:0\n 1: 1\n !CFGChecksum: 1\n");
    let scratch = scratch_with(&[BEFORE, probes, ("full", "[f]:1:0\n 1: 1\n"), ("zero", "f:0:0\n 1: 0\n")]);
    scratch.profgen("diff before probes").fails_with(&["probes: has pseudo probes"]);
    scratch.profgen("diff full before").fails_with(&["before: has no full contexts"]);
    scratch.profgen("diff before zero --fail-below 50").fails_with(&["zero: has no samples"]);
    scratch.profgen("diff before").fails_with(&["<AFTER>"]);
}

#[test]
fn the_same_work_is_blind_to_inlining_and_to_length() {
    let plain = "main:0:1\n 1: 10\n 2: 100 f:100\nf:0:100\n 1: 100\n 2.1: 300\n 2.2: 200\n";
    // The call has become an inlined copy, and the run is three times as long.
    let inlined = "main:0:3\n 1: 30\n 2: f:0\n  1: 300\n  2.1: 900\n";
    // Of the lines' 400 runs in `f` and 10 in `main`, those of f's second line are now f's first.
    let other = "main:0:1\n 1: 10\n 2: f:0\n  1: 400\n  2.1: 0\n";
    let scratch = scratch_with(&[("plain", plain), ("inlined", inlined), ("other", other)]);
    assert_eq!(json_of(&scratch, "diff plain inlined")["work_similarity"], 100.0);
    assert_eq!(json_of(&scratch, "diff plain other")["work_similarity"], (110.0 / 410.0 * 1e5_f64).round() / 1e3);
}

#[test]
fn missing_handlers_are_listed_first_though_they_are_cheap() {
    let without = "serve:0:1\n 1: 90000\nread:0:1000\n 1: 9000\n";
    let with = format!(
        "{without}find:0:700\n 1: 9000\nget:0:700\n 1: 700 find:700\n 2: hash:0\n  1: 700\nset:0:300\n 1: 300\nrare:0:1\n 1: 1\n"
    );
    let scratch = scratch_with(&[("with", &with), ("without", without)]);
    let diff = json_of(&scratch, "diff with without");
    let names: Vec<_> = diff["only_before"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!((names, &diff["only_after"]), (vec!["get", "set", "find"], &json!([])));
    let text = scratch.must("profgen diff without with");
    assert!(text.find("Only after").unwrap() < text.find("Hotter").unwrap(), "{text}");
}
