//! The warnings that the manual explains.

const TROUBLESHOOTING: &str = include_str!("../../docs/troubleshooting.md");

/// The quotations in the first column of the tables under "Warnings".
pub fn documented_phrases() -> impl Iterator<Item = &'static str> {
    let section = TROUBLESHOOTING.split("\n## ").find(|section| section.starts_with("Warnings\n")).unwrap();
    let first_cells = section.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2))
}

pub fn is_documented(warning: &str) -> bool {
    documented_phrases().any(|phrase| warning.contains(phrase))
}

/// Checks the standard error of a run of profgen.
#[track_caller]
pub fn assert_documented(stderr: &str) {
    for warning in stderr.lines().filter(|line| line.starts_with("warning: ")) {
        assert!(is_documented(warning), "docs/troubleshooting.md lacks this {warning}");
    }
}
