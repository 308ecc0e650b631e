//! `profgen merge`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use profgen_profile::{Encoding, Format};

use super::formats;
use super::jobs::on_workers;
use super::terminal::Terminal;
use crate::base::bytes::split_once;
use crate::base::number::decimal;
use crate::base::{Diagnostics, Error, Result};
use crate::files::{refuse_overwriting, write_output};
use crate::profile_tools::{Weighted, read_sum};

#[derive(clap::Args)]
pub(super) struct Options {
    /// Profiles in any format, each of weight 1
    #[arg(value_name = "PROFILE", required_unless_present = "weighted_input")]
    inputs: Vec<PathBuf>,
    /// A profile whose counts are multiplied by WEIGHT; repeatable
    #[arg(long, value_name = "WEIGHT,FILE", value_parser = OsStringValueParser::new().try_map(weighted))]
    weighted_input: Vec<Weighted>,
    /// The profile to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Its format
    #[arg(long, default_value = "extbinary", value_parser = format_parser())]
    format: Format,
    /// With --format=gcc: 1 for GCC 5 to 11, 2 for 12 to 15, 3 for 16 [default: 2]
    #[arg(long, value_name = "N")]
    gcov_version: Option<u32>,
    /// Store hashes in place of names (extbinary)
    #[arg(long)]
    use_md5: bool,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(formats::NAMES).map(|name| formats::named(&name).unwrap_or_default())
}

fn weighted(text: OsString) -> Result<Weighted, &'static str> {
    const EXPECTED: &str = "expected a whole number above 0, a comma and a file, such as 3,app.prof";
    let (weight, path) = split_once(text.as_bytes(), b",").ok_or(EXPECTED)?;
    match decimal(weight) {
        None | Some(0) => Err(EXPECTED),
        Some(weight) => Ok(Weighted { weight, path: OsStr::from_bytes(path).into() }),
    }
}

pub(super) fn run(options: &Options, terminal: &Terminal) -> Result<()> {
    if options.use_md5 && options.format != Format::ExtBinary {
        return Err(Error::new("--use-md5 needs --format=extbinary"));
    }
    // The sum may replace one of the profiles that it is made of.
    refuse_overwriting(&options.output, [])?;
    let mut encoding = Encoding::from(options.format);
    encoding.md5_names = options.use_md5;
    encoding.gcov_version = formats::gcov_version(options.format, options.gcov_version)?;
    let inputs = options.inputs.iter().map(|path| Weighted::once(path)).chain(options.weighted_input.iter().cloned());
    let mut diagnostics = Diagnostics::default();
    let bytes = on_workers(|| {
        let sum = read_sum(inputs, &mut diagnostics)?;
        encoding.vtables = sum.has_vtables();
        Ok(sum.encode(encoding)?)
    });
    terminal.warn_of_all(&diagnostics);
    write_output(&options.output, &bytes?)
}
