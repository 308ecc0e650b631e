//! Which functions could be mistaken for each other.
//!
//! Compilers number the lambdas and closures of a function, and rustc its `impl` blocks too. The numbers are in the names
//! of those, and of all that is instantiated with them. So after an edit, one name may stand for another function.

use crate::base::Name;
use crate::profile_tools::{bare_name, display_name};

/// What stays of a name when its hash, its unique suffix, its signature or its numbers change.
pub(super) fn family_of(name: &Name) -> String {
    without_numbers(&bare_name(name))
}

/// A function's whole name for people, with its signature and its generic arguments, and without its numbers.
pub(super) struct Description {
    pub text: String,
    pub was_numbered: bool,
}

impl Description {
    pub fn of(name: &Name, source_name: &str) -> Self {
        let whole = format!("{} {source_name}", display_name(name));
        let text = without_numbers(&whole);
        Self { was_numbered: text.len() != whole.len(), text }
    }
}

/// clang writes `main::$_0`, and `(lambda at app.cpp:12:24)` in a source name. The others write `{closure#0}` and the like.
fn without_numbers(text: &str) -> String {
    const PLACED: &str = "(lambda at ";
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        kept.push(next);
        rest = &rest[next.len_utf8()..];
        if next == '#' || kept.ends_with("$_") {
            rest = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        } else if kept.ends_with(PLACED) {
            rest = rest.trim_start_matches(|it| it != ')');
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lambdas_of_one_function_are_one_family() {
        let family = |name| family_of(&Name::new(name));
        // These are clang's first and second lambda in `main`, and then GCC's.
        assert_eq!(family("_ZZ4mainENK3$_0clEji"), family("_ZZ4mainENK3$_1clEji"));
        assert_eq!(family("_ZZ4mainENKUljiE_clEji"), family("_ZZ4mainENKUljiE0_clEji"));
        assert_ne!(family("_ZZ4mainENK3$_0clEji"), family("_ZZ4workvENK3$_0clEji"));
        assert_ne!(family("sha1"), family("sha256"));
        assert_eq!(without_numbers("each<(lambda at a1.cc:12:24), 7>"), "each<(lambda at ), 7>");
        assert_eq!(
            without_numbers("fold<u32, app::{impl#12}::run::{closure_env#3}>"),
            "fold<u32, app::{impl#}::run::{closure_env#}>"
        );
    }
}
