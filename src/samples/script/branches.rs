//! The branch stack in a line: `0xSOURCE/0xTARGET/FLAGS...`, word after word.

use super::vector::VectorParser;
use crate::base::RuntimeAddress;
use crate::base::number::hex;
use crate::samples::Branch;

/// Where the line's branch stack begins: at the first word that starts with `0x` and holds a slash.
#[inline]
pub(super) fn find(line: &[u8]) -> Option<usize> {
    let starts_stack = |&start: &usize| {
        let word = line[start..].iter().take_while(|byte| !byte.is_ascii_whitespace());
        line[start] == b'0'
            && line[..start].last().is_none_or(u8::is_ascii_whitespace)
            && word.into_iter().any(|&byte| byte == b'/' || byte == b'(')
    };
    memchr::memchr2_iter(b'x', b'X', line).filter_map(|x| x.checked_sub(1)).find(starts_stack)
}

/// Parses `text[..length]`; what follows it in `text` only lets vector loads run on. Returns false if a malformed
/// word ended the stack early.
#[inline]
pub(super) fn parse(vector: VectorParser, text: &[u8], length: usize, out: &mut Vec<Branch>) -> bool {
    out.clear();
    if vector.branches(text, length, out) {
        return true;
    }
    out.clear();
    parse_any(&text[..length], out)
}

/// The scalar twin of [`VectorParser::branches`], which also takes the forms that the vector code declines.
pub(super) fn parse_any(mut text: &[u8], out: &mut Vec<Branch>) -> bool {
    loop {
        text = text.trim_ascii_start();
        if text.is_empty() {
            return true;
        }
        let Some((branch, rest)) = entry(text) else { return false };
        let flags;
        (flags, text) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
        // AMD's branch records include branches that were speculated and never retired.
        if !flags.ends_with(b"SPEC_WRONG_PATH") {
            out.push(branch);
        }
    }
}

/// The branches in a line that the processor mispredicted. Their flags start with `M`.
pub(super) fn mispredicted(line: &[u8]) -> Vec<Branch> {
    let mut branches = Vec::new();
    for flag in memchr::memchr_iter(b'M', line) {
        let start = line[..flag].iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
        if let Some((_, rest)) = entry(&line[start..])
            && rest.len() == line[flag..].len() + 1
        {
            parse_any(line[start..].split(u8::is_ascii_whitespace).next().unwrap_or_default(), &mut branches);
        }
    }
    branches
}

/// Whether the flags of the line's first branch have an `N`, and show it to be conditional.
pub(super) fn first_was_not_taken(line: &[u8]) -> bool {
    let Some((_, rest)) = find(line).and_then(|start| entry(&line[start..])) else { return false };
    let flags = rest.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let mut fields = flags.split(|&byte| byte == b'/').skip(1);
    fields.next().is_some_and(|outcome| outcome.contains(&b'N')) && fields.any(|kind| kind == b"COND")
}

fn entry(text: &[u8]) -> Option<(Branch, &[u8])> {
    let (source, text) = address(text)?;
    let (target, text) = address(text.strip_prefix(b"/")?)?;
    text.first()
        .is_none_or(|&next| next == b'/' || next.is_ascii_whitespace())
        .then_some((Branch { source, target }, text))
}

/// An address and the `(/path/of/object)` that follows it under `-F dso`.
fn address(text: &[u8]) -> Option<(RuntimeAddress, &[u8])> {
    let text = text.strip_prefix(b"0x").or_else(|| text.strip_prefix(b"0X"))?;
    let (digits, mut rest) =
        text.split_at(text.iter().position(|byte| !byte.is_ascii_hexdigit()).unwrap_or(text.len()));
    if rest.starts_with(b"(") {
        let mut depth = 0;
        let close = rest.iter().position(|&byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        rest = &rest[close? + 1..];
    }
    Some((RuntimeAddress(hex(digits)?), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_on_a_mispredicted_path_is_left_out() {
        let text =
            b"0x10/0x20/P/-/-/0/COND/NON_SPEC_CORRECT_PATH 0x30/0x40/P/-/-/0/COND/SPEC_WRONG_PATH 0x50/0x60/M/-/-/0/";
        let mut branches = Vec::new();
        assert!(parse_any(text, &mut branches));
        let sources: Vec<_> = branches.iter().map(|branch| branch.source.0).collect();
        assert_eq!(sources, [0x10, 0x50]);
        assert_eq!(mispredicted(text), branches[1..]);
    }
}
