//! Records a host's services a little, again and again, into a folder of counters files. Knows nothing of the terminal.
//!
//! ```text
//! the collector ─starts in each period─► a round ─starts─► the recorder
//!                                           ▲ └─► counters files   │
//!                                           └────────── a pipe ────┘
//! ```
//!
//! The collector only follows its `schedule`. Each `round` is a process of its own, so that neither its memory nor its
//! failure outlasts it. It finds the `processes`, holds their `files` open, and puts what it counted into the `folder`.

mod files;
mod folder;
mod processes;
mod round;
mod schedule;

pub(crate) use folder::Folder;
pub(crate) use processes::Selection;
pub(crate) use round::{Round, Saved};
pub(crate) use schedule::{Schedule, keep_running};
