//! Keeps `docs/troubleshooting.md` whole: it has every warning and every cause of lost work, and no warning that is gone.
//!
//! The source is searched for the places that warn. Some only pass on a text that was chosen elsewhere, so
//! `Scratch::profgen` also looks up each warning that any test provokes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::warnings::{documented_phrases, is_documented};
use crate::support::{Scratch, project_path};

/// Each of these is followed by the arguments from which a warning is made.
const WAYS_TO_WARN: [&str; 7] =
    [".warn(", ".warn_of(", ".warn_share(", ".warn_in_detail(", ".warn)(", "warnings.push(", "notes.push("];

/// The places that pass on another's text, by their file and the start of their arguments.
const PASSING_ON: &[(&str, &str)] = &[
    ("attribute/mismatches.rs", "odd_counts"),
    ("attribute/mismatches.rs", r#"|| format!("[{:8x},{:8x}]: {text}""#),
    ("attribute/problems.rs", "Message::from(self)"),
    ("base/diagnostics.rs", ""),
    ("cli/optimize_summary.rs", "worded("),
    ("cli/record.rs", "text"),
    ("cli/terminal.rs", "worded("),
    ("collect/round.rs", "names.put_in("),
    ("convert/choice.rs", "problem"),
    ("convert/choice.rs", "warning"),
    ("convert/counting.rs", "doubt"),
    ("convert/counting.rs", "warning"),
    ("convert/empty.rs", "empty"),
    ("convert/mod.rs", "error.message()"),
    ("convert/skipped.rs", "problem"),
    ("record/src/supervisor.rs", "&text"),
    ("record/src/supervisor.rs", "&session::runs_on_without_recording"),
    ("samples/perf_data/mod.rs", "Message::from(choice)"),
    ("samples/script/mod.rs", "Message::from(problem)"),
];

/// The program's source without its unit tests, with continued string literals joined.
fn sources() -> BTreeMap<PathBuf, String> {
    let mut sources = BTreeMap::new();
    let mut folders = vec![project_path("src"), project_path("crates/record/src")];
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = std::fs::read_to_string(&path).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                sources.insert(path, code.split("\\\n").map(str::trim_start).collect());
            }
        }
    }
    sources
}

/// The start of `code`, up to a bracket that it did not open, or up to an `end` that is in no brackets.
fn expression<'a>(code: &'a str, end: &str) -> &'a str {
    let mut depth = 0;
    let mut is_in_string = false;
    for (index, character) in code.char_indices() {
        match character {
            '"' if !code[..index].ends_with('\\') => is_in_string = !is_in_string,
            _ if is_in_string => {}
            _ if depth == 0 && code[index..].starts_with(end) => return &code[..index],
            '(' | '{' | '[' => depth += 1,
            ')' | '}' | ']' if depth == 0 => return &code[..index],
            ')' | '}' | ']' => depth -= 1,
            _ => {}
        }
    }
    code
}

/// The arguments, followed by the values of the variables and the texts of the problems that they name.
fn with_definitions(arguments: &str, code_before: &str, sources: &BTreeMap<PathBuf, String>) -> String {
    let mut text = arguments.to_owned();
    let function = code_before.rsplit("fn ").next().unwrap();
    for word in arguments.split(|character: char| !character.is_alphanumeric() && !"_:".contains(character)) {
        if let Some((_, value)) = function.rsplit_once(&format!("let {word} =")) {
            text += expression(value, ";");
        }
        let Some((kind, variant)) = word.split_once("::") else { continue };
        let display = sources.values().find_map(|code| code.split_once(&format!("Display for {kind} {{")));
        if let Some((_, arm)) = display.and_then(|(_, arms)| arms.split_once(&format!("Self::{variant}"))) {
            text += expression(arm, "Self::");
        }
    }
    text
}

fn passes_on(path: &Path, arguments: &str) -> bool {
    PASSING_ON.iter().any(|(file, start)| path.ends_with(file) && arguments.trim_start().starts_with(start))
}

#[test]
fn every_place_that_warns_has_its_text_in_the_manual() {
    let sources = sources();
    let mut places = 0;
    let mut missing = Vec::new();
    for (path, code) in &sources {
        // The recorder's notes are part of its summary.
        let is_recorder = path.starts_with(project_path("crates"));
        for way in WAYS_TO_WARN.into_iter().filter(|way| !(is_recorder && way.starts_with("notes"))) {
            for (start, _) in code.match_indices(way) {
                let arguments = expression(&code[start + way.len()..], ";");
                places += 1;
                if !passes_on(path, arguments) && !is_documented(&with_definitions(arguments, &code[..start], &sources))
                {
                    missing.push(format!("{}: {arguments}", path.display()));
                }
            }
        }
    }
    assert!(places > 40, "only {places} places were found, so the ways to warn have changed");
    assert!(missing.is_empty(), "docs/troubleshooting.md lacks these warnings:\n{}", missing.join("\n"));
}

#[test]
fn every_warning_in_the_manual_is_in_the_source() {
    let sources = sources();
    let is_gone = |phrase: &&str| !sources.values().any(|code| code.contains(phrase));
    assert_eq!(documented_phrases().filter(is_gone).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_cause_of_lost_work_is_in_the_manual() {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let converted = crate::Converted::with(&scratch, "--binary walk.dwarf --perfdata walk.dwarf.flat.data");
    let manual = std::fs::read_to_string(project_path("docs/troubleshooting.md")).unwrap();
    let causes = converted.work["lost"].as_object().unwrap();
    assert!(causes.contains_key("cold_trimming"), "the statistics should list the causes that took nothing, too");
    for cause in causes.keys() {
        assert!(manual.contains(&format!("`{cause}`")), "docs/troubleshooting.md lacks {cause}");
    }
}
