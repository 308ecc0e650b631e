//! What the names of perf's events tell.

use memchr::memmem;

/// The name without its modifiers and its PMU, which on a hybrid processor is the kind of core. That of `cycles:u` and
/// of `cpu_atom/cycles,period=9/u` is `cycles`. An event that is given by numbers keeps them all.
pub(super) fn bare(name: &[u8]) -> &[u8] {
    let mut parts = name.split(|&byte| byte == b'/');
    let terms = parts.next().into_iter().chain(parts.next()).next_back().unwrap_or(name);
    let first_term = terms.split(|&byte| byte == b',').next().unwrap_or(terms);
    let event = if first_term.contains(&b'=') { terms } else { first_term };
    match memchr::memrchr(b':', event) {
        Some(colon) if event[colon + 1..].iter().all(|letter| b"ukhIGHpPSDWebR".contains(letter)) => &event[..colon],
        _ => event,
    }
}

/// Whether two events count the same thing.
#[inline]
pub(super) fn are_alike(one: &[u8], other: &[u8]) -> bool {
    one == other || bare(one) == bare(other)
}

/// How well the samples of an event follow how often code runs, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fitness {
    TakenBranches,
    Branches,
    Other,
    /// These are mispredictions or cache misses, which gather in a few places.
    Misses,
}

impl Fitness {
    pub fn of(name: &[u8]) -> Self {
        let name = name.to_ascii_lowercase();
        let has_any = |words: &[&str]| words.iter().any(|word| memmem::find(&name, word.as_bytes()).is_some());
        if has_any(&["miss", "misp", "mis_pred"]) {
            Self::Misses
        } else if has_any(&["near_taken", "brn_tkn", "taken_branch", "br_taken"]) {
            Self::TakenBranches
        } else if has_any(&["branches", "branch-instructions", "br_retired", "ex_ret_brn"]) {
            Self::Branches
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modifiers_and_the_kind_of_core_are_no_part_of_an_event() {
        for (name, expected) in [
            ("cycles", "cycles"),
            ("cycles:upp", "cycles"),
            ("cpu_atom/cycles:Pu/", "cycles"),
            ("cpu_core/br_inst_retired.near_taken,period=9/upp", "br_inst_retired.near_taken"),
            ("cpu/event=0xc4,umask=0x20/u", "event=0xc4,umask=0x20"),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(bare(name.as_bytes()), expected.as_bytes(), "{name}");
        }
    }
}
