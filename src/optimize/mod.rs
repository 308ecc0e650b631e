//! From a build command to a faster program. Knows nothing of the terminal.
//!
//! ```text
//! plain build ─► reference answers ─► profiles ─► recipes ─► builds ─► checks ─► timing ─► publish
//!                └──────────────── all staged in the folder's `work` ────────────────────┘
//! ```
//!
//! [`Optimizer`], in `steps`, has the order. A `method` says what sets a build apart, the `compilers` turn that into
//! flags, and a `recipe` holds those with the profiles. `builder` runs the user's own command under the recipe's scripts;
//! `calls` reads what they saw, `products` finds what was written, and a `snapshot` keeps that. The `plan` says which
//! candidates are built. `sampler` records the `workload`, `profiles` converts, and `layout` serves BOLT and Propeller.
//! `answers` says whether a build is right, and `timing` whether it is faster.
//!
//! Builds write into the user's tree, so a `transaction` puts all back unless the run publishes. `deployed` and `symbols`
//! bring recordings from production together with their builds, and `upkeep` carries a profile over to today's source.

mod answers;
mod builder;
mod calls;
mod cargo;
mod compilers;
mod copying;
mod deployed;
mod folder;
mod layout;
mod method;
mod opening;
mod plan;
mod problems;
mod process;
mod products;
mod profiles;
mod recipe;
mod sampler;
mod settings;
mod shell;
mod snapshot;
mod steps;
mod symbols;
mod timing;
mod transaction;
mod upkeep;
mod workload;

pub(crate) use builder::Builder;
pub(crate) use cargo::{CargoSelection, TargetKind};
pub(crate) use folder::Folder;
pub(crate) use plan::describe_plan;
pub(crate) use problems::OptimizeProblem;
pub(crate) use process::Signals;
pub(crate) use recipe::Recipe;
pub(crate) use settings::{LayoutChoice, Observer, Production, Settings};
pub(crate) use shell::quoted;
pub(crate) use steps::{Gate, Optimizer, Outcome, Published, Standing};
pub(crate) use timing::Verdict;
pub(crate) use workload::Workload;
