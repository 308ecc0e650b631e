//! Records a host's services a little, again and again, into a folder of counters files. Knows nothing of the terminal.
//!
//! ```text
//! the collector ─starts in each period─► a round ─forks─► the recorder's tracing process
//!                                           ▲ └─► counters files   │
//!                                           └────────── a pipe ────┘
//! ```
//!
//! The `collector` only follows its `schedule`, and keeps deadlines. Each `round` is a process of its own, so that
//! neither its memory nor its failure outlasts it. It finds the `processes` of the `selection`, by name or by
//! `cgroups`, holds their `files` open, and puts what it counted into the `folder`.

mod cgroups;
mod collector;
mod files;
mod folder;
mod processes;
mod round;
mod schedule;
mod selection;

pub(crate) use collector::{Collector, Ending};
pub(crate) use folder::Folder;
pub(crate) use round::{Round, Saved};
pub(crate) use schedule::Schedule;
pub(crate) use selection::Selection;
