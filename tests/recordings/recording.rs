//! Writes made-up recordings, as perf.data by the kernel's `perf_event.h` and perf's file format, and as text.

use std::io::Write;

use profgen_perf_format::attribute::{
    Attribute, branch_sample_type as branches, config, event_type, flag, read_format, sample_type,
};
use profgen_perf_format::file::{self, MAGIC, SECTION_BYTES, feature};
use profgen_perf_format::record::{
    self, CONTEXT_USER, CONTEXT_USER_DEFERRED, FILE_IDENTITY_BYTES, MAX_BUILD_ID_BYTES, branch_entry, kind, misc,
};

use super::trace::{Inode, Mapping, Sample};

#[derive(Clone)]
pub enum Item {
    Map(i32, Mapping),
    Fork {
        child: i32,
        parent: i32,
    },
    Exec(i32),
    /// The process, the event's index and the sample.
    Sample(i32, u64, Sample),
    /// A sample of a virtual machine's guest, taken in this process.
    GuestSample(i32, Sample),
    /// A sample whose frames are the kernel's, after which its call chain has the cookie.
    DeferringSample {
        process: i32,
        cookie: u64,
        sample: Sample,
    },
    DeferredChain {
        process: i32,
        cookie: u64,
        frames: Vec<u64>,
    },
    /// A record's type and body, and bytes after it that its size leaves out.
    Other(u32, Vec<u8>, Vec<u8>),
}

#[derive(Clone, Default)]
pub struct Recording {
    /// In file order, with their times.
    pub items: Vec<(u64, Item)>,
    /// For the feature section: paths and ids.
    pub build_ids: Vec<(String, Vec<u8>)>,
    /// Without these, one event is there twice, as `first` and `second`.
    pub events: Option<[Event; 2]>,
}

#[derive(Clone, Copy)]
pub struct Event {
    pub name: &'static str,
    pub event_type: u32,
    pub config: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub pipe: bool,
    /// The kind of the compressed records.
    pub compressed: Option<u32>,
    /// Most compressed records are zstd frames of their own, and some frames take two.
    pub in_frames: bool,
    /// A group of two events whose counters are read with each sample, raw data, `hw_idx`, branch counters, and an
    /// attribute from the future.
    pub everything: bool,
    /// Put a speculated branch before each real one.
    pub wrong_paths: bool,
    /// Record calls only.
    pub calls_only: bool,
    /// As with `--call-graph dwarf`: an empty call chain, and a dump of the stack.
    pub stack_dumps: bool,
}

pub const ROUND: Item = Item::Other(kind::FINISHED_ROUND, Vec::new(), Vec::new());

/// The ids of the two events.
const EVENT_IDS: [u64; 2] = [100, 101];

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn record(kind: u32, flags: u16, body: &[u8]) -> Vec<u8> {
    [
        &kind.to_le_bytes()[..],
        &flags.to_le_bytes(),
        &u16::try_from(body.len() + record::HEADER_BYTES).unwrap().to_le_bytes(),
        body,
    ]
    .concat()
}

fn padded(bytes: &[u8], size: usize) -> Vec<u8> {
    [bytes, &vec![0; size - bytes.len()]].concat()
}

fn string(text: &str) -> Vec<u8> {
    padded(text.as_bytes(), (text.len() + 1).next_multiple_of(8))
}

fn pair(low: i32, high: i32) -> u64 {
    u64::from(low as u32) | u64::from(high as u32) << 32
}

fn build_id_field(id: &[u8]) -> &[u8] {
    &id[..id.len().min(MAX_BUILD_ID_BYTES)]
}

impl Recording {
    pub fn push(&mut self, item: Item) {
        self.items.push((1000 + self.items.len() as u64, item));
    }

    pub fn map(&mut self, pid: i32, mapping: &Mapping) {
        self.push(Item::Map(pid, mapping.clone()));
    }

    pub fn samples(&mut self, pid: i32, samples: &[Sample], moved_by: u64) {
        samples.iter().for_each(|sample| self.push(Item::Sample(pid, 0, sample.moved(moved_by))));
    }

    /// As `perf script -F comm,pid,ip,brstack --show-mmap-events --show-task-events` prints it.
    pub fn script(&self) -> String {
        let mut items = self.items.clone();
        items.sort_by_key(|&(time, _)| time);
        let line = |(_, item): (u64, Item)| match item {
            Item::Map(pid, mapping) => format!("{:>16} {pid:5} {}\n", "app", mapping.text(pid)),
            Item::Fork { child, parent } => {
                format!("{:>16} {parent:5} PERF_RECORD_FORK({child}:{child}):({parent}:{parent})\n", "app")
            }
            Item::Exec(pid) => format!("{:>16} {pid:5} PERF_RECORD_COMM exec: app:{pid}/{pid}\n", "app"),
            Item::Sample(pid, event, sample) => {
                let event = self.events.map_or(String::new(), |events| format!("{}: ", events[event as usize].name));
                sample.text(&format!("{:>16} {pid:5} {event}", "app")) + "\n"
            }
            Item::GuestSample(pid, sample) => sample.text(&format!("{:>16} {pid:5} g     ", "app")) + "\n",
            Item::DeferringSample { .. } | Item::DeferredChain { .. } | Item::Other(..) => String::new(),
        };
        items.into_iter().map(line).collect()
    }

    fn attribute(&self, event: Event, layout: Layout) -> Vec<u8> {
        let has_stacks = self.items.iter().any(|(_, item)| match item {
            Item::Sample(_, _, sample) => !sample.frames.is_empty(),
            other => matches!(other, Item::DeferringSample { .. }),
        });
        let mut attribute = Attribute::default();
        attribute.event_type = event.event_type;
        attribute.config = event.config;
        attribute.sample_period = 2003;
        attribute.flags = flag::MMAP | flag::COMM | flag::SAMPLE_ID_ALL | flag::MMAP2;
        attribute.sample_type = sample_type::IDENTIFIER
            | sample_type::IP
            | sample_type::TID
            | sample_type::TIME
            | sample_type::BRANCH_STACK;
        attribute.branch_sample_type =
            branches::USER | if layout.calls_only { branches::ANY_CALL } else { branches::ANY };
        if has_stacks {
            attribute.sample_type |= sample_type::CALLCHAIN;
        }
        if layout.stack_dumps {
            attribute.sample_type |= sample_type::CALLCHAIN | sample_type::STACK_USER;
        }
        if layout.everything {
            attribute.sample_type |= sample_type::READ | sample_type::CPU | sample_type::PERIOD | sample_type::RAW;
            attribute.branch_sample_type |= branches::HW_INDEX | branches::COUNTERS;
            attribute.read_format = read_format::TOTAL_TIME_ENABLED
                | read_format::TOTAL_TIME_RUNNING
                | read_format::ID
                | read_format::GROUP
                | read_format::LOST;
        }
        // The structure's second field is its own size.
        let size: u32 = if layout.everything { 200 } else { 128 };
        let mut bytes = padded(&attribute.to_bytes(), size as usize);
        bytes[4..8].copy_from_slice(&size.to_le_bytes());
        bytes
    }

    /// The fields of a sample that follow its time.
    fn sample(layout: Layout, sample: &Sample, cookie: Option<u64>) -> Vec<u8> {
        let mut body = Vec::new();
        if layout.everything {
            // These are the processor, the period, and a group of two counts with its two times.
            body.extend([3, 2003, 2, 10, 10, 2003, EVENT_IDS[0], 0, 999, EVENT_IDS[1], 0]);
        }
        if let Some(cookie) = cookie {
            body.push(sample.frames.len() as u64 + 2);
            body.extend(sample.frames.iter().chain(&[CONTEXT_USER_DEFERRED, cookie]));
        } else if !sample.frames.is_empty() {
            body.extend([sample.frames.len() as u64 + 1, CONTEXT_USER]);
            body.extend(&sample.frames);
        }
        if layout.stack_dumps {
            // The call chain is empty.
            body.push(0);
        }
        let entries = sample.branches.len() * (1 + usize::from(layout.wrong_paths));
        if layout.everything {
            // Twelve bytes of raw data come before the number of entries, and the hardware's index after it.
            body.extend([12, 0, entries as u64, 31]);
        } else {
            body.push(entries as u64);
        }
        for &(source, target) in &sample.branches {
            const PREDICTED: u64 = 2;
            if layout.wrong_paths {
                body.extend([target, source, branch_entry::SPEC_WRONG_PATH]);
            }
            body.extend([source, target, PREDICTED | branch_entry::NON_SPEC_CORRECT_PATH]);
        }
        if layout.everything {
            body.extend(vec![5; entries]);
        }
        if layout.stack_dumps {
            // The dump is one word long, and says so before and after it.
            body.extend([8, 0, 8]);
        }
        words(&body)
    }

    fn mapping_record(pid: i32, mapping: &Mapping, trailer: Vec<u8>) -> Vec<u8> {
        let id = build_id_field(&mapping.build_id);
        let mut flags = if pid == -1 { misc::KERNEL } else { misc::USER };
        let mut protection = libc::PROT_READ;
        if mapping.is_data {
            flags |= misc::MMAP_DATA;
        } else {
            protection |= libc::PROT_EXEC;
        }
        if !id.is_empty() {
            flags |= misc::MMAP_BUILD_ID;
        }
        let place = words(&[pair(pid, pid), mapping.start, mapping.size, mapping.offset]);
        let Inode { major, minor, number, generation } = mapping.inode;
        let identity = match id {
            [] => words(&[pair(major as i32, minor as i32), number, generation]),
            _ => padded(&[&[id.len() as u8, 0, 0, 0], id].concat(), FILE_IDENTITY_BYTES),
        };
        let access = words(&[pair(protection, libc::MAP_PRIVATE)]);
        record(kind::MMAP2, flags, &[place, identity, access, string(&mapping.path), trailer].concat())
    }

    fn item_record(time: u64, item: &Item, layout: Layout) -> Vec<u8> {
        let trailer = |pid| {
            let processor: &[u64] = if layout.everything { &[3] } else { &[] };
            words(&[&[pair(pid, pid), time], processor, &[EVENT_IDS[0]]].concat())
        };
        let sample_record = |mode, pid, event: u64, sample: &Sample, cookie| {
            let start = words(&[EVENT_IDS[event as usize], sample.address(), pair(pid, pid), time]);
            record(kind::SAMPLE, mode, &[start, Self::sample(layout, sample, cookie)].concat())
        };
        match *item {
            Item::Map(pid, ref mapping) => Self::mapping_record(pid, mapping, trailer(pid)),
            Item::Fork { child, parent } => {
                let tasks = words(&[pair(child, parent), pair(child, parent), time]);
                record(kind::FORK, misc::USER, &[tasks, trailer(child)].concat())
            }
            Item::Exec(pid) => {
                record(kind::COMM, misc::COMM_EXEC, &[words(&[pair(pid, pid)]), string("app"), trailer(pid)].concat())
            }
            Item::Sample(pid, event, ref sample) => sample_record(misc::USER, pid, event, sample, None),
            Item::GuestSample(pid, ref sample) => sample_record(misc::GUEST_USER, pid, 0, sample, None),
            Item::DeferringSample { process, cookie, ref sample } => {
                sample_record(misc::USER, process, 0, sample, Some(cookie))
            }
            Item::DeferredChain { process, cookie, ref frames } => {
                let chain = [words(&[cookie, frames.len() as u64]), words(frames), trailer(process)];
                record(kind::CALLCHAIN_DEFERRED, misc::USER, &chain.concat())
            }
            Item::Other(kind, ref body, ref payload) => [record(kind, 0, body), payload.clone()].concat(),
        }
    }

    pub fn records(items: &[(u64, Item)], layout: Layout) -> Vec<u8> {
        let plain =
            items.iter().map(|(time, item)| Self::item_record(*time, item, layout)).collect::<Vec<_>>().concat();
        let Some(kind) = layout.compressed else { return plain };
        if layout.in_frames {
            let compress = |(index, part): (usize, &[u8])| {
                let frame = zstd::bulk::compress(part, 1).unwrap();
                let record_bytes = if index % 7 == 6 { frame.len().div_ceil(2) } else { frame.len() };
                frame.chunks(record_bytes).flat_map(|piece| record(kind, 0, piece)).collect::<Vec<_>>()
            };
            return plain.chunks(501).enumerate().flat_map(compress).collect();
        }
        // One stream, flushed at places that have nothing to do with the records.
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        let compress = |part: &[u8]| {
            encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
            let packed = std::mem::take(encoder.get_mut());
            let sized = [words(&[packed.len() as u64]), padded(&packed, packed.len().next_multiple_of(8))].concat();
            record(kind, 0, if kind == kind::COMPRESSED2 { &sized } else { &packed })
        };
        plain.chunks(30_001).flat_map(compress).collect()
    }

    pub fn perf_data(&self, layout: Layout) -> Vec<u8> {
        let branches = |name| Event { name, event_type: event_type::HARDWARE, config: config::HW_BRANCH_INSTRUCTIONS };
        let events = self.events.unwrap_or(["first", "second"].map(branches));
        let attributes = events.map(|event| self.attribute(event, layout));
        let attribute_bytes = attributes[0].len();
        let data = Self::records(&self.items, layout);
        let build_id = |(path, id): &(String, Vec<u8>)| {
            let any_process = (-1i32).to_le_bytes().to_vec();
            let body = [any_process, padded(build_id_field(id), FILE_IDENTITY_BYTES), padded(path.as_bytes(), 64)];
            record(kind::HEADER_BUILD_ID, misc::USER, &body.concat())
        };
        let build_ids: Vec<u8> = self.build_ids.iter().flat_map(build_id).collect();
        let description = |index: usize| {
            let name = string(events[index].name);
            [attributes[index].clone(), words(&[pair(1, name.len() as i32)]), name, words(&[EVENT_IDS[index]])].concat()
        };
        let names = [words(&[pair(2, attribute_bytes as i32)]), description(0), description(1)].concat();
        if layout.pipe {
            let attributes = [0, 1].map(|index| {
                record(kind::HEADER_ATTR, 0, &[attributes[index].clone(), words(&[EVENT_IDS[index]])].concat())
            });
            let names = record(kind::HEADER_FEATURE, 0, &[words(&[feature::EVENT_DESC]), names].concat());
            return [MAGIC.to_vec(), words(&[file::PIPE_HEADER_BYTES]), attributes.concat(), names, build_ids, data]
                .concat();
        }

        // After the header come the ids, the attributes, the data, the table of features, and the features.
        let ids_at = file::HEADER_BYTES;
        let attributes_at = ids_at + 16;
        let entry_bytes = attribute_bytes as u64 + SECTION_BYTES;
        let data_at = attributes_at + 2 * entry_bytes;
        let build_ids_at = data_at + data.len() as u64 + 2 * SECTION_BYTES;
        let names_at = build_ids_at + build_ids.len() as u64;
        let sections =
            words(&[file::HEADER_BYTES, entry_bytes, attributes_at, 2 * entry_bytes, data_at, data.len() as u64, 0, 0]);
        let feature_bits = words(&[1 << feature::BUILD_ID | 1 << feature::EVENT_DESC, 0, 0, 0]);
        let attributes =
            [0, 1].map(|index| [attributes[index].clone(), words(&[ids_at + 8 * index as u64, 8])].concat()).concat();
        let table = words(&[build_ids_at, build_ids.len() as u64, names_at, names.len() as u64]);
        [MAGIC.to_vec(), sections, feature_bits, words(&EVENT_IDS), attributes, data, table, build_ids, names].concat()
    }
}
