//! Which probe records are wanted, and the symbols that they count their addresses from.

use rayon::prelude::*;

use crate::base::{Address, Guid, HashMap, HashSet};
use crate::binary::functions::{FunctionId, Functions};
use crate::binary::image::Image;

#[derive(Default)]
pub(super) struct Placement {
    /// This is `None` if every function is wanted.
    wanted: Option<HashSet<Guid>>,
    /// The symbols, by the GUID of their whole name. Static functions of several files can share one.
    symbols: HashMap<Guid, Namesakes>,
}

#[derive(Default)]
struct Namesakes {
    /// These are in table order, which follows the order of the linker's inputs, as the records do.
    addresses: Vec<Address>,
    records_placed: usize,
}

impl Placement {
    pub fn new(image: &Image, functions: &Functions, wanted: Option<&[FunctionId]>) -> Self {
        let starts: Option<HashSet<_>> = wanted.map(|ids| functions.ranges_of(ids).map(|range| range.start).collect());
        let known = image.symbols.all().par_iter().filter(|symbol| {
            symbol.in_code
                && symbol.address.0 != 0
                && starts.as_ref().is_none_or(|starts| starts.contains(&symbol.address))
        });
        let mut symbols = HashMap::<Guid, Namesakes>::default();
        for (guid, address) in
            known.map(|symbol| (Guid::of(image.symbols.name(symbol)), symbol.address)).collect::<Vec<_>>()
        {
            symbols.entry(guid).or_default().addresses.push(address);
        }
        let guids =
            |&id: &FunctionId| functions[id].aliases.iter().chain([&functions[id].name]).map(|name| name.guid());
        Self { wanted: wanted.map(|ids| ids.par_iter().flat_map_iter(guids).collect()), symbols }
    }

    pub fn wants(&self, function: Guid) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.contains(&function))
    }

    /// The address for the next record that names `symbol`. Namesakes get a record each, in turn.
    pub fn place(&mut self, symbol: Guid) -> Option<Address> {
        let namesakes = self.symbols.get_mut(&symbol)?;
        namesakes.records_placed += 1;
        namesakes.addresses.get(namesakes.records_placed - 1).or(namesakes.addresses.last()).copied()
    }
}

#[cfg(test)]
impl Placement {
    /// The placement for a binary with these symbols, of which all or only the `wanted` functions are decoded.
    pub fn of_symbols(symbols: &[(&str, u64)], wanted: Option<&str>) -> Self {
        let wanted = wanted.map(|name| [Guid::of(name.as_bytes())].into_iter().collect());
        let mut placement = Self { wanted, symbols: HashMap::default() };
        for &(name, address) in symbols {
            placement.symbols.entry(Guid::of(name.as_bytes())).or_default().addresses.push(Address(address));
        }
        placement
    }
}
