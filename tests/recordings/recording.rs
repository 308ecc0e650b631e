//! Writes made-up recordings, as perf.data by the kernel's `perf_event.h` and perf's file format, and as text.

use std::io::Write;

use super::trace::{Mapping, Sample};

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
    /// A record's type and body, and bytes after it that its size leaves out.
    Other(u32, Vec<u8>, Vec<u8>),
}

#[derive(Clone, Default)]
pub struct Recording {
    /// In file order, with their times.
    pub items: Vec<(u64, Item)>,
    /// For the feature section: paths and ids.
    pub build_ids: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub pipe: bool,
    /// The type of the compressed records: 81 or 83.
    pub compressed: Option<u32>,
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

pub const ROUND: Item = Item::Other(68, Vec::new(), Vec::new());

pub fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &u16::try_from(body.len() + 8).unwrap().to_le_bytes(), body].concat()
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
            Item::Sample(pid, _, sample) => sample.text(&format!("{:>16} {pid:5} ", "app")) + "\n",
            Item::Other(..) => String::new(),
        };
        items.into_iter().map(line).collect()
    }

    fn attribute(&self, layout: Layout) -> Vec<u8> {
        let has_stacks =
            self.items.iter().any(|(_, item)| matches!(item, Item::Sample(_, _, it) if !it.frames.is_empty()));
        let when = |condition: bool, bits: u64| if condition { bits } else { 0 };
        // Identifier, address, thread, time and branches; then counters, CPU, period and raw data.
        let fields = 1 << 16
            | 0b111
            | 1 << 11
            | when(has_stacks, 1 << 5)
            | when(layout.stack_dumps, 1 << 5 | 1 << 13)
            | when(layout.everything, 1 << 4 | 1 << 7 | 1 << 8 | 1 << 10);
        let branches = 1 | if layout.calls_only { 1 << 4 } else { 1 << 3 } | when(layout.everything, 1 << 17 | 1 << 19);
        let size = if layout.everything { 200 } else { 128 };
        let flags = 1 << 8 | 1 << 9 | 1 << 18 | 1 << 23;
        padded(
            &words(&[pair(0, size), 4, 2003, fields, when(layout.everything, 0b11111), flags, 0, 0, 0, branches]),
            size as usize,
        )
    }

    fn sample(layout: Layout, sample: &Sample) -> Vec<u8> {
        let mut body = Vec::new();
        if layout.everything {
            body.extend([3, 2003, 2, 10, 10, 2003, 100, 0, 999, 101, 0]);
        }
        if !sample.frames.is_empty() {
            body.extend([sample.frames.len() as u64 + 1, -512i64 as u64].iter().chain(&sample.frames));
        }
        body.extend(layout.stack_dumps.then_some(0));
        body.extend(if layout.everything { &[12, 0][..] } else { &[] });
        let count = sample.branches.len() * (1 + usize::from(layout.wrong_paths));
        body.extend([count as u64].into_iter().chain(layout.everything.then_some(31)));
        for &(source, target) in &sample.branches {
            body.extend(layout.wrong_paths.then_some([target, source, 1 << 24]).into_iter().flatten().chain([
                source,
                target,
                2 | 2 << 24,
            ]));
        }
        body.extend(vec![5; if layout.everything { count } else { 0 }]);
        body.extend(if layout.stack_dumps { &[8, 0, 8][..] } else { &[] });
        words(&body)
    }

    pub fn records(items: &[(u64, Item)], layout: Layout) -> Vec<u8> {
        let encode = |&(time, ref item): &(u64, Item)| {
            let trailer = |pid| {
                [words(&[pair(pid, pid), time]), words(if layout.everything { &[3, 100] } else { &[100] })].concat()
            };
            match *item {
                Item::Map(pid, ref it) => {
                    let identity = padded(
                        &[&[it.build_id.len().min(20) as u8, 0, 0, 0], &it.build_id[..it.build_id.len().min(20)]]
                            .concat(),
                        24,
                    );
                    let misc = if pid == -1 { 1 } else { 2 }
                        | u16::from(it.is_data) << 13
                        | u16::from(!it.build_id.is_empty()) << 14;
                    let place = words(&[pair(pid, pid), it.start, it.size, it.offset]);
                    record(
                        10,
                        misc,
                        &[
                            place,
                            identity,
                            words(&[pair(if it.is_data { 1 } else { 5 }, 2)]),
                            string(&it.path),
                            trailer(pid),
                        ]
                        .concat(),
                    )
                }
                Item::Fork { child, parent } => {
                    record(7, 2, &[words(&[pair(child, parent), pair(child, parent), time]), trailer(child)].concat())
                }
                Item::Exec(pid) => {
                    record(3, 1 << 13, &[words(&[pair(pid, pid)]), string("app"), trailer(pid)].concat())
                }
                Item::Sample(pid, event, ref it) => record(
                    9,
                    2,
                    &[words(&[100 + event, it.address(), pair(pid, pid), time]), Self::sample(layout, it)].concat(),
                ),
                Item::Other(kind, ref body, ref payload) => [record(kind, 0, body), payload.clone()].concat(),
            }
        };
        let plain: Vec<u8> = items.iter().flat_map(encode).collect();
        let Some(kind) = layout.compressed else { return plain };
        // One stream, flushed at places that have nothing to do with the records.
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        let compress = |part: &[u8]| {
            encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
            let packed = std::mem::take(encoder.get_mut());
            let sized = [words(&[packed.len() as u64]), padded(&packed, packed.len().next_multiple_of(8))].concat();
            record(kind, 0, if kind == 83 { &sized } else { &packed })
        };
        plain.chunks(30_001).flat_map(compress).collect()
    }

    /// It has two events, named `first` and `second`.
    pub fn perf_data(&self, layout: Layout) -> Vec<u8> {
        let attribute = self.attribute(layout);
        let data = Self::records(&self.items, layout);
        let build_id = |(path, id): &(String, Vec<u8>)| {
            record(
                67,
                2,
                &[&[0xff; 4][..], &padded(&id[..id.len().min(20)], 24), &padded(path.as_bytes(), 64)].concat(),
            )
        };
        let build_ids: Vec<u8> = self.build_ids.iter().flat_map(build_id).collect();
        let event = |name, id| [attribute.clone(), words(&[pair(1, 8)]), string(name), words(&[id])].concat();
        let names = [words(&[pair(2, attribute.len() as i32)]), event("first", 100), event("second", 101)].concat();
        if layout.pipe {
            let attributes = [100, 101].map(|id| record(64, 0, &[attribute.clone(), words(&[id])].concat())).concat();
            return [
                b"PERFILE2".to_vec(),
                words(&[16]),
                attributes,
                record(80, 0, &[words(&[12]), names].concat()),
                build_ids,
                data,
            ]
            .concat();
        }
        let entry = attribute.len() as u64 + 16;
        let start = 120 + 2 * entry;
        let size = data.len() as u64;
        let header = words(&[104, entry, 120, 2 * entry, start, size, 0, 0, 1 << 2 | 1 << 12, 0, 0, 0, 100, 101]);
        let attributes = [104, 112].map(|ids| [attribute.clone(), words(&[ids, 8])].concat()).concat();
        let table = words(&[
            start + size + 32,
            build_ids.len() as u64,
            start + size + 32 + build_ids.len() as u64,
            names.len() as u64,
        ]);
        [b"PERFILE2".to_vec(), header, attributes, data, table, build_ids, names].concat()
    }
}
