//! A recipe says how one build is made. It is a file in a folder, beside the profiles that it names.
//!
//! Every build goes the same way: `scripts` turns the recipe into settings for the shell scripts in `tools`, and the
//! script `build` runs the user's command under them. The kept folder has the very scripts that built the output, so its
//! `rebuild` cannot differ from us. `docs/shipping.md` describes the file.
//!
//! | In `tools` | Job |
//! |---|---|
//! | `build` | Fills a scratch folder, and runs the command under `run` |
//! | `run`, `preload.c` | Make every compiler beneath a command start `hook` in its place |
//! | `hook` | Adds the flags that suit one call, and goes without one that fails; `cc` and `rustc` read the call |
//! | `std` | Lets LTO inline Rust's standard library under a sample profile |
//! | `common` | The settings; laying out, keeping and stripping what was linked |
//! | `rebuild`, `guards` | `build` for users, with checks that the flags arrived and that the profile fits |

mod before_recipes;
mod scripts;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compilers::{Family, Flags, Toolchain};
use super::copying::names_in;
use super::folder::Folder;
use super::method::{Guidance, Layout, Method};
use crate::base::{Error, InFile, Result};
use crate::files::Input;
use crate::fit::LEAST_FIT;

pub(super) use before_recipes::method_of_old_folder;

const VERSION: u32 = 1;
/// A recipe for a thousand libraries takes a fifth of this.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Recipe {
    profgen_recipe: u32,
    pub project: Project,
    pub method: Method,
    /// The main one comes first.
    pub compilers: Vec<CompilerFlags>,
    /// The profiles beside it, which the flags and BOLT read.
    pub files: Vec<String>,
    pub bolt: Option<Bolt>,
}

/// What the plain build has shown. It is the same in all recipes of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Project {
    /// The shell command that builds it. `cargo profgen` has none.
    pub command: Option<String>,
    /// The program comes first, and then its libraries. The plain build's own recipe has none yet.
    pub binaries: Vec<Covered>,
    /// How many calls of a compiler the build makes. With none to be seen, it has to pass the flags on by itself.
    pub compilations: usize,
    /// A build fails if less than this of the profile fits, in percent.
    pub fail_below: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Covered {
    /// This leads from the directory in which the build starts.
    pub path: PathBuf,
    /// The name under which it is linked, without a library's version.
    pub name: String,
    /// Whether the plain build's link leaves debug information in it.
    pub has_debug_info: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CompilerFlags {
    pub family: Family,
    pub version: Option<String>,
    pub flags: Flags,
}

/// The names of BOLT and of the tools of its version, on the path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bolt {
    pub program: String,
    pub objcopy: String,
    pub strip: String,
    pub options: Vec<String>,
}

#[derive(Deserialize)]
struct Header {
    profgen_recipe: u32,
}

impl Project {
    /// All that is known before the plain build.
    pub fn unknown() -> Self {
        Self { command: None, binaries: Vec::new(), compilations: 0, fail_below: LEAST_FIT }
    }
}

impl Recipe {
    pub fn plain() -> Self {
        let (project, method) = (Project::unknown(), Method::default());
        Self { profgen_recipe: VERSION, project, method, compilers: Vec::new(), files: Vec::new(), bolt: None }
    }

    /// `files` are the profiles that there are. A compiler other than the main one goes by samples if it has some.
    pub fn new(project: &Project, toolchain: &Toolchain, method: Method, files: Vec<String>) -> Self {
        let is_optimized = matches!(method.guidance, Guidance::Samples | Guidance::Counts);
        let layout_of_others =
            if matches!(method.layout, Layout::ForBolt | Layout::Bolt) { method.layout } else { Layout::None };
        let compilers = toolchain.compilers().iter().enumerate().map(|(index, compiler)| {
            let has_samples = is_optimized && files.iter().any(|file| file == compiler.sample_file().name);
            let guidance = if has_samples { Guidance::Samples } else { Guidance::Marked };
            let other = Method { guidance, marks: method.marks, layout: layout_of_others, ..Method::default() };
            let flags = compiler.rules().flags(compiler, if index == 0 { &method } else { &other });
            CompilerFlags { family: compiler.family, version: compiler.version.clone(), flags }
        });
        Self { project: project.clone(), method, compilers: compilers.collect(), files, ..Self::plain() }
    }

    pub fn with_bolt(self, bolt: Bolt) -> Self {
        Self { bolt: Some(bolt), ..self }
    }

    /// The names of the profiles in a folder.
    pub fn profiles_in(folder: &Path) -> Vec<String> {
        names_in(folder).into_iter().filter(|name| Folder::is_profile(name)).collect()
    }

    /// Whether its flags were made for these very compilers.
    pub fn is_for(&self, toolchain: &Toolchain) -> bool {
        let ours = self.compilers.iter().map(|compiler| (compiler.family, &compiler.version));
        ours.eq(toolchain.compilers().iter().map(|compiler| (compiler.family, &compiler.version)))
    }

    /// Gives `None` if the folder has no recipe.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(Folder::RECIPE);
        if !path.exists() {
            return Ok(None);
        }
        Self::decode(&Input::open(&path)?.read_up_to(MAX_BYTES)?).map(Some).in_file(&path)
    }

    pub fn decode(text: &[u8]) -> Result<Self> {
        let remedy = "restore it from version control, or delete it and optimize again";
        let damaged = |why: String| Error::new(format!("the recipe is damaged ({why}); {remedy}"));
        let Header { profgen_recipe: version } =
            serde_json::from_slice(text).map_err(|error| damaged(error.to_string()))?;
        if version != VERSION {
            return Err(Error::new(format!("the recipe is of version {version}; use a newer profgen")));
        }
        let recipe: Self = serde_json::from_slice(text).map_err(|error| damaged(error.to_string()))?;
        if let Some(file) = recipe.files.iter().find(|file| !Folder::is_profile(file) || file.contains('/')) {
            return Err(damaged(format!("{file} is no name of a profile")));
        }
        if recipe.project.binaries.is_empty() || recipe.compilers.is_empty() {
            return Err(damaged("it names no binary, or no compiler".to_owned()));
        }
        Ok(recipe)
    }
}
