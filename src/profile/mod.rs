//! profgen's side of sample profiles: reading their files, and the tree of contexts that the phases work on.
//! The model, the formats, merging and similarity are in the crate `profgen-profile`, and are re-exported here.

mod context_tree;
mod names;
mod read;
mod walk;

pub(crate) use context_tree::{ContextNode, ContextTree, FrameRef, NodeId, SiblingKey, Walk, sibling_key};
pub(crate) use names::{bare_name, display_name, one_line};
pub use profgen_profile::Format;
pub(crate) use profgen_profile::unstable::{Reason, Summary, parse_context, push_context};
pub(crate) use profgen_profile::{
    Attributes, CallSite, Context, Encoding, Frame, FunctionProfile, GcovVersion, Location, Profile, Record, SmallMap,
    Traits,
};
pub(crate) use read::{Weighted, read, read_sum, read_with_encoding};
pub(crate) use walk::{for_each_instance, names_in, samples_in, samples_of};
