//! Holds what a candidate prints against what the plain build prints, wherever the plain build's runs agree.
//!
//! The first plain run gives the expected lines, and each further one takes back what it does not confirm. With these
//! two runs, a candidate must print `sum: 42 in`, then any one word, and then `s`:
//!
//! ```text
//! sum: 42 in 0.51 s
//! sum: 42 in 0.48 s
//! ```
//!
//! If runs differ in their numbers of lines, only the lines that they start and end with alike are expected.

use std::fmt;

use regex_lite::Regex;

/// A line is cut to this many characters for a message.
const LONGEST_SHOWN: usize = 120;
const STREAMS: [&str; 2] = ["standard output", "standard error"];

/// What a run has printed on standard output and on standard error.
pub(super) type Printed = [Vec<u8>; 2];

/// What the plain build's runs have printed, each distinct output once.
pub(super) struct Expected {
    runs: Vec<Printed>,
    /// The lines that match are left out of all outputs.
    ignored: Vec<Regex>,
}

/// The first place at which a run is not as expected.
#[derive(Debug, PartialEq)]
pub(crate) struct Difference {
    stream: &'static str,
    /// Lines that are ignored do not count.
    line: usize,
    expected: Option<String>,
    got: Option<String>,
}

impl Expected {
    /// Outputs that differ each time, by a time or the like, teach little after this many.
    const MOST_RUNS: usize = 6;

    pub fn new(ignored: Vec<Regex>) -> Self {
        Self { runs: Vec::new(), ignored }
    }

    pub fn learn(&mut self, plain: Printed) {
        if self.runs.len() < Self::MOST_RUNS && !self.runs.contains(&plain) || self.difference(&plain).is_some() {
            self.runs.push(plain);
        }
    }

    fn lines<'a>(&self, output: &'a [u8]) -> Vec<&'a [u8]> {
        let is_ignored = |line: &[u8]| {
            self.ignored.iter().any(|pattern| pattern.is_match(String::from_utf8_lossy(line).trim_end_matches('\n')))
        };
        output.split_inclusive(|&byte| byte == b'\n').filter(|line| !is_ignored(line)).collect()
    }

    fn plain_lines(&self, stream: usize) -> Vec<Vec<&[u8]>> {
        self.runs.iter().map(|run| self.lines(&run[stream])).collect()
    }

    pub fn difference(&self, candidate: &Printed) -> Option<Difference> {
        if self.runs.contains(candidate) {
            return None;
        }
        STREAMS.into_iter().enumerate().find_map(|(index, stream)| {
            let (plain, got) = (self.plain_lines(index), self.lines(&candidate[index]));
            let (expected_at, got_at) = first_difference(&plain, &got)?;
            let shown = |line: Option<&&[u8]>| {
                line.map(|line| String::from_utf8_lossy(line).trim_end().chars().take(LONGEST_SHOWN).collect())
            };
            Some(Difference {
                stream,
                line: got_at + 1,
                expected: shown(plain[0].get(expected_at)),
                got: shown(got.get(got_at)),
            })
        })
    }

    /// Whether there is any word that a candidate must print.
    pub fn has_anything(&self) -> bool {
        (0..STREAMS.len()).any(|stream| {
            let plain = self.plain_lines(stream);
            let Some(first) = plain.first() else { return false };
            let has_a_stable_word = |index: usize| {
                let versions: Vec<_> = plain.iter().map(|lines| lines[index]).collect();
                stable_words(&versions).is_some_and(|words| words.iter().any(Option::is_some))
            };
            match plain.iter().all(|lines| lines.len() == first.len()) {
                true => (0..first.len()).any(has_a_stable_word),
                false => common_ends(&plain) != (0, 0),
            }
        })
    }
}

/// Gives the index of the line in the first plain run, and that in `got`.
fn first_difference(plain: &[Vec<&[u8]>], got: &[&[u8]]) -> Option<(usize, usize)> {
    let first = plain.first()?;
    if plain.iter().all(|lines| lines.len() == first.len()) {
        let differs = |&index: &usize| match (first.get(index), got.get(index)) {
            (Some(expected), Some(line)) if expected == line => false,
            (Some(_), Some(line)) => !agrees(&plain.iter().map(|lines| lines[index]).collect::<Vec<_>>(), line),
            _ => true,
        };
        return (0..first.len().max(got.len())).find(differs).map(|index| (index, index));
    }
    let (start, end) = common_ends(plain);
    let at_start = (0..start).map(|index| (index, index));
    let at_end = (1..=end).rev().map(|back| (first.len() - back, got.len().saturating_sub(back)));
    at_start.chain(at_end).find(|&(expected, line)| first.get(expected) != got.get(line))
}

/// How many lines all runs start with alike, and how many of the others they end with alike.
fn common_ends(plain: &[Vec<&[u8]>]) -> (usize, usize) {
    let first = &plain[0];
    let shortest = plain.iter().map(Vec::len).min().unwrap_or(0);
    let start = (0..shortest).take_while(|&index| plain.iter().all(|lines| lines[index] == first[index])).count();
    let ends_alike = |back: &usize| plain.iter().all(|lines| lines[lines.len() - back] == first[first.len() - back]);
    (start, (1..=shortest - start).take_while(ends_alike).count())
}

/// Whether `line` has all that the plain runs' `versions` of it agree on.
fn agrees(versions: &[&[u8]], line: &[u8]) -> bool {
    if versions.iter().all(|version| *version == versions[0]) {
        return line == versions[0];
    }
    stable_words(versions).is_none_or(|stable| {
        let got = words(line);
        got.len() == stable.len() && stable.iter().zip(got).all(|(word, got)| word.is_none_or(|word| word == got))
    })
}

/// Each word of a line, or `None` in its place if it varies. Gives `None` if even the number of words varies.
fn stable_words<'a>(versions: &[&'a [u8]]) -> Option<Vec<Option<&'a [u8]>>> {
    let all: Vec<_> = versions.iter().map(|line| words(line)).collect();
    let stable = |(index, &word): (usize, &&'a [u8])| all.iter().all(|other| other[index] == word).then_some(word);
    all.iter().all(|other| other.len() == all[0].len()).then(|| all[0].iter().enumerate().map(stable).collect())
}

/// Commas, semicolons and equals signs part words too, so that a field of JSON or CSV is one by itself.
fn words(line: &[u8]) -> Vec<&[u8]> {
    line.split(|byte| byte.is_ascii_whitespace() || b",;=".contains(byte)).filter(|word| !word.is_empty()).collect()
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |line: &Option<String>| line.as_ref().map_or("no such line".to_owned(), |line| format!("{line:?}"));
        let (expected, got) = (shown(&self.expected), shown(&self.got));
        write!(f, "at line {} of {} it has {got}, where the plain build has {expected}", self.line, self.stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expecting(runs: &[&str], ignored: &[&str]) -> Expected {
        let mut expected = Expected::new(ignored.iter().map(|pattern| Regex::new(pattern).unwrap()).collect());
        runs.iter().for_each(|run| expected.learn([run.as_bytes().to_vec(), Vec::new()]));
        expected
    }

    /// The number of the first line that differs.
    fn differs_at(expected: &Expected, output: &str) -> Option<usize> {
        expected.difference(&[output.as_bytes().to_vec(), Vec::new()]).map(|difference| difference.line)
    }

    #[test]
    fn an_output_that_never_varies_must_be_the_same() {
        let expected = expecting(&["a\nb c\n", "a\nb c\n"], &[]);
        assert_eq!(differs_at(&expected, "a\nb c\n"), None);
        for (output, line) in [("a\nb  c\n", 2), ("a\n", 2), ("a\nb c\nd\n", 3), ("a\nb c", 2), ("", 1)] {
            assert_eq!(differs_at(&expected, output), Some(line), "{output:?}");
        }
        assert_eq!(expected.difference(&[b"a\nb c\n".to_vec(), b"oops".to_vec()]).unwrap().stream, "standard error");
    }

    #[test]
    fn only_the_word_that_varies_is_free() {
        let expected = expecting(&["sum: 42 in 0.51 s\n", "sum: 42 in 0.48 s\n"], &[]);
        assert_eq!(differs_at(&expected, "sum: 42 in 0.3 s\n"), None);
        assert_eq!(differs_at(&expected, "sum: 43 in 0.3 s\n"), Some(1));
    }

    #[test]
    fn runs_of_different_lengths_still_fix_their_ends() {
        let expected = expecting(&["start\n1\nend\n", "start\n2\n3\nend\n"], &[]);
        assert_eq!(differs_at(&expected, "start\n4\n5\n6\nend\n"), None);
        assert_eq!(differs_at(&expected, "start\n4\nwrong\n"), Some(3));
        assert_eq!(differs_at(&expected, "wrong\nend\n"), Some(1));
    }

    #[test]
    fn ignored_lines_may_be_anything() {
        let expected = expecting(&["42\ntook 1 s\n", "42\ntook 1 s\n"], &["^took"]);
        assert_eq!(differs_at(&expected, "took 500 ms\n42\n"), None);
        assert_eq!(differs_at(&expected, "43\n"), Some(1));
    }

    #[test]
    fn it_knows_when_nothing_is_left_to_compare() {
        assert!(expecting(&["42 0.1\n", "42 0.2\n"], &[]).has_anything());
        for (runs, ignored) in [(["", ""], &[][..]), (["0.1\n", "0.2\n"], &[]), (["42\n", "42\n"], &[""])] {
            assert!(!expecting(&runs, ignored).has_anything(), "{runs:?}");
        }
    }
}
