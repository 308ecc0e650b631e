//! The frames of a flame graph, in which the calls of one function from one frame are merged, whatever their sites.

use std::cmp::Reverse;

use super::analysis::Analysis;
use super::contexts::{Contexts, Entered, FunctionId};
use crate::base::Result;
use crate::base::trie::{PathId, Trie};

/// How much folded text is handed on at a time. All of it can be far larger than the profile.
const CHUNK_BYTES: usize = 1 << 16;

/// The index of the node above the outermost frames, which is not drawn.
const ROOT: usize = 0;

#[derive(Clone, Copy)]
pub(super) struct FlameFrame {
    pub function: FunctionId,
    pub entered: Entered,
    /// The outermost frames have the depth 0.
    pub depth: usize,
    /// The frame's own samples, without those of the frames under it.
    pub samples: u64,
}

struct FlameNode {
    frame: FlameFrame,
    /// The samples of the frame and of all under it, which give its width.
    inclusive: u64,
    children: Vec<usize>,
}

/// The frames that hold samples, depth first and the widest first.
pub(super) fn frames(contexts: &Contexts) -> Vec<FlameFrame> {
    let nodes = merge_contexts(contexts);
    let mut frames = Vec::new();
    let mut pending = vec![ROOT];
    while let Some(index) = pending.pop() {
        if index != ROOT {
            frames.push(nodes[index].frame);
        }
        let mut children = nodes[index].children.clone();
        children.retain(|&child| nodes[child].inclusive != 0);
        children.sort_by_key(|&child| Reverse(nodes[child].inclusive));
        pending.extend(children.into_iter().rev());
    }
    frames
}

/// Makes a node for each distinct stack of functions. A node's index is that of its path in the trie.
fn merge_contexts(contexts: &Contexts) -> Vec<FlameNode> {
    let root = FlameFrame { function: FunctionId(0), entered: Entered::Called, depth: 0, samples: 0 };
    let mut nodes = vec![FlameNode { frame: root, inclusive: 0, children: Vec::new() }];
    let mut trie = Trie::default();
    let mut paths = Vec::<PathId>::new();
    for (context, inclusive) in contexts.iter().zip(contexts.inclusive_samples()) {
        let parent = context.parent.map_or(PathId::EMPTY, |parent| paths[parent.0]);
        let path = trie.push(parent, context.function);
        paths.push(path);
        if path.index() == nodes.len() {
            let depth = if parent == PathId::EMPTY { 0 } else { nodes[parent.index()].frame.depth + 1 };
            nodes[parent.index()].children.push(path.index());
            let frame = FlameFrame { function: context.function, depth, ..root };
            nodes.push(FlameNode { frame, inclusive: 0, children: Vec::new() });
        }
        let node = &mut nodes[path.index()];
        node.frame.entered = node.frame.entered.max(context.entered);
        node.frame.samples = node.frame.samples.saturating_add(context.samples);
        node.inclusive = node.inclusive.saturating_add(inclusive);
    }
    nodes
}

impl Analysis<'_> {
    /// Hands `write` a line `main;parse;lex 42` for each stack that has samples of its own.
    pub fn folded(&self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let names: Vec<_> =
            self.contexts.functions.iter().map(|function| function.display_name.replace(';', ",")).collect();
        let mut stack = Vec::new();
        let mut text = String::new();
        for frame in frames(&self.contexts) {
            stack.truncate(frame.depth);
            stack.push(names[frame.function.0].as_str());
            if frame.samples != 0 {
                text += &format!("{} {}\n", stack.join(";"), frame.samples);
            }
            if text.len() >= CHUNK_BYTES {
                write(std::mem::take(&mut text).as_bytes())?;
            }
        }
        write(text.as_bytes())
    }
}
