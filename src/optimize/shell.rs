//! Words for a shell.

use std::ffi::OsStr;

/// The word as a shell reads it back, whatever it holds. The crate `shlex` would also quote each flag that has `=` or `,`,
/// and `flags.txt` must be fit for pasting into a Makefile's variable or into `RUSTFLAGS`.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "+,-./:=@_%".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

pub(super) fn command_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_each_word_back() {
        let words = ["plain", "", "a b", "it's", "$(id) `id` \\ \"", "*"];
        let script = format!("printf '%s\\n' {}", command_line(words));
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.map(|word| format!("{word}\n")).concat());
    }
}
