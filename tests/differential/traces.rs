//! Parts of a perf script, with damage of kinds that the tracer does not do.

use std::fmt;
use std::ops::Range;

use fastrand::Rng;

use super::returns::Returns;
use super::trace::{self, Sample};

#[derive(Clone)]
struct Entry {
    weight: Option<u32>,
    sample: Sample,
    junk: &'static str,
}

#[derive(Clone)]
pub struct Trace {
    mappings: String,
    /// Where the program's own code is mapped.
    app: Vec<Range<u64>>,
    samples: Vec<Entry>,
}

impl Trace {
    pub fn parse(text: &str) -> Self {
        let trace::Trace { mappings, samples } = trace::Trace::parse(text);
        Self {
            mappings: mappings.iter().map(|mapping| mapping.text(1) + "\n").collect(),
            app: mappings
                .iter()
                .filter(|mapping| mapping.path.ends_with("/app"))
                .map(|app| app.start..app.start + app.size)
                .collect(),
            samples: samples.into_iter().map(|sample| Entry { weight: None, sample, junk: "" }).collect(),
        }
    }

    /// Few samples give sparse profiles with many ties, and many give dense ones.
    pub fn draw_part(&self, rng: &mut Rng) -> Self {
        let count = [3, 30, 300, 1500][rng.usize(..4)];
        let damage = [0, 0, 5, 30][rng.usize(..4)];
        let mut draw = |_| {
            let mut sample = self.samples[rng.usize(..self.samples.len())].clone();
            sample.weight = (rng.u8(..4) == 0).then(|| rng.u32(..1000));
            if rng.u8(..100) < damage {
                sample.damage(rng);
            }
            sample
        };
        Self { mappings: self.mappings.clone(), app: self.app.clone(), samples: (0..count).map(&mut draw).collect() }
    }

    /// `None` if there are none, or nothing else.
    pub fn without_stray_returns(&self, returns: &Returns) -> Option<Self> {
        let mut rest = self.clone();
        rest.samples.retain(|entry| !entry.sample.branches.iter().any(|&branch| returns.is_stray(branch)));
        (1..self.samples.len()).contains(&rest.samples.len()).then_some(rest)
    }

    pub fn is_in_app(&self, address: u64) -> bool {
        self.app.iter().any(|code| code.contains(&address))
    }

    /// How many branches lead to a target that is wanted, each as often as its sample weighs.
    pub fn count_branches(&self, is_wanted: impl Fn(u64) -> bool) -> u64 {
        let in_entry = |entry: &Entry| {
            let wanted = entry.sample.branches.iter().filter(|&&(_, target)| is_wanted(target)).count();
            wanted as u64 * u64::from(entry.weight.unwrap_or(1))
        };
        self.samples.iter().map(in_entry).sum()
    }

    pub fn shuffle(&mut self, rng: &mut Rng) {
        rng.shuffle(&mut self.samples);
    }
}

impl Entry {
    fn damage(&mut self, rng: &mut Rng) {
        const LIBRARY: u64 = 0x7f00_0000_1234;
        let Sample { frames, branches } = &mut self.sample;
        let branch = rng.usize(..branches.len());
        let frame = rng.usize(..frames.len().max(1));
        match rng.u8(..if frames.len() > 1 { 10 } else { 6 }) {
            0 => branches[branch].0 += rng.u64(1..6),
            1 => branches[branch].1 = LIBRARY,
            2 => branches[branch].0 = LIBRARY,
            3 => branches.swap(branch, rng.usize(..=branch)),
            4 => branches.truncate(branch.max(2)),
            5 => self.junk = "0x12/0xnonsense/P 0x34/0x56/P",
            6 => frames[frame] += rng.u64(1..6),
            7 => frames[frame] = LIBRARY,
            8 => frames.truncate(frame + 1),
            _ => *frames = [&frames[..frame], &frames[frame + 1..]].concat(),
        }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.mappings)?;
        for Entry { weight, sample, junk } in &self.samples {
            weight.iter().try_for_each(|weight| writeln!(f, "{weight}"))?;
            writeln!(f, "{}{junk}", sample.text(""))?;
        }
        Ok(())
    }
}
