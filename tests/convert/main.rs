//! `profgen convert`: its inputs, each of its rules, and the formats that only it writes.

mod bolt;
mod command;
mod contexts;
mod counters;
mod folds;
mod kernel;
mod limits;
mod names;
mod propeller;
mod spe;
mod spe_buffers;
mod stubs;
#[path = "../support/mod.rs"]
mod support;

use self::support::Scratch;

const TOOLS: [&str; 4] = ["clang-22", "ld.lld-22", "qemu-x86_64", "gcc"];
const CLANG: &str = "clang-22 -O2 -g -fdebug-info-for-profiling -fuse-ld=lld";

impl Scratch {
    /// The text profile that `profgen convert` makes.
    #[track_caller]
    fn converted(&self, arguments: &str) -> TextProfile {
        TextProfile(self.our_text(&format!("convert {arguments}")))
    }

    /// The bytes that `profgen convert` writes.
    #[track_caller]
    fn converted_bytes(&self, arguments: &str) -> Vec<u8> {
        self.profgen(&format!("convert {arguments} -o -")).succeeds().stdout
    }
}

#[derive(Debug)]
struct TextProfile(String);

impl TextProfile {
    /// The header and the records of a top-level function or a context. There are none if it has no profile.
    fn lines_of(&self, function: &str) -> Vec<&str> {
        let is_header = |line: &&str| line.rsplitn(3, ':').last() == Some(function) && !line.starts_with(' ');
        let mut lines = self.0.lines().skip_while(|line| !is_header(line));
        lines.next().into_iter().chain(lines.take_while(|line| line.starts_with(' '))).collect()
    }

    /// How often a function was entered.
    fn head(&self, function: &str) -> u64 {
        self.lines_of(function).first().map_or(0, |header| header.rsplit(':').next().unwrap().parse().unwrap())
    }

    /// The greatest count on one of the function's own lines, whatever the discriminator.
    fn count(&self, function: &str, offset: u32) -> u64 {
        let counts = self.lines_of(function).into_iter().filter_map(|line| {
            let (location, rest) = line.strip_prefix(' ')?.split_once(": ")?;
            let is_the_line = location.split('.').next()?.parse() == Ok(offset);
            rest.split(' ').next()?.parse().ok().filter(|_| is_the_line)
        });
        counts.max().unwrap_or(0)
    }

    /// How often the records of `caller` and its inlinees say that it called `callee`.
    fn calls(&self, caller: &str, callee: &str) -> u64 {
        let targets = self.lines_of(caller).into_iter().flat_map(|line| line.split_whitespace().skip(2));
        targets.filter_map(|target| target.strip_prefix(callee)?.strip_prefix(':')?.parse::<u64>().ok()).sum()
    }
}

/// Sampling blurs a ratio of two counts by a few percent.
#[track_caller]
fn assert_ratio(count: u64, other: u64, expected: f64, profile: &TextProfile) {
    let ratio = count as f64 / other as f64;
    assert!(
        other > 100 && (ratio / expected - 1.0).abs() < 0.15,
        "{count} to {other} is not {expected}:\n{}",
        profile.0
    );
}
