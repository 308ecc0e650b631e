//! The suffixes that compilers add to the names of a function's copies and parts.

use memchr::{memmem, memrchr};

use crate::base::Name;

/// The name under which the compiler looks a function up in a profile.
pub(crate) fn canonical(name: &[u8]) -> &[u8] {
    strip_each(name, &[".llvm.", ".part."])
}

pub(super) fn canonical_name(name: &Name) -> Name {
    match canonical(name.as_bytes()) {
        whole if whole.len() == name.as_bytes().len() => name.clone(),
        part => Name::new(part),
    }
}

/// Whether a symbol marks code that its function jumps to, rather than code that is called.
pub(super) fn is_cold_part(symbol: &[u8]) -> bool {
    memmem::find(symbol, b".cold").is_some()
}

/// The function that a symbol is a part or a copy of.
pub(super) fn stem(symbol: &[u8]) -> &[u8] {
    const SUFFIXES: [&str; 10] = [
        ".cleanup",
        ".destroy",
        ".resume",
        ".cold",
        ".warm",
        ".llvm.",
        ".part.",
        ".isra.",
        ".constprop.",
        ".lto_priv.",
    ];
    strip_each(symbol, &SUFFIXES)
}

/// The function that a symbol is a part or a copy of, through any number of steps.
pub(super) fn original(mut symbol: &[u8]) -> &[u8] {
    loop {
        let shorter = stem(symbol.strip_suffix(b".localalias").unwrap_or(symbol));
        if shorter.len() == symbol.len() {
            return symbol;
        }
        symbol = shorter;
    }
}

/// The coroutine that clang has split this function from, if it has.
pub(super) fn coroutine_of(name: &[u8]) -> Option<&[u8]> {
    let name = canonical(name);
    [".resume", ".destroy", ".cleanup", ".noalloc"].into_iter().find_map(|part| name.strip_suffix(part.as_bytes()))
}

/// Takes off each suffix in turn, with all that follows, if it holds the name's last dot.
fn strip_each<'a>(name: &'a [u8], suffixes: &[&str]) -> &'a [u8] {
    suffixes.iter().fold(name, |name, suffix| {
        let Some(last_dot) = memrchr(b'.', name) else { return name };
        if suffix.ends_with('.') {
            name[..=last_dot].strip_suffix(suffix.as_bytes()).unwrap_or(name)
        } else if name[last_dot..].starts_with(suffix.as_bytes()) {
            &name[..last_dot]
        } else {
            name
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_come_off_in_one_pass() {
        assert_eq!(canonical(b"f.part.1.llvm.2"), b"f");
        assert_eq!(canonical(b"f.llvm.2.part.1"), b"f.llvm.2");
        assert_eq!(canonical(b"f.__uniq.7.cold"), b"f.__uniq.7.cold");
        for symbol in ["f.cold", "f.coldx", "f.llvm.1.cold", "f.constprop.0.isra.0"] {
            assert_eq!(stem(symbol.as_bytes()), b"f");
        }
        assert_eq!(stem(b"f.cold.1"), b"f.cold.1");
        assert_eq!(stem(b"f.cold.llvm.1"), b"f.cold");
        assert_eq!(stem(b"f.isra.0.constprop.0"), b"f.isra.0");
    }
}
