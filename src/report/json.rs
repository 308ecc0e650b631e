//! The report for scripts. `docs/profiles.md` lists the fields.

use serde::Serialize;

use super::analysis::{Analysis, ContextLayout};
use super::calls::{CallTarget, IndirectCall};
use super::contexts::FunctionTotals;

#[derive(Serialize)]
struct ReportJson<'a> {
    probes: bool,
    contexts: ContextLayout,
    preinlined: bool,
    samples: u64,
    density: f64,
    enough_samples: bool,
    functions: Vec<FunctionJson<'a>>,
    indirect_calls: Vec<IndirectCallJson>,
    advice: Vec<String>,
}

#[derive(Serialize)]
struct FunctionJson<'a> {
    name: String,
    demangled: &'a str,
    samples: u64,
    entries: u64,
    has_uncounted_entries: bool,
}

#[derive(Serialize)]
struct IndirectCallJson {
    caller: String,
    location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    targets: Vec<TargetJson>,
}

#[derive(Serialize)]
struct TargetJson {
    name: String,
    calls: u64,
}

impl Analysis<'_> {
    /// Lists end after `top` entries.
    pub fn json(&self, top: usize) -> String {
        printable_json(&ReportJson {
            probes: self.traits.probe_based,
            contexts: self.context_layout(),
            preinlined: self.traits.preinlined,
            samples: self.contexts.samples,
            density: self.density,
            enough_samples: self.has_enough_samples(),
            functions: self.contexts.hottest().into_iter().take(top).map(function_json).collect(),
            indirect_calls: self.calls.indirect.iter().take(top).map(|call| self.call_json(call)).collect(),
            advice: self.advice(),
        })
    }

    fn call_json(&self, call: &IndirectCall) -> IndirectCallJson {
        let target_json = |&CallTarget { function, calls }: &CallTarget| TargetJson {
            name: self.contexts[function].name.to_string(),
            calls,
        };
        IndirectCallJson {
            caller: self.contexts[call.site.caller].name.to_string(),
            location: call.site.location.to_string(),
            source: call.source.clone(),
            targets: call.targets.iter().map(target_json).collect(),
        }
    }
}

fn function_json<'a>(function: &'a FunctionTotals) -> FunctionJson<'a> {
    FunctionJson {
        name: function.name.to_string(),
        demangled: &function.display_name,
        samples: function.samples,
        entries: function.entries,
        has_uncounted_entries: function.has_uncounted_entries,
    }
}

/// JSON that is safe to print: `serde_json` leaves the control characters past ASCII's as they are.
pub(super) fn printable_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("the views have no map with keys that are not strings");
    let mut text = String::new();
    for character in json.chars() {
        match character {
            ..'\x7f' => text.push(character),
            _ => text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    text + "\n"
}
