//! Prefixes and mnemonics, where LLVM's differ from those of the GNU and Intel assemblers.

use iced_x86::{Code, EncodingKind, FormatMnemonicOptions, Formatter, Instruction, Mnemonic as M, OpKind};

use crate::binary::isa::x86::legacy_prefixes;
use crate::binary::listing::options::X86Syntax;

pub(super) fn push_prefixes(text: &mut String, instruction: &Instruction, bytes: &[u8]) {
    let needs_no_address = (0..instruction.op_count()).all(|index| instruction.op_kind(index) != OpKind::Memory)
        && !instruction.is_string_instruction()
        && !instruction.is_jcx_short();
    for (is_present, word) in [
        (instruction.has_lock_prefix(), "\tlock\t"),
        (instruction.has_repne_prefix(), "\trepne\t"),
        (instruction.has_rep_prefix(), "\trep\t"),
        (has_later_vex_form(instruction), "\t{vex}"),
        (needs_no_address && legacy_prefixes(bytes).contains(&0x67), "\taddr32\t"),
    ] {
        if is_present {
            text.push_str(word);
        }
    }
}

/// These came to AVX-512 first, so an assembler takes the bare mnemonic for the EVEX form.
fn has_later_vex_form(instruction: &Instruction) -> bool {
    instruction.encoding() == EncodingKind::VEX
        && matches!(
            instruction.mnemonic(),
            M::Vpdpbusd
                | M::Vpdpbusds
                | M::Vpdpwssd
                | M::Vpdpwssds
                | M::Vpmadd52huq
                | M::Vpmadd52luq
                | M::Vcvtneps2bf16
        )
}

/// Returns whether the mnemonic stands for the immediate too, as `cmpltsd` does.
pub(super) fn push(
    text: &mut String,
    instruction: &Instruction,
    syntax: X86Syntax,
    formatter: &mut dyn Formatter,
) -> bool {
    text.push('\t');
    if let Some(mnemonic) = exception(instruction, syntax) {
        text.push_str(mnemonic);
        return false;
    }
    let start = text.len();
    formatter.format_mnemonic_options(instruction, text, FormatMnemonicOptions::NO_PREFIXES);
    if syntax == X86Syntax::Att && has_needless_suffix(instruction, &text[start..]) {
        text.pop();
    }
    let spelled = &text[start..];
    let is_comparison = ["cmp", "vcmp", "vpcmp", "vpcom"].iter().any(|stem| spelled.starts_with(stem));
    is_comparison && !spelled.starts_with(&plain(instruction))
}

fn plain(instruction: &Instruction) -> String {
    format!("{:?}", instruction.mnemonic()).to_ascii_lowercase()
}

fn has_needless_suffix(instruction: &Instruction, spelled: &str) -> bool {
    let has_memory = (0..instruction.op_count()).any(|index| instruction.op_kind(index) == OpKind::Memory);
    let is_needless = match instruction.mnemonic() {
        M::Cvtsd2si | M::Cvtss2si | M::Cvttsd2si | M::Cvttss2si => true,
        M::Vcvtsd2si | M::Vcvtss2si | M::Vcvttsd2si | M::Vcvttss2si => true,
        M::Cvtsi2sd | M::Cvtsi2ss | M::Vcvtsi2sd | M::Vcvtsi2ss | M::Vcvtusi2sd | M::Vcvtusi2ss => !has_memory,
        M::Vcvtpd2ps | M::Vcvtpd2dq | M::Vcvttpd2dq => !has_memory,
        M::Enter | M::Leave | M::Loop | M::Loope | M::Loopne => true,
        M::Fldcw | M::Fnstcw | M::Fnstsw | M::Fldenv | M::Fnstenv | M::Fnsave | M::Frstor => true,
        _ => spelled.starts_with("set"),
    };
    is_needless && spelled != plain(instruction)
}

fn exception(instruction: &Instruction, syntax: X86Syntax) -> Option<&'static str> {
    let has_long_address = instruction.memory_displ_size() == 8;
    let (att, intel) = match (instruction.mnemonic(), instruction.code()) {
        (M::Jmp, _) if instruction.is_jmp_short_or_near() => ("jmp", "jmp"),
        (_, Code::Mov_r64_imm64) => ("movabsq", "movabs"),
        (_, Code::Mov_AL_moffs8 | Code::Mov_moffs8_AL) if has_long_address => ("movabsb", "movabs"),
        (_, Code::Mov_AX_moffs16 | Code::Mov_moffs16_AX) if has_long_address => ("movabsw", "movabs"),
        (_, Code::Mov_EAX_moffs32 | Code::Mov_moffs32_EAX) if has_long_address => ("movabsl", "movabs"),
        (_, Code::Mov_RAX_moffs64 | Code::Mov_moffs64_RAX) if has_long_address => ("movabsq", "movabs"),
        (_, Code::Nopw | Code::Nopq) => ("nop", "nop"),
        (_, Code::Retfd | Code::Retfd_imm16) => ("lretl", "retf"),
        (_, Code::Retfq | Code::Retfq_imm16) => ("lretq", "retfq"),
        (_, Code::Rdrand_r32) => ("rdrandl", "rdrand"),
        (_, Code::Rdrand_r64) => ("rdrandq", "rdrand"),
        (_, Code::Rdseed_r32) => ("rdseedl", "rdseed"),
        (_, Code::Rdseed_r64) => ("rdseedq", "rdseed"),
        (_, Code::Rdfsbase_r64) => ("rdfsbaseq", "rdfsbase"),
        (_, Code::Rdgsbase_r64) => ("rdgsbaseq", "rdgsbase"),
        (_, Code::Wrfsbase_r64) => ("wrfsbaseq", "wrfsbase"),
        (_, Code::Wrgsbase_r64) => ("wrgsbaseq", "wrgsbase"),
        (M::Fcomip, _) => ("fcompi", "fcompi"),
        (M::Fucomip, _) => ("fucompi", "fucompi"),
        (M::Pclmulqdq, _) => ("pclmulqdq", "pclmulqdq"),
        (M::Vpclmulqdq, _) => ("vpclmulqdq", "vpclmulqdq"),
        (M::Wait, _) => ("wait", "wait"),
        _ => return None,
    };
    Some(if syntax == X86Syntax::Att { att } else { intel })
}
