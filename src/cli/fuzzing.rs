//! The ways in for the targets in `fuzz/`. No other build has them.

use std::ffi::OsString;

use super::convert::syntax::Form;
use super::convert::{self, settings, syntax};
use super::terminal::Terminal;

/// Takes the subcommand off the words, if they start with the converter's.
fn form_of(words: &mut Vec<OsString>) -> Form {
    if words.first().is_none_or(|first| first != super::subcommands::CONVERT) {
        return Form::Bare;
    }
    words.remove(0);
    Form::Convert
}

/// Runs the converter.
pub fn run(mut words: Vec<OsString>) {
    let form = form_of(&mut words);
    convert::run(&mut Terminal::new("profgen"), form, words, super::subcommands::overview);
}

/// Runs the subcommand that the words start with.
pub fn run_subcommand(words: Vec<OsString>) {
    super::subcommands::run(&Terminal::new("profgen"), words);
}

/// Reads a recipe, and writes it out as settings for its scripts and as flags for people.
pub fn read_recipe(bytes: &[u8]) {
    if let Ok(recipe) = crate::optimize::Recipe::decode(bytes) {
        std::hint::black_box((recipe.method.title(), recipe.settings(""), recipe.listing("kept".as_ref())));
    }
}

/// Turns options into settings, and does nothing with them.
pub fn parse_options(mut words: Vec<OsString>) {
    let form = form_of(&mut words);
    let _ = settings::from_options(&syntax::parse(words, "profgen", form).given, form, &Terminal::new("profgen"));
}
