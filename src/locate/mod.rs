//! Finds binaries and their debug files, and tells which of a recording's files a binary is.
//!
//! A [`Locator`] opens a binary together with its `debug_file`. It looks in the `stores` of this machine, and asks
//! `debuginfod` for the rest. `libraries` finds what a program loads from its own tree.
//!
//! In a recording, `matching` rates each mapped file against a binary, with the help of `inodes` and `archives`. `biases`
//! says where a mapping puts the binary, and `best_files` keeps the files that match best.

mod archives;
mod best_files;
mod biases;
mod debug_file;
mod debuginfod;
mod inodes;
mod libraries;
mod locator;
mod matching;
mod problems;
mod stores;

pub(crate) use archives::Libraries;
pub(crate) use best_files::{BestFiles, CountedFile, Evidence, Kinship};
pub(crate) use debuginfod::FailedDownload;
pub(crate) use libraries::own_libraries;
pub(crate) use locator::Locator;
pub(crate) use matching::{Match, Matcher, RecordedAs, path_of};
pub(crate) use problems::{Doubt, LocateProblem};
