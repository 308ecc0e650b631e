//! Every process's mappings over time.
//!
//! A state is a link in a chain of mappings, so a fork shares its parent's and costs nothing. One thread at a time
//! appends events, in time order; all threads look up the past through a [`Viewer`] each.
//!
//! A state's [`Mappings`] are worked out only when a sample needs them, by replaying the chain. Every few links keep
//! the result for all threads, so that a replay is short wherever it starts.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use super::address_space::{AddressSpace, Mappings, Owner, SpaceId};
use super::event::{Event, MapEvent};
use super::mapping::{FileId, FileIdentity, FileLookup, MappedFile, Mapping, MappingKind};
use crate::base::{HashMap, Memo, Pid};

/// How many processes' address spaces a viewer keeps built.
const MAX_VIEWS: usize = 1024;

/// One link in this many keeps its mappings.
const SNAPSHOT_INTERVAL: u32 = 16;

/// A timestamp or, in a recording that has none to go by, a position in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub u64);

/// The index of the newest link of a chain, if it has any.
type State = Option<u32>;

struct Link {
    mapping: Arc<Mapping>,
    /// The state that the mapping was added to.
    previous: State,
    /// How many links the chain has, with this one.
    length: u32,
    /// Whether any of them maps code from a file.
    has_code: bool,
    snapshot: OnceLock<Box<Mappings>>,
}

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
    links: Vec<Arc<Link>>,
    processes: HashMap<Pid, Timeline>,
    kernel: Timeline,
    /// This has the mappings of all processes together.
    pool: Timeline,
    /// The process of each thread.
    owners: HashMap<Pid, Pid>,
    process_names: HashMap<Pid, Arc<[u8]>>,
    /// Each file's latest mapping, by its id. One of its code is not replaced by one of its data.
    last_mappings: Vec<Arc<Mapping>>,
    file_ids: HashMap<FileIdentity, FileId>,
    latest: Time,
}

/// What the samples say of where they are.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    /// Each has its process and true addresses, as in perf.data.
    Exact,
    /// Text often lacks the process column or the forks, and may give frames as offsets into files. The samples of an
    /// unknown process are looked up in the mappings of all processes, or of the one given.
    Text { only_process: Option<Pid> },
}

pub(super) struct History<'a> {
    log: RwLock<Log>,
    version: AtomicU64,
    precision: Precision,
    files: &'a dyn FileLookup,
}

impl<'a> History<'a> {
    pub fn new(precision: Precision, files: &'a dyn FileLookup) -> Self {
        files.forget_file_ids();
        Self { log: RwLock::default(), version: AtomicU64::new(0), precision, files }
    }

    fn read(&self) -> RwLockReadGuard<'_, Log> {
        self.log.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_of_text(&self) -> bool {
        matches!(self.precision, Precision::Text { .. })
    }

    /// The latest mapping of each file, in the order of the files' ids.
    pub fn last_mappings(&self) -> Vec<Arc<Mapping>> {
        self.read().last_mappings.clone()
    }

    pub fn knows(&self, id: Pid) -> bool {
        let log = self.read();
        log.processes.contains_key(&id) || log.owners.contains_key(&id)
    }

    /// An event from before the latest one takes effect at that one's time.
    pub fn append(&self, time: Time, event: &Event) {
        let of_member = if let Event::Map(map) = event { map.of_archive_member(self.files) } else { None };
        let log = &mut *self.log.write().unwrap_or_else(PoisonError::into_inner);
        log.latest = log.latest.max(time);
        match *event {
            Event::Map(ref map) => match map.kind() {
                Some(kind) => log.map(of_member.as_ref().unwrap_or(map), kind, self.precision),
                None => return,
            },
            Event::Fork { child, parent } => log.fork(child, parent),
            Event::Named { process, ref name, is_exec } => {
                log.process_names.insert(process, Arc::from(&**name));
                if is_exec {
                    log.restart(process, None);
                }
            }
            Event::Thread { thread, process } => drop(log.owners.insert(thread, process)),
        }
        self.version.fetch_add(1, Ordering::Release);
    }
}

impl Log {
    fn fork(&mut self, child: Pid, parent: Pid) {
        match self.process_names.get(&parent).cloned() {
            Some(name) => self.process_names.insert(child, name),
            None => self.process_names.remove(&child),
        };
        self.restart(child, self.processes.get(&parent).and_then(Timeline::now));
    }

    fn restart(&mut self, pid: Pid, state: State) {
        self.owners.remove(&pid);
        self.processes.entry(pid).or_default().0.push((self.latest, state));
    }

    fn map(&mut self, event: &MapEvent, kind: MappingKind, precision: Precision) {
        let mapping = self.enter_mapping(event, kind);
        let mut extend = |timeline: &mut Timeline| {
            let previous = timeline.now();
            let before = previous.map(|link| &self.links[link as usize]);
            let length = before.map_or(1, |link| link.length + 1);
            let has_code = kind == MappingKind::Code || before.is_some_and(|link| link.has_code);
            timeline.0.push((self.latest, Some(self.links.len() as u32)));
            let mapping = mapping.clone();
            self.links.push(Arc::new(Link { mapping, previous, length, has_code, snapshot: OnceLock::new() }));
        };
        if event.is_in_kernel() {
            return extend(&mut self.kernel);
        }
        extend(self.processes.entry(event.pid).or_default());
        if let Precision::Text { only_process } = precision
            && only_process.is_none_or(|only| only == event.pid)
        {
            extend(&mut self.pool);
        }
    }

    fn enter_mapping(&mut self, event: &MapEvent, kind: MappingKind) -> Arc<Mapping> {
        let mut identity = event.file.clone();
        if kind == MappingKind::Anonymous {
            // Each piece of huge-page or shared memory has an inode of its own, which says nothing of the code in it.
            identity.inode = None;
            identity.process_name = self.process_names.get(&event.pid).cloned();
        }
        let known = self.file_ids.get(&identity).map(|id| id.index());
        let file = match known {
            Some(index) => self.last_mappings[index].file.clone(),
            None => Arc::new(MappedFile {
                id: FileId(self.last_mappings.len() as u32),
                identity: identity.clone(),
                build_id: event.file.own_build_id.clone().or_else(|| event.listed_build_id.clone()),
                in_kernel: event.is_in_kernel(),
            }),
        };
        let &MapEvent { pid, start, size, offset, .. } = event;
        let number = self.links.len() as u32;
        let mapping = Arc::new(Mapping { file, kind, start, size, offset, number, pid, is_wanted: OnceLock::new() });
        match known {
            Some(_) if kind == MappingKind::Data => {}
            Some(index) => self.last_mappings[index] = mapping.clone(),
            None => {
                self.file_ids.insert(identity, mapping.file.id);
                self.last_mappings.push(mapping.clone());
            }
        }
        mapping
    }
}

/// The mappings of the state that a thread last needed. The next that it needs is mostly a link or two further on.
#[derive(Default)]
struct Replay {
    state: State,
    mappings: Mappings,
}

impl Replay {
    fn go_to(&mut self, goal: State, owner: Owner, history: &History) -> Mappings {
        for link in self.start_towards(goal, &history.read()).iter().rev() {
            // This may open files, so the log is no longer locked.
            self.mappings.add(&link.mapping, owner, history.files);
            if history.is_of_text() {
                self.mappings.add_offsets(&link.mapping);
            }
            if link.length.is_multiple_of(SNAPSHOT_INTERVAL) {
                link.snapshot.get_or_init(|| Box::new(self.mappings.clone()));
            }
        }
        self.state = goal;
        self.mappings.clone()
    }

    /// Takes up the nearest known mappings before `goal`, and gives the links from there on, newest first.
    fn start_towards(&mut self, goal: State, log: &Log) -> Vec<Arc<Link>> {
        let mut missing = Vec::new();
        let mut state = goal;
        while state != self.state {
            let Some(link) = state.map(|index| &log.links[index as usize]) else {
                self.mappings = Mappings::default();
                break;
            };
            if let Some(snapshot) = link.snapshot.get() {
                self.mappings = Mappings::clone(snapshot);
                break;
            }
            missing.push(link.clone());
            state = link.previous;
        }
        missing
    }
}

#[derive(Default)]
struct Replays {
    user: Replay,
    kernel: Replay,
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

/// One thread's access to the history.
pub(super) struct Viewer<'a> {
    history: &'a History<'a>,
    views: Memo<Option<Pid>, View>,
    replays: Replays,
}

impl<'a> Viewer<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, views: Memo::new(MAX_VIEWS), replays: Replays::default() }
    }

    #[inline]
    pub fn view(&mut self, id: Option<Pid>, time: Time) -> &View {
        let version = self.history.version.load(Ordering::Acquire);
        let view = self.views.get(id, View::default);
        if view.version != version || !view.valid.contains(&time) {
            view.refresh(self.history, id, time, &mut self.replays);
            view.version = version;
        }
        view
    }
}

impl View {
    #[cold]
    fn refresh(&mut self, history: &History, id: Option<Pid>, time: Time, replays: &mut Replays) {
        let log = history.read();
        self.valid = Time(0)..Time(u64::MAX);
        self.process = id.map(|id| log.owners.get(&id).copied().unwrap_or(id));
        let own = self.process.and_then(|pid| log.processes.get(&pid)?.at(time, &mut self.valid));
        let pooled = history.is_of_text() && own.is_none_or(|link| !log.links[link as usize].has_code);
        let user = if pooled { log.pool.at(time, &mut self.valid) } else { own };
        let kernel = log.kernel.at(time, &mut self.valid);
        drop(log);

        let space = &mut self.space;
        if space.id.user != user {
            space.user = replays.user.go_to(user, if pooled { Owner::Pool } else { Owner::Process }, history);
        }
        if space.id.kernel != kernel {
            space.kernel = replays.kernel.go_to(kernel, Owner::Kernel, history);
        }
        space.id = SpaceId { user, kernel, pooled };
        space.wanted_id =
            SpaceId { user: space.user.last_wanted_change, kernel: space.kernel.last_wanted_change, pooled };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{FileOffset, RuntimeAddress};
    use crate::samples::mapping::NoFiles;

    fn map(pid: u32, start: u64, path: &str) -> Event {
        Event::Map(MapEvent {
            pid: Pid(pid),
            start: RuntimeAddress(start),
            size: 0x1000,
            offset: FileOffset(0),
            executable: true,
            has_huge_pages: false,
            file: FileIdentity::new(path.as_bytes(), None, None),
            listed_build_id: None,
        })
    }

    fn path_at(viewer: &mut Viewer, pid: u32, time: u64, address: u64) -> String {
        let space = &viewer.view(Some(Pid(pid)), Time(time)).space;
        space.mapping_at(RuntimeAddress(address)).map_or(String::new(), |mapping| mapping.file.path_text())
    }

    #[test]
    fn a_process_has_the_mappings_of_its_own_past() {
        let history = History::new(Precision::Exact, &NoFiles);
        history.append(Time(10), &map(1, 0x1000, "/bin/first"));
        history.append(Time(20), &Event::Fork { child: Pid(2), parent: Pid(1) });
        history.append(Time(30), &map(1, 0x1000, "/bin/second"));
        history.append(Time(35), &map(2, 0x1000, "//anon"));
        history.append(Time(40), &Event::Named { process: Pid(2), name: Box::default(), is_exec: true });

        let mut viewer = Viewer::new(&history);
        let mut file_of = |pid, time| path_at(&mut viewer, pid, time, 0x1000);
        assert_eq!([30, 29, 9].map(|time| file_of(1, time)), ["/bin/second", "/bin/first", ""]);
        assert_eq!([19, 20, 39, 40].map(|time| file_of(2, time)), ["", "/bin/first", "/bin/first", ""]);
    }

    #[test]
    fn any_moment_of_a_long_history_is_a_short_replay_away() {
        let history = History::new(Precision::Exact, &NoFiles);
        for time in 1..=1000 {
            history.append(Time(time), &map(1, time % 100 * 0x1000, &format!("/lib/{time}")));
        }
        let mut viewer = Viewer::new(&history);
        for time in (100..=1000).rev() {
            assert_eq!(path_at(&mut viewer, 1, time, 0), format!("/lib/{}", time / 100 * 100));
            let links = Replay::default().start_towards(Some(time as u32 - 1), &history.read());
            assert!(links.len() < SNAPSHOT_INTERVAL as usize);
        }
    }
}
