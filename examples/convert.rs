//! Converts a recording through the library: `cargo run --example convert BINARY PERF_DATA PROFILE`.

use std::process::ExitCode;

use profgen::{Conversion, Format};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [binary, recording, profile] = &arguments[..] else {
        eprintln!("usage: convert BINARY PERF_DATA PROFILE");
        return ExitCode::FAILURE;
    };
    match Conversion::from_perf_data(binary, recording).format(Format::Text).write_to(profile) {
        Ok(converted) => {
            for warning in &converted.warnings {
                eprintln!("warning: {warning}");
            }
            println!("used {} of {} samples", converted.samples_used, converted.samples_read);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
