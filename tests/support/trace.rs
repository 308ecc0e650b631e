//! The samples and mappings in a perf script from the tracer.
#![allow(dead_code, reason = "each suite uses a part")]

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub frames: Vec<u64>,
    pub branches: Vec<(u64, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Mapping {
    pub start: u64,
    pub size: u64,
    pub offset: u64,
    pub path: String,
    pub is_data: bool,
    pub build_id: Vec<u8>,
    /// A record has room for this only if it has no build id.
    pub inode: Inode,
}

/// All zeros stand for an unknown one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inode {
    pub major: u32,
    pub minor: u32,
    pub number: u64,
    pub generation: u64,
}

pub struct Trace {
    pub mappings: Vec<Mapping>,
    pub samples: Vec<Sample>,
}

pub fn hex(word: &str) -> u64 {
    u64::from_str_radix(word.trim().trim_start_matches("0x"), 16).unwrap()
}

impl Trace {
    pub fn parse(text: &str) -> Self {
        let mut mappings = Vec::new();
        let mut samples = Vec::new();
        let mut sample = Sample::default();
        for line in text.lines().filter(|line| !line.is_empty()) {
            if line.starts_with("PERF_RECORD") {
                let words: Vec<_> = line.split([' ', '[', '(', ')']).filter(|word| !word.is_empty()).collect();
                let path = words[words.len() - 1].to_owned();
                mappings.push(Mapping {
                    start: hex(words[2]),
                    size: hex(words[3]),
                    offset: hex(words[5]),
                    path,
                    ..Mapping::default()
                });
            } else if line.starts_with('\t') {
                sample.frames.push(hex(line));
            } else {
                let entries =
                    line.split_whitespace().filter(|word| word.contains('/')).map(|word| word.split('/').map(hex));
                sample.branches = entries.map(|mut ends| (ends.next().unwrap(), ends.next().unwrap())).collect();
                samples.push(std::mem::take(&mut sample));
            }
        }
        Self { mappings, samples }
    }
}

impl Sample {
    /// The same, had everything been loaded `distance` further up.
    pub fn moved(&self, distance: u64) -> Self {
        let moved = |address: u64| if address >> 63 == 0 { address.wrapping_add(distance) } else { address };
        Self {
            frames: self.frames.iter().map(|&frame| moved(frame)).collect(),
            branches: self.branches.iter().map(|&(source, target)| (moved(source), moved(target))).collect(),
        }
    }

    pub fn address(&self) -> u64 {
        self.frames.first().copied().or(self.branches.first().map(|newest| newest.1)).unwrap()
    }

    /// As `perf script -F ip,brstack` prints it, without the last line feed. `columns` start the first line.
    pub fn text(&self, columns: &str) -> String {
        let branches: String =
            self.branches.iter().map(|(source, target)| format!(" {source:#x}/{target:#x}/P/-/-/0/ ")).collect();
        let frames: String = self.frames.iter().map(|frame| format!("\t{frame:16x}\n")).collect();
        match (frames.is_empty(), columns.is_empty()) {
            (true, _) => format!("{columns} {:16x}{branches}", self.address()),
            (false, true) => frames + &branches,
            (false, false) => format!("{columns}\n{frames}{branches}"),
        }
    }
}

impl Mapping {
    pub fn moved(&self, distance: u64) -> Self {
        Self { start: self.start.wrapping_add(distance), ..self.clone() }
    }

    pub fn named(&self, path: &str) -> Self {
        Self { path: path.to_owned(), ..self.clone() }
    }

    pub fn text(&self, pid: i32) -> String {
        let Self { start, size, offset, path, inode: Inode { major, minor, number, generation }, .. } = self;
        let id: String = self.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (identity, protection) = (
            if id.is_empty() { format!("{major:02x}:{minor:02x} {number} {generation}") } else { format!("<{id}>") },
            if self.is_data { "r--p" } else { "r-xp" },
        );
        format!("PERF_RECORD_MMAP2 {pid}/{pid}: [{start:#x}({size:#x}) @ {offset:#x} {identity}]: {protection} {path}")
    }
}
