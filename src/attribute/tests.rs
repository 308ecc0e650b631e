//! Made-up samples of `tests/programs/walk.c`, taken through the whole phase.
//!
//! `mix` and `stir` are one line each, so all their code is at line offset 0. `mix`'s second call has discriminator 1.

use profgen_profile::Location;

use super::*;
use crate::base::{Address, Name};
use crate::count::testing::{Fixture, TestSample};

fn attribute_samples(walk: &Fixture, samples: &[TestSample], options: AttributeOptions) -> Attributed {
    let diagnostics = &mut Diagnostics::default();
    let (counters, _) = walk.count(samples);
    let mut unsymbolized = Unsymbolized::from_counters(&walk.binary, counters, false, options, diagnostics).unwrap();
    let lookups = Lookups::for_unsymbolized(&walk.binary, &mut unsymbolized, diagnostics).unwrap();
    attribute(&walk.binary, unsymbolized, &lookups, &[], options, &mut Balance::default(), diagnostics).unwrap()
}

/// The profiles by the names in their contexts, such as `step mix`.
fn by_context(attributed: Attributed) -> BTreeMap<String, Vec<FunctionProfile>> {
    let functions = match attributed {
        Attributed::Flat(functions) => functions,
        Attributed::Contexts(tree) => tree.into_contexts(),
        Attributed::Credited(mut tree, credits) => {
            credits.put_into(&mut tree);
            tree.into_contexts()
        }
    };
    let mut profiles = BTreeMap::<String, Vec<FunctionProfile>>::new();
    for (context, function) in functions {
        let names: Vec<_> = context.frames().iter().map(|frame| frame.name.to_string()).collect();
        profiles.entry(names.join(" ")).or_default().push(function);
    }
    profiles
}

fn flat_sample(walk: &Fixture) -> TestSample {
    TestSample { stack: Vec::new(), ..walk.second_call_of_stir() }
}

fn count_at(function: &FunctionProfile, offset: u32, discriminator: u32) -> u64 {
    function.body.get(&Location::new(offset, discriminator)).unwrap().count
}

#[test]
fn a_line_counts_as_its_hottest_instruction_and_a_total_counts_bytes() {
    let walk = Fixture::lines();
    let profiles = by_context(attribute_samples(&walk, &vec![flat_sample(&walk); 3], AttributeOptions::default()));

    // Each sample runs through all of `stir` once, and calls it twice.
    let stir = &profiles["stir"][0];
    let bytes = walk.return_of("stir").0 + 1 - walk.start("stir").0;
    assert_eq!([count_at(stir, 0, 0), stir.total, stir.head], [3, 3 * bytes, 6]);
    let mix = &profiles["mix"][0];
    for discriminator in [0, 1] {
        let record = mix.body.get(&Location::new(0, discriminator)).unwrap();
        assert_eq!(record.targets.get(&Name::new("stir")), Some(&3));
    }
}

#[test]
fn a_function_that_ran_has_zeros_where_it_was_not_sampled() {
    let walk = Fixture::lines();
    let mut sample = flat_sample(&walk);
    // Only the run from the start of `mix` to its first call is left.
    sample.branches = vec![sample.branches[2], (walk.calls("step", "mix")[0], walk.start("mix"))];
    let profiles = by_context(attribute_samples(&walk, &[sample], AttributeOptions::default()));

    assert_eq!([count_at(&profiles["mix"][0], 0, 0), count_at(&profiles["mix"][0], 0, 1)], [1, 0]);
    assert!(!profiles.contains_key("fib"));
}

#[test]
fn a_line_ran_at_least_as_often_as_it_called() {
    let walk = Fixture::lines();
    let mut sample = flat_sample(&walk);
    sample.branches.truncate(1);
    let profiles = by_context(attribute_samples(&walk, &[sample.clone(), sample], AttributeOptions::default()));
    assert_eq!(count_at(&profiles["mix"][0], 0, 1), 2);
}

#[test]
fn runs_count_under_the_callers_that_they_ran_under() {
    for walk in [Fixture::lines(), Fixture::probes()] {
        let profiles = by_context(attribute_samples(&walk, &[walk.second_call_of_stir()], AttributeOptions::default()));
        let in_stir = format!("step mix {}", walk.symbol("stir"));
        assert_eq!(Vec::from_iter(profiles.keys().filter(|names| names.contains("mix"))), ["step mix", &in_stir]);
        // `stir` was entered from both of its calls, and only the first was seen to run.
        let stirs = &profiles[&in_stir];
        assert_eq!(stirs.iter().filter(|stir| stir.total != 0).count(), 1);
    }
}

#[test]
fn a_context_ends_at_an_external_frame() {
    let walk = Fixture::lines();
    let mut sample = walk.second_call_of_stir();
    sample.stack.insert(2, crate::count::testing::LIBRARY);
    let profiles = by_context(attribute_samples(&walk, &[sample], AttributeOptions::default()));
    assert_eq!(Vec::from_iter(profiles.keys()), ["mix", "mix stir"]);
}

#[test]
fn unsymbolized_text_has_the_ranges_between_the_branches() {
    let walk = Fixture::lines();
    let (counters, _) = walk.count(&[flat_sample(&walk)]);
    let diagnostics = &mut Diagnostics::default();
    let unsymbolized =
        Unsymbolized::from_counters(&walk.binary, counters, false, AttributeOptions::default(), diagnostics);

    let [mix_1, mix_2] = walk.calls("mix", "stir")[..] else { panic!() };
    let back = walk.after(mix_1);
    let stir = walk.start("stir");
    let ret = walk.return_of("stir");
    let expected = format!(
        "2\n{back:x}-{mix_2:x}:1\n{stir:x}-{ret:x}:1\n3\n{mix_1:x}->{stir:x}:1\n{mix_2:x}->{stir:x}:1\n{ret:x}->{back:x}:1\n"
    );
    assert_eq!(String::from_utf8(unsymbolized.unwrap().to_text(Address(0))).unwrap(), expected);
}
