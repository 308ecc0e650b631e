//! A flat profile by pseudo probes.

use profgen_profile::{FunctionProfile, Location};

use super::AttributeOptions;
use super::callees::Callee;
use super::flat::{build_functions, descend};
use super::frames::{probe_instances, push_probe_frames};
use super::ranges::{Coverage, RangesAndBranches};
use super::records::covered_probes;
use crate::base::Name;
use crate::binary::{Binary, Probe, Probes};

/// A count for one probe.
struct Credit<'a> {
    probe: &'a Probe,
    /// With a callee, the count is of calls to it. Without one, it is of executions of the probe.
    callee: Option<Name>,
    count: u64,
}

pub(super) fn attribute(
    binary: &Binary,
    probes: &Probes,
    counts: &RangesAndBranches,
    coverage: &Coverage,
    options: AttributeOptions,
) -> Vec<(Name, FunctionProfile)> {
    let executions =
        covered_probes(binary, probes, coverage).map(|(probe, count)| Credit { probe, callee: None, count });
    let calls = counts.branches.iter().filter_map(|&(branch, count)| {
        let callee = Callee::by_probes(binary, probes, branch.target, options.names_imports)?.name;
        Some(Credit { probe: probes.call_at(branch.source)?, callee: Some(callee), count })
    });
    let credits = executions.chain(calls).map(|credit| {
        let top_level = probe_instances(probes, credit.probe).last().unwrap_or(credit.probe.instance);
        (&probes[top_level].name, credit)
    });
    build_functions(credits, |top_level, credit| add(top_level, probes, credit))
}

fn add(top_level: &mut FunctionProfile, probes: &Probes, Credit { probe, callee, count }: Credit) {
    let mut frames = Vec::new();
    // There are no earlier frames to cut off.
    push_probe_frames(&mut frames, probes, probe);
    let mut instances: Vec<_> = probe_instances(probes, probe).collect();
    instances.reverse();
    let innermost = descend(top_level, &frames, |depth, profile| {
        profile.checksum = probes[instances[depth]].checksum;
        if callee.is_none() {
            profile.add_total(count);
        }
    });
    match &callee {
        Some(callee) => innermost.record(Location::new(probe.index, 0)).add_target(callee, count),
        None => {
            innermost.record(Location::new(probe.index, probe.discriminator)).add(count);
            if probe.index == Probe::ENTRY {
                innermost.add_head(count);
            }
        }
    }
}
