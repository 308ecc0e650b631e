//! `profgen report` in the terminal, as JSON and as folded stacks.

use serde_json::json;

use crate::support::{Scratch, have};
use crate::{NESTED, PROFDATA, after, for_each_pair, json_of, scratch_with};

#[test]
fn terminal_view() {
    // The density is that of `main`: 600 samples in 4 records.
    let expected = "\
p: by source lines, flat
  samples    1,000 in 3 functions and 4 contexts
  density    150.0: enough samples (50 or more is enough)

Hottest functions (2 of 3)
  share  samples  entries  function
  60.0%      600      45+  lex(int)
  30.0%      300       0+  parse()

Lines with several call targets
  calls  share  site and targets
     60         at 2 in main
         75.0%    lex(int)
         25.0%    parse()
";
    assert_eq!(scratch_with(&[("p", NESTED)]).must("profgen report p --top 2"), expected);
}

#[test]
fn long_names_are_cut_in_the_terminal_only() {
    let name = "é".repeat(101);
    let scratch = scratch_with(&[("p", &format!("{name}:0:0\n 1: 1\n"))]);
    assert!(scratch.must("profgen report p").contains(&format!(" {}...\n", "é".repeat(100))));
    assert_eq!(json_of(&scratch, "report p")["functions"][0]["demangled"], name);
}

#[test]
fn json_fields() {
    let expected = json!({
        "probes": false, "contexts": "flat", "preinlined": false,
        "samples": 1000, "density": 150.0, "enough_samples": true,
        "functions": [
            { "name": "_Z3lexi", "demangled": "lex(int)", "samples": 600, "entries": 45, "has_uncounted_entries": true },
            { "name": "_Z5parsev", "demangled": "parse()", "samples": 300, "entries": 0, "has_uncounted_entries": true },
            { "name": "main", "demangled": "main", "samples": 100, "entries": 1, "has_uncounted_entries": false },
        ],
        "indirect_calls": [{
            "caller": "main", "location": "2",
            "targets": [{ "name": "_Z3lexi", "calls": 45 }, { "name": "_Z5parsev", "calls": 15 }],
        }],
        "advice": [],
    });
    let scratch = scratch_with(&[("p", NESTED)]);
    for format in ["text", "binary", "extbinary", "gcc"] {
        scratch.must(&format!("profgen merge p --format={format} -o - | gzip >q"));
        assert_eq!(json_of(&scratch, "report q"), expected, "{format}");
    }
}

#[test]
fn folded_stacks() {
    let full =
        "[main:1 @ a;b:2 @ c]:0:0\n 1: 5\n[main:7 @ a;b:3 @ c]:0:0\n 1: 6\n[main]:0:0\n 1: 1\n[idle]:0:0\n 1: 0\n";
    let scratch = scratch_with(&[("nested", NESTED), ("full", full)]);
    let expected = "main 100\nmain;parse() 300\nmain;parse();lex(int) 200\nlex(int) 400\n";
    assert_eq!(scratch.must("profgen report nested --folded"), expected);
    assert_eq!(scratch.must("profgen report full --folded"), "main 1\nmain;a,b;c 11\n");
}

#[test]
fn samples_that_a_base_profile_repeats_count_once() {
    let profile = "f:0:0\n 1: 10\n 2: g:0\n  1: 30\n  !Attributes: 4\ng:0:0\n 1: 35\n";
    assert_eq!(scratch_with(&[("p", profile)]).must("profgen report p --folded"), "f 10\nf;g 30\ng 5\n");
}

#[test]
fn samples_add_up_to_llvms_total_count() {
    if !have(&[PROFDATA]) {
        return;
    }
    for_each_pair(|scratch, what| {
        let summary = scratch.must(&format!("{PROFDATA} show --sample --detailed-summary a.prof"));
        let expected: u64 = after(&summary, "Total count:").parse().unwrap();
        let folded = scratch.must("profgen report a.prof --folded");
        let in_stacks: u64 = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(
            (json_of(scratch, "report a.prof")["samples"].as_u64(), in_stacks),
            (Some(expected), expected),
            "{what}"
        );
    });
}

#[test]
fn kinds_and_the_one_indirect_call_of_walk() {
    let scratch = Scratch::with_fixture("walk.probe");
    for (name, contexts, preinlined) in
        [("flat", "flat", false), ("hybrid", "nested", true), ("hybrid.contexts", "full", false)]
    {
        let report = json_of(&scratch, &format!("report expected/walk.probe.{name}.txt"));
        assert_eq!(
            [&report["probes"], &report["contexts"], &report["preinlined"]],
            [&json!(true), &json!(contexts), &json!(preinlined)]
        );
        let [call] = &report["indirect_calls"].as_array().unwrap()[..] else { panic!("{report:#}") };
        let mut targets: Vec<_> =
            call["targets"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
        targets.sort_unstable();
        assert_eq!((call["caller"].as_str(), targets), (Some("main"), vec!["fib", "first", "mix"]));
    }
}

#[test]
fn advice_follows_the_data() {
    let records =
        |first: &str| format!("f:0:0\n{first}\n{}", (1..=100).map(|it| format!(" {it}: 80\n")).collect::<String>());
    let stats = |used: u32, lost: u32| {
        let unused = json!({ "outside_binary": 1, "other_process": 99 - used });
        json!({ "samples": { "read": 100, "used": used, "unused": unused, "lost_by_kernel": lost } }).to_string()
    };
    let good = records(" 0.1: 80 g:80");
    for (profile, stats, expected) in [
        (good.clone(), stats(90, 0), ""),
        ("f:0:0\n 1: 20\n".into(), stats(90, 0), "Record 2.5 times as many samples"),
        ("f:0:0\n 1: 0\n".into(), stats(90, 0), "has no samples"),
        (records(" 0.1: 80"), stats(90, 0), "perf record -b"),
        (records(" 0: 80 g:80"), stats(90, 0), "-fdebug-info-for-profiling"),
        (
            good.clone(),
            stats(20, 0),
            "Only 20.0% of the recording was used; 79.0% of its samples were from other processes",
        ),
        (good.clone(), stats(90, 25), "The kernel dropped 20.0%"),
    ] {
        let report = json_of(&scratch_with(&[("p", &profile), ("stats", &stats)]), "report p --stats-json stats");
        let advice = report["advice"].as_array().unwrap();
        assert_eq!(advice.len(), usize::from(!expected.is_empty()), "{advice:?}");
        assert!(advice.iter().all(|it| it.as_str().unwrap().contains(expected)), "{advice:?}");
    }
}

#[test]
fn a_binary_gives_hashed_names_back() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    assert!(scratch.must("profgen report expected/walk.dwarf.flat.md5").contains("Add --binary"));
    let stacks = |arguments: &str| scratch.must(&format!("profgen report --folded {arguments} | sort"));
    assert_eq!(stacks("expected/walk.dwarf.flat.md5 --binary walk.dwarf"), stacks("expected/walk.dwarf.flat.txt"));
}

#[test]
fn the_deepest_nesting_and_the_largest_counts() {
    let frames: String = (0..20_000).map(|_| "f:1 @ ").collect();
    let full = format!("[{frames}g]:0:0\n 1: {0}\n 2: {0} a:{0} b:{0}\n[g]:0:0\n 1: {0}\n", u64::MAX);
    let nested: String = (1..10_000).map(|depth| format!("{}1: f:0\n", " ".repeat(depth))).collect();
    let scratch = scratch_with(&[("full", &full), ("nested", &format!("f:0:0\n{nested}{}1: 7\n", " ".repeat(10_000)))]);
    scratch.must("profgen merge nested -o nested");
    assert_eq!(json_of(&scratch, "report full")["samples"], u64::MAX);
    assert_eq!(scratch.must("profgen report nested --folded"), format!("{}f 7\n", "f;".repeat(9_999)));
    scratch.must(
        "for p in full nested; do profgen report $p --html page && profgen diff $p $p --fail-below 100 || exit; done",
    );
}

#[test]
fn bad_input() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    [("p", NESTED), ("bad", "f:1:0\n 1: x\n"), ("other", "{}"), ("page", "old")]
        .iter()
        .for_each(|it| scratch.write(it.0, it.1));
    for (arguments, parts) in [
        ("missing", &["missing: No such file"][..]),
        ("bad", &["bad:2:"]),
        ("walk.dwarf.flat.data", &["walk.dwarf.flat.data", "is a perf.data file"]),
        ("p --stats-json p", &["p: not JSON", "line 1", "--stats-json"]),
        ("p --stats-json /dev/zero", &["/dev/zero: not JSON"]),
        ("p --stats-json other", &["other: has no count samples.read"]),
        ("p --binary p", &["p: "]),
        ("p --json", &["cannot be used with"]),
    ] {
        scratch.profgen(&format!("report {arguments} --html page")).fails_with(parts);
        assert_eq!(scratch.read_text("page"), "old");
    }
}

#[test]
fn the_statistics_of_another_conversion_are_refused() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    for kind in ["flat", "hybrid"] {
        scratch.must(&format!(
            "profgen convert walk.dwarf.{kind}.data --binary walk.dwarf -o {kind} --stats-json {kind}.json"
        ));
    }
    scratch.must("profgen merge flat --format gcc -o flat.afdo && profgen report flat.afdo --stats-json flat.json");
    scratch
        .profgen("report flat --stats-json hybrid.json")
        .fails_with(&["hybrid.json: is of a conversion that wrote another"]);
}

#[test]
fn only_one_call_with_several_targets_is_an_indirect_call() {
    // Line 1 calls both functions each time it runs, and line 2 one of them. The calls at 65500 have no line.
    let by_lines = "main:0:0\n 1: 50 f:50 g:50\n 2: 50 f:30 g:20\n 65500: 50 f:30 g:20\n";
    // At probes 2 and 4, the compiler has merged inlined helpers. At probe 3, it has inlined one of three targets.
    let by_probes = "main:0:0\n 3: 9 f:9 h:4\n 4: 9 f:9\n 2: f:0\n  1: 5\n 2: g:0\n  1: 5\n 3: g:0\n  1: 5\n 4: g:0\n  1: 5\n !CFGChecksum: 7\n";
    for (profile, location) in [(by_lines, "2"), (by_probes, "3")] {
        let report = json_of(&scratch_with(&[("p", profile)]), "report p");
        let calls = report["indirect_calls"].as_array().unwrap();
        assert_eq!(Vec::from_iter(calls.iter().map(|call| &call["location"])), [location]);
    }
}
