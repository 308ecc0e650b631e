//! `check` and `remap` on real programs, after drawn edits that leave their behaviour as it was.
//!
//! The truth is a fresh profile of the edited build, and LLVM's own measure of how alike two profiles are.

use crate::support::{Scratch, have};
use crate::{PROFDATA, after, json_of};

/// The least similarity of a remapped profile, and the most that `check` may be off, in points.
const LEAST_SIMILARITY: f64 = 95.0;
const MOST_ERROR: f64 = 10.0;

struct Program {
    /// These shell commands run in a folder of their own. The first fills it with the source.
    fetch: &'static str,
    /// This does the same with the release `$VERSION`, from its registry.
    fetch_release: &'static str,
    build: &'static str,
    /// The first is the main program's.
    hot_files: &'static [&'static str],
    /// Whether a statement can follow the second of these two lines.
    opens_a_block: fn(&str, &str) -> bool,
    /// A plain statement, and one with a lambda or a closure. `N` stands for a number.
    statements: [&'static str; 2],
    /// What the statements need, for the top of the main program.
    preamble: &'static str,
    /// It renames hot functions, and moves others to another file.
    rename_and_move: &'static str,
    format: fn(&mut fastrand::Rng) -> String,
}

const JSON: Program = Program {
    fetch: "cp -r /usr/include/nlohmann ../documents.cpp .",
    fetch_release: "micromamba create -qy -p ./env -c conda-forge nlohmann_json=$VERSION && cp -r env/include/nlohmann ../documents.cpp .",
    build: "clang++-22 -O2 -gline-tables-only -fdebug-info-for-profiling -funique-internal-linkage-names -I. documents.cpp -o app",
    hot_files: &[
        "documents.cpp",
        "nlohmann/detail/input/lexer.hpp",
        "nlohmann/detail/input/parser.hpp",
        "nlohmann/detail/input/json_sax.hpp",
        "nlohmann/detail/output/serializer.hpp",
    ],
    opens_a_block: |before, line| line == "{" && ["if (", "while (", "for ("].iter().any(|it| before.starts_with(it)),
    statements: ["edit_mark = N;", "[] { edit_mark = N; }();"],
    preamble: "static volatile int edit_mark;\n",
    rename_and_move: "cd nlohmann && sed -i -E 's/\\bscan_string\\b/read_text/; s/\\bskip_whitespace\\b/pass_blanks/' detail/input/lexer.hpp && \
        sed -i 's/each_leaf/visit_leaves/' ../documents.cpp && mv detail/output/serializer.hpp detail/output/printer.hpp && \
        sed -i 's,/serializer.hpp,/printer.hpp,' json.hpp",
    format: |random| {
        let base = random.choice(["LLVM", "Google", "WebKit", "Mozilla"]).unwrap();
        let style =
            format!("BasedOnStyle: {base}, ColumnLimit: {}, IndentWidth: {}", random.u32(60..130), random.u32(2..5));
        format!(
            "clang-format-22 -i --style='{{{style}, SortIncludes: Never}}' *.cpp nlohmann/detail/{{input/{{lexer,parser,json_sax}},output/printer}}.hpp"
        )
    },
};

const REGEX: Program = Program {
    fetch: "cp -r \"$(ls -d \"${CARGO_HOME:-$HOME/.cargo}\"/registry/src/*/regex-lite-* | tail -n 1)\"/src ../patterns.rs .",
    fetch_release: "cargo init -q user && (cd user && cargo add -q regex-lite@=$VERSION && cargo vendor -q) && \
        cp -r user/vendor/regex-lite/src ../patterns.rs .",
    build: "export RUSTC_BOOTSTRAP=1; flags='--edition 2021 --cap-lints allow -O -Cdebuginfo=1 -Ccodegen-units=1 -Zdebug-info-for-profiling' && \
        rustc $flags src/lib.rs --crate-type lib --crate-name regex_lite --cfg 'feature=\"std\"' --cfg 'feature=\"string\"' && \
        rustc $flags patterns.rs --extern regex_lite=libregex_lite.rlib -o app",
    hot_files: &["patterns.rs", "src/pikevm.rs", "src/utf8.rs", "src/hir/mod.rs"],
    opens_a_block: |_, line| line.ends_with(" {") && ["if ", "while ", "for "].iter().any(|it| line.starts_with(it)),
    statements: ["core::hint::black_box(N);", "core::hint::black_box((|| N)());"],
    preamble: "",
    rename_and_move: "sed -i -E 's/\\bnexts\\b/step_all/; s/\\bepsilon_closure_explore\\b/explore/' src/pikevm.rs && \
        sed -i 's/over_lines/sum_lines/' patterns.rs && mv src/pikevm.rs src/matcher.rs && \
        sed -i -E 's/\\bpikevm(::|;$)/matcher\\1/' src/*.rs",
    format: |random| {
        let heuristics = random.choice(["Off", "Max", "Default"]).unwrap();
        let style = format!(
            "max_width={},tab_spaces={},use_small_heuristics={heuristics}",
            random.u32(60..130),
            random.u32(2..5)
        );
        format!("rustfmt --edition 2021 --config {style} patterns.rs src/lib.rs")
    },
};

impl Program {
    /// Inserts comments and statements, and swaps the two statements after each mark that allows it.
    fn edit_lines(&self, text: &str, is_main: bool, random: &mut fastrand::Rng) -> String {
        let mut lines: Vec<&str> = text.lines().collect();
        if let Some(mark) = lines.iter().position(|line| line.ends_with("// Either way round")) {
            lines.swap(mark + 1, mark + 2);
        }
        let mut edited = String::from(if is_main { self.preamble } else { "" });
        for (index, line) in lines.iter().enumerate() {
            edited += &format!("{line}\n");
            // Rust allows no call of a closure there.
            let is_in_const_fn =
                lines[..index].iter().rfind(|it| it.contains("fn ")).is_some_and(|it| it.contains("const fn "));
            if is_in_const_fn || !(self.opens_a_block)(lines[index.saturating_sub(1)].trim(), line.trim()) {
                continue;
            }
            edited += &"// A remark.\n".repeat(random.usize(..3));
            if is_main || random.u8(..12) == 0 {
                let statement = self.statements[usize::from(is_main || random.bool())];
                edited += &(statement.replace('N', &random.u32(1..99).to_string()) + "\n");
            }
        }
        edited
    }

    /// Gives what the program prints.
    fn build_and_profile(&self, scratch: &Scratch, folder: &str) -> String {
        scratch.must(&format!("cd {folder} && {}", self.build));
        let printed = scratch.must(&format!("lbrsim out={folder}/perf.data,period=211 {folder}/app"));
        scratch.must(&format!("profgen convert {folder}/perf.data --binary {folder}/app -o {folder}.prof"));
        printed
    }

    fn survives_edits(&self, seeds: std::ops::Range<u64>) {
        let scratch = Scratch::new();
        scratch.must(&format!("mkdir old && cd old && {}", self.fetch));
        let printed = self.build_and_profile(&scratch, "old");
        assert_eq!(json_of(&scratch, "check old.prof --binary old/app")["fits"], 100.0);
        for seed in seeds {
            let random = &mut fastrand::Rng::with_seed(seed);
            scratch.must(&format!("rm -rf new && mkdir new && cd new && {}", self.fetch));
            for (index, file) in self.hot_files.iter().map(|file| format!("new/{file}")).enumerate() {
                scratch.write(&file, self.edit_lines(&scratch.read_text(&file), index == 0, random));
            }
            // Each kind of edit hides the weaker ones from `check`, so they are not all made each time.
            if seed % 2 == 0 {
                scratch.must(&format!("cd new && ({}) && {}", self.rename_and_move, (self.format)(random)));
            }
            assert_eq!(self.build_and_profile(&scratch, "new"), printed);
            scratch.must("profgen remap old.prof --from old/app --to new/app -o remapped.prof");

            let [before, after] = ["old.prof", "remapped.prof"].map(|profile| figures(&scratch, profile));
            let said = format!("seed {seed}: before {before:?}, after {after:?}");
            println!("{said}");
            assert!(before.similarity < LEAST_SIMILARITY && after.similarity >= LEAST_SIMILARITY, "{said}");
            assert!([before, after].iter().all(|it| (it.fits - it.similarity).abs() <= MOST_ERROR), "{said}");
        }
    }

    /// A release may rewrite hot code, so there is no least similarity here.
    fn is_carried_across(&self, versions: [&str; 2]) {
        let scratch = Scratch::new();
        let [old, new] = [("old", versions[0]), ("new", versions[1])].map(|(folder, version)| {
            scratch.must(&format!("mkdir {folder} && cd {folder} && VERSION={version} && {}", self.fetch_release));
            self.build_and_profile(&scratch, folder)
        });
        assert_eq!(old, new);
        scratch.must("profgen remap old.prof --from old/app --to new/app -o remapped.prof");
        let [before, after] = ["old.prof", "remapped.prof"].map(|profile| figures(&scratch, profile));
        let said = format!("{versions:?}: before {before:?}, after {after:?}");
        println!("{said}");
        assert!([before, after].iter().all(|it| (it.fits - it.similarity).abs() <= MOST_ERROR), "{said}");
    }
}

#[derive(Debug)]
struct Figures {
    fits: f64,
    similarity: f64,
}

fn figures(scratch: &Scratch, profile: &str) -> Figures {
    let check = json_of(scratch, &format!("check {profile} --binary new/app --fail-below 0"));
    let overlap = scratch.must(&format!("{PROFDATA} overlap --sample new.prof {profile}"));
    let similarity = after(&overlap, "Whole program profile similarity:").trim_end_matches('%').parse().unwrap();
    Figures { fits: check["fits"].as_f64().unwrap(), similarity }
}

/// `PROFGEN_SEEDS=0..20` asks for others than the usual two.
fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("PROFGEN_SEEDS").unwrap_or("0..2".to_owned());
    let (first, end) = range.split_once("..").expect("a range, such as 0..20");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn a_profile_of_a_cpp_program_survives_edits() {
    if !std::path::Path::new("/usr/include/nlohmann").exists() {
        return crate::support::skip("nlohmann-json3-dev is not installed");
    }
    if have(&["clang++-22", "clang-format-22", PROFDATA, "qemu-x86_64", "gcc"]) {
        JSON.survives_edits(seeds());
    }
}

#[test]
fn a_profile_of_a_rust_program_survives_edits() {
    if have(&["rustfmt", PROFDATA, "qemu-x86_64", "gcc"]) {
        REGEX.survives_edits(seeds());
    }
}

#[test]
#[ignore = "downloads two releases, with micromamba"]
fn a_profile_of_a_cpp_program_is_carried_across_releases() {
    JSON.is_carried_across(["3.11.2", "3.12.0"]);
}

#[test]
#[ignore = "downloads two releases"]
fn a_profile_of_a_rust_program_is_carried_across_releases() {
    REGEX.is_carried_across(["0.1.0", "0.1.9"]);
}
