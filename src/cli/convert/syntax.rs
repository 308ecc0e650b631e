//! LLVM's option syntax: one dash or two, `=value` or the next word, and `=0` for switches.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::options::{self, Kind, Spec};
use super::response_files;
use crate::base::bytes::split_once;
use crate::cli::remedies::worded;

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Text(OsString),
}

/// The options on a command line, in order, by their main names.
#[derive(Debug, Default)]
pub(in crate::cli) struct Given(Vec<(&'static str, Value)>);

/// The name under which `profgen convert` lists the words that are no options.
pub(super) const INPUT: &str = "INPUT";

/// The two ways to the converter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cli) enum Form {
    /// This has no subcommand, and is llvm-profgen.
    Bare,
    /// `profgen convert` has inputs without options before them, and follows our own rules.
    Convert,
}

#[derive(Default)]
pub(in crate::cli) struct Parsed {
    /// The options that are well formed.
    pub given: Given,
    /// A line about each word that is not.
    pub mistakes: Vec<String>,
    pub response_files: Vec<PathBuf>,
}

pub(in crate::cli) fn parse(words: Vec<OsString>, program: &str, form: Form) -> Parsed {
    let mut parsed = Parsed::default();
    let mut words = match response_files::expand(words, &mut parsed.response_files) {
        Ok(words) => words.into_iter(),
        Err(error) => return Parsed { mistakes: vec![worded(error.message())], ..parsed },
    };
    let mut options_ended = false;
    while let Some(word) = words.next() {
        if word == "--" && !options_ended {
            options_ended = true;
            continue;
        }
        if form == Form::Convert && (options_ended || word == "-" || !word.as_bytes().starts_with(b"-")) {
            parsed.given.0.push((INPUT, Value::Text(word)));
            continue;
        }
        let option = if options_ended { OptionWord::default() } else { OptionWord::split(word.as_bytes()) };
        let Some(spec) = options::find(option.name) else {
            parsed
                .mistakes
                .push(format!("Unknown command line argument '{}'.  Try: '{program} --help'", word.display()));
            parsed.mistakes.extend(nearest(option.name).map(|spec| format!("Did you mean '--{}'?", spec.name)));
            continue;
        };
        let text = match option.attached_value {
            Some(value) => Some(OsStr::from_bytes(value).to_owned()),
            None if spec.kind == Kind::Switch => Some(OsString::new()),
            None => words.next(),
        };
        let value = match text {
            Some(text) => parse_value(spec.kind, text),
            None => Err("requires a value!".to_owned()),
        };
        match value {
            Ok(value) => parsed.given.0.push((spec.name, value)),
            Err(why) => parsed.mistakes.push(format!("for the --{} option: {why}", spec.name)),
        }
    }
    parsed
}

/// The parts of `--name=value`. A word that is no option has an empty name.
#[derive(Default)]
struct OptionWord<'a> {
    name: &'a [u8],
    attached_value: Option<&'a [u8]>,
}

impl<'a> OptionWord<'a> {
    fn split(word: &'a [u8]) -> Self {
        let ([b'-', b'-', body @ ..] | [b'-', body @ ..]) = word else { return Self::default() };
        match split_once(body, b"=") {
            Some((name, value)) => Self { name, attached_value: Some(value) },
            None => Self { name: body, attached_value: None },
        }
    }
}

fn parse_value(kind: Kind, raw: OsString) -> Result<Value, String> {
    let text = raw.to_string_lossy();
    let integer_in = |range: RangeInclusive<i128>, type_name: &str| {
        // Not even `-0` is an unsigned number.
        let sign_is_allowed = *range.start() < 0 || !text.starts_with('-');
        match parse_integer(&text) {
            Some(number) if sign_is_allowed && range.contains(&number) => Ok(Value::Integer(number)),
            _ => Err(format!("'{text}' value invalid for {type_name} argument!")),
        }
    };
    match kind {
        Kind::Switch => match &*text {
            "" | "1" | "true" | "True" | "TRUE" => Ok(Value::Boolean(true)),
            "0" | "false" | "False" | "FALSE" => Ok(Value::Boolean(false)),
            _ => Err(format!("'{text}' is invalid value for boolean argument! Try 0 or 1")),
        },
        Kind::Signed => integer_in(i32::MIN.into()..=i32::MAX.into(), "integer"),
        Kind::Unsigned => integer_in(0..=u32::MAX.into(), "uint"),
        Kind::Count => integer_in(0..=u64::MAX.into(), "ulong"),
        Kind::Float => {
            text.parse().map(Value::Float).map_err(|_| format!("'{text}' value invalid for floating point argument!"))
        }
        Kind::Choice(choices) if !choices.contains(&&*text) => Err(format!("Cannot find option named '{text}'!")),
        Kind::Choice(_) | Kind::File | Kind::Directory | Kind::Names => Ok(Value::Text(raw)),
    }
}

/// An integer is decimal, or has a prefix as in C.
fn parse_integer(text: &str) -> Option<i128> {
    const PREFIXES: [(&str, u32); 6] = [("0x", 16), ("0X", 16), ("0b", 2), ("0B", 2), ("0o", 8), ("0", 8)];
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (digits, radix) = match PREFIXES.into_iter().find(|(prefix, _)| unsigned.starts_with(prefix)) {
        Some((prefix, radix)) if unsigned != "0" => (&unsigned[prefix.len()..], radix),
        _ => (unsigned, 10),
    };
    if digits.starts_with('+') {
        return None;
    }
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

/// The option that `name` may be a misspelling of.
fn nearest(name: &[u8]) -> Option<&'static Spec> {
    let name = String::from_utf8_lossy(name);
    let distance_to = |spec: &Spec| strsim::levenshtein(&name, spec.name);
    let nearest = options::all().min_by_key(|spec| distance_to(spec))?;
    (distance_to(nearest) <= name.len() / 3).then_some(nearest)
}

impl Given {
    fn values(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &Value> {
        debug_assert!(name == INPUT || options::all().any(|spec| spec.name == name), "no option is called {name}");
        self.0.iter().filter(move |(given, _)| *given == name).map(|(_, value)| value)
    }

    pub fn has(&self, name: &'static str) -> bool {
        self.values(name).next().is_some()
    }

    /// Of a repeated option, this and the like give the last value.
    pub fn boolean(&self, name: &'static str) -> Option<bool> {
        self.values(name).next_back().map(|value| *value == Value::Boolean(true))
    }

    pub fn flag(&self, name: &'static str) -> bool {
        self.boolean(name).unwrap_or(false)
    }

    pub fn integer<T: TryFrom<i128>>(&self, name: &'static str) -> Option<T> {
        if let Value::Integer(value) = self.values(name).next_back()? { (*value).try_into().ok() } else { None }
    }

    pub fn float(&self, name: &'static str) -> Option<f64> {
        if let Value::Float(value) = self.values(name).next_back()? { Some(*value) } else { None }
    }

    pub fn texts(&self, name: &'static str) -> impl DoubleEndedIterator<Item = &OsStr> {
        self.values(name).filter_map(|value| if let Value::Text(text) = value { Some(text.as_os_str()) } else { None })
    }

    pub fn choice(&self, name: &'static str) -> Option<&str> {
        self.texts(name).next_back()?.to_str()
    }

    /// An empty value counts as none.
    pub fn path(&self, name: &'static str) -> Option<PathBuf> {
        self.texts(name).next_back().filter(|text| !text.is_empty()).map(PathBuf::from)
    }

    pub fn paths(&self, name: &'static str) -> Vec<PathBuf> {
        self.texts(name).filter(|text| !text.is_empty()).map(PathBuf::from).collect()
    }
}
