//! Keeps the table in ARCHITECTURE.md true: what each room knows nothing of, and that modules import in no cycle.

mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use support::{Scratch, project_path};

struct Room {
    name: &'static str,
    /// The rooms that it may import from, besides `base` and `account`.
    may_use: &'static [&'static str],
    /// Types of those rooms that it must not mention all the same.
    must_not_mention: &'static [&'static str],
}

#[rustfmt::skip]
const ROOMS: &[Room] = &[
    Room { name: "base", may_use: &[], must_not_mention: &[] },
    Room { name: "account", may_use: &[], must_not_mention: &["Address", "Name"] },
    Room { name: "files", may_use: &[], must_not_mention: &[] },
    Room { name: "profile_tools", may_use: &["files"], must_not_mention: &["Address"] },
    Room { name: "samples", may_use: &["files"], must_not_mention: &["Address(", "Name", "profgen_profile"] },
    Room { name: "binary", may_use: &["files"], must_not_mention: &["Format", "profgen_profile", "ureq"] },
    Room { name: "count", may_use: &["files", "samples", "binary"], must_not_mention: &["Name", "InlineStacks", "Position", "Probe", "Probes", "RecordingFormat", "profgen_profile"] },
    Room { name: "locate", may_use: &["files", "samples", "binary", "count"], must_not_mention: &["profgen_profile"] },
    Room { name: "shape", may_use: &["profile_tools"], must_not_mention: &["Address"] },
    Room { name: "attribute", may_use: &["files", "binary", "count", "profile_tools", "shape"], must_not_mention: &["RuntimeAddress"] },
    Room { name: "post_link", may_use: &["binary", "count"], must_not_mention: &["Binary", "RuntimeAddress", "profgen_profile"] },
    Room { name: "fit", may_use: &["locate", "files", "binary", "profile_tools"], must_not_mention: &["Address"] },
    Room { name: "report", may_use: &["fit", "files", "binary", "profile_tools", "shape"], must_not_mention: &[] },
    Room { name: "convert", may_use: &["locate", "files", "samples", "binary", "count", "attribute", "post_link", "profile_tools", "shape"], must_not_mention: &[] },
    Room { name: "optimize", may_use: &["locate", "fit", "files", "binary", "count", "post_link", "profile_tools", "convert"], must_not_mention: &[] },
    Room { name: "collect", may_use: &["files", "samples", "binary", "convert"], must_not_mention: &["profgen_profile"] },
    Room { name: "cli", may_use: &["locate", "collect", "optimize", "fit", "files", "samples", "binary", "count", "attribute", "post_link", "profile_tools", "shape", "report", "convert"], must_not_mention: &["rayon"] },
];

/// Each crate in `crates/`, and the project's crates that it may depend on.
const CRATES: &[(&str, &[&str])] =
    &[("common", &[]), ("perf-format", &[]), ("profile", &["common"]), ("record", &["perf-format"])];

/// A module's names from the crate's root down.
type ModulePath = Vec<String>;

/// The code of each module under `folder`, without comments and unit tests.
fn read_modules(folder: &Path, parent: &[String], modules: &mut BTreeMap<ModulePath, String>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.to_vec();
        if !matches!(stem, "mod" | "lib") {
            module.push(stem.to_owned());
        }
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") && !matches!(stem, "tests" | "testing") {
            let text = std::fs::read_to_string(&path).unwrap();
            let without_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code = without_tests.lines().filter(|line| !line.trim_start().starts_with("//"));
            modules.insert(module, code.collect::<Vec<_>>().join("\n"));
        }
    }
}

fn modules_in(folder: &str) -> BTreeMap<ModulePath, String> {
    let mut modules = BTreeMap::new();
    read_modules(&project_path(folder), &[], &mut modules);
    modules
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Where `word` stands in `code`, other than as a part of a longer word.
fn places_of<'a>(word: &'a str, code: &'a str) -> impl Iterator<Item = usize> + 'a {
    code.match_indices(word).map(|(start, _)| start).filter(move |&start| {
        let goes_on = word.ends_with(is_word_character) && code[start + word.len()..].starts_with(is_word_character);
        !code[..start].ends_with(is_word_character) && !goes_on
    })
}

/// Takes a path from the start of `text`. One with braces, such as `a::{b, c::d}`, stands for several.
fn take_paths(text: &mut &str, mut prefix: ModulePath, paths: &mut Vec<ModulePath>) {
    *text = text.trim_start();
    if let Some(inside) = text.strip_prefix('{') {
        *text = inside;
        while !text.trim_start().starts_with('}') {
            take_paths(text, prefix.clone(), paths);
            *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        *text = &text.trim_start()[1..];
        return;
    }
    let (word, rest) = text.split_at(text.find(|character| !is_word_character(character)).unwrap_or(text.len()));
    match word {
        "crate" => prefix.clear(),
        "super" => drop(prefix.pop()),
        "self" => {}
        name => prefix.push(name.to_owned()),
    }
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") { take_paths(text, prefix, paths) } else { paths.push(prefix) }
}

/// The items of the same crate that a module names through `crate::` or `super::`.
fn imports_of(module: &ModulePath, code: &str) -> Vec<ModulePath> {
    let mut paths = Vec::new();
    for start in places_of("crate::", code).chain(places_of("super::", code)) {
        let is_visibility_or_inner_part = code[..start].ends_with("(in ") || code[..start].ends_with("::");
        if !is_visibility_or_inner_part {
            take_paths(&mut &code[start..], module.clone(), &mut paths);
        }
    }
    paths
}

/// The module that an item is in, following a parent's `use` of its child's items.
fn home_of(item: &[String], modules: &BTreeMap<ModulePath, String>) -> ModulePath {
    let depth = (0..=item.len()).rfind(|&depth| modules.contains_key(&item[..depth])).unwrap();
    let module = &item[..depth];
    let code = &modules[module];
    let mut used = Vec::new();
    for start in places_of("use ", code) {
        let line_start = code[..start].rfind('\n').map_or(0, |end| end + 1);
        if start == line_start || code[line_start..start].starts_with("pub") {
            take_paths(&mut &code[start + "use ".len()..], module.to_vec(), &mut used);
        }
    }
    let is_from_child = |path: &&ModulePath| {
        path.len() > depth + 1 && path.starts_with(module) && modules.contains_key(&path[..=depth])
    };
    match used.iter().filter(is_from_child).find(|path| path.last() == item.get(depth)) {
        Some(origin) => origin[..=depth].to_vec(),
        None => module.to_vec(),
    }
}

/// For each module, the siblings that it or a module within it imports from.
fn sibling_imports(modules: &BTreeMap<ModulePath, String>) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let mut graph = BTreeMap::<ModulePath, BTreeSet<ModulePath>>::new();
    for (module, code) in modules {
        for item in imports_of(module, code) {
            let home = home_of(&item, modules);
            let shared = module.iter().zip(&home).take_while(|(ours, theirs)| ours == theirs).count();
            if shared < module.len() && shared < home.len() {
                graph.entry(module[..=shared].to_vec()).or_default().insert(home[..=shared].to_vec());
            }
        }
    }
    graph
}

#[test]
fn modules_import_in_no_cycle() {
    let crates = CRATES.iter().map(|(name, _)| format!("crates/{name}/src"));
    for folder in crates.chain(["src".to_owned()]) {
        // Taking away the modules that import nothing that is left, or that nothing left imports, leaves only cycles.
        let mut graph = sibling_imports(&modules_in(&folder));
        loop {
            let before = graph.clone();
            graph.retain(|module, imported| {
                imported.retain(|sibling| before.contains_key(sibling));
                !imported.is_empty() && before.values().any(|others| others.contains(module))
            });
            if graph == before {
                break;
            }
        }
        assert!(graph.is_empty(), "these modules of {folder} import each other: {graph:?}");
    }
}

#[test]
fn each_room_keeps_to_what_it_may_know() {
    let modules = modules_in("src");
    let graph = sibling_imports(&modules);
    assert!(graph[&vec!["count".to_owned()]].contains(&vec!["samples".to_owned()]), "imports are not being found");
    let architecture = std::fs::read_to_string(project_path("ARCHITECTURE.md")).unwrap();
    for (module, code) in modules.iter().filter(|(module, _)| !module.is_empty() && module[0] != "main") {
        let name = &module[0];
        let room = ROOMS.iter().find(|room| room.name == name).unwrap_or_else(|| panic!("{name} is not in ROOMS"));
        assert!(architecture.contains(&format!("| `src/{name}` |")), "{name} is not in ARCHITECTURE.md");
        for imported in graph.get(&module[..1]).into_iter().flatten().map(|path| path[0].as_str()) {
            assert!(
                ["base", "account"].contains(&imported) || room.may_use.contains(&imported),
                "{name} imports from {imported}"
            );
        }
        for word in room.must_not_mention {
            assert_eq!(places_of(word, code).count(), 0, "{} mentions {word}", module.join("::"));
        }
    }
}

#[test]
fn each_crate_keeps_to_what_it_may_know() {
    for folder in std::fs::read_dir(project_path("crates")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let (_, allowed) = CRATES.iter().find(|(known, _)| *known == name).expect("every crate is in CRATES");
        let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        for line in manifest.lines().filter(|line| line.starts_with("profgen")) {
            let is_allowed = allowed.iter().any(|other| line.starts_with(&format!("profgen-{other} ")));
            assert!(is_allowed, "{name} depends on {line}");
        }
    }
}

#[test]
fn only_the_command_line_names_flags_prints_and_exits() {
    let help = Scratch::new().must("profgen --help-hidden");
    let usages = help.lines().filter(|line| line.starts_with("  -"));
    let flags: Vec<_> = usages.filter_map(|line| line.split(' ').find(|word| word.starts_with("--"))).collect();
    assert!(flags.contains(&"--binary"));
    for (module, code) in modules_in("src").into_iter().chain(modules_in("crates/profile/src")) {
        if module.first().is_some_and(|room| room == "cli" || room == "main") {
            continue;
        }
        // Messages quote the commands of other programs in backticks.
        let unquoted: String = code.split('`').step_by(2).collect();
        for word in flags.iter().chain(&["println!", "eprintln!", "stderr()", "exit("]) {
            // A longer flag, such as cargo's `--format-version`, is another program's.
            let places = places_of(word, &unquoted).filter(|start| !unquoted[start + word.len()..].starts_with('-'));
            assert_eq!(places.count(), 0, "{} mentions {word}", module.join("::"));
        }
    }
}
