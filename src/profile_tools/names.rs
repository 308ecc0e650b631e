//! Names as people should see them: demangled, on one line, and harmless to a terminal.

use std::fmt::{self, Write};

use crate::base::{Name, Printable};

/// A few hundred bytes of mangled name can expand to gigabytes. One that passes this stays mangled.
const MAX_DEMANGLED_BYTES: usize = 16 << 10;

pub(crate) fn display_name(name: &Name) -> String {
    one_line(&demangled(name, cpp_demangle::DemangleOptions::new().no_return_type()))
}

/// What stays of a name when its hash, its unique suffix or its signature changes.
pub(crate) fn bare_name(name: &Name) -> String {
    demangled(name, cpp_demangle::DemangleOptions::new().no_return_type().no_params())
}

fn demangled(name: &Name, options: cpp_demangle::DemangleOptions) -> String {
    let mangled = String::from_utf8_lossy(name.as_bytes());
    // The 39 digits that make a static function's name unique tell a reader nothing.
    let stem = mangled.split_once(".__uniq.").map_or(&*mangled, |(stem, _)| stem);
    demangle(stem, options).unwrap_or_else(|| stem.to_owned())
}

pub(crate) fn one_line(text: &str) -> String {
    Printable(text).to_string().replace('\n', r"\n").replace('\t', r"\t")
}

/// Rust comes first, since its older names are also valid C++ ones.
fn demangle(name: &str, options: cpp_demangle::DemangleOptions) -> Option<String> {
    // Both libraries also take prefixes that a plain C name can have, and a lone `f` would be `float`.
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    let mut text = Bounded(String::new());
    match rustc_demangle::try_demangle(name) {
        Ok(rust) => write!(text, "{rust:#}").ok()?,
        Err(_) => {
            cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut text, &options).ok()?;
        }
    }
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str) -> String {
        display_name(&Name::new(name))
    }

    #[test]
    fn names_of_each_language() {
        assert_eq!(shown("_ZNK6Square4areaEi"), "Square::area(int) const");
        assert_eq!(shown("_ZL4stiri.__uniq.272721984323546833645602138376991692524"), "stir(int)");
        assert_eq!(shown("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
        assert_eq!(shown("_RNvCs1234_7mycrate3foo"), "mycrate::foo");
        assert_eq!(shown("f"), "f");
        assert_eq!(shown("two\nlines"), r"two\nlines");
    }

    #[test]
    fn a_name_that_doubles_thirty_times_stays_mangled() {
        // Each parameter is the template `p` of the parameter before it, twice.
        let parameter = |digit| format!("S_IS{digit}_S{digit}_E");
        let name = format!("_Z1f1pIiiE{}", ('0'..='9').chain('A'..='T').map(parameter).collect::<String>());
        assert_eq!(shown("_Z1f1pIiiES_IS0_S0_E"), "f(p<int, int>, p<p<int, int>, p<int, int> >)");
        assert_eq!(shown(&name), name);
    }
}
