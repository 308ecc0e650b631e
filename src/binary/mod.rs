//! The profiled program: its layout, instructions, functions, inline stacks and pseudo probes. Everything that is
//! costly is worked out on demand. Knows nothing of samples.
//!
//! An [`Image`] is what counting needs: `object_file` opens the file, `layout` places it, and `code` decodes it with
//! `isa`, starting from the `symbols` or the `frame_table`. `as_run` says where the code that ran is not what it seems,
//! `block_map` where the compiler's blocks are, and `build` which build it is.
//!
//! A [`Binary`] adds what naming needs: the `functions` with their `names` and `folds`, and by `dwarf` or `probes`
//! their `inline_stacks`. `gaps` says why some code has none of that, and `listing` is the disassembly.
//! `describe` and `source_facts` are for holding a finished profile against the binary, and `rewriting` says
//! what BOLT would break.

mod as_run;
mod block_map;
mod build;
mod code;
mod debug_links;
mod describe;
mod discriminator;
mod dwarf;
mod folds;
mod frame_table;
mod functions;
mod gaps;
mod image;
mod indexed;
mod inline_stacks;
mod isa;
mod layout;
mod listing;
mod names;
mod object_file;
mod options;
mod packed_section;
mod patches;
mod probes;
mod problem;
mod rewriting;
mod scope;
mod source_facts;
mod stubs;
mod suffixes;
mod symbols;

pub(crate) use block_map::{MappedBlock, MappedFunction};
pub(crate) use build::{Build, BuildParts};
pub(crate) use code::{Code, CodeOffset, Place, PlacePair, Span};
pub(crate) use debug_links::{DebugLinks, is_split_dwarf};
pub(crate) use discriminator::DiscriminatorScheme;
pub(crate) use dwarf::SourceLine;
pub(crate) use folds::Fold;
pub(crate) use functions::{FunctionId, FunctionRange, Functions};
pub(crate) use image::{Image, is_binary, read_build_id, read_producers};
pub(crate) use indexed::Binary;
pub(crate) use inline_stacks::InlineStacks;
pub(crate) use isa::{Flow, Kinds};
pub(crate) use layout::LoadBias;
pub(crate) use listing::{ListingOptions, X86Syntax, write_listing};
pub(crate) use object_file::ObjectFile;
pub(crate) use options::BinaryOptions;
pub(crate) use probes::{InstanceId, Probe, ProbeKind, Probes};
pub(crate) use problem::BinaryProblem;
pub(crate) use rewriting::RewritingHazard;
pub(crate) use scope::{Located, Position, ScopeId};
pub(crate) use source_facts::SourceFact;
pub(crate) use stubs::Stub;
