//! llvm-profgen's text format for an unsymbolized profile. Addresses are offsets from a base, modulo 2^64.
//!
//! ```text
//! [main:3 @ walk]      a header for each context, if there are contexts; with probes, [0x1b3 @ 0x166]
//!   1                  the number of ranges
//!   1a0-1c4:7
//!   1                  the number of branches
//!   1c4->1a0:6
//! ```

use std::io::Write;

use profgen_profile::unstable::{parse_context, push_context};
use rayon::prelude::*;

use super::{LineContext, Unsymbolized, fit};
use crate::attribute::problems::AttributeProblem;
use crate::attribute::ranges::{AddressRange, RangesAndBranches, TakenBranch, join_equal_contexts};
use crate::base::bytes::{excerpt, split_once};
use crate::base::number::{decimal, hex};
use crate::base::{Address, Diagnostics, Error, Name, Result};
use crate::binary::Image;
use crate::files::Input;
use crate::profile_tools::{ContextTree, NodeId};

impl Unsymbolized {
    pub fn to_text(&self, base: Address) -> Vec<u8> {
        let mut contexts: Vec<(Vec<u8>, &RangesAndBranches)> = match self {
            Self::Flat { counts, .. } => return counts_text(counts, base, ""),
            Self::ProbeContexts { contexts, .. } => {
                contexts.par_iter().map(|(calls, counts)| (calls_text(calls, base), counts)).collect()
            }
            Self::LineContexts { tree, contexts, .. } => {
                contexts.par_iter().map(|(context, counts)| (frames_text(tree, context.node), counts)).collect()
            }
        };
        contexts.par_sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        let texts = contexts
            .into_par_iter()
            .map(|(header, counts)| [b"[", &header[..], b"]\n", &counts_text(counts, base, "  ")].concat());
        texts.collect::<Vec<_>>().concat()
    }

    /// Whether a text that starts with `head` is an unsymbolized profile, and so not from `perf script`.
    pub fn starts_text(head: &[u8]) -> bool {
        let mut lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let is_count = |line: &[u8]| decimal::<u64>(line).is_some();
        let is_range = |line: &[u8]| Entry::parse(line, b"-", Address(0)).is_some();
        match (lines.next(), lines.next()) {
            // A header may be longer than the head.
            (Some([b'[', ..]), None) => true,
            (Some([b'[', .., b']']), Some(second)) => is_count(second),
            (Some(b"0"), Some(second)) => is_count(second),
            (Some(first), Some(second)) => is_count(first) && is_range(second),
            _ => false,
        }
    }

    /// Reads and adds up any number of inputs. Whether `image` has probes decides which kind of header they must have.
    pub fn read_text(
        mut next_input: impl FnMut(&mut Diagnostics) -> Result<Option<Input>>,
        base: Address,
        image: &Image,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let mut reader = Reader { base, has_probes: image.has_probes(), ..Reader::default() };
        while let Some(input) = next_input(diagnostics)? {
            reader.read(input, image, diagnostics)?;
        }
        Ok(reader.finish())
    }
}

fn calls_text(calls: &[Address], base: Address) -> Vec<u8> {
    let offsets: Vec<_> = calls.iter().map(|call| format!("{:#x}", call.0.wrapping_sub(base.0))).collect();
    offsets.join(" @ ").into_bytes()
}

fn frames_text(tree: &ContextTree, node: NodeId) -> Vec<u8> {
    let mut text = Vec::new();
    if node != NodeId::ROOT {
        push_context(&mut text, &tree.context(node, usize::MAX));
    }
    text
}

fn counts_text(counts: &RangesAndBranches, base: Address, indent: &str) -> Vec<u8> {
    let offset = |address: Address| address.0.wrapping_sub(base.0);
    let mut text = Vec::new();
    // Writing to a vector cannot fail.
    let _ = writeln!(text, "{indent}{}", counts.ranges.len());
    for (range, count) in &counts.ranges {
        let _ = writeln!(text, "{indent}{:x}-{:x}:{count}", offset(range.first), offset(range.last));
    }
    let _ = writeln!(text, "{indent}{}", counts.branches.len());
    for (branch, count) in &counts.branches {
        let _ = writeln!(text, "{indent}{:x}->{:x}:{count}", offset(branch.source), offset(branch.target));
    }
    text
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Header {
    Empty,
    Calls(Vec<Address>),
    Frames(NodeId),
}

/// What the next line must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expecting {
    #[default]
    HeaderOrRangeCount,
    RangeCount,
    Ranges {
        left: u64,
    },
    BranchCount,
    Branches {
        left: u64,
    },
}

/// A line of the form `FROM-TO:COUNT` or `FROM->TO:COUNT`.
struct Entry {
    from: Address,
    to: Address,
    count: u64,
}

impl Entry {
    fn parse(line: &[u8], arrow: &[u8], base: Address) -> Option<Self> {
        let (from, rest) = split_once(line, arrow)?;
        let (to, count) = split_once(rest, b":")?;
        let address = |text: &[u8]| hex(text.trim_ascii()).map(|offset| Address(offset.wrapping_add(base.0)));
        Some(Self { from: address(from)?, to: address(to)?, count: decimal(count.trim_ascii())? })
    }
}

/// What is wrong with a line, in the form that follows the line in a message.
fn expected(what: &str) -> Error {
    Error::new(format!("(expected {what})"))
}

#[derive(Default)]
struct Reader {
    base: Address,
    has_probes: bool,
    has_headers: bool,
    /// Whether the counts that are being read have no header, and whether any such counts have been read.
    is_in_flat_counts: bool,
    has_flat_counts: bool,
    expecting: Expecting,
    tree: ContextTree,
    contexts: Vec<(Header, RangesAndBranches)>,
    /// How many of those there were after the equal ones were last joined.
    contexts_when_joined: usize,
}

impl Reader {
    fn read(&mut self, input: Input, image: &Image, diagnostics: &mut Diagnostics) -> Result<()> {
        if input.is_binary() {
            return Err(input.wrong_kind("not an unsymbolized profile; it"));
        }
        let path = input.path.clone();
        let mut of_earlier_files = std::mem::take(&mut self.contexts);
        self.contexts_when_joined = 0;
        input.for_each_line(|number, line| match line.trim_ascii_start() {
            [] | [b'#', ..] => Ok(()),
            line => self.read_line(line).map_err(|fault| {
                fault.prefixed(format_args!("Invalid raw profile at line {number}: {} ", excerpt(line))).about(&path)
            }),
        })?;
        if self.contexts.is_empty() {
            return Err(Error::caused_by(AttributeProblem::TextIsEmpty).about(&path));
        }
        if self.expecting != Expecting::HeaderOrRangeCount {
            return Err(Error::in_file(&path, "Invalid raw profile! It is cut short; copy or generate it again"));
        }
        // With probes, counts without a context are as good as any. By lines they would all be left out.
        if self.has_headers && self.has_flat_counts && !self.has_probes {
            return Err(Error::caused_by(AttributeProblem::CountersAreMixed).about(&path));
        }
        fit::check(&path, self.contexts.iter().map(|(_, counts)| counts), image, diagnostics);
        // The files of many hosts mostly repeat each other.
        self.contexts.append(&mut of_earlier_files);
        join_equal_contexts(&mut self.contexts);
        Ok(())
    }

    /// Joins equal contexts whenever the list has doubled, so that memory follows the distinct ones.
    fn join_repeats(&mut self) {
        const LEAST_WORTH_JOINING: usize = 1 << 20;
        if self.contexts.len() >= LEAST_WORTH_JOINING.max(2 * self.contexts_when_joined) {
            join_equal_contexts(&mut self.contexts);
            self.contexts_when_joined = self.contexts.len();
        }
    }

    fn read_line(&mut self, line: &[u8]) -> Result<()> {
        if self.expecting == Expecting::HeaderOrRangeCount {
            self.expecting = Expecting::RangeCount;
            self.join_repeats();
            if let Some(bracketed) = line.strip_prefix(b"[") {
                let header =
                    self.parse_header(bracketed.strip_suffix(b"]").ok_or_else(|| expected("a closing bracket"))?)?;
                self.contexts.push((header, RangesAndBranches::default()));
                self.has_headers = true;
                self.is_in_flat_counts = false;
                return Ok(());
            }
            self.contexts.push((Header::Empty, RangesAndBranches::default()));
            self.is_in_flat_counts = true;
        }
        self.expecting = match self.read_counts(line)? {
            Expecting::Ranges { left: 0 } => Expecting::BranchCount,
            Expecting::Branches { left: 0 } => Expecting::HeaderOrRangeCount,
            other => other,
        };
        Ok(())
    }

    /// Reads a line of the current context, and says what must follow it.
    fn read_counts(&mut self, line: &[u8]) -> Result<Expecting> {
        let current = self.contexts.len() - 1;
        let (_, counts) = &mut self.contexts[current];
        match self.expecting {
            Expecting::HeaderOrRangeCount | Expecting::RangeCount => {
                Ok(Expecting::Ranges { left: decimal(line).ok_or_else(|| expected("the number of ranges"))? })
            }
            Expecting::Ranges { left } => {
                let entry = Entry::parse(line, b"-", self.base).ok_or_else(|| expected("START-END:COUNT"))?;
                if entry.from > entry.to {
                    return Err(Error::caused_by(AttributeProblem::RangeRunsBackwards));
                }
                self.has_flat_counts |= self.is_in_flat_counts;
                counts.ranges.push((AddressRange { first: entry.from, last: entry.to }, entry.count));
                Ok(Expecting::Ranges { left: left - 1 })
            }
            Expecting::BranchCount => {
                Ok(Expecting::Branches { left: decimal(line).ok_or_else(|| expected("the number of branches"))? })
            }
            Expecting::Branches { left } => {
                let entry = Entry::parse(line, b"->", self.base).ok_or_else(|| expected("SOURCE->TARGET:COUNT"))?;
                counts.branches.push((TakenBranch { source: entry.from, target: entry.to }, entry.count));
                Ok(Expecting::Branches { left: left - 1 })
            }
        }
    }

    /// `text` is what stands between the brackets.
    fn parse_header(&mut self, text: &[u8]) -> Result<Header> {
        if text.is_empty() {
            return Ok(Header::Empty);
        }
        let parse_call = |word: &[u8]| {
            let offset = hex(word.trim_ascii().strip_prefix(b"0x")?)?;
            Some(Address(offset.wrapping_add(self.base.0)))
        };
        let calls: Option<Vec<_>> = text.split(|&byte| byte == b'@').map(parse_call).collect();
        match calls {
            Some(calls) if self.has_probes => Ok(Header::Calls(calls)),
            Some(_) => Err(Error::caused_by(AttributeProblem::ContextsNeedProbes)),
            None if self.has_probes => Err(Error::caused_by(AttributeProblem::ContextsNeedLines)),
            None => {
                let context = parse_context(text, |name| Name::new(name));
                let context = context.ok_or_else(|| expected("NAME:OFFSET @ ... @ NAME"))?;
                Ok(Header::Frames(self.tree.insert(context.frames())))
            }
        }
    }

    fn finish(mut self) -> Unsymbolized {
        if !self.has_headers {
            let (_, counts) = self.contexts.pop().unzip();
            return Unsymbolized::Flat { counts: counts.unwrap_or_default(), timer_samples: None };
        }
        if self.has_probes {
            let contexts = self.contexts.into_iter().map(|(header, counts)| match header {
                Header::Calls(calls) => (calls, counts),
                Header::Empty | Header::Frames(_) => (Vec::new(), counts),
            });
            let contexts: Vec<_> = contexts.collect();
            let mut together = RangesAndBranches::default();
            contexts.iter().for_each(|(_, counts)| together.append(counts.clone()));
            together.normalize();
            return Unsymbolized::ProbeContexts { contexts, together };
        }
        let contexts = self.contexts.into_iter().map(|(header, counts)| {
            let node = match header {
                Header::Frames(node) => node,
                Header::Empty | Header::Calls(_) => NodeId::ROOT,
            };
            (LineContext { node, was_inlined: false }, counts)
        });
        Unsymbolized::LineContexts { tree: self.tree, contexts: contexts.collect(), stacks: None }
    }
}
