//! Decides which instructions may run natively: those that only compute, cannot trap, and exist on this processor.
//!
//! The recorder's own safety rests on this list, so everything that it does not name is refused.

use iced_x86::{CpuidFeature, FlowControl, Instruction, InstructionInfo, Mnemonic, Register, UsedMemory};

/// The part of the processor whose state an instruction needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Integer,
    Vector,
    X87,
}

/// `instruction` has been redirected: its memory operand, if it has one, is `[base]`.
pub fn admit(instruction: &Instruction, info: &InstructionInfo, base: Register) -> Option<Unit> {
    let only_computes = instruction.flow_control() == FlowControl::Next
        && !instruction.is_privileged()
        && !instruction.is_save_restore_instruction()
        && !escapes_its_operands(instruction)
        && info.used_registers().iter().all(|used| is_copied(used.register()))
        && info.used_memory().iter().all(|used| is_redirected(used, base));
    if !only_computes {
        return None;
    }
    if is_basic_computation(instruction.mnemonic()) {
        return Some(Unit::Integer);
    }
    let units: Option<Vec<Unit>> = instruction.cpuid_features().iter().map(|&feature| unit_of(feature)).collect();
    units?.into_iter().max_by_key(|&unit| unit as u8)
}

fn is_copied(register: Register) -> bool {
    let is_general = register.is_gpr() && register.full_register() != Register::RSP;
    is_general || register.is_vector_register() || register.is_k() || register.is_st()
}

fn is_redirected(used: &UsedMemory, base: Register) -> bool {
    (used.base(), used.index(), used.displacement()) == (base, Register::None, 0)
        && (1..=64).contains(&used.memory_size().size())
}

/// Instructions of admitted extensions that reach other memory than they name, or could unmask an exception.
fn escapes_its_operands(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        // The bit number in a register also selects the word.
        Bt | Btc | Btr | Bts => instruction.memory_base() != Register::None && instruction.op1_register().is_gpr(),
        Maskmovdqu | Vmaskmovdqu | Ldmxcsr | Vldmxcsr | Fldenv | Frstor | Fstenv | Fnstenv | Fsave | Fnsave => true,
        // These switch the x87 unit to MMX even with a memory operand.
        Cvtpi2ps | Cvtpi2pd => true,
        _ => false,
    }
}

/// The base instruction set also holds system instructions and division, so it is admitted by name.
#[rustfmt::skip]
fn is_basic_computation(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(
        mnemonic,
        Mov | Movzx | Movsx | Xchg | Xadd | Cmpxchg | Bswap | Cbw | Cwde | Cdqe | Cwd | Cdq | Cqo
            | Add | Adc | Sub | Sbb | Cmp | Inc | Dec | Neg | Mul | Imul | And | Or | Xor | Not | Test
            | Shl | Sal | Shr | Sar | Shld | Shrd | Rol | Ror | Rcl | Rcr | Bt | Btc | Btr | Bts | Bsf | Bsr
            | Clc | Stc | Cmc | Seta | Setae | Setb | Setbe | Sete | Setne | Setg | Setge | Setl | Setle | Setp | Setnp
    )
}

/// Returns `None` for an extension that is not admitted or that this processor lacks.
fn unit_of(feature: CpuidFeature) -> Option<Unit> {
    use CpuidFeature::*;
    macro_rules! has {
        ($unit:ident, $($name:tt),+) => { ($(is_x86_feature_detected!($name))&&+).then_some(Unit::$unit) };
    }
    match feature {
        FPU | FPU287 | FPU387 => Some(Unit::X87),
        CMOV => Some(Unit::Integer),
        ADX => has!(Integer, "adx"),
        BMI1 => has!(Integer, "bmi1"),
        BMI2 => has!(Integer, "bmi2"),
        CMPXCHG16B => has!(Integer, "cmpxchg16b"),
        LZCNT => has!(Integer, "lzcnt"),
        MOVBE => has!(Integer, "movbe"),
        POPCNT => has!(Integer, "popcnt"),
        SSE | SSE2 => Some(Unit::Vector),
        SSE3 => has!(Vector, "sse3"),
        SSSE3 => has!(Vector, "ssse3"),
        SSE4_1 => has!(Vector, "sse4.1"),
        SSE4_2 => has!(Vector, "sse4.2"),
        AES => has!(Vector, "aes"),
        PCLMULQDQ => has!(Vector, "pclmulqdq"),
        SHA => has!(Vector, "sha"),
        GFNI => has!(Vector, "gfni"),
        AVX => has!(Vector, "avx"),
        AVX2 => has!(Vector, "avx2"),
        F16C => has!(Vector, "f16c"),
        FMA => has!(Vector, "fma"),
        VAES => has!(Vector, "vaes"),
        VPCLMULQDQ => has!(Vector, "vpclmulqdq"),
        AVX512F | AVX512VL | AVX512BW | AVX512DQ | AVX512CD => {
            has!(Vector, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd")
        }
        AVX_VNNI => has!(Vector, "avxvnni"),
        AVX512_BF16 => has!(Vector, "avx512bf16"),
        AVX512_BITALG => has!(Vector, "avx512bitalg"),
        AVX512_IFMA => has!(Vector, "avx512ifma"),
        AVX512_VBMI => has!(Vector, "avx512vbmi"),
        AVX512_VBMI2 => has!(Vector, "avx512vbmi2"),
        AVX512_VNNI => has!(Vector, "avx512vnni"),
        AVX512_VPOPCNTDQ => has!(Vector, "avx512vpopcntdq"),
        _ => None,
    }
}
