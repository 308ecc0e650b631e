//! A function's name is shown as text, whatever it holds. `page.rs` checks the same in a browser.

use crate::json_of;
use crate::support::Scratch;

const MARKUP: &str = "</script><img src=x>";
/// Clears the screen in two ways, resets the terminal, rings its bell, and turns the writing direction round.
const ESCAPES: &str = "a\x1b[2J\u{9b}2J\x1bc\x07\x7f\u{202e}z";
const ESCAPES_AS_TEXT: &str = r"a\u{1b}[2J\u{9b}2J\u{1b}c\u{7}\u{7f}\u{202e}z";

/// The file `p` has both names as a function, a caller and a target; `q` has neither.
fn scratch() -> Scratch {
    let scratch = Scratch::with_fixture("walk.dwarf");
    let function = |name| format!("{name}:9:0\n 1: 9 {MARKUP}:5 {ESCAPES}:4\n");
    scratch.write("p", function(MARKUP) + &function(ESCAPES));
    scratch.write("q", "main:1:0\n 1: 1\n");
    scratch
}

#[track_caller]
fn assert_harmless(text: &str) {
    assert_eq!(text.chars().find(|&it| it != '\n' && !(' '..='~').contains(&it)), None, "{text:?}");
}

#[test]
fn in_the_terminal() {
    let scratch = scratch();
    for arguments in ["report p", "report p --folded", "diff p q", "diff q p"] {
        let text = scratch.must(&format!("profgen {arguments}"));
        assert_harmless(&text);
        assert!(text.contains(MARKUP) && text.contains(ESCAPES_AS_TEXT), "{text}");
    }
}

#[test]
fn in_json() {
    let scratch = scratch();
    for (arguments, list) in [("report p", "/functions"), ("diff p q", "/colder")] {
        assert_harmless(&scratch.must(&format!("profgen {arguments} --json")));
        let json = json_of(&scratch, arguments);
        let functions = json.pointer(list).unwrap();
        assert_eq!([&functions[0]["name"], &functions[1]["name"]], [MARKUP, ESCAPES]);
    }
}

#[test]
fn in_messages_and_file_names() {
    let scratch = scratch();
    (1..=2).for_each(|it| scratch.write(&format!("v{it}"), format!("{ESCAPES}:1:0\n 1: 1\n !CFGChecksum: {it}\n")));
    assert_harmless(&scratch.profgen("merge v1 v2 -o sum").succeeds().says(&[ESCAPES_AS_TEXT]).stderr);
    scratch.write("bad", format!("{ESCAPES}\n"));
    assert_harmless(&scratch.profgen("report bad").fails_with(&["bad:1:"]).stderr);
    scratch.write(ESCAPES, scratch.read("q"));
    assert_harmless(&scratch.must("profgen report a*z"));
    assert_harmless(&scratch.profgen("check p --binary walk.dwarf").text());
}
