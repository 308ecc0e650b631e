//! DWARF discriminators, into which LLVM packs several numbers.

/// A discriminator as DWARF stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Discriminator(pub u32);

/// How a binary's discriminators are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiscriminatorScheme {
    /// A base, a duplication factor and more. llvm-profgen reads GCC's plain numbers this way too.
    Packed,
    PackedWithoutFactors,
    /// Each is one number.
    FlowSensitive,
    /// Each is one number, as GCC before 16 writes and reads them.
    Plain,
    /// GCC 16 packs a base of 8 bits, a multiplicity of 7 and the number of a copy, from the low end. So 33792, which is
    /// `1 0000100 00000000`, marks the first copy of a loop's body, of which each run stands for 4. GCC looks up the base.
    Hierarchical,
}

impl Discriminator {
    /// In a probe build, the discriminator of a call holds the call's probe.
    fn holds_probe(self) -> bool {
        self.0 & 7 == 7 && self.0 > 7
    }

    fn has_short_probe_index(self) -> bool {
        self.0 & 1 << 28 != 0
    }

    pub fn probe_index(self) -> u32 {
        self.0 >> 3 & if self.has_short_probe_index() { 0x1fff } else { 0xffff }
    }

    /// The part that tells apart the blocks on one line.
    pub fn base(self, scheme: DiscriminatorScheme) -> u32 {
        if matches!(scheme, DiscriminatorScheme::FlowSensitive | DiscriminatorScheme::Plain) {
            self.0
        } else if scheme == DiscriminatorScheme::Hierarchical {
            self.0 & 0xff
        } else if !self.holds_probe() {
            lowest_field(self.0).value
        } else if self.has_short_probe_index() {
            self.0 >> 16 & 7
        } else {
            self.probe_index()
        }
    }

    /// Under the hierarchical scheme, which of several copies of a block this is.
    pub fn copy(self) -> u32 {
        self.0 >> 15
    }

    /// How many source iterations one execution stands for, after unrolling or vectorizing.
    pub fn duplication_factor(self, scheme: DiscriminatorScheme) -> u64 {
        if scheme == DiscriminatorScheme::Hierarchical {
            return (self.0 >> 8 & 0x7f).max(1).into();
        }
        if scheme != DiscriminatorScheme::Packed || self.holds_probe() {
            return 1;
        }
        let after_base = lowest_field(self.0).higher_bits;
        lowest_field(after_base).value.max(1).into()
    }
}

struct Field {
    value: u32,
    higher_bits: u32,
}

/// Takes the lowest field off a packed discriminator. A field has one of three widths:
///
/// ```text
///                1    the value 0
///          0vvvvv0    a value of 5 bits
///   wwwwwww1vvvvv0    a value of 12 bits, of which w are the higher
/// ```
///
/// So 516, which is `0000100 0000100`, has the base 2 and the duplication factor 2.
fn lowest_field(bits: u32) -> Field {
    let low_bits = bits >> 1 & 0x1f;
    if bits & 1 == 1 {
        Field { value: 0, higher_bits: bits >> 1 }
    } else if bits & 0x40 == 0 {
        Field { value: low_bits, higher_bits: bits >> 7 }
    } else {
        Field { value: low_bits | (bits >> 7 & 0x7f) << 5, higher_bits: bits >> 14 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_of_each_width() {
        let read = |raw| {
            let raw = Discriminator(raw);
            let scheme = DiscriminatorScheme::Packed;
            (raw.base(scheme), raw.duplication_factor(scheme))
        };
        assert_eq!(read(516), (2, 2));
        assert_eq!(read(1 | 8 << 2), (0, 8));
        assert_eq!(read(1 << 1 | 0x40 | 1 << 7 | 3 << 15), (33, 3));
        assert_eq!(read(7 | 5 << 3 | 2 << 16 | 1 << 28), (2, 1));
    }
}
