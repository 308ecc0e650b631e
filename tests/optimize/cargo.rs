//! `cargo profgen`, on a crate with C inside.

use crate::support::have;
use crate::{BRIEFLY, CALLS, Project, reaches_a_verdict};

const BUILD_RS: &str = r#"
use std::process::Command;

fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let run = |program, arguments: &[&str]| assert!(Command::new(program).args(arguments).status().unwrap().success());
    run("clang-22", &["-O2", "-fPIC", "-c", "work.c", "-o", &format!("{out}/work.o")]);
    run("ar", &["rcs", &format!("{out}/libwork.a"), &format!("{out}/work.o")]);
    println!("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=static=work");
}
"#;

/// It builds only if the user's flag for rustc is kept.
const MAIN_RS: &str = r#"
#[cfg(not(users_flag))]
compile_error!("the user's flags are gone");

unsafe extern "C" {
    safe fn stir(rounds: i64) -> i64;
}

#[inline(never)]
fn collatz(mut value: i64) -> i64 {
    let mut steps = 0;
    while value > 1 {
        value = if value % 2 == 0 { value / 2 } else { value * 3 + 1 };
        steps += 1;
    }
    steps
}

fn main() {
    let calls: i64 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("{}", (0..calls).map(|call| collatz(stir(100 + call % 9))).sum::<i64>());
}
"#;

fn package() -> Project {
    let project = Project::new();
    project.write(
        "Cargo.toml",
        "[package]\nname = \"app\"\nedition = \"2024\"\n[profile.release]\nstrip = true\n\
         [[bench]]\nname = \"speed\"\nharness = false\n[workspace]\n",
    );
    project.write(".cargo/config.toml", "[build]\nrustflags = [\"--cfg=users_flag\"]\n");
    project.write("build.rs", BUILD_RS);
    for target in ["src/main.rs", "examples/sample.rs", "benches/speed.rs"] {
        project.write(target, MAIN_RS);
    }
    project
}

/// The tests themselves may run under other settings of cargo.
const CARGO: &str = "env -u RUSTFLAGS -u CARGO_TARGET_DIR cargo";

#[test]
fn a_crate_and_its_c_are_optimized_in_a_folder_of_their_own() {
    if !have(&["clang-22", "llvm-bolt-22"]) {
        return;
    }
    let project = package();
    reaches_a_verdict(project.shell(&format!("{CARGO} profgen optimize {BRIEFLY} -- {CALLS}")))
        .says(&["by rustc, and clang 22", "with the profile and BOLT"]);
    let profile = project.must("profgen merge --format text -o - target/profgen/app/llvm.prof");
    assert!(profile.contains("collatz") && profile.contains("stir:"), "{profile}");
    assert_eq!(project.must("ls target"), "profgen\n");
}

#[test]
fn an_example_is_laid_out_by_propeller_with_rustflags_kept() {
    if !have(&["clang-22", "ld.lld-22"]) {
        return;
    }
    let project = package();
    let optimize = format!("profgen optimize --example sample --layout propeller {BRIEFLY} -- {CALLS}");
    reaches_a_verdict(
        project.shell(&format!("rm -r .cargo; RUSTFLAGS=--cfg=users_flag env -u CARGO_TARGET_DIR cargo {optimize}")),
    );
    assert!(project.must("cat target/profgen/sample.example/propeller.clusters").contains("collatz"));
}

#[test]
fn the_steps_work_one_by_one_for_a_bench() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = package();
    let step = |words: &str| project.shell(&format!("{CARGO} profgen {}", words.replacen(' ', " --bench speed ", 1)));
    step("use ").fails_with(&["nothing has been recorded", "cargo profgen record"]);
    let profiled = step("build ").succeeds().text();
    let profiled = profiled.trim_end();
    step(&format!("record --record-for 0.01 -- {CALLS}")).succeeds();
    step("use -o recorded-here").succeeds();
    project.must(&format!("profgen record --overhead 50 -o deployed.data -- '{profiled}' {CALLS}"));
    step("use -o recorded-elsewhere --recording deployed.data").succeeds();
    // A pipeline keeps the profile, and none of the builds.
    project.must("rm -r target/profgen/speed.bench/work");
    step("use -o from-the-kept-profile").succeeds();
    let expected = project.must("./recorded-here 1000");
    assert_eq!(project.must("./recorded-elsewhere 1000"), expected);
    project.must("cmp recorded-elsewhere from-the-kept-profile");
    project.must("sed -i '/^name = .app./a version = \"2.0.0\"' Cargo.toml");
    step("use -o of-a-new-version").succeeds().says(&["100.0% now that it is remapped"]);
}

#[test]
fn an_unknown_target_is_answered_with_those_that_there_are() {
    package()
        .shell(&format!("{CARGO} profgen optimize --bin other"))
        .fails_with(&["cannot tell which bin", "app (in app)"]);
}
