//! Recipes. Following one would run its build command, so they are only read and written out.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| profgen::fuzzing::read_recipe(bytes));
