//! The function that a branch calls.

use crate::base::{Address, Name};
use crate::binary::{Binary, Probes};

#[derive(Clone)]
pub(super) struct Callee {
    pub name: Name,
    /// A function of another object is named at the call, and gets no profile here.
    pub is_in_binary: bool,
}

impl Callee {
    /// `names_imports` says whether a branch to a PLT entry calls the function that the entry is for.
    pub fn by_lines(binary: &Binary, target: Address, names_imports: bool) -> Option<Self> {
        match binary.entered_by_lines(target) {
            Some(entered) => {
                Some(Self { name: binary.functions[entered.function].canonical_name(), is_in_binary: true })
            }
            None => Self::imported(binary, target, names_imports),
        }
    }

    pub fn by_probes(binary: &Binary, probes: &Probes, target: Address, names_imports: bool) -> Option<Self> {
        match binary.functions.entered_at(target) {
            Some(entered) => Some(Self { name: probes.callee_name(&binary.functions, entered), is_in_binary: true }),
            None => Self::imported(binary, target, names_imports),
        }
    }

    fn imported(binary: &Binary, target: Address, names_imports: bool) -> Option<Self> {
        let import = names_imports.then(|| binary.image.import_at(target))??;
        Some(Self { name: import.name.clone(), is_in_binary: false })
    }
}
