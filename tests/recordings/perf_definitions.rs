//! What perf's records mean: deferred call chains, guests and different events.

use profgen_perf_format::attribute::{config, event_type};
use profgen_perf_format::record::kind;

use super::recording::{Event, Item, Layout, ROUND, Recording};
use super::trace::Sample;
use super::{Case, statistics};

const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// The sample as a kernel that defers writes it. Some were taken in the kernel, and have its frames.
fn deferred(process: i32, cookie: u64, sample: &Sample) -> [Item; 2] {
    let in_kernel = Sample { frames: vec![KERNEL + 0x40; cookie as usize % 3], ..sample.clone() };
    [
        Item::DeferringSample { process, cookie, sample: in_kernel },
        Item::DeferredChain { process, cookie, frames: sample.frames.clone() },
    ]
}

#[test]
fn deferred_call_chains_belong_to_their_samples() {
    let case = Case::new("walk.probe", "hybrid");
    let mut recording = Recording::default();
    for process in [7, 8] {
        recording.map(process, &case.code);
    }
    let mut chains = Vec::new();
    // Both processes use the same cookies, and the chains of each hundred samples follow them all.
    for (index, sample) in case.samples.iter().enumerate() {
        let [sample, chain] = deferred(7 + index as i32 % 2, 0xb_0000_0000 + index as u64 / 2, sample);
        recording.push(sample);
        chains.push(chain);
        if chains.len() == 100 || index + 1 == case.samples.len() {
            chains.drain(..).chain([ROUND]).for_each(|item| recording.push(item));
        }
    }
    let plain = Layout::default();
    for layout in [
        plain,
        Layout { everything: true, ..plain },
        Layout { compressed: Some(kind::COMPRESSED2), pipe: true, ..plain },
    ] {
        case.check_data(&recording, layout, "");
        case.check("--perfdata - --threads 3 < <(cat made.data)");
    }
    // perf wrote the buffer of another processor first.
    recording.items.sort_by_key(|(_, item)| matches!(item, Item::DeferringSample { .. }));
    case.check_data(&recording, plain, "");
}

#[test]
fn one_chain_serves_several_samples_and_a_missing_one_is_reported() {
    let case = Case::new("walk.dwarf", "hybrid");
    let mut clean = case.recording(&case.code);
    let mut recording = clean.clone();
    let [sample, chain] = deferred(7, 3, &case.samples[600]);
    for item in [sample.clone(), sample, chain] {
        recording.push(item);
    }
    clean.samples(7, &vec![case.samples[600].clone(); 2], 0);
    let [without_chain, _] = deferred(7, 6, &case.samples[601]);
    recording.push(without_chain);

    case.scratch.write("clean.txt", clean.script());
    let case = Case { expected: case.scratch.our_text("--binary walk.dwarf --perfscript clean.txt"), ..case };
    case.check_data(&recording, Layout::default(), "");
    let statistics = statistics(&case.scratch, "--binary walk.dwarf --perfdata made.data");
    assert_eq!(statistics["samples"]["read"], case.samples.len() + 3);
    assert_eq!(statistics["samples"]["unused"]["no_call_stack"], 1);
    assert!(statistics["warnings"].to_string().contains("deferred call chains of 1 samples are missing"));
}

#[test]
fn a_guests_samples_are_not_the_hosts() {
    let case = Case::flat();
    let mut recording = case.recording(&case.code);
    case.samples[500..530].iter().for_each(|sample| recording.push(Item::GuestSample(7, sample.clone())));
    case.check_both(&recording, "");
    for input in ["--perfdata made.data", "--perfscript made.txt"] {
        assert_eq!(
            statistics(&case.scratch, &format!("--binary walk.dwarf {input}"))["samples"]["unused"]["guest"],
            30
        );
    }
}

/// The samples take turns between the two events.
fn alternating(case: &Case, events: [Event; 2]) -> Recording {
    let mut recording = Recording { events: Some(events), ..Recording::default() };
    recording.map(7, &case.code);
    for (sample, event) in case.samples.iter().zip([0, 1].into_iter().cycle()) {
        recording.push(Item::Sample(7, event, sample.clone()));
    }
    recording
}

#[test]
fn branch_stacks_of_different_events_add_up_only_on_request() {
    let raw = |name, config| Event { name, event_type: event_type::RAW, config };
    let events = [raw("br_misp_retired.all_branches:upp", 0xc5), raw("br_inst_retired.near_taken:upp", 0x20c4)];
    for kind in ["flat", "hybrid"] {
        let case = Case::new("walk.dwarf", kind);
        let mut recording = Recording { events: Some(events), ..Recording::default() };
        recording.map(7, &case.code);
        for (index, sample) in case.samples.iter().enumerate() {
            if index % 10 == 0 {
                recording.push(Item::Sample(7, 0, case.samples[600].clone()));
            }
            recording.push(Item::Sample(7, 1, sample.clone()));
        }
        case.check_data(&recording, Layout { pipe: true, ..Layout::default() }, "");
        case.check_both(&recording, "");
        for input in ["--perfdata made.data", "--perfscript made.txt"] {
            let statistics = statistics(&case.scratch, &format!("--binary walk.dwarf {input}"));
            assert_eq!(statistics["samples"]["unused"]["other_event"], case.samples.len().div_ceil(10));
            let choice = "using br_inst_retired.near_taken:upp and leaving out br_misp_retired.all_branches:upp";
            case.scratch.profgen(&format!("--binary walk.dwarf {input} -o out")).says(&[choice, "--perf-event"]);
        }
        let both = "--perf-event br_misp_retired.all_branches --perf-event br_inst_retired.near_taken";
        case.check_both(&alternating(&case, events), both);
    }
}

#[test]
fn one_event_on_both_kinds_of_core_adds_up() {
    const ATOM: u32 = 10;
    let case = Case::flat();
    let generic = |name, pmu: u32| Event {
        name,
        event_type: event_type::HARDWARE,
        config: u64::from(pmu) << 32 | config::HW_BRANCH_INSTRUCTIONS,
    };
    let events = [generic("cpu_core/branches/u", event_type::RAW), generic("cpu_atom/branches/u", ATOM)];
    case.check_both(&alternating(&case, events), "");
    let events = [
        Event { name: "cpu_core/br_inst_retired.near_taken/upp", event_type: event_type::RAW, config: 0x20c4 },
        Event { name: "cpu_atom/br_inst_retired.near_taken/upp", event_type: ATOM, config: 0xc0c4 },
    ];
    case.check_both(&alternating(&case, events), "");
    case.check_both(&alternating(&case, events), "--perf-event br_inst_retired.near_taken");
}
