//! Notices whether a file is opened, which starting a program does too.

use std::path::PathBuf;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

pub(super) struct OpeningWatch(Inotify);

impl OpeningWatch {
    /// Gives `None` if the system has no watch to spare.
    pub fn on(paths: &[PathBuf]) -> Option<Self> {
        let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        paths.iter().all(|path| watch.add_watch(path, AddWatchFlags::IN_OPEN).is_ok()).then_some(Self(watch))
    }

    pub fn saw_any(self) -> bool {
        self.0.read_events().is_ok()
    }
}
