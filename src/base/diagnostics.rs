//! What a job has to say besides its result. Only the command line prints it.

use std::fmt::{self, Write};
use std::time::{Duration, Instant};

use super::error::Message;

/// Warnings and phase times, in the order in which they arose.
#[derive(Debug, Default)]
pub(crate) struct Diagnostics {
    /// Whether warnings about single items are wanted, besides their summaries.
    pub detailed: bool,
    /// A share that is smaller than this, in percent, gets no warning unless details are wanted.
    pub least_percent: f64,
    /// The binary that warnings are about, when there are several.
    pub subject: Option<String>,
    /// The warnings.
    pub messages: Vec<Message>,
    /// The name of each phase, with the time that it took in all.
    pub phases: Vec<(&'static str, Duration)>,
    /// Listings that were asked for, bound for standard output.
    pub listing: Vec<u8>,
}

impl Diagnostics {
    pub fn warn(&mut self, text: impl Into<String>) {
        self.warn_of(Message::new(text));
    }

    /// Warns of a [`Cause`](super::Cause), or with a message that may hold one.
    pub fn warn_of(&mut self, warning: impl Into<Message>) {
        let warning = match &self.subject {
            Some(subject) => warning.into().prefixed(format_args!("{subject}: ")),
            None => warning.into(),
        };
        self.messages.push(warning);
    }

    /// Warns about a single item, if that is wanted.
    pub fn warn_in_detail(&mut self, text: impl FnOnce() -> String) {
        if self.detailed {
            self.warn(text());
        }
    }

    /// Whether what is true of any sound recording gets a warning too, as in llvm-profgen.
    pub fn tells_of_the_ordinary(&self) -> bool {
        self.detailed || self.least_percent == 0.0
    }

    /// Whether a share is worth a warning.
    pub fn is_notable(&self, part: u64, whole: u64) -> bool {
        part != 0 && whole != 0 && (self.detailed || percent(part, whole) >= self.least_percent)
    }

    /// Warns `P%(part/whole) text`, if that share is worth it.
    pub fn warn_share(&mut self, part: u64, whole: u64, text: &str) {
        if self.is_notable(part, whole) {
            self.warn(format!("{:.2}%({part}/{whole}) {text}", percent(part, whole)));
        }
    }

    /// Runs `work` and adds its time to the phase `name`.
    pub fn phase<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let result = work(self);
        match self.phases.iter_mut().find(|(known, _)| *known == name) {
            Some((_, time)) => *time += start.elapsed(),
            None => self.phases.push((name, start.elapsed())),
        }
        result
    }
}

pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}

/// Shows text from a file so that a terminal cannot take it for commands.
pub(crate) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\n' | '\t' => f.write_char(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => write!(f, "{}", c.escape_default()),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_commands_become_text() {
        assert_eq!(Printable("a\x1b[2J\u{9b}é\r").to_string(), r"a\u{1b}[2J\u{9b}é\r");
    }
}
