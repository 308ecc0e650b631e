//! `profgen record` from the outside, on the C programs in `programs/` and on real ones.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod bias;
mod contents;
mod deadlines;
mod errors;
mod fallback;
mod harmless;
mod job_control;
mod outputs;
mod perf_data;
mod real_programs;
#[path = "../support/mod.rs"]
mod shared;
mod support;
mod tools;
