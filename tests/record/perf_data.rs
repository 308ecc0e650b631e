//! A strict reader of the recorder's output, written from perf_event_open(2).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use profgen_perf_format::attribute::{Attribute, sample_type};
use profgen_perf_format::file::MAGIC;
use profgen_perf_format::record::{kind, misc};

#[derive(Default)]
pub struct Recording {
    pub samples: Vec<Sample>,
    /// These two hold thread ids.
    pub started: BTreeSet<u64>,
    pub ended: BTreeSet<u64>,
    /// The names given by `exec`, in order.
    pub programs: Vec<String>,
    /// These are from the table at the end, by file name.
    pub build_ids: BTreeMap<String, Vec<u8>>,
    /// These are from the mappings, by file name.
    pub mapped_build_ids: BTreeMap<String, Vec<u8>>,
}

pub struct Sample {
    pub pid: u64,
    pub tid: u64,
    /// The name of the file mapped at the sampled address at the time.
    pub file: String,
    /// Leaf first.
    pub stack: Vec<u64>,
    /// Newest first.
    pub branches: Vec<Branch>,
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
}

/// For each process, oldest first.
type Mappings = BTreeMap<u64, Vec<(Range<u64>, String)>>;

fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..offset + size].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn file_name(bytes: &[u8]) -> String {
    let path = std::ffi::CStr::from_bytes_until_nul(bytes).unwrap().to_str().unwrap();
    path.rsplit('/').next().unwrap().into()
}

/// The records of the section whose offset and size are at `place`.
fn records(file: &[u8], place: usize) -> impl Iterator<Item = &[u8]> {
    let mut rest = &file[number(file, place, 8) as usize..][..number(file, place + 8, 8) as usize];
    std::iter::from_fn(move || (!rest.is_empty()).then(|| rest.split_off(..number(rest, 6, 2) as usize).unwrap()))
}

impl Recording {
    /// Also checks that time never runs backwards, and that a mapping precedes every branch.
    pub fn parse(file: &[u8]) -> Self {
        assert_eq!(file[..8], MAGIC);
        let has_stacks =
            Attribute::from_bytes(&file[number(file, 24, 8) as usize..]).sample_type & sample_type::CALLCHAIN != 0;
        let mut recording = Self::default();
        let mut mappings = Mappings::new();
        let mut now = 1;
        for record in records(file, 40) {
            let kind = number(record, 0, 4) as u32;
            let flags = number(record, 4, 2) as u16;
            if kind == kind::FINISHED_ROUND {
                continue;
            }
            let time = number(record, if kind == kind::SAMPLE { 24 } else { record.len() - 8 }, 8);
            assert!(time >= std::mem::replace(&mut now, time));
            match kind {
                kind::COMM if flags & misc::COMM_EXEC != 0 => {
                    mappings.remove(&number(record, 8, 4));
                    recording.programs.push(file_name(&record[16..]));
                }
                kind::COMM => {}
                kind::EXIT => drop(recording.ended.insert(number(record, 16, 4))),
                kind::FORK => drop(recording.started.insert(number(record, 16, 4))),
                kind::SAMPLE => recording.samples.push(Sample::parse(record, has_stacks, &mappings)),
                kind::MMAP2 => {
                    if flags & misc::MMAP_BUILD_ID != 0 {
                        let id = record[44..][..record[40].into()].to_vec();
                        recording.mapped_build_ids.insert(file_name(&record[72..]), id);
                    }
                    let addresses = number(record, 16, 8)..number(record, 16, 8) + number(record, 24, 8);
                    mappings.entry(number(record, 8, 4)).or_default().push((addresses, file_name(&record[72..])));
                }
                _ => panic!("a record of type {kind}"),
            }
        }
        for record in records(file, (number(file, 40, 8) + number(file, 48, 8)) as usize) {
            recording.build_ids.insert(file_name(&record[36..]), record[12..][..record[32].into()].to_vec());
        }
        recording
    }

    /// The number of branches to `function`.
    pub fn calls_of(&self, function: u64) -> f64 {
        self.samples.iter().flat_map(|sample| &sample.branches).filter(|branch| branch.to == function).count() as f64
    }

    pub fn has_samples_of(&self, tid: u64) -> bool {
        self.samples.iter().any(|sample| sample.tid == tid)
    }

    /// The files among `names` in the order in which they were sampled, without repeats in a row.
    pub fn sampled_in_turn(&self, names: &[&str]) -> Vec<&str> {
        let mut files: Vec<_> = self.samples.iter().map(|sample| &sample.file[..]).collect();
        files.retain(|file| names.contains(file));
        files.dedup();
        files
    }
}

impl Sample {
    fn parse(record: &[u8], has_stack: bool, mappings: &Mappings) -> Self {
        let words: Vec<u64> = (8..record.len()).step_by(8).map(|offset| number(record, offset, 8)).collect();
        let ip = words[0];
        let pid = words[1] & 0xffff_ffff;
        let tid = words[1] >> 32;
        let mut rest = &words[4..];
        let mut stack = Vec::new();
        if has_stack {
            stack = rest.split_off(..1 + rest[0] as usize).unwrap()[2..].to_vec();
        }
        let branches: Vec<_> = rest[1..].chunks(3).map(|entry| Branch { from: entry[0], to: entry[1] }).collect();
        assert_eq!((branches.len() as u64, branches[0].to), (rest[0], ip));
        let file_at =
            |address| &mappings[&pid].iter().rfind(|(range, _)| range.contains(&address)).expect("a mapping").1;
        assert!(branches.iter().all(|&Branch { from, to }| !file_at(from).is_empty() && !file_at(to).is_empty()));
        Self { pid, tid, file: file_at(ip).clone(), stack, branches }
    }
}
