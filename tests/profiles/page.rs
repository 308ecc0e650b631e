//! `profgen report --html`, in headless Chromium. The checks are in `page.js`, which is appended to the page.

use crate::support::{Scratch, have};
use crate::{NESTED, after, json_of, scratch_with};

/// Writes the report's page for `arguments`, and runs `scenario` in it.
#[track_caller]
fn check(scratch: &Scratch, arguments: &str, scenario: &str, browser_options: &str) {
    check_at(scratch, &format!("report {arguments}"), "", scenario, browser_options);
}

/// The same for any subcommand, with `fragment` at the end of the page's address.
#[track_caller]
fn check_at(scratch: &Scratch, command: &str, fragment: &str, scenario: &str, browser_options: &str) {
    let page = scratch.profgen(&format!("{command} --html -")).succeeds().text();
    scratch.write("page.html", format!("{page}<script>{}\nrun({scenario});</script>", include_str!("page.js")));
    // Chromium's sandbox does not start for root or in most containers. No host name resolves.
    let dom = scratch.must(&format!(
        "timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
         --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=browser --window-size=1200,800 {browser_options} \
         --virtual-time-budget=20000 --dump-dom \"file://$PWD/page.html{fragment}\""
    ));
    assert_eq!(after(&dom, "\nVERDICT:"), "passed");
}

#[test]
fn flame_graph_tables_and_keys() {
    if have(&["chromium"]) {
        check(&scratch_with(&[("p", NESTED)]), "p", "smallProfile", "");
    }
}

#[test]
fn decisions_source_and_samples_in_the_dark() {
    if !have(&["chromium"]) {
        return;
    }
    let scratch = Scratch::with_fixture("walk.dwarf");
    scratch.must("profgen --binary walk.dwarf --perfdata walk.dwarf.hybrid.data -o p --stats-json stats");
    let stats: serde_json::Value = serde_json::from_slice(&scratch.read("stats")).unwrap();
    let scenario = format!("() => walk({})", stats["samples"]);
    let arguments = "expected/walk.dwarf.hybrid.txt --binary walk.dwarf --stats-json stats";
    check(&scratch, arguments, &scenario, "--blink-settings=preferredColorScheme=0");
}

#[test]
fn markup_shows_as_text() {
    if !have(&["chromium"]) {
        return;
    }
    let (scratch, markup) = (Scratch::with_fixture("walk.dwarf"), "</script><img src=x>");
    let stats = serde_json::json!({
        "samples": { "read": 2, "used": 1, "lost_by_kernel": 0 },
        "other_objects": [{ "path": markup, "samples": 1 }],
        "warnings": [markup],
    });
    scratch.write("stats", stats.to_string());
    scratch.write("walk.c", format!("{markup}\n").repeat(100));
    let profile = format!("main:0:0\n 5: 9 {markup}:5 <!--<script>:4\n 2: {markup}:0\n  1: 50\n  !Attributes: 2\n");
    scratch.write("<img src=x>", profile);
    check(&scratch, "'<img src=x>' --binary walk.dwarf --stats-json stats", "markup", "");
}

#[test]
fn a_hundred_thousand_contexts_take_little_drawing() {
    if !have(&["chromium"]) {
        return;
    }
    let leaves = |outer| (0..1000).map(move |inner| format!(" {inner}: f{outer}_{inner}:1\n  1: 1\n"));
    let profile: String =
        (0..100).flat_map(|outer| [format!("f{outer}:0:0\n")].into_iter().chain(leaves(outer))).collect();
    check(&scratch_with(&[("p", &profile)]), "p", "largeProfile", "");
    check(&scratch_with(&[("p", &profile)]), "p", "placeInTable", "");
    check(&scratch_with(&[("p", &profile)]), "p", "scrolledTable", "");
    check_at(&scratch_with(&[("p", &profile)]), "report p", "#function=f99_999", "oneStepEach", "");
}

#[test]
fn matches_are_stepped_through_by_mouse_and_by_keys_after_any_click() {
    if have(&["chromium"]) {
        check(&scratch_with(&[("p", NESTED)]), "p", "steppingAndKeys", "");
    }
}

#[test]
fn the_address_holds_the_view_for_back_for_reload_and_for_links() {
    if have(&["chromium"]) {
        let scratch = scratch_with(&[("p", NESTED)]);
        check(&scratch, "p", "addressAndBack", "");
        check_at(&scratch, "report p", "#view=functions&search=pars&zoom=2", "reloaded", "");
        check_at(&scratch, "report p", "#function=parse()", "linkToFunction", "");
    }
}

#[test]
fn a_narrow_window_shows_whole_names_and_tells_namesakes_apart() {
    if have(&["chromium"]) {
        let name = "a_function_whose_name_is_far_too_long_to_fit_on_one_line_of_a_narrow_window";
        let profile = format!("{name}.__uniq.111:0:0\n 1: 20\n{name}.__uniq.222:0:0\n 1: 20\n");
        let stats = r#"{ "samples": { "read": 1, "used": 1, "lost_by_kernel": 0 }, "warnings": ["one\ntwo"] }"#;
        let scratch = scratch_with(&[("p", &profile), ("stats", stats)]);
        check(&scratch, "p --stats-json stats", "narrowWindow", "--window-size=500,800");
    }
}

#[test]
fn the_binary_tells_indirect_calls_from_direct_ones_and_edited_source_from_its_own() {
    if !have(&["chromium", "clang-22"]) {
        return;
    }
    let source = "int f(void) { return 1; }\nint g(void) { return 2; }\nint dispatch(int (*to)(void)) {\n\
                  int sum = f() + g();\nreturn sum + to();\n}\nint main(void) { return dispatch(f); }\n";
    // One count's offset has wrapped round, and the first line of `loop` runs 1,000 times for each entry.
    let profile = "dispatch:0:50\n 1: 50 f:50 g:50\n 2: 50 f:30 g:20\n 23700: 5\n 3: loop:0\n  1: 50000\n";
    let scratch = scratch_with(&[("calls.c", source), ("p", profile)]);
    scratch.must("clang-22 -gdwarf-5 calls.c -o calls");
    assert!(!scratch.profgen("report p --binary calls --html -").stderr.contains("changed since"));
    scratch.must("seq 30000 >>calls.c");
    scratch.profgen("report p --binary calls --html -").says(&["changed since the build", "calls.c"]);
    check(&scratch, "p --binary calls", "callsAndEditedSource", "");
}

/// Runs `scenario` on the page of `command`, and hands it the JSON of the same command.
#[track_caller]
fn check_against_json(scratch: &Scratch, command: &str, scenario: &str) {
    check_at(scratch, command, "", &format!("() => {scenario}({})", json_of(scratch, command)), "");
}

#[test]
fn the_page_of_diff_has_the_changes_of_its_json() {
    if have(&["chromium"]) {
        let before = "up:0:0\n 1: 10\nsame:0:0\n 1: 30\ndown:0:0\n 1: 40\nlost:0:0\n 1: 20\n";
        let after = "up:0:0\n 1: 45\nsame:0:0\n 1: 30\ndown:0:0\n 1: 10\nwrapper:0:0\n 1: fresh:0\n  1: 15\n";
        check_against_json(&scratch_with(&[("before", before), ("after", after)]), "diff before after", "differential");
    }
}

#[test]
fn the_page_of_check_is_red_where_samples_are_lost_for_each_cause() {
    if !have(&["chromium", "clang-22"]) {
        return;
    }
    let source = "extern \"C\" {\nint helper(int x) { return x; }\nint moved(int x) {\n\n\n\nreturn helper(x);\n}\n\
                  int sound(int x) { return x; }\n__attribute__((nodebug)) int bare(int x) { return x; }\n}\n\
                  int wider(long x) { return x; }\nint main() {}\n";
    let profile = "moved:0:0\n 0: 10\n 1: helper:0\n  0: 400\nold:0:0\n 1: 250\n_Z5wideri:0:0\n 0: 120\n\
                   bare:0:0\n 1: 20\nsound:0:0\n 0: 200\n";
    let scratch = scratch_with(&[("app.cpp", source), ("p", profile)]);
    scratch.must("clang-22 -g app.cpp -o app && clang-22 -g -O1 -fpseudo-probe-for-profiling app.cpp -o probed");
    check_against_json(&scratch, "check p --binary app --fail-below 0", "checked");
    scratch.write("by-probes", "sound:0:0\n 1: 30\n !CFGChecksum: 7\n");
    let command = "check by-probes --binary probed --fail-below 0";
    assert_eq!(json_of(&scratch, command)["misfits"][0]["cause"], "control_flow_changed");
    check_against_json(&scratch, command, "misfitTable");
}

#[test]
fn the_page_of_a_good_recording_has_the_tables_of_its_json() {
    if have(&["chromium"]) {
        let scratch = Scratch::with_fixture("walk.dwarf");
        let stats = r#"{ "samples": { "read": 9, "used": 9, "lost_by_kernel": 0 } }"#;
        scratch.write("stats", stats);
        scratch.must("profgen merge --weighted-input 100,expected/walk.dwarf.flat.txt -o p");
        check_against_json(&scratch, "report p --binary walk.dwarf --stats-json stats", "goodRecording");
    }
}

#[test]
fn the_theme_and_the_sort_outlast_a_reload_and_a_symbol_is_a_link() {
    if have(&["chromium"]) {
        let scratch = scratch_with(&[("p", NESTED)]);
        check(&scratch, "p", "themeAndSort", "");
        check_at(&scratch, "report p", "#view=functions&theme=dark&sort=functions.3r", "themeAndSortReloaded", "");
        check_at(&scratch, "report p", "#function=_Z5parsev", "linkToFunction", "");
        check(&scratch, "p", "verdictAndFactsInANarrowWindow", "--window-size=500,400");
    }
}

/// What the page is given to show as the source of `function`: its counts by the lines' text.
fn source_counts(page: &str, function: &str) -> Vec<(String, u64)> {
    let data = after(page, "type=\"application/json\">").trim_end_matches("</script>");
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    let is_wanted =
        |it: &&serde_json::Value| data["functions"][it["function"].as_u64().unwrap() as usize][0] == function;
    let source = data["sources"].as_array().unwrap().iter().find(is_wanted).expect(function);
    let counts: Vec<(usize, u64)> = serde_json::from_value(source["counts"].clone()).unwrap();
    counts.into_iter().map(|(at, count)| (source["text"][at].as_str().unwrap_or("").trim().to_owned(), count)).collect()
}

#[test]
fn the_hottest_line_is_the_loop() {
    for (binary, function, line) in [
        ("walk.dwarf", "digits", "while (value >= 10)"),
        ("walk.probe", "digits", "while (value >= 10)"),
        ("walk.probe", "clamp(int)", "static inline int clamp"),
        ("shapes.gcc", "Square::area(int) const", "int area(int scale) const override { return scale * scale; }"),
    ] {
        let scratch = Scratch::with_fixture(binary);
        let page = scratch.must(&format!("profgen report expected/{binary}.flat.txt --binary {binary} --html -"));
        let (hottest, _) = source_counts(&page, function).into_iter().max_by_key(|it| it.1).unwrap();
        assert!(hottest.starts_with(line), "{binary}: {hottest}");
    }
}

#[test]
fn source_is_found_through_split_dwarf_or_else_missed() {
    if !have(&["clang-22"]) {
        return;
    }
    let scratch = scratch_with(&[("p", "digits:0:0\n 1: 5\n 2.1: 70\n 2.2: 60\n 65535: 9\n")]);
    scratch.must("mkdir build && cd build && clang-22 -O2 -g -gsplit-dwarf ../walk.c ../walk_more.c -o walk");
    let report = || scratch.profgen("report p --binary build/walk --html -").succeeds();
    let expected = [("int count = 1;".into(), 5), ("while (value >= 10) value /= 10, count++;".into(), 70)];
    assert_eq!(source_counts(&report().text(), "digits"), expected);
    scratch.must("rm walk_more.c");
    let page = report().says(&["cannot read 1 of the source files", "walk_more.c"]).text();
    assert_eq!(source_counts(&page, "digits"), [(String::new(), 5), (String::new(), 70)]);
    if have(&["chromium"]) {
        check(&scratch, "p --binary build/walk", "missingSource", "");
    }
}
