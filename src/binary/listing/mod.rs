//! The disassembly listing: every symbol's instructions, with their source positions and probes.

mod aarch64;
mod annotations;
mod options;
mod x86;

use std::fmt::Write;
use std::ops::Range;

use rayon::prelude::*;

use self::annotations::{Annotations, push_name};
pub(crate) use self::options::{ListingOptions, X86Syntax};
use super::code::CodeSection;
use super::indexed::Binary;
use super::isa::{Instruction, Isa};
use super::probes::Probes;
use super::problem::BinaryProblem;
use crate::base::{Address, Diagnostics, HashSet, Printable, Result};

/// Text is handed on in pieces of about this size: a large program's listing runs to gigabytes.
const PIECE_BYTES: usize = 64 << 10;
/// How many symbols are symbolized at a time, for the same reason.
const SYMBOLS_PER_BATCH: usize = 8192;
/// Source positions start this many bytes after the address's colon.
const INSTRUCTION_WIDTH: usize = 40;

/// A symbol, and the code from it to the next.
struct Label<'a> {
    name: &'a [u8],
    code: Range<Address>,
}

/// Hands the listing to `emit`, piece by piece.
pub(crate) fn write_listing(
    binary: &Binary,
    options: &ListingOptions,
    diagnostics: &mut Diagnostics,
    emit: &mut dyn FnMut(&str) -> Result<()>,
) -> Result<()> {
    let sections = binary.image.code.sections();
    let labels: Vec<_> = sections.iter().map(|section| labels(binary, section, options)).collect();
    warn_of_absent_code(binary, options, &labels, diagnostics);
    let probes = if options.probes { probes_for(binary, options, &labels)? } else { Probes::default() };

    let mut writer = Writer::new(binary.image.code.isa(), options, emit);
    _ = writeln!(writer.text, "\nDisassembly of {}:", Printable(&binary.image.name.to_string_lossy()));
    for (section, labels) in sections.iter().zip(&labels) {
        let name = Printable(&section.name);
        let start = section.address;
        let end = end_of(section);
        _ = writeln!(writer.text, "\nDisassembly of section {name} [{start:#x}, {end:#x}]:\n");
        for batch in labels.chunks(SYMBOLS_PER_BATCH) {
            let annotations = Annotations::new(binary, &probes, options, batch.iter().map(|label| label.code.clone()))?;
            batch.iter().try_for_each(|label| writer.label(section, label, &annotations))?;
        }
    }
    binary.check_unchanged()?;
    writer.flush()?;
    binary.warn_of_unreadable_units(diagnostics);
    warn_of_undecodable(&writer.undecodable, diagnostics);
    Ok(())
}

fn end_of(section: &CodeSection) -> Address {
    section.address.plus(section.bytes.len() as u64)
}

/// The wanted symbols of `section`, by address and then by name.
fn labels<'a>(binary: &'a Binary, section: &CodeSection, options: &ListingOptions) -> Vec<Label<'a>> {
    let symbols = &binary.image.symbols;
    let addresses = section.address..end_of(section);
    let inside = symbols.in_code().filter(|symbol| section.name != ".plt" && addresses.contains(&symbol.address));
    let mut starts: Vec<_> = inside.map(|symbol| (symbol.address, symbols.name(symbol))).collect();
    starts.sort_unstable();
    let ends = starts.iter().skip(1).map(|&(address, _)| address).chain([addresses.end]);
    let only: HashSet<_> = options.only.iter().map(Vec::as_slice).collect();
    let all =
        starts.iter().zip(ends).map(|(&(start, name), end)| Label { name: options.shown_name(name), code: start..end });
    all.filter(|label| only.is_empty() || only.contains(label.name)).collect()
}

fn probes_for(binary: &Binary, options: &ListingOptions, labels: &[Vec<Label>]) -> Result<Probes> {
    if options.only.is_empty() {
        return binary.probes(None);
    }
    let starts = labels.iter().flatten().map(|label| label.code.start);
    binary.probes(Some(&binary.functions.containing(starts.par_bridge())))
}

fn warn_of_absent_code(
    binary: &Binary,
    options: &ListingOptions,
    labels: &[Vec<Label>],
    diagnostics: &mut Diagnostics,
) {
    if !binary.image.code.has_symbols() {
        return diagnostics.warn_of(BinaryProblem::NoSymbolsToList);
    }
    for name in options.only.iter().filter(|&name| !labels.iter().flatten().any(|label| label.name == name)) {
        diagnostics.warn_of(BinaryProblem::NoSuchSymbol(String::from_utf8_lossy(name).into_owned()));
    }
}

fn warn_of_undecodable(runs: &[Range<Address>], diagnostics: &mut Diagnostics) {
    for run in runs {
        diagnostics.warn_in_detail(|| format!("Invalid instructions at {:8x} - {:8x}", run.start, run.end.0 - 1));
    }
    if !runs.is_empty() {
        diagnostics.warn(format!("Found {} invalid instructions", runs.len()));
    }
}

struct Writer<'a> {
    isa: Isa,
    x86: x86::Printer,
    text: String,
    undecodable: Vec<Range<Address>>,
    emit: &'a mut dyn FnMut(&str) -> Result<()>,
}

impl<'a> Writer<'a> {
    fn new(isa: Isa, options: &ListingOptions, emit: &'a mut dyn FnMut(&str) -> Result<()>) -> Self {
        Self { isa, x86: x86::Printer::new(options.syntax), text: String::new(), undecodable: Vec::new(), emit }
    }

    fn label(&mut self, section: &CodeSection, label: &Label, annotations: &Annotations) -> Result<()> {
        self.text.push('<');
        push_name(&mut self.text, label.name);
        self.text.push_str(">:\n");
        let mut address = label.code.start;
        while address < label.code.end {
            let bytes = &section.bytes[(address.0 - section.address.0) as usize..];
            address = address.plus(self.line(bytes, address, label, annotations).into());
            if self.text.len() >= PIECE_BYTES {
                self.flush()?;
            }
        }
        self.text.push('\n');
        Ok(())
    }

    /// Lists the instruction that `bytes` start with, and returns how many of them it takes.
    fn line(&mut self, bytes: &[u8], address: Address, label: &Label, annotations: &Annotations) -> u8 {
        annotations.push_probes(&mut self.text, address);
        _ = write!(self.text, "{address:8x}:");
        let start = self.text.len();
        let decoded = self.isa.decode(bytes, address);
        match (decoded, self.isa) {
            (Ok(Instruction { size, .. }), Isa::X86 { bits }) => {
                self.x86.push(&mut self.text, bits, &bytes[..size.into()], address)
            }
            (Ok(Instruction { size, target, .. }), Isa::Aarch64) => {
                aarch64::push(&mut self.text, &bytes[..size.into()], address, target)
            }
            (Err(skipped), _) => {
                self.text.push_str("\t<unknown>");
                let run = self.undecodable.pop_if(|run| run.end == address && address != label.code.start);
                self.undecodable.push(run.map_or(address, |run| run.start)..address.plus(skipped.into()));
            }
        }
        if annotations.has_locations() {
            let padding = INSTRUCTION_WIDTH.saturating_sub(self.text.len() - start);
            self.text.extend(std::iter::repeat_n(' ', padding));
            annotations.push_location(&mut self.text, address);
        }
        self.text.push('\n');
        decoded.map_or_else(|skipped| skipped, |instruction| instruction.size)
    }

    fn flush(&mut self) -> Result<()> {
        (self.emit)(&self.text)?;
        self.text.clear();
        Ok(())
    }
}
