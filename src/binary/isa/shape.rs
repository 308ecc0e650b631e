//! What an instruction does, in terms that mostly outlast a change of registers, of addresses and of the code around it.

use std::ops::BitOrAssign;

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use super::instruction::Flow;
use super::{Isa, aarch64, x86};
use crate::base::Address;

/// A set of kinds of work. Moves between registers, spills, jumps and direct calls have none: they come and go with
/// register allocation, layout and inlining. The bits are stored in outlines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kinds(pub u16);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const LOAD: Self = Self(1);
    pub const STORE: Self = Self(1 << 1);
    pub const ADD: Self = Self(1 << 2);
    pub const MULTIPLY: Self = Self(1 << 3);
    pub const LOGIC: Self = Self(1 << 4);
    pub const SHIFT: Self = Self(1 << 5);
    pub const COMPARE: Self = Self(1 << 6);
    /// Floating-point work counts as this too.
    pub const VECTOR: Self = Self(1 << 7);
    pub const SELECT: Self = Self(1 << 8);
    pub const BRANCH: Self = Self(1 << 9);
    pub const RETURN: Self = Self(1 << 10);
    /// It calls or jumps to an address that it works out, or to code without a name.
    pub const INDIRECT: Self = Self(1 << 11);

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOrAssign for Kinds {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shape {
    pub kinds: Kinds,
    /// An immediate, or else the offset of a field.
    pub constant: Option<u64>,
}

/// A larger number that is moved or added to a pointer is likely an address, which differs in every build.
const LARGEST_OFFSET: u64 = 0xffff;

impl Isa {
    pub(in crate::binary) fn shape(self, bytes: &[u8], address: Address) -> Shape {
        match self {
            Self::X86 { bits } => of_x86(&x86::decode_details(bits, bytes, address)),
            Self::Aarch64 => bytes.first_chunk().map(|word| of_aarch64(u32::from_le_bytes(*word))).unwrap_or_default(),
        }
    }
}

fn of_x86(instruction: &iced_x86::Instruction) -> Shape {
    use Mnemonic::*;
    let mnemonic = instruction.mnemonic();
    if matches!(mnemonic, Nop | Push | Pop | Call | Jmp) || instruction.op0_register() == Register::RSP {
        return Shape::default();
    }
    let has_vector = (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_vector_register());
    let mut kinds = match (mnemonic, instruction.flow_control()) {
        (_, FlowControl::ConditionalBranch) => Kinds::BRANCH,
        (_, FlowControl::Return) => Kinds::RETURN,
        (Xor, _) if instruction.op0_register() == instruction.op1_register() => Kinds::NONE,
        (Add | Sub | Inc | Dec | Neg | Adc | Sbb | Lea, _) => Kinds::ADD,
        (Mul | Imul | Mulx | Div | Idiv, _) => Kinds::MULTIPLY,
        (And | Or | Xor | Not | Andn, _) => Kinds::LOGIC,
        (Shl | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx, _) => Kinds::SHIFT,
        (Cmp | Test | Bt, _) => Kinds::COMPARE,
        _ if instruction.condition_code() != iced_x86::ConditionCode::None => Kinds::SELECT,
        _ if has_vector => Kinds::VECTOR,
        _ => Kinds::NONE,
    };
    let base = instruction.memory_base();
    let is_in_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory) && base != Register::RSP;
    if is_in_memory && mnemonic != Lea {
        let stores = instruction.op0_kind() == OpKind::Memory && kinds != Kinds::COMPARE;
        kinds |= if stores { Kinds::STORE } else { Kinds::LOAD };
    }
    let immediate = (0..instruction.op_count()).find_map(|operand| instruction.try_immediate(operand).ok());
    let may_be_address = |value: &u64| mnemonic == Mov && (LARGEST_OFFSET..1 << 31).contains(value);
    let offset = Some(instruction.memory_displacement64())
        .filter(|offset| is_in_memory && base != Register::RIP && (1..=LARGEST_OFFSET).contains(offset));
    Shape { kinds, constant: immediate.filter(|value| !may_be_address(value)).or(offset) }
}

/// Goes by the groups of the manual's index of encodings.
fn of_aarch64(word: u32) -> Shape {
    const STACK_POINTER: u32 = 31;
    let field = |lowest: u32, bits: u32| word >> lowest & ((1 << bits) - 1);
    let with = |kinds, constant: u32| Shape { kinds, constant: (constant != 0).then_some(constant.into()) };
    let add_or_compare = if field(29, 1) == 1 && field(0, 5) == 31 { Kinds::COMPARE } else { Kinds::ADD };
    match aarch64::decode(word, Address(0)).flow {
        Flow::ConditionalJump => return with(Kinds::BRANCH, 0),
        Flow::Return => return with(Kinds::RETURN, 0),
        Flow::Call | Flow::Jump | Flow::IndirectJump => return Shape::default(),
        Flow::Straight => {}
    }
    let is_load_or_store = field(27, 1) == 1 && field(25, 1) == 0;
    match field(24, 5) {
        _ if is_load_or_store && field(5, 5) == STACK_POINTER => Shape::default(),
        // An offset from a page, as of a global, differs in every build, so only small ones count.
        _ if is_load_or_store => {
            let offset = if field(27, 3) == 0b111 && field(24, 1) == 1 { field(10, 12) } else { 0 };
            with(if field(22, 1) == 1 { Kinds::LOAD } else { Kinds::STORE }, if offset < 32 { offset } else { 0 })
        }
        0b10001 if field(5, 5) == STACK_POINTER => Shape::default(),
        0b10001 => with(add_or_compare, field(10, 12)),
        0b10010 if field(23, 1) == 1 => with(Kinds::NONE, field(5, 16)),
        0b10010 => with(Kinds::LOGIC, field(10, 13)),
        0b10011 => with(Kinds::SHIFT, field(10, 12)),
        // A move is an `orr` with the zero register.
        0b01010 if field(5, 5) != 31 => with(Kinds::LOGIC, 0),
        0b01011 => with(add_or_compare, 0),
        0b11010 if field(21, 3) == 0b100 => with(Kinds::SELECT, 0),
        0b11011 => with(Kinds::MULTIPLY, 0),
        _ if field(25, 3) == 0b111 => with(Kinds::VECTOR, 0),
        _ => Shape::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The encodings are from `llvm-mc -show-encoding`.
    #[test]
    fn the_same_work_has_the_same_shape_in_both_instruction_sets() {
        let rows = [
            ("add 11", &[0x83, 0xc0, 0x0b][..], 0x1100_2c00_u32, Kinds::ADD, Some(11)),
            ("compare with 97", &[0x83, 0xf9, 0x61], 0x7101_843f, Kinds::COMPARE, Some(97)),
            ("load byte 3", &[0x0f, 0xb6, 0x47, 0x03], 0x3940_0c00, Kinds::LOAD, Some(3)),
            ("store", &[0x89, 0x07], 0xb900_0020, Kinds::STORE, None),
            ("multiply", &[0x0f, 0xaf, 0xc1], 0x1b01_7c00, Kinds::MULTIPLY, None),
            ("select", &[0x0f, 0x44, 0xc1], 0x1a81_0000, Kinds::SELECT, None),
            ("move", &[0x48, 0x89, 0xc8], 0xaa01_03e0, Kinds::NONE, None),
            ("spill", &[0x48, 0x89, 0x44, 0x24, 0x08], 0xf900_07e0, Kinds::NONE, None),
        ];
        for (what, x86, aarch64, kinds, constant) in rows {
            assert_eq!(Isa::X86 { bits: 64 }.shape(x86, Address(0)), Shape { kinds, constant }, "{what}");
            assert_eq!(Isa::Aarch64.shape(&aarch64.to_le_bytes(), Address(0)), Shape { kinds, constant }, "{what}");
        }
    }
}
