//! Writes a recipe out: as itself, as scripts, and as a list of flags for people.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use md5::{Digest, Md5};

use super::{Bolt, Recipe};
use crate::base::{Error, InFile, Result};
use crate::optimize::compilers::{FOLDER, Family, ROOT};
use crate::optimize::copying::files_under;
use crate::optimize::folder::{Folder, GIT_IGNORE};
use crate::optimize::method::Guidance;
use crate::optimize::shell::quoted;

const FIXED_FILES: [(&str, &str); 12] = [
    (Folder::REBUILD, include_str!("tools/rebuild")),
    ("tools/guards", include_str!("tools/guards")),
    ("tools/build", include_str!("tools/build")),
    ("tools/run", include_str!("tools/run")),
    ("tools/preload.c", include_str!("tools/preload.c")),
    ("tools/hook", include_str!("tools/hook")),
    ("tools/cc", include_str!("tools/cc")),
    ("tools/rustc", include_str!("tools/rustc")),
    ("tools/std", include_str!("tools/std")),
    ("tools/common", include_str!("tools/common")),
    (Folder::GIT_IGNORE, GIT_IGNORE),
    // git must not change line ends, which neither scripts nor profiles survive.
    (Folder::GIT_ATTRIBUTES, "* -text\n"),
];

impl Recipe {
    /// Makes `folder`, which has the profiles, a whole kept folder. `shown` is the path that it may be published at.
    /// Gives a checksum of the recipe and its profiles.
    pub fn write(&self, folder: &Path, shown: &Path) -> Result<String> {
        let json = serde_json::to_string_pretty(self)
            .map_err(|_| Error::new("the paths of the program and of its libraries must be UTF-8"))?;
        let mut checksum = Md5::new_with_prefix(&json);
        for file in self.files.iter().flat_map(|name| files_under(&folder.join(name))) {
            checksum.update(fs::read(&file).in_file(&file)?);
        }
        let id: String = checksum.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect();

        fs::create_dir_all(folder.join(Folder::TOOLS)).in_file(folder)?;
        let (json, settings, listing) = (json + "\n", self.settings(&id), self.listing(shown));
        let own = [(Folder::RECIPE, json.as_str()), ("tools/settings", &settings), (Folder::FLAGS, &listing)];
        for (name, text) in FIXED_FILES.into_iter().chain(own) {
            fs::write(folder.join(name), text).in_file(&folder.join(name))?;
        }
        fs::set_permissions(folder.join(Folder::REBUILD), fs::Permissions::from_mode(0o755)).in_file(folder)?;
        Ok(id)
    }

    /// The recipe as variables of a shell. A list has an entry on each line, and tabs within an entry.
    pub fn settings(&self, id: &str) -> String {
        let mut text = format!("# Made from {}. profgen replaces this file.\n", Folder::RECIPE);
        let mut set = |name: &str, value: &str| text += &format!("{name}={}\n", with_variables(value));
        let yes_if = |is_so: bool| if is_so { "yes" } else { "" };
        let lines = |entries: Vec<String>| entries.join("\n");
        let binaries = &self.project.binaries;

        set("recipe_id", id);
        set("is_plain", yes_if(self.method.guidance == Guidance::Plain));
        set("files", &self.files.join("\n"));
        for family in Family::ALL {
            let compiler = self.compilers.iter().find(|compiler| compiler.family == family);
            let flags = compiler.map(|compiler| compiler.flags.clone()).unwrap_or_default();
            set(&format!("{}_flags", family.word()), &lines(flags.always).replace(' ', "\t"));
            set(&format!("{}_link_flags", family.word()), &lines(flags.link).replace(' ', "\t"));
        }
        set("marks_std", yes_if(self.compilers.iter().any(|compiler| compiler.flags.marks_std)));
        set("binaries", &lines(binaries.iter().map(|it| format!("{}\t{}", it.name, it.path.display())).collect()));
        let names = |only_with_debug_info: bool| {
            let mut names: Vec<_> = binaries.iter().filter(|it| it.has_debug_info || !only_with_debug_info).collect();
            names.sort_by_key(|binary| &binary.name);
            names.dedup_by_key(|binary| &binary.name);
            lines(names.iter().map(|binary| binary.name.clone()).collect())
        };
        set("names", &names(false));
        set("names_with_debug_info", &names(true));
        set("has_debug_info", yes_if(binaries.first().is_some_and(|program| program.has_debug_info)));
        // The binary of `cargo profgen` is a copy in our folder, and says nothing of what cargo has built.
        set("builds_in_place", yes_if(self.project.command.is_some()));
        set("compilations", &self.project.compilations.to_string());
        set("passes_flags_itself", yes_if(self.project.compilations == 0));
        let of_bolt = |field: fn(&Bolt) -> String| self.bolt.as_ref().map(field).unwrap_or_default();
        set("bolt", &of_bolt(|bolt| bolt.program.clone()));
        set("bolt_objcopy", &of_bolt(|bolt| bolt.objcopy.clone()));
        set("bolt_strip", &of_bolt(|bolt| bolt.strip.clone()));
        set("bolt_options", &of_bolt(|bolt| bolt.options.join("\n")));
        text
    }

    /// The flags for people, to put into a build's own files.
    pub fn listing(&self, folder: &Path) -> String {
        let words = |flags: &[String]| {
            let placed = |word: &str| match word.strip_suffix(ROOT) {
                Some(option) => format!("{}\"$PWD\"", quoted(option)),
                None => quoted(word.replace(FOLDER, folder.to_string_lossy().trim_end_matches('/'))),
            };
            flags.iter().flat_map(|flag| flag.split(' ')).map(placed).collect::<Vec<_>>().join(" ")
        };
        let mut text = String::new();
        for compiler in &self.compilers {
            let (family, flags) = (compiler.family, &compiler.flags);
            let is_unstable = family == Family::Rustc && flags.always.iter().any(|flag| flag.starts_with("-Z"));
            let condition = if is_unstable { ", with RUSTC_BOOTSTRAP=1" } else { "" };
            text += &format!("{family}, to compile and to link{condition}: {}\n", words(&flags.always));
            text += &format!("{family}, only to link: {}\n", words(&flags.link));
            if flags.marks_std {
                text += "A link with LTO also gets a --sysroot with the profile's mark, which tools/std makes\n";
            }
        }
        if let Some(bolt) = &self.bolt {
            for binary in &self.project.binaries {
                let profile = format!("{}{}", binary.name, Folder::BOLT_SUFFIX);
                if self.files.contains(&profile) {
                    let [file, profile] = [binary.path.clone(), folder.join(profile)].map(quoted);
                    let (program, options) = (quoted(&bolt.program), words(&bolt.options));
                    text += &format!("Then: {program} {file} -o {file}.bolt -data {profile} {options}\n");
                }
            }
        }
        text
    }
}

/// `text` as a word of a shell, with variables for the folder and the root.
fn with_variables(text: &str) -> String {
    let quoted = format!("'{}'", text.replace('\'', r"'\''"));
    quoted.replace(FOLDER, "'\"$PROFGEN_DIR\"'").replace(ROOT, "'\"$PROFGEN_ROOT\"'")
}
