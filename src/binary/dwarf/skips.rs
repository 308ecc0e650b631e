//! Gets past the entries that are of no interest, without parsing their attributes.
//!
//! Each entry's place follows from the one before, so the time goes to waiting for two loads an entry: its code, and the
//! size for that code. Nothing else may stand between them.

use gimli::{Abbreviation, UnitHeader, constants as dw};

use super::slice::Slice;
use crate::base::bytes::Cursor;
use crate::base::prefetch;

/// Abbreviation codes are normally dense; entries with larger ones are left to gimli.
const MAX_CODE: u64 = 1 << 16;
/// The codes below this take one byte. Compilers give them to the commonest abbreviations, or to the first.
const SHORT_CODES: usize = 0x80;
const PREFETCH_DISTANCE: usize = 1024;

/// The attributes of one abbreviation, if at most one of them varies in size.
#[derive(Clone, Copy)]
struct Layout {
    bytes_before: u8,
    variable: Option<Variable>,
    bytes_after: u8,
    has_children: bool,
}

#[derive(Clone, Copy)]
enum Variable {
    Number,
    String,
    /// A number, and then as many bytes.
    Block,
}

/// The abbreviations of one unit that have been learnt so far.
pub(super) struct Skips {
    /// By an entry's first byte: its whole size if that is fixed, and otherwise 0.
    sizes: [u8; 256],
    depth_changes: [i8; 256],
    /// By code. This is `None` until the code has been learnt, and `Some(None)` if it has no simple layout.
    layouts: Vec<Option<Option<Layout>>>,
}

impl Default for Skips {
    /// The code 0 ends a list of children.
    fn default() -> Self {
        let mut skips = Self { sizes: [0; _], depth_changes: [0; _], layouts: Vec::new() };
        skips.sizes[0] = 1;
        skips.depth_changes[0] = -1;
        skips
    }
}

impl Skips {
    pub fn learn(&mut self, abbreviation: &Abbreviation, header: &UnitHeader<Slice>) {
        let code = abbreviation.code() as usize;
        if abbreviation.code() >= MAX_CODE || self.layouts.get(code).is_some_and(Option::is_some) {
            return;
        }
        let layout = Layout::of(abbreviation, header);
        self.layouts.resize(self.layouts.len().max(code + 1), None);
        self.layouts[code] = Some(layout);
        if let Some(Layout { bytes_before, variable: None, has_children, .. }) = layout
            && code < SHORT_CODES
        {
            self.sizes[code] = bytes_before.checked_add(1).unwrap_or(0);
            self.depth_changes[code] = has_children.into();
        }
    }

    /// Goes on from the entry at `at` to the first that it cannot pass, or to where `depth` falls to 0. Gives `None` if
    /// an entry is cut short.
    #[inline(never)]
    pub fn pass_known_entries(&self, bytes: &[u8], mut at: usize, depth: &mut isize) -> Option<usize> {
        let mut level = *depth;
        while level > 0
            && let Some(&first_byte) = bytes.get(at)
        {
            prefetch(bytes, at + PREFETCH_DISTANCE);
            let size = self.sizes[usize::from(first_byte)];
            if size != 0 {
                at += usize::from(size);
                level += isize::from(self.depth_changes[usize::from(first_byte)]);
                continue;
            }
            let mut cursor = Cursor::at(bytes, at)?;
            let Some(Some(Some(layout))) = self.layouts.get(cursor.uleb()? as usize) else { break };
            layout.pass(&mut cursor)?;
            at = cursor.position();
            level += isize::from(layout.has_children);
        }
        *depth = level;
        (at <= bytes.len()).then_some(at)
    }
}

impl Layout {
    fn of(abbreviation: &Abbreviation, header: &UnitHeader<Slice>) -> Option<Self> {
        let has_children = abbreviation.has_children();
        let mut layout = Self { bytes_before: 0, variable: None, bytes_after: 0, has_children };
        for attribute in abbreviation.attributes() {
            match (attribute.size(header), layout.variable) {
                (Some(size), None) => layout.bytes_before = layout.bytes_before.checked_add(size.try_into().ok()?)?,
                (Some(size), Some(_)) => layout.bytes_after = layout.bytes_after.checked_add(size.try_into().ok()?)?,
                (None, None) => layout.variable = Some(Variable::of(attribute.form())?),
                (None, Some(_)) => return None,
            }
        }
        Some(layout)
    }

    #[inline]
    fn pass(&self, cursor: &mut Cursor) -> Option<()> {
        cursor.take(self.bytes_before.into())?;
        match self.variable {
            None => {}
            Some(Variable::Number) => while cursor.u8()? >= 0x80 {},
            Some(Variable::String) => while cursor.u8()? != 0 {},
            Some(Variable::Block) => drop(cursor.uleb().and_then(|length| cursor.take(length))?),
        }
        cursor.take(self.bytes_after.into()).map(drop)
    }
}

impl Variable {
    fn of(form: gimli::DwForm) -> Option<Self> {
        match form {
            dw::DW_FORM_udata
            | dw::DW_FORM_sdata
            | dw::DW_FORM_ref_udata
            | dw::DW_FORM_strx
            | dw::DW_FORM_addrx
            | dw::DW_FORM_loclistx
            | dw::DW_FORM_rnglistx => Some(Self::Number),
            dw::DW_FORM_string => Some(Self::String),
            dw::DW_FORM_exprloc | dw::DW_FORM_block => Some(Self::Block),
            _ => None,
        }
    }
}
