//! `cargo profgen`, on a crate with C inside.

use crate::production::{clone, share_that_fits};
use crate::support::have;
use crate::{BRIEFLY, CALLS, Project};

const BUILD_RS: &str = r##"
use std::process::Command;

fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let run = |program, arguments: &[&str]| assert!(Command::new(program).args(arguments).status().unwrap().success());
    run("clang-22", &["-O2", "-fPIC", "-c", "work.c", "-o", &format!("{out}/work.o")]);
    run("ar", &["rcs", &format!("{out}/libwork.a"), &format!("{out}/work.o")]);
    // A probe, as autocfg makes them, must not take the compiler for a nightly one.
    std::fs::write(format!("{out}/probe.rs"), "#![feature(rustc_attrs)]").unwrap();
    let probe = ["-O", "--crate-type=lib", "--out-dir", &out, &format!("{out}/probe.rs")];
    assert!(!Command::new(std::env::var("RUSTC").unwrap()).args(probe).output().unwrap().status.success());
    println!("cargo::rustc-env=FROM_BUILD_SCRIPT=yes");
    println!("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=static=work");
}
"##;

/// It builds only if the user's flag and wrapper for rustc are kept.
const MAIN_RS: &str = r#"
#![allow(unexpected_cfgs)]
#[cfg(not(all(users_flag, users_wrapper)))]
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
    if std::env::args().any(|word| word == "--bench") {
        assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok() && std::env::var("FROM_BUILD_SCRIPT").is_ok());
    }
    let calls: i64 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("{}", (0..calls).map(|call| collatz(stir(100 + call % 9))).sum::<i64>());
}
"#;

/// It has the functions that `main.c` calls. Without a profile, the division is taken for the likely way.
const LIB_RS: &str = r#"
#[unsafe(no_mangle)]
extern "C" fn idle(value: i64) -> i64 { value }

#[unsafe(no_mangle)]
extern "C" fn stir(rounds: u64) -> u64 {
    let (mut state, mut sum) = (1u64, 0u64);
    for _ in 0..rounds {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        if state >> 60 == 0 { sum = sum / (state >> 50 | 1) + sum % 7 } else { sum += state >> 33 }
    }
    sum % 1000
}
"#;

fn package() -> Project {
    let project = Project::new();
    project.write(
        "Cargo.toml",
        "[package]\nname = \"app\"\nedition = \"2024\"\n[profile.release]\nstrip = true\n\
         [[bench]]\nname = \"speed\"\nharness = false\n[workspace]\n",
    );
    project.write(".cargo/config.toml", "[build]\nrustflags = [\"--cfg=users_flag\"]\nrustc-wrapper = \"./wrapper\"\n");
    project.write("wrapper", "#!/bin/sh\nexec \"$@\" --cfg users_wrapper\n");
    project.must("chmod +x wrapper");
    project.write("build.rs", BUILD_RS);
    for target in ["src/main.rs", "examples/sample.rs", "benches/speed.rs"] {
        project.write(target, MAIN_RS);
    }
    project
}

/// The tests themselves may run under other settings of cargo.
const CARGO: &str = "env -u RUSTFLAGS -u CARGO_TARGET_DIR -u CARGO_MANIFEST_DIR cargo";
/// With this in cargo's profile, no candidate adds LTO, which would take most of a test's time.
const WITHOUT_LTO: &str = "CARGO_PROFILE_RELEASE_LTO=off";

#[test]
fn the_loop_goes_round_twice_for_a_package_with_c() {
    if !have(&["clang-22", "git"]) {
        return;
    }
    let project = package();
    project.write(".gitignore", "/target\n");
    let places = "--keep-in pgo --symbols ../symbols";
    let run = project
        .shell(&format!("{WITHOUT_LTO} {CARGO} profgen optimize {places} {BRIEFLY} --builds 3 --accept -- {CALLS}"));
    run.succeeds().says(&["by rustc 1.", " and clang 22"]);
    let profile = project.must("profgen merge --format text -o - pgo/llvm.prof");
    assert!(profile.contains("_ZN3app7collatz") && profile.contains("stir:"), "{profile}");
    assert!(!project.has_section("pgo/bin/app", ".symtab"));

    let mut release = crate::FOLDER;
    for (next, version) in [("second", 2), ("third clone", 3)] {
        project.must(&format!(
            "cd .. && cp '{release}/pgo/bin/app' service && profgen record --overhead 50 -o host.data -- ./service {CALLS} && \
             profgen convert host.data --format counters -o host.counters && rm service"
        ));
        clone(&project, release, next);
        let edit = format!("sed -i '/^version/d; /^name = .app./a version = \"{version}.0.0\"' Cargo.toml");
        let cargo = format!("cd '../{next}' && {WITHOUT_LTO} {CARGO} profgen");
        project.must(&format!("cd '../{next}' && {edit}"));
        if version == 2 {
            assert_eq!(project.shell(&format!("{cargo} check --keep-in pgo")).code, Some(2));
        }
        let run = project.shell(&format!("{cargo} use {places} --recording ../host.counters")).succeeds();
        assert!(share_that_fits(&run.says(&["now that it is remapped"])) >= 90.0);
        release = next;
    }

    // cargo's own objects neither stand in for those with the profile, nor are replaced by them.
    let build = format!("{WITHOUT_LTO} {CARGO} build --release");
    project.must(&format!("cd '../{release}' && {build} && cp target/release/app plain && pgo/rebuild env {build}"));
    assert_eq!(project.code_of("'../third clone/target/release/app'"), project.code_of("'../third clone/pgo/bin/app'"));
    project.must(&format!("cd '../{release}' && {build} && cmp target/release/app plain"));
}

#[test]
fn an_example_gets_instrumented_counts_and_link_time_optimization() {
    if !have(&["clang-22", "llvm-profdata-22"]) {
        return;
    }
    let project = package();
    let run =
        project.shell(&format!("{CARGO} profgen optimize --example sample --builds 5 --accept {BRIEFLY} -- {CALLS}"));
    let run = run.succeeds().says(&["\n  samples by lines, one unit, LTO ", "\n  instrumented counts, one unit, LTO "]);
    assert!(!run.stderr.contains("warning: going on") && !run.stderr.contains("dropped"), "{}", run.stderr);
    assert_eq!(
        project.must("ls target target/profgen/sample.example/bin | xargs"),
        "target: profgen target/profgen/sample.example/bin: sample\n"
    );
}

#[test]
fn the_steps_work_one_by_one_for_a_bench() {
    if !have(&["clang-22"]) {
        return;
    }
    let project = package();
    let step = |words: &str| {
        project.shell(&format!("{WITHOUT_LTO} {CARGO} profgen {}", words.replacen(' ', " --bench speed ", 1)))
    };
    step("use ").fails_with(&["nothing has been recorded", "cargo profgen record"]);
    let profiled = step("build ").succeeds().text();
    step(&format!("record --record-for 0.01 -- {CALLS}")).succeeds();
    step("use -o recorded-here").succeeds().says(&["Making the profile"]);
    assert_eq!(project.must("./recorded-here 1000"), project.must(&format!("'{}' 1000", profiled.trim_end())));
    // With nothing new recorded, the kept recipe is followed.
    assert!(!step("use -o by-the-recipe").succeeds().stderr.contains("Making the profile"));
    project.must("cmp recorded-here by-the-recipe");
}

#[test]
fn a_cdylib_is_laid_out_by_propeller_under_a_workload_that_loads_it() {
    if !have(&["clang-22", "ld.lld-22"]) {
        return;
    }
    let project = Project::new();
    project.write(
        "Cargo.toml",
        "[package]\nname = \"my-ext\"\nedition = \"2024\"\n[lib]\ncrate-type = [\"cdylib\"]\n[workspace]\n",
    );
    project.write("src/lib.rs", LIB_RS);
    project.must(
        "clang-22 -shared -fPIC work.c -o libwork.so && clang-22 -O2 main.c -L. -lwork -Wl,-rpath,\\$ORIGIN -o host",
    );
    let optimize =
        format!("{WITHOUT_LTO} {CARGO} profgen optimize --lib {BRIEFLY} --accept --builds 5 --layout propeller");
    project.shell(&optimize).fails_with(&["a library cannot be run", "--workload"]);
    // Python extensions are copied under another name, too.
    let workload = format!("cp \"$PROFGEN_BINARY\" libwork.so && ./host {CALLS}");
    let run = project
        .shell(&format!("{optimize} --workload '{workload}'"))
        .succeeds()
        .says(&["bin/libmy_ext.so", ", Propeller "]);
    assert!(!run.stderr.contains("dropped"), "{}", run.stderr);
    assert!(
        project
            .must("cat target/profgen/my_ext.cdylib/work/latest/*-propeller/kept/propeller.clusters")
            .contains("stir")
    );
}

#[test]
fn an_unknown_target_is_answered_with_those_that_there_are() {
    package()
        .shell(&format!("{CARGO} profgen optimize --bin other"))
        .fails_with(&["cannot tell which bin", "app (in app)"]);
}

/// A link with fat LTO inlines the standard library's `__rdl_alloc`, unless a sample profile keeps it from doing so.
#[test]
fn under_lto_the_standard_library_is_still_inlined() {
    if !have(&["llvm-dis-22"]) {
        return;
    }
    let project = Project::new();
    project
        .write("app.rs", r#"fn main() { println!("{}", (0..9_000_000).map(|it| std::hint::black_box(it.to_string()).len()).sum::<usize>()) }"#);
    let calls_the_allocator = |file: &str| project.must(&format!("nm {file}")).contains("__rdl_alloc");
    project.write_with_samples("rustc -O -Clto=thin app.rs", "app");
    project.write_with_samples("rustc -O -Clto=fat app.rs", "app");
    assert!(!calls_the_allocator("fast"));
    project.must(
        "RUSTC_BOOTSTRAP=1 rustc -O -Clto=fat -Cdebuginfo=1 -Zprofile-sample-use=fast.profgen/llvm.prof app.rs -o unmarked",
    );
    assert!(calls_the_allocator("unmarked"));
}
