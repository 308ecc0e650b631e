//! Why a piece of the binary's code has no place in a profile.

use super::indexed::Binary;
use crate::account::Loss;
use crate::base::Address;

/// The linker puts these sections together from the C library's start files.
const LINKER_SECTIONS: [&str; 2] = [".init", ".fini"];

impl Binary {
    /// Says why nothing describes the code at `address`. The caller has found that nothing does.
    pub fn why_undescribed(&self, address: Address) -> Loss {
        let code = &self.image.code;
        let Some(section) = code.section_at(address) else { return Loss::OffInstruction };
        if LINKER_SECTIONS.contains(&section.name.as_str()) || self.image.stub_at(address).is_some() {
            return Loss::LinkerStubs;
        }
        if code.symbol_range_at(address).is_none() {
            return Loss::Stripped;
        }
        if code.locate(address).is_external() {
            return Loss::OffInstruction;
        }
        match self.debug_info.why_undescribed(address) {
            Loss::NoDebugInfo => self.image.cause_of_no_debug_info,
            loss => loss,
        }
    }
}
