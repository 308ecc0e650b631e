//! The worked examples of this folder, and its other rules, on profiles written as text.

use profgen_profile::unstable::parse_context;
use profgen_profile::{Format, Location};

use super::call_order::CallGraph;
use super::*;
use crate::profile_tools::WholeProfiles;

const PREINLINE: PreinlineOptions = PreinlineOptions {
    replay: false,
    hot_threshold: 1500,
    cold_threshold: 0,
    previously_inlined_factor: 100,
    growth_limit: 12,
    min_budget: 100,
    max_budget: 50_000,
    sort_cycles: true,
    keeps_recursive_counts: false,
    ties_by_source_order: false,
};

/// These options change nothing. Counts up to 5 are cold, and those from 10 on are hot.
const UNSHAPED: ShapeOptions = ShapeOptions {
    hot_cutoff: 0,
    cold_cutoff: 0,
    hot_count: Some(10),
    cold_count: Some(5),
    trim_cold: false,
    merge_cold_to_depth: None,
    preinline: None,
    nest: false,
    duplicate_into_base: false,
    mark_all_preinlined: false,
};

fn parse(text: &str) -> Profile {
    Profile::decode(text.as_bytes()).unwrap()
}

fn text(profile: &Profile) -> String {
    String::from_utf8(profile.encode(Format::Text).unwrap()).unwrap()
}

/// Full contexts with one record each, which ran as often as the context was entered.
fn contexts(counts: &[(&str, u64)]) -> String {
    counts.iter().map(|(context, count)| format!("[{context}]:{count}:{count}\n 1: {count}\n")).collect()
}

fn shape(contexts: &str, options: ShapeOptions) -> Profile {
    let mut tree = ContextTree::from_contexts(parse(contexts).functions);
    let profiles = WholeProfiles::take_from(&mut tree);
    shape_contexts(
        tree,
        profiles,
        Traits::default(),
        None,
        &options,
        &mut Balance::default(),
        &mut Diagnostics::default(),
    )
}

/// Each context with its total, hottest first.
fn totals(profile: &Profile) -> Vec<String> {
    let text = text(profile);
    let headers = text.lines().filter(|line| line.starts_with('['));
    headers.map(|header| header.rsplit_once(':').unwrap().0.to_owned()).collect()
}

fn preinline(counts: &[(&str, u64)], options: PreinlineOptions) -> Profile {
    shape(&contexts(counts), ShapeOptions { preinline: Some(options), ..UNSHAPED })
}

#[test]
fn hot_calls_are_inlined_and_cold_ones_promoted() {
    let counts = [("main", 1), ("main:1 @ hot", 100), ("main:2 @ rare", 2), ("main:2 @ rare:1 @ hot", 40)];
    let profile = preinline(&counts, PREINLINE);
    assert_eq!(totals(&profile), ["[main:1 @ hot]:100", "[rare:1 @ hot]:40", "[rare]:2", "[main]:1"]);
    for (context, function) in &profile.functions {
        assert_eq!(function.attributes.has(Attributes::SHOULD_INLINE), !context.callers().is_empty());
    }
}

#[test]
fn a_call_of_exactly_the_cold_count_is_cold() {
    let profile = preinline(&[("main", 1), ("main:1 @ f", 5), ("main:2 @ f", 6)], PREINLINE);
    assert_eq!(totals(&profile), ["[main:2 @ f]:6", "[f]:5", "[main]:1"]);
}

#[test]
fn the_budget_goes_to_the_hottest_call() {
    // Each function has the size 1, so a budget of 2 has room for `main` and one callee.
    let options = PreinlineOptions { min_budget: 2, max_budget: 2, ..PREINLINE };
    let profile = preinline(&[("main", 1), ("main:1 @ f", 30), ("main:2 @ g", 50), ("main:3 @ f", 40)], options);
    assert_eq!(totals(&profile), ["[f]:70", "[main:2 @ g]:50", "[main]:1"]);
}

#[test]
fn promoted_contexts_are_laid_over_each_other() {
    let counts = [("a", 1), ("a:1 @ f", 3), ("a:1 @ f:2 @ g", 20), ("b", 2), ("b:7 @ f", 4), ("b:7 @ f:2 @ g", 30)];
    assert_eq!(totals(&preinline(&counts, PREINLINE)), ["[f:2 @ g]:50", "[f]:7", "[b]:2", "[a]:1"]);
}

#[test]
fn a_context_that_repeats_itself_keeps_its_counts_under_our_rule() {
    let counts = [("f", 1), ("f:1 @ f", 2), ("f:1 @ f:1 @ f", 3), ("f:1 @ f:1 @ f:1 @ f", 4)];
    let sum = |options| total_count(&preinline(&counts, options));
    assert_eq!(sum(PreinlineOptions { keeps_recursive_counts: true, ..PREINLINE }), 10);
    assert!(sum(PREINLINE) < 10);
}

#[test]
fn under_our_rule_the_earliest_of_equal_calls_gets_the_budget() {
    let options = PreinlineOptions { min_budget: 3, max_budget: 3, ties_by_source_order: true, ..PREINLINE };
    let contexts: Vec<_> = (1..8).map(|line| format!("main:{line} @ f")).collect();
    let counts: Vec<_> = contexts.iter().map(|context| (context.as_str(), 30)).chain([("main", 1)]).collect();
    assert_eq!(totals(&preinline(&counts, options)), ["[f]:150", "[main:1 @ f]:30", "[main:2 @ f]:30", "[main]:1"]);
}

#[test]
fn a_cycle_is_broken_at_its_lightest_call() {
    let [a, b, c, main] = [0, 1, 2, 3];
    let graph = CallGraph::new(4, vec![((main, a), 1), ((a, b), 2), ((b, c), 9), ((c, a), 8)], 0);
    assert_eq!(graph.top_down(&PREINLINE), [main, b, c, a].map(|function| function as usize));
    let as_found = PreinlineOptions { sort_cycles: false, ..PREINLINE };
    assert_eq!(graph.top_down(&as_found), [main, a, b, c].map(|function| function as usize));
}

#[test]
fn a_context_gets_the_size_of_the_longest_matching_chain() {
    let [main, f, g] = ["main", "f", "g"].map(Name::new);
    let callers = [(Location::new(2, 0), &g), (Location::new(1, 0), &main)];
    let chain = |depth| InlineChain::new(&f, callers.into_iter().take(depth));
    let sizes = CodeSizes::new(vec![(chain(0), 30), (chain(1), 15), (chain(2), 8), (chain(1), 5)]);
    let mut tree = ContextTree::default();
    for (context, size) in [("main:1 @ g:2 @ f", 8), ("h:5 @ g:2 @ f", 20), ("g:3 @ f", 30), ("f", 30)] {
        let node = tree.insert(parse_context(context.as_bytes(), |name| Name::new(name)).unwrap().frames());
        assert_eq!(sizes.of_context(&tree, node), Some(size), "{context}");
    }
}

#[test]
fn cold_contexts_are_merged_and_then_trimmed() {
    let input = contexts(&[("a:1 @ f", 6), ("b:1 @ f", 7), ("c:1 @ f", 10), ("a:2 @ g", 9)]);
    let merge = ShapeOptions { merge_cold_to_depth: Some(1), ..UNSHAPED };
    assert_eq!(totals(&shape(&input, merge)), ["[f]:13", "[c:1 @ f]:10", "[g]:9"]);
    assert_eq!(totals(&shape(&input, ShapeOptions { trim_cold: true, ..merge })), ["[f]:13", "[c:1 @ f]:10"]);
    assert_eq!(totals(&shape(&input, ShapeOptions { trim_cold: true, ..UNSHAPED })), ["[c:1 @ f]:10"]);
}

#[test]
fn nesting_replaces_a_call_with_its_callee() {
    let input = "[main]:15:1\n 1: 5\n 2: 10 f:10\n[main:2 @ f]:40:10\n 1: 40\n";
    let nest = ShapeOptions { nest: true, ..UNSHAPED };
    assert_eq!(text(&shape(input, nest)), "main:45:1\n 1: 5\n 2: f:40\n  1: 40\n");
    assert_eq!(
        text(&shape(input, ShapeOptions { duplicate_into_base: true, ..nest })),
        "main:45:1\n 1: 5\n 2: f:40\n  1: 40\n  !Attributes: 4\nf:40:10\n 1: 40\n"
    );
}

#[test]
fn flat_profiles_lose_cold_functions_and_numbered_initializers() {
    let input = parse("f:5:0\n 1: __tls_init:1\n  1: 1\ng:4:0\n 1: 4\n__cxx_global_var_init.2:99:0\n 1: 99\n");
    assert_eq!(
        text(&shape_flat(input, &ShapeOptions { trim_cold: true, ..UNSHAPED }, &mut Balance::default())),
        "f:5:0\n"
    );
}

#[test]
fn density_is_that_of_the_last_function_needed() {
    let profile = parse("dense:0:0\n 1: 90\nsparse:0:0\n 1: 4\n 2: g:0\n  1: 6\n");
    assert_eq!(density(&profile, 900_000), 90.0);
    assert_eq!(density(&profile, 910_000), 5.0);
    assert_eq!(density(&Profile::default(), 910_000), 0.0);
}
