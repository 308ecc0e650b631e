//! Propeller's two files: the order of each hot function's blocks for the compiler, and of the functions for the linker.
//!
//! `flow` counts the edges between the blocks of the binary's block map. The blocks that never ran are split off, and
//! `layout` orders the others by the `score`: it joins them into `chains`, and then has a `search` improve on that.
//! `function_order` puts the functions near their callers.

mod chains;
mod flow;
mod function_order;
mod layout;
mod score;
mod search;

use std::collections::BTreeMap;

use rayon::prelude::*;

use self::flow::{Flow, FunctionFlow};
use self::function_order::HotFunction;
use self::score::{Edge, Graph};
use crate::account::{Balance, Loss};
use crate::base::{Address, HashMap, HashSet, Result};
use crate::binary::{Image, MappedFunction};
use crate::count::Counters;

pub(crate) struct PropellerFiles {
    pub clusters: Vec<u8>,
    pub symbol_order: Vec<u8>,
    pub functions: usize,
    /// What became of the work in the counters.
    pub balance: Balance,
}

/// One hot function with its layout.
struct Cluster<'a> {
    /// The function's symbols.
    names: Vec<&'a [u8]>,
    /// The ids of its hot blocks, in their new order.
    blocks: Vec<u32>,
    has_cold_blocks: bool,
    heat: HotFunction,
}

pub(crate) fn lay_out(image: &Image, counters: &Counters) -> Result<PropellerFiles> {
    let functions = image.block_map()?;
    let Flow { by_function, calls, mut balance } = flow::count(image, &functions, counters);
    let mut names = distinct_names(image, by_function.keys().map(|&index| functions[index].entry()));

    let mut named = Vec::new();
    for (index, flow) in by_function {
        match names.remove(&functions[index].entry()) {
            Some(Ok(names)) => {
                balance.keep(flow.work);
                named.push((index, names, flow));
            }
            Some(Err(Namesake)) => balance.lose(Loss::Namesake, flow.work),
            None => balance.lose(Loss::Stripped, flow.work),
        }
    }
    let clusters: Vec<_> =
        named.into_par_iter().map(|(index, names, flow)| cluster(index, &functions[index], names, &flow)).collect();
    let order = function_order::order(&Vec::from_iter(clusters.iter().map(|cluster| cluster.heat)), &calls);
    let clusters: Vec<_> = order.into_iter().map(|position| &clusters[position]).collect();
    Ok(PropellerFiles {
        clusters: clusters_text(&clusters),
        symbol_order: symbol_order_text(&clusters),
        functions: clusters.len(),
        balance,
    })
}

/// Another hot function has the same name, so the compiler could not tell which is meant.
struct Namesake;

/// The symbols at each of the `entries`, sorted.
fn distinct_names(
    image: &Image,
    entries: impl Iterator<Item = Address>,
) -> HashMap<Address, Result<Vec<&[u8]>, Namesake>> {
    let entries: Vec<Address> = entries.collect();
    let mut entries_by_name = BTreeMap::<&[u8], Vec<Address>>::new();
    for symbol in image.symbols.in_code().filter(|symbol| symbol.is_function) {
        let name = image.symbols.name(symbol);
        // The files have no way to quote a name.
        let can_be_written = !name.is_empty() && !name.iter().any(u8::is_ascii_whitespace);
        if can_be_written && entries.binary_search(&symbol.address).is_ok() {
            entries_by_name.entry(name).or_default().push(symbol.address);
        }
    }
    let mut names = HashMap::default();
    for (name, entries) in entries_by_name {
        for &entry in &entries {
            match names.entry(entry).or_insert(Ok(Vec::new())) {
                Ok(aliases) if entries.iter().all(|&other| other == entry) => aliases.push(name),
                all => *all = Err(Namesake),
            }
        }
    }
    names.values_mut().flatten().for_each(|aliases| aliases.dedup());
    names
}

/// The entry is always hot. All landing pads must lie in one section, so they are all hot if one is.
fn cluster<'a>(index: usize, function: &MappedFunction, names: Vec<&'a [u8]>, flow: &FunctionFlow) -> Cluster<'a> {
    let blocks = &function.blocks;
    let any_pad_ran = blocks.iter().zip(&flow.counts).any(|(block, &count)| block.is_landing_pad && count != 0);
    let is_hot =
        |&block: &usize| block == 0 || flow.counts[block] != 0 || (any_pad_ran && blocks[block].is_landing_pad);
    let hot: Vec<usize> = (0..blocks.len()).filter(is_hot).collect();

    let node_of = |block: usize| hot.partition_point(|&other| other < block);
    let edges = flow.edges.iter().map(|(&(from, to), &count)| Edge {
        from: node_of(from),
        to: node_of(to),
        weight: count as f64,
    });
    let graph = Graph {
        sizes: hot.iter().map(|&block| blocks[block].code.end.0 - blocks[block].code.start.0).collect(),
        counts: hot.iter().map(|&block| flow.counts[block] as f64).collect(),
        edges: edges.collect(),
    };
    let heat = HotFunction {
        index,
        size: graph.sizes.iter().sum(),
        count: graph.counts.iter().sum(),
        entries: graph.counts[0],
    };
    let mut ids: Vec<u32> = layout::best_order(&graph).into_iter().map(|node| blocks[hot[node]].id).collect();
    // An id that is listed twice is fatal to the compiler. Only a damaged map has one.
    let mut listed = HashSet::default();
    ids.retain(|&id| listed.insert(id));
    Cluster { names, blocks: ids, has_cold_blocks: hot.len() < blocks.len(), heat }
}

fn clusters_text(clusters: &[&Cluster]) -> Vec<u8> {
    let mut text = b"v1\n".to_vec();
    for cluster in clusters {
        let ids: Vec<String> = cluster.blocks.iter().map(u32::to_string).collect();
        text.extend([b"f ", &cluster.names.join(&b' ')[..], b"\nc", ids.join(" ").as_bytes(), b"\n"].concat());
    }
    text
}

/// The hot parts come first, and then the cold ones in the same order.
fn symbol_order_text(clusters: &[&Cluster]) -> Vec<u8> {
    let hot = clusters.iter().flat_map(|cluster| &cluster.names).map(|name| [name, &b"\n"[..]].concat());
    let split = clusters.iter().filter(|cluster| cluster.has_cold_blocks);
    let cold = split.flat_map(|cluster| &cluster.names).map(|name| [name, &b".cold\n"[..]].concat());
    hot.chain(cold).flatten().collect()
}
