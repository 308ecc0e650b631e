//! Runs the commands of the README and of the task pages as they stand, and follows the manual's links.
//!
//! A page's `sh` blocks run one after another in one shell, in a copy of `examples/quickstart`. A block that is not meant
//! to be run as it stands has another tag.

mod support;

use std::path::{Path, PathBuf};

use support::{Run, Scratch, have, project_path};

/// The pages use the tools' plain names, and `cargo run` would build profgen again. Whether a gain shows through a
/// machine's noise is no matter for a test, so each contest is cut short and its winner accepted.
const PRELUDE: &str = r#"
set -e
unset CARGO_TARGET_DIR
mkdir tools && for tool in clang llvm-profgen; do ln -s "$(command -v $tool-22)" tools/$tool; done
PATH=$PWD/tools:$PATH
briefly() {
  local words=() word
  for word; do
    [ "$word" != -- ] || words+=(--record-for 0.01)
    [ "$word" != -- ] || [[ " $* " != *" optimize "* ]] || words+=(--builds 3 --runs 2 --accept)
    words+=("$word")
  done
  command "${words[@]}"
}
"#;

const BRIEF_OPTIMIZE: &str = r#"
profgen() { if [ "$1" = optimize ]; then briefly profgen "$@"; else command profgen "$@"; fi; }
cargo() { if [ "$1" = run ]; then profgen "${@:4}"; else briefly cargo "$@"; fi; }
"#;

/// Runs `setup`, and then the page's commands, all of which must succeed.
fn run_page(page: &str, setup: &str) -> (Scratch, Run) {
    let text = std::fs::read_to_string(project_path(page)).unwrap();
    let blocks: Vec<_> = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!blocks.is_empty(), "{page} has no commands");
    let scratch = Scratch::new();
    for name in ["scan.c", "Makefile"] {
        let contents = std::fs::read(project_path("examples/quickstart").join(name)).unwrap();
        scratch.write(name, &contents);
        scratch.write(&format!("examples/quickstart/{name}"), &contents);
    }
    let run = scratch.shell(&format!("{PRELUDE}{setup}\n{}", blocks.concat())).succeeds();
    support::warnings::assert_documented(&run.stderr);
    (scratch, run)
}

#[test]
fn the_readme() {
    if have(&["clang-22", "llvm-profgen-22"]) {
        let (scratch, _) = run_page("README.md", BRIEF_OPTIMIZE);
        assert_eq!(scratch.must("./scan-fast"), scratch.must("cc scan.c -o plain && ./plain"));
    }
}

#[test]
fn making_a_program_faster() {
    if have(&["clang-22", "llvm-profgen-22", "make"]) {
        let package = r#"
            printf '[package]\nname = "primes"\nversion = "0.1.0"\nedition = "2021"\n' >Cargo.toml
            mkdir src && echo 'fn main() {
                println!("{}", (2..400_000u32).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count());
            }' >src/main.rs"#;
        let (scratch, run) = run_page("docs/optimize.md", &format!("{BRIEF_OPTIMIZE}{package}"));
        run.says(&["Wrote app-fast", "Commit app-fast.profgen/"]);
        scratch.must("./app-fast && target/profgen/primes/bin/primes");
    }
}

#[test]
fn replacing_llvm_profgen() {
    if have(&["clang-22", "llvm-profgen-22", "perf"]) {
        let (scratch, run) = run_page("docs/replacing.md", "");
        run.says(&["of the recorded work is in the profile", "profiles to ours.txt"]);
        assert!(scratch.read_text("theirs.txt").contains("decode_utf8"));
    }
}

/// The service is the example without an end. It has a name of its own, so that no other test's `app` is taken for it.
#[test]
fn recording_in_production() {
    if have(&["clang-22", "llvm-profgen-22", "pgrep"]) {
        let service = r#"
            sed -i 's/pass < PASSES/pass < 100 * PASSES/' scan.c && cc -O2 -g scan.c -o app && cp app manual-$$
            ./manual-$$ >/dev/null 2>&1 & service=$!
            trap 'kill $service' EXIT
            until [ "$(cat /proc/$service/comm)" = manual-$$ ]; do sleep 0.01; done
            pgrep() { command pgrep "$1" manual-$$; }
            profgen() { if [ "$1" = collect ]; then command profgen "${@/#app/manual-$$}"; else command profgen "$@"; fi; }"#;
        let (_, run) = run_page("docs/production.md", service);
        assert!(run.text().contains("decode_utf8"), "{}", run.text());
    }
}

#[test]
fn shipping() {
    if have(&["clang-22", "llvm-profgen-22", "make", "git"]) {
        let (scratch, _) = run_page("docs/shipping.md", &format!("{BRIEF_OPTIMIZE}git init -q; export CC=clang"));
        assert!(scratch.must("git ls-files").contains("pgo/recipe.json"));
        assert_eq!(scratch.must("installed/bin/app"), scratch.must("./app-fast"));
    }
}

fn pages() -> Vec<PathBuf> {
    let in_folder = |folder| std::fs::read_dir(project_path(folder)).unwrap().map(|entry| entry.unwrap().path());
    in_folder("").chain(in_folder("docs")).filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// A heading's anchor is its words in lower case, joined by hyphens.
fn anchors_of(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    headings.map(|it| it.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors_of(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
