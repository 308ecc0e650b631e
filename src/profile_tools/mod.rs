//! What profgen adds to the crate `profgen-profile`: reading files however they were saved, names for people, walks, and
//! the tree of contexts that the phases work on, with its profiles.

mod context_profiles;
mod context_tree;
mod credits;
mod names;
mod read;
mod walk;

pub(crate) use context_profiles::{Addition, ContextProfiles, WholeProfiles};
pub(crate) use context_tree::{ContextNode, ContextTree, FrameRef, NodeId, SiblingKey, Walk, sibling_key};
pub(crate) use credits::{Credits, Draft, Vocabulary, Zeros};
pub(crate) use names::{bare_name, display_name, one_line};
pub(crate) use read::{Weighted, read, read_sum, read_with_encoding};
pub(crate) use walk::{for_each_instance, names_in, samples_in, samples_of};
