//! Lists the inputs, and opens one at a time. Where the settings leave it open, each is known by its contents.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::problems::ConvertProblem;
use super::settings::{InputKind, Settings};
use crate::attribute::Unsymbolized;
use crate::base::{Diagnostics, Error, InFile, Result};
use crate::files::{FileKind, Input};
use crate::samples::{self, Recording, RecordingFormat};

/// Links can make a loop of folders.
const MAX_FOLDER_DEPTH: usize = 32;

pub(super) enum Contents {
    Recording(Recording),
    Counters(Input),
    Unsymbolized(Input),
}

pub(super) struct OpenInput {
    pub path: PathBuf,
    pub contents: Contents,
    /// A folder may hold other files besides, so one of these is passed over if it is no input after all.
    pub was_in_folder: bool,
}

struct Listed {
    path: PathBuf,
    was_in_folder: bool,
}

pub(super) struct Inputs {
    kind: InputKind,
    pending: VecDeque<Listed>,
    /// A pipe can be opened only once, so an input that has been looked at waits here.
    peeked: Option<OpenInput>,
}

impl Inputs {
    pub fn list(settings: &Settings) -> Result<Self> {
        let mut pending = VecDeque::new();
        for path in &settings.inputs {
            let listed_before = pending.len();
            if settings.input_kind == InputKind::ByContents {
                list_within(path, 0, &mut pending)?;
            } else {
                pending.push_back(Listed { path: path.clone(), was_in_folder: false });
            }
            if pending.len() == listed_before {
                return Err(Error::in_file(path, "the folder is empty; give one that holds recordings or counters"));
            }
        }
        Ok(Self { kind: settings.input_kind, pending, peeked: None })
    }

    /// The files that have not been opened yet.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.pending.iter().map(|listed| &listed.path)
    }

    /// Whether the next input is LLVM's unsymbolized text.
    pub fn are_unsymbolized(&mut self, diagnostics: &mut Diagnostics) -> Result<bool> {
        if self.kind != InputKind::ByContents {
            return Ok(self.kind == InputKind::Unsymbolized);
        }
        self.peeked = self.next(diagnostics)?;
        let first = self.peeked.as_ref().ok_or_else(|| Error::new("no input is a recording or holds counters"))?;
        Ok(matches!(first.contents, Contents::Unsymbolized(_)))
    }

    pub fn next(&mut self, diagnostics: &mut Diagnostics) -> Result<Option<OpenInput>> {
        if let Some(peeked) = self.peeked.take() {
            return Ok(Some(peeked));
        }
        while let Some(Listed { path, was_in_folder }) = self.pending.pop_front() {
            let contents = match self.kind {
                InputKind::Recording(format) => Contents::Recording(Recording::open(&path, format)?),
                InputKind::Unsymbolized | InputKind::Profile => Contents::Unsymbolized(Input::open(&path)?),
                InputKind::ByContents if path.is_dir() => {
                    Contents::Recording(Recording::open(&path, RecordingFormat::PerfData)?)
                }
                InputKind::ByContents => match by_contents(Input::open(&path)?) {
                    Ok(contents) => contents,
                    Err(input) if was_in_folder => {
                        diagnostics.warn_of(ConvertProblem::PassedOver { path, kind: input.kind() });
                        continue;
                    }
                    Err(input) => return Err(input.wrong_kind("neither a recording nor counters; it")),
                },
            };
            return Ok(Some(OpenInput { path, contents, was_in_folder }));
        }
        Ok(None)
    }
}

/// Lists `path`, or else the files in that folder and beneath it, by their names. Hidden ones are left out.
fn list_within(path: &Path, depth: usize, listed: &mut VecDeque<Listed>) -> Result<()> {
    if path == Path::new("-") || !path.is_dir() || samples::is_one_recording(path) {
        // A pipe that happens to lie in a folder might never end.
        if depth == 0 || path.is_file() || path.is_dir() || !path.exists() {
            listed.push_back(Listed { path: path.to_owned(), was_in_folder: depth != 0 });
        }
        return Ok(());
    }
    if depth == MAX_FOLDER_DEPTH {
        return Err(Error::in_file(
            path,
            format!("folders are nested past the limit of {MAX_FOLDER_DEPTH}; remove the loop of links"),
        ));
    }
    let entries = std::fs::read_dir(path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>).in_file(path)?;
    let shown = entries.into_iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.sort();
    paths.iter().try_for_each(|path| list_within(path, depth + 1, listed))
}

/// Gives the input back if it is of no kind that can be converted.
fn by_contents(input: Input) -> Result<Contents, Input> {
    Ok(match input.kind() {
        FileKind::Counters => Contents::Counters(input),
        FileKind::PerfData => Contents::Recording(Recording::of_input(input, RecordingFormat::PerfData)),
        FileKind::Text if Unsymbolized::starts_text(&input.head) => Contents::Unsymbolized(input),
        FileKind::Text => Contents::Recording(Recording::of_input(input, RecordingFormat::PerfScript)),
        _ => return Err(input),
    })
}
