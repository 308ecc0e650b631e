//! From a build command to a faster program. Knows nothing of the terminal.
//!
//! ```text
//! plain build ─► profiled ─record─► trial ─record─► optimized ─record─► laid-out ─► timing ─► output
//! ```
//!
//! [`Optimizer`] has a method for each step. All of them work in one `folder`, which is also what a release pipeline
//! keeps. A build is the user's own command, in `builder`, run under a script from `injection` that adds the `flags` for
//! its `toolchain`. Each build's files are kept as a `snapshot`, so that the `workload` can be run on any of them.
//! `recorder` records that, `profiles` converts the recordings, `layout` has BOLT or Propeller follow, and `timing`
//! compares the builds. `upkeep` carries a profile that was kept over to today's source.

mod builder;
mod cargo;
mod flags;
mod folder;
mod injection;
mod layout;
mod log;
mod opening;
mod plan;
mod problems;
mod profiles;
mod recorder;
mod settings;
mod shell;
mod snapshot;
mod steps;
mod timing;
mod toolchain;
mod upkeep;
mod workload;

pub(crate) use builder::Builder;
pub(crate) use cargo::{CargoSelection, TargetKind};
pub(crate) use folder::Folder;
pub(crate) use plan::describe_plan;
pub(crate) use problems::OptimizeProblem;
pub(crate) use settings::{LayoutChoice, Observer, Settings};
pub(crate) use shell::quoted;
pub(crate) use steps::{Optimizer, Outcome};
pub(crate) use timing::Verdict;
pub(crate) use workload::Workload;
