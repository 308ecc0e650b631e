//! Every process's mappings over time.
//!
//! A state is a link in a chain of mappings, so a fork shares its parent's and costs nothing. One thread at a time
//! appends events, in time order; all threads look up the past through a [`Viewer`] each.

use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::address_space::{self, AddressSpace, FileId, MappedFile, Mapping, Sharing, SpaceId};
use crate::base::{BuildId, FileOffset, HashMap, HashSet, Memo, Pid, RuntimeAddress};

/// How many processes' address spaces a viewer keeps built.
const MAX_VIEWS: usize = 1024;

/// A timestamp or, in a recording that has none to go by, a position in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct MapEvent {
    pub pid: Pid,
    pub start: RuntimeAddress,
    pub size: u64,
    pub offset: FileOffset,
    pub executable: bool,
    pub path: Box<[u8]>,
    pub build_id: Option<BuildId>,
}

impl MapEvent {
    pub fn file_path(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path)
    }

    /// Memory with no file behind it is passed over. That way, code that was copied to huge pages at the same
    /// address still belongs to its binary.
    fn maps_code_from_file(&self) -> bool {
        const NO_FILE: [&str; 10] = [
            "//",
            "/anon_hugepage",
            "/memfd:",
            "/dev/zero",
            "/dev/hugepages/",
            "/SYSV",
            "/tmp/perf-",
            "[anon",
            "[heap",
            "[stack",
        ];
        let is_anonymous = NO_FILE.iter().any(|prefix| self.path.starts_with(prefix.as_bytes()))
            || memchr::memmem::find(&self.path, b"hugetlbfs").is_some();
        self.executable && (self.build_id.is_some() || !is_anonymous)
    }

    pub fn list(&self, listing: &mut Vec<u8>) {
        listing.extend_from_slice(&[b"Mmap: Binary ", &*self.path].concat());
        let _ = writeln!(listing, " loaded at {:#x}: ", self.start.0);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Map(MapEvent),
    /// A new process, with a copy of its parent's mappings.
    Fork {
        child: Pid,
        parent: Pid,
    },
    Exec(Pid),
    Thread {
        thread: Pid,
        process: Pid,
    },
}

/// The newest link of a chain, if it has any.
type State = Option<u32>;

/// Each state of one address space, with the time at which it began.
#[derive(Default)]
struct Timeline(Vec<(Time, State)>);

impl Timeline {
    fn now(&self) -> State {
        self.0.last().and_then(|&(_, state)| state)
    }

    /// The state at `time`. Narrows `valid` to the times that have the same.
    fn at(&self, time: Time, valid: &mut Range<Time>) -> State {
        let (past, future) = self.0.split_at(self.0.partition_point(|&(since, _)| since <= time));
        if let Some(&(since, _)) = past.last() {
            valid.start = valid.start.max(since);
        }
        if let Some(&(until, _)) = future.first() {
            valid.end = valid.end.min(until);
        }
        past.last().and_then(|&(_, state)| state)
    }
}

#[derive(Default)]
struct Log {
    /// Each link is a mapping, and the state that it was added to.
    links: Vec<(Mapping, State)>,
    processes: HashMap<Pid, Timeline>,
    kernel: Timeline,
    /// This has the mappings of all processes together.
    pool: Timeline,
    /// The process of each thread.
    owners: HashMap<Pid, Pid>,
    files: Vec<Arc<MappedFile>>,
    file_ids: HashMap<(Box<[u8]>, Option<BuildId>), FileId>,
    latest: Time,
}

/// Where the samples of an unknown process are looked up.
#[derive(Clone, Copy, Default)]
pub(super) enum UnknownProcesses {
    #[default]
    Nowhere,
    /// In the mappings of all processes, or of the one given. Text often lacks the process column or the forks.
    InPool(Option<Pid>),
}

#[derive(Default)]
pub(super) struct History {
    log: RwLock<Log>,
    version: AtomicU64,
    unknown_processes: UnknownProcesses,
}

impl History {
    pub fn new(unknown_processes: UnknownProcesses) -> Self {
        Self { unknown_processes, ..Self::default() }
    }

    fn read(&self) -> RwLockReadGuard<'_, Log> {
        self.log.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The latest mapping of each file, in the order in which they were made.
    pub fn last_mappings(&self) -> Vec<Mapping> {
        let log = self.read();
        let mut seen = HashSet::default();
        let newest_first = log.links.iter().rev().map(|(mapping, _)| mapping);
        let mut mappings: Vec<_> = newest_first.filter(|mapping| seen.insert(mapping.file.id)).cloned().collect();
        mappings.reverse();
        mappings
    }

    pub fn knows(&self, id: Pid) -> bool {
        let log = self.read();
        log.processes.contains_key(&id) || log.owners.contains_key(&id)
    }

    /// An event from before the latest one takes effect at that one's time.
    pub fn append(&self, time: Time, event: &Event) {
        let log = &mut *self.log.write().unwrap_or_else(PoisonError::into_inner);
        log.latest = log.latest.max(time);
        match *event {
            Event::Map(ref map) if map.maps_code_from_file() => log.map(map, self.unknown_processes),
            Event::Map(_) => return,
            Event::Fork { child, parent } => log.restart(child, log.processes.get(&parent).and_then(Timeline::now)),
            Event::Exec(pid) => log.restart(pid, None),
            Event::Thread { thread, process } => drop(log.owners.insert(thread, process)),
        }
        self.version.fetch_add(1, Ordering::Release);
    }
}

impl Log {
    fn restart(&mut self, pid: Pid, state: State) {
        self.owners.remove(&pid);
        self.processes.entry(pid).or_default().0.push((self.latest, state));
    }

    fn map(&mut self, event: &MapEvent, unknown_processes: UnknownProcesses) {
        let in_kernel = event.pid == Pid::KERNEL || event.path.starts_with(b"[kernel.kallsyms]");
        let id = *self.file_ids.entry((event.file_path().into(), event.build_id.clone())).or_insert_with_key(
            |(path, build_id)| {
                let id = FileId(self.files.len() as u32);
                self.files.push(Arc::new(MappedFile { id, path: path.clone(), build_id: build_id.clone(), in_kernel }));
                id
            },
        );
        let &MapEvent { pid, start, size, offset, .. } = event;
        let mapping = Mapping { file: self.files[id.index()].clone(), start, size, offset, pid };
        let mut extend = |timeline: &mut Timeline| {
            self.links.push((mapping.clone(), timeline.now()));
            timeline.0.push((self.latest, Some(self.links.len() as u32 - 1)));
        };
        if in_kernel {
            return extend(&mut self.kernel);
        }
        extend(self.processes.entry(pid).or_default());
        if matches!(unknown_processes, UnknownProcesses::InPool(only) if only.is_none_or(|only| only == pid)) {
            extend(&mut self.pool);
        }
    }

    /// Brings `mappings` from state `from` to state `to`.
    fn replay(&self, mappings: &mut Vec<Mapping>, from: State, to: State, sharing: Sharing) {
        let mut missing = Vec::new();
        let mut state = to;
        while state != from
            && let Some(link) = state
        {
            let (mapping, previous) = &self.links[link as usize];
            missing.push(mapping);
            state = *previous;
        }
        if state != from {
            mappings.clear();
        }
        for mapping in missing.into_iter().rev() {
            address_space::map(mappings, mapping, sharing);
        }
    }
}

#[derive(Default)]
pub(super) struct View {
    /// The process of the id that was asked about, which may be a thread's.
    pub process: Option<Pid>,
    pub space: AddressSpace,
    /// The times at which the process had this address space.
    valid: Range<Time>,
    /// The version of the history that this was made from.
    version: u64,
}

/// The kernel's mappings in one state, which all of a thread's views share.
#[derive(Default)]
struct KernelMappings {
    state: State,
    mappings: Arc<Vec<Mapping>>,
}

/// One thread's access to the history.
pub(super) struct Viewer<'a> {
    history: &'a History,
    views: Memo<Option<Pid>, View>,
    kernel: KernelMappings,
}

impl<'a> Viewer<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, views: Memo::new(MAX_VIEWS), kernel: KernelMappings::default() }
    }

    #[inline]
    pub fn view(&mut self, id: Option<Pid>, time: Time) -> &View {
        let version = self.history.version.load(Ordering::Acquire);
        let view = self.views.get(id, View::default);
        if view.version != version || !view.valid.contains(&time) {
            view.refresh(self.history, id, time, &mut self.kernel);
            view.version = version;
        }
        view
    }
}

impl View {
    #[cold]
    fn refresh(&mut self, history: &History, id: Option<Pid>, time: Time, kernel: &mut KernelMappings) {
        let log = history.read();
        self.valid = Time(0)..Time(u64::MAX);
        self.process = id.map(|id| log.owners.get(&id).copied().unwrap_or(id));
        let own = self.process.and_then(|pid| log.processes.get(&pid)?.at(time, &mut self.valid));
        let pooled = own.is_none() && matches!(history.unknown_processes, UnknownProcesses::InPool(_));
        let user = if pooled { log.pool.at(time, &mut self.valid) } else { own };
        let id = SpaceId { user, kernel: log.kernel.at(time, &mut self.valid), pooled };
        if kernel.state != id.kernel {
            log.replay(Arc::make_mut(&mut kernel.mappings), kernel.state, id.kernel, Sharing::OneProcess);
            kernel.state = id.kernel;
        }
        log.replay(
            &mut self.space.user,
            self.space.id.user,
            user,
            if pooled { Sharing::Pooled } else { Sharing::OneProcess },
        );
        self.space.kernel = kernel.mappings.clone();
        self.space.id = id;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pid: u32, path: &str) -> Event {
        let start = RuntimeAddress(0x1000);
        let path = path.as_bytes().into();
        Event::Map(MapEvent {
            pid: Pid(pid),
            start,
            size: 0x1000,
            offset: FileOffset(0),
            executable: true,
            path,
            build_id: None,
        })
    }

    #[test]
    fn a_process_has_the_mappings_of_its_own_past() {
        let history = History::default();
        history.append(Time(10), &map(1, "/bin/first"));
        history.append(Time(20), &Event::Fork { child: Pid(2), parent: Pid(1) });
        history.append(Time(30), &map(1, "/bin/second"));
        history.append(Time(35), &map(2, "//anon"));
        history.append(Time(40), &Event::Exec(Pid(2)));

        let mut viewer = Viewer::new(&history);
        let mut files_of = |pid, time| {
            let space = &viewer.view(Some(Pid(pid)), Time(time)).space;
            space.mappings().map(|mapping| mapping.file.path_text()).collect::<String>()
        };
        assert_eq!([30, 29, 9].map(|time| files_of(1, time)), ["/bin/second", "/bin/first", ""]);
        assert_eq!([19, 20, 39, 40].map(|time| files_of(2, time)), ["", "/bin/first", "/bin/first", ""]);
    }
}
